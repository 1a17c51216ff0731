#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: perf script --quiet

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

build main.c work.c -o prog
record ./prog
rm -rf prog .debug

chains default
grep -q 'was not found' messages || fail "there is no warning to silence"
chains default -q
expect "the output" '^\[unknown\] ' '\[unknown\].*'
[ ! -s messages ] || fail "-q leaves messages"

finish
