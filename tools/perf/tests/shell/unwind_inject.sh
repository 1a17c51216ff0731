#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: perf inject --unwind changes the size and nothing else

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

deep_program
record ./prog 40 40
perf inject --unwind -i perf.data -o small.data || { fail "perf inject"; finish; }

checks=$((checks + 1))
[ "$(($(stat -c %s small.data) * 5))" -lt "$(stat -c %s perf.data)" ] || fail "it is not smaller"
for command in "script -F +unwind --mark-truncated" "script -F +unwind --max-stack 3" \
	       "script -F unwind --max-stack 3" "report --unwind-stats"; do
	read -ra words <<<"$command"
	cmp <(perf "${words[@]}" -i perf.data 2>&1) <(perf "${words[@]}" -i small.data 2>&1) ||
		fail "perf $command differs"
done

kept=$(perf inject --unwind --unwind-keep=broken -i perf.data -o kept.data 2>&1 | tr -dc 0-9)
[ "${kept:-0}" -ge "$(perf script -i perf.data -q -F unwind | grep -c 'dump full')" ] ||
	fail "dumps are missing"
cmp <(perf script -i perf.data -q -F +unwind) <(perf script -i kept.data -q -F +unwind) ||
	fail "the dumps that are kept unwind differently"
finish
