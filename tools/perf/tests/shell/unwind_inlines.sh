#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: inlined frames in a large compilation unit

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"

# Many DIEs to get past, and many addresses to do that for.
seq -f 'struct s%g { int member; };' 20000 >large.c
cat >>large.c <<'EOF'
#include <time.h>

static inline __attribute__((always_inline)) void inner(void)
{
	asm volatile(".rept 20000; imul %%eax, %%eax; .endr" : : : "eax");
}

static inline __attribute__((always_inline)) void outer(void)
{
	for (int i = 0; i < 100; i++)
		inner();
}

int main(void)
{
	while (clock() < CLOCKS_PER_SEC)
		outer();
	return 0;
}
EOF
build -g -no-pie -fno-eliminate-unused-debug-types large.c -o prog
record ./prog

chains default --inline
expect "inlined frames" '^main ' "inner;outer;main;.*_start"

cpu_ms() {
	local TIMEFORMAT='%3U %3S' LC_ALL=C

	{ time perf script -i perf.data "$1" >/dev/null 2>&1; } 2>&1 |
		awk '{ printf "%d\n", ($1 + $2) * 1000 }'
}

# A walk of the CU for each address takes seconds.
without=$(cpu_ms --no-inline)
with=$(cpu_ms --inline)
echo "CPU time: $without ms without inlined frames, $with ms with"
[ "$with" -le $((without * 10 + 500)) ] || fail "inlined frames cost too much"

finish
