#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a static program whose symbols are in a separate file

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

command -v objcopy >/dev/null || skip "needs objcopy"
can_build -static || skip "cannot link statically"

build -static -g main.c work.c -o prog
objcopy --only-keep-debug prog apart
objcopy --strip-all --add-gnu-debuglink=apart prog
record ./prog

chains default
expect "debug link" '^spin ' "$WORK;$MAIN"
finish
