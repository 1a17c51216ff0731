#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: the maps of a process end with exec

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64

# The first program has code at a fixed address. The second has none there, but
# its liar() claims to have been called from there.
cat >first.c <<'EOF'
#include <stdio.h>
#include <unistd.h>

void work(int ms);

int main(void)
{
	char address[32];

	work(30);
	sprintf(address, "%lu", (unsigned long)work + 8);
	return execl("./second", "second", address, NULL);
}
EOF
cat >second.c <<'EOF'
#include <stdlib.h>

asm(".text; .globl liar; .type liar, @function; liar:"
    ".cfi_startproc; mov $8, %eax; sub %rax, %rsp; mov %rdi, (%rsp); mov $30, %edi;"
    "call work; mov $8, %eax; add %rax, %rsp; ret;"
    ".cfi_endproc; .size liar, . - liar");

void liar(unsigned long address);
void work(int ms);

int main(int argc, char **argv)
{
	work(30);
	liar(strtoul(argv[1], 0, 0));
	return 0;
}
EOF
build -no-pie first.c work.c -o first
build -fPIE -pie -DPAD=64 second.c work.c -o second
record env ./first
chains default
expect "exec" '^spin ' "$WORK;($MAIN|liar(;\[unknown\])*)"
check "the chain ends there" '^spin ' "$WORK;($MAIN|liar)"
expect "an address of the old program" '^spin .*;liar' "$WORK;liar(;\[unknown\])*"

# Without timestamps, the events of CPU 0 come before the earlier ones of CPU 1.
if taskset -c 0 true 2>/dev/null && taskset -c 1 true 2>/dev/null; then
	build main.c work.c -o prog
	taskset -c 1 perf record -q --no-timestamp -e cpu-clock:u -c 500000 -m 8M --no-bpf-event \
		--call-graph dwarf,4096 -o perf.data taskset -c 0 ./prog
	chains default
	[ "$(grep -c '^spin ' chains)" -gt "$(($(wc -l <chains) / 2))" ] ||
		fail "an exec has dropped the maps of a later one"
fi

finish
