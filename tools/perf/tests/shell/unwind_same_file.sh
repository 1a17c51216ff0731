#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: only by the file that ran

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"
styles=default

build -Wl,--build-id=none main.c work.c -o prog
record ./prog
touch prog
check "touched" '^spin ' "$WORK;$MAIN"

build -Wl,--build-id=none -DPAD=12 main.c work.c -o other
cp other prog
check_reason "written over" '^spin ' 'binary missing or changed, .*'

build -Wl,--build-id=0x12345678 main.c work.c -o prog
build -Wl,--build-id=0x12345678 -DPAD=300 main.c work.c -o other
record sh -c './prog; ./other'
rm prog other
check "two files with one build-id" '^spin ' "$WORK;$MAIN"
finish
