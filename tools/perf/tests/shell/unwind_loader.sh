#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: the entry of the dynamic loader is a root

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

cat >early.c <<'EOF'
void work(int ms);

__attribute__((constructor)) void early(void)
{
	work(100);
}
EOF
build -fPIC -shared early.c work.c -o libearly.so
build main.c ./libearly.so -o prog
record ./prog

for style in $styles; do
	chains "$style" -v
	expect "constructor ($style)" ';early' "([^;]+;)+early;([^;]+;)+[^;]+"
	samples=$(wc -l <chains)
	incomplete=$(grep -c 'is incomplete' messages || true)
	[ $((incomplete * 10)) -lt "$samples" ] ||
		fail "$style: $incomplete of $samples chains are taken for incomplete"
	grep -q 'unwind: early' messages || fail "$style: no debug output"
done

# The message that is counted above does exist.
dump=8 record ./prog
chains default -v
grep -q 'is incomplete' messages || fail "a cut-off chain is taken for complete"

# The function behind a short entry point is no part of it.
if [ "$(uname -m)" = x86_64 ] && have libdw; then
	cat >short.c <<'EOF'
asm(".globl _start; _start: call run; hlt; spin: dec %edi; jnz spin; ret");

void spin(int laps);

void run(void)
{
	spin(500000000);
	asm volatile("syscall" : : "a"(60), "D"(0));
}
EOF
	build -static -nostdlib short.c -o prog
	record ./prog
	chains default -v
	grep -q 'spin;run;_start$' chains || grep -q 'is incomplete' messages ||
		fail "a chain of one frame is taken for complete"

	# A static program starts with a page fault. Its CFI may be wrong there.
	cat >endbr.c <<'EOF'
asm(".globl begin; .type begin, @function; begin: .cfi_startproc; endbr64;"
    ".cfi_undefined %rip; jmp _start; .cfi_endproc; .size begin, . - begin");

int main(void)
{
	return 0;
}
EOF
	build -static -Wl,-e,begin endbr.c -o prog
	perf record -q -e page-faults:u -c 1 -m 8M --no-bpf-event --call-graph dwarf,1024 \
		-o perf.data bash -c 'for i in {1..30}; do ./prog; done'
	chains default
	expect "first instruction" '^begin ' begin
	chains default -v --symbols begin
	! grep -q 'is incomplete' messages || fail "the first instruction is not a root"
fi

finish
