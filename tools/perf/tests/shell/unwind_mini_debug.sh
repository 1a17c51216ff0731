#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: .debug_frame in MiniDebugInfo

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

have libdw || skip "needs libdw"
perf check feature -q lzma && command -v xz objcopy >/dev/null || skip "needs xz and objcopy"
styles=default

build -g -fno-asynchronous-unwind-tables -fomit-frame-pointer main.c work.c -o prog
objcopy --only-keep-debug prog mini
xz mini
objcopy --strip-all --add-section .gnu_debugdata=mini.xz prog
record ./prog
check "MiniDebugInfo" '^spin ' "$WORK;$MAIN"
check_reason "no guess" '^spin ' 'complete'
finish
