#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a program without .eh_frame_hdr

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

for linker in bfd gold lld mold; do
	can_build -fuse-ld=$linker -static || continue
	build -fuse-ld=$linker -static main.c work.c -o prog
	record ./prog
	check "$linker -static" '^spin ' "$WORK;$MAIN"
done

finish
