#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: debug information that cannot be read

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

have libdw || skip "needs libdw"
command -v objcopy >/dev/null || skip "no objcopy"

build -g inlined.c work.c -o prog
objcopy --compress-debug-sections=zlib prog

# Change the algorithm in a compression header to one that does not exist.
offset=$(objdump -h prog | awk '$2 == ".debug_info" { print $6 }')
printf '\177' | dd of=prog bs=1 seek=$((0x$offset)) conv=notrunc status=none
record ./prog
chains default --inline
expect "the frames that need none" '^spin ' "$WORK;$MAIN"
[ "$(grep -c 'prog.*cannot read its debug information' messages)" -eq 1 ] ||
	fail "not one message"
finish
