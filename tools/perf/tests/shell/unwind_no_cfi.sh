#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: code that has neither CFI nor frame pointers

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"
styles=default

# With few laps, many samples are in prologues and epilogues.
sed -i 's/pad\[0\] < 4;/pad[0] < 10000;/' work.c
for options in "-O2 -fomit-frame-pointer" "-Os -fomit-frame-pointer" "-O0"; do
	# shellcheck disable=SC2086
	build $options -fno-asynchronous-unwind-tables -DLAPS=2 -DPAD=40 main.c work.c -o prog
	record ./prog
	check "$options" '^(spin|middle) ' "(spin;)?middle;work;$MAIN"
done
finish
