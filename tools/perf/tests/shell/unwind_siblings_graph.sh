#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a callee has one branch of the graph, inlined or not

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

have libdw || skip "needs libdw"

siblings_program
record ./prog

perf report -i perf.data --stdio --inline --no-children --sort comm -g folded,0,caller 2>messages |
	grep -oE ';main;f[0-9]+( \(inlined\))?;spin$' | sort >branches
checks=$((checks + 1))
[ "$(wc -l <branches)" -ge 40 ] || fail "there are too few branches"
[ -z "$(uniq -d branches)" ] || fail "some have two branches: $(uniq -d branches)"
finish
