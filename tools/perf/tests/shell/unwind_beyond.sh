#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: frame pointers lead beyond the dump

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"
styles=default

deep_program
build -fno-omit-frame-pointer deep.c work.c -o prog
record ./prog 60 0
check "a large frame" '^spin ' "$WORK;big_frame;main;[^;]+"
check_reason "a large frame" '^spin ' 'complete'

# Here the kernel's chain has skipped big_frame(), which leaves the register alone.
build -fomit-frame-pointer -Dmain=unused -c deep.c
cat >caller.c <<'EOF'
void big_frame(int ms);

int main(void)
{
	big_frame(60);
	return 0;
}
EOF
build -fno-omit-frame-pointer caller.c deep.o work.c -o prog
record ./prog
check "no frame pointer" '^spin ' "$WORK;big_frame"
check_reason "no frame pointer" '^spin ' 'dump full'
finish
