#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: every linker, link mode, page size and base

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

try() {
	local name="$*"

	if ! can_build "$@"; then
		echo "not supported here: $name"
		return
	fi
	build "$@" main.c work.c -o prog
	record ./prog
	check "$name" '^spin ' "$WORK;$MAIN"
}

try_library() {
	local name="-shared $*"

	if ! build -fPIC -shared "$@" work.c -o libwork.so 2>/dev/null; then
		echo "not supported here: $name"
		return
	fi
	build main.c ./libwork.so -o prog
	record ./prog
	check "$name" '^spin ' "$WORK;$MAIN"
}

for linker in bfd gold lld mold; do
	try -fuse-ld=$linker -fPIE -pie
	try -fuse-ld=$linker -no-pie
	try -fuse-ld=$linker -static -Wl,--eh-frame-hdr
	try -fuse-ld=$linker -fPIE -static-pie
	try -fuse-ld=$linker -fPIE -pie -Wl,-z,max-page-size=0x200000
	try_library -fuse-ld=$linker
done

try_library -fuse-ld=bfd -Wl,-Ttext-segment=0x12340000
try_library -fuse-ld=lld -Wl,--image-base=0x12340000
try_library -fuse-ld=mold -Wl,--image-base=0x12340000
# The code is further from the headers in memory than it is in the file.
try_library -fuse-ld=bfd -Wl,--section-start=.text=0x500000

finish
