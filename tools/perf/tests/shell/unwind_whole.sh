#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: chains of more than 127 frames

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

cat >deep.c <<'EOF'
void work(int ms);

__attribute__((noinline)) void down(int depth)
{
	if (depth)
		down(depth - 1);
	else
		work(40);
}

int main(void)
{
	down(199);
	return 0;
}
EOF
build deep.c work.c -o prog
dump=16384 record ./prog
check "by default" '^spin ' "$WORK(;down){200};$MAIN"

chains default --max-stack 127
expect "with a limit" '^spin ' "$WORK(;down){124}"

perf inject --convert-callchain -i perf.data -o converted
mv converted perf.data
chains default
expect "converted" '^spin ' "$WORK(;down){200};$MAIN"

finish
