#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: perf inject --symfs

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

build main.c work.c -o prog
record ./prog
mkdir -p "root$PWD"
mv prog "root$PWD"
rm -rf .debug

perf inject --unwind --symfs root -i perf.data -o small.data || { fail "perf inject"; finish; }
mv small.data perf.data
mv "root$PWD/prog" .
chains default
expect "--symfs" '^spin ' "$WORK;main;.*"
finish
