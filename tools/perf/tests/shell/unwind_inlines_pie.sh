#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: inlined frames in a small PIE

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

have libdw || skip "needs libdw"

cat >small.c <<'EOF'
void work(int ms);

static inline __attribute__((always_inline)) void inlined(void)
{
	work(60);
}

int main(void)
{
	inlined();
	return 0;
}
EOF
build -g -fPIE -pie small.c work.c -o prog
record ./prog

chains default --inline
expect "small PIE" '^spin ' "$WORK;inlined;main;.*_start"

finish
