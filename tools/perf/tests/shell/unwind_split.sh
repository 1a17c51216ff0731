#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: inlined frames in split DWARF

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

have libdw || skip "needs libdw"

for version in 4 5; do
	build -gdwarf-$version -g -gsplit-dwarf -c inlined.c work.c
	build inlined.o work.o -o prog
	record ./prog
	chains default --inline
	expect "DWARF $version" '^spin ' "$WORK;inlined;main;.*_start"
done

rm ./*.dwo
chains default --inline
[ "$(grep -c 'dwo file is missing' messages)" -eq 1 ] || fail "not one message"
finish
