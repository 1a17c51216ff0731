#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: perf script --mark-truncated

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

deep_program
record ./prog 40 40

for style in $styles; do
	chains "$style" --mark-truncated
	expect "cut off ($style)" '^spin .*big_frame' "$WORK;big_frame;\[truncated:"
	expect "complete ($style)" '^spin .*main' "$WORK;$MAIN"
done

# It looks like any other frame, and nothing else changes.
MARK='^\s+0 \[truncated: [a-zA-Z ]+\]\+0x0 \(\[unknown\]\)$'
perf script -i perf.data -q --mark-truncated >marked || fail "perf script --mark-truncated"
perf script -i perf.data -q >plain || fail "perf script"
grep -vE "$MARK" marked | cmp -s - plain || fail "the option changes other lines"
[ "$(grep -c 'truncated: dump full' marked)" -eq \
  "$(perf script -i perf.data -q -F unwind | grep -c 'dump full')" ] ||
	fail "not one mark for each full dump"

printf '[call-graph]\norder = caller\n' >config
PERF_CONFIG=$PWD/config chains default --mark-truncated
expect "caller first" '^spin .*big_frame' '\[truncated:;big_frame;work;middle;spin'

finish
