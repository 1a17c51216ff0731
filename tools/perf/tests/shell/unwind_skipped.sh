#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: the callers that frame pointers skip

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"

record_fp() {
	perf record -q -e cpu-clock:u -c 500000 --no-bpf-event -g -o perf.data ./prog
}

build -fno-omit-frame-pointer -momit-leaf-frame-pointer main.c work.c -o prog
record_fp
chains default
expect "a leaf's caller" '^spin ' "$WORK;main(;.*)?"

echo 'void work(int ms); void relay(void) { work(60); }' >relay.c
cat >caller.c <<'EOF'
void relay(void);

__attribute__((noinline)) void hidden(void)
{
	relay();
}

int main(void)
{
	hidden();
	return 0;
}
EOF
build -fomit-frame-pointer -c relay.c
build -fno-omit-frame-pointer caller.c relay.o work.c -o prog
record_fp
chains default
expect "further out" '^spin ' "$WORK;relay;\[frames;main(;.*)?"

perf report -i perf.data --stdio -g none --children >stats 2>messages
stats_name="the gap is no function"
shows ' relay$'
shows '^ +[0-9]{2,3}\.[0-9]+% .* 0{16}$' 0

finish
