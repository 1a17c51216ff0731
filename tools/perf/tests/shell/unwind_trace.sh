#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: perf trace --unwind

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

perf trace --no-syscalls -F min -o lines true 2>/dev/null || skip "perf trace does not work"

cat >work.c <<'EOF'
__attribute__((noinline)) void work(int pages)
{
	static volatile char fresh[50][4096];

	for (int i = 0; i < pages; i++)
		fresh[i][0] = 1;
}
EOF
deep_program

perf trace --unwind --no-syscalls -F min -o lines ./prog 50 0 || fail "perf trace"
checks=$((checks + 1))
whole=$(awk '{ printf ";%s", $1 }' lines | grep -oE ";work;big_frame;$MAIN" | wc -l) || true
[ "$whole" -ge 48 ] || fail "$whole of 50 faults have their whole stacks: $(tail -20 lines)"
finish
