#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: every frame of a plain program

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

build main.c work.c -o prog
record ./prog
check "plain program" '^spin ' "$WORK;$MAIN"

for style in $styles; do
	chains "$style" --max-stack 2
	expect "--max-stack 2 ($style)" '^spin ' 'spin;middle'
done

finish
