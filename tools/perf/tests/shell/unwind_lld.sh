#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: code that is packed in its file

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

have libdw || skip "needs libdw"

# GNU ld can be told to do what lld and mold do by default.
for option in -Wl,--section-start=.text=0x500000 -fuse-ld=lld -fuse-ld=mold; do
	can_build -fPIE -pie "$option" || continue
	build -fPIE -pie "$option" main.c work.c -o prog
	record ./prog
	styles=libdw check "$option" '^spin ' "$WORK;$MAIN"
done
finish
