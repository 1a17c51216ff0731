#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a program without section headers

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64

build main.c work.c -o prog
expected=$(perf buildid-list -i prog)

# Clear e_shoff, e_shnum and e_shstrndx.
dd if=/dev/zero of=prog bs=1 seek=40 count=8 conv=notrunc status=none
dd if=/dev/zero of=prog bs=1 seek=60 count=4 conv=notrunc status=none
record ./prog
checks=$((checks + 2))
[ "$(perf buildid-list -i prog)" = "$expected" ] || fail "its build-id is not found"
[ -e ".debug/.build-id/${expected:0:2}/${expected:2}/elf" ] || fail "it is not in the cache"

# It has no symbol table either.
styles=default check "no sections" '^(\[unknown\]|prog\+0x[0-9a-f]+) ' \
	'([^;]+;){4,}__libc_start_main[^;]*;[^;]+'
finish
