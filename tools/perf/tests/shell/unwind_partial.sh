#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a partial chain and its leaf survive

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

deep_program
record ./prog 60 0
check "dump too small" '^spin ' "$WORK;big_frame"

# Without the binary there is no CFI and no symbol, but there is a leaf.
rm -rf prog .debug
check "binary gone" '^\[unknown\] ' '\[unknown\].*'

# A CFA expression that jumps to itself, on which libunwind never returns.
if have libdw && [ "$(uname -m)" = x86_64 ]; then
	cat >endless.c <<'EOF'
asm(".text; .globl main; .type main, @function; main: .cfi_startproc;"
    ".cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff; mov $200000000, %eax;"
    "1: dec %eax; jnz 1b; ret; .cfi_endproc; .size main, . - main");
EOF
	build endless.c -o prog
	record ./prog
	styles=default check "endless expression" '^main ' 'main.*'
fi

finish
