#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: inlined frames in sections compressed with zstd

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

have libdw || skip "needs libdw"
command -v objcopy >/dev/null || skip "no objcopy"

perf check feature -q zstd || skip "needs zstd"

build -g inlined.c work.c -o prog
objcopy --compress-debug-sections=zstd prog || skip "objcopy has no zstd"
record ./prog
chains default --inline
expect "zstd" '^spin ' "$WORK;inlined;main;.*_start"
finish
