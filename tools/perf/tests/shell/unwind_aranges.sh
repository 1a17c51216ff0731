#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: inlined frames without .debug_aranges

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

have libdw || skip "needs libdw"
command -v objcopy >/dev/null || skip "no objcopy"

# clang writes none by default, so a program may have it for some units only.
build -g -c inlined.c
objcopy --remove-section .debug_aranges inlined.o
build -g inlined.o work.c -o prog
record ./prog
chains default --inline
expect "one unit" '^spin ' "$WORK;inlined;main;.*_start"
finish
