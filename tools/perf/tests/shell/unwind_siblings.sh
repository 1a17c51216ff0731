#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a function has one entry, inlined or not

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

have libdw || skip "needs libdw"

siblings_program

# Whether a search misses an entry depends on the order of the samples.
for _ in {1..8}; do
	record ./prog
	perf report -i perf.data --stdio --inline --sort sym -g none 2>messages |
		grep -oE '\] f[0-9]+' | sort >entries
	checks=$((checks + 1))
	[ "$(wc -l <entries)" -ge 40 ] || fail "there are too few entries"
	[ -z "$(uniq -d entries)" ] || fail "some have two entries: $(uniq -d entries)"
done
finish
