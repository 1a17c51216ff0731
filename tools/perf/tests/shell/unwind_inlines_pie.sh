#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: inlined frames in a small PIE

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

have libdw || skip "needs libdw"

build -g -fPIE -pie inlined.c work.c -o prog
record ./prog

chains default --inline
expect "small PIE" '^spin ' "$WORK;inlined;main;.*_start"

finish
