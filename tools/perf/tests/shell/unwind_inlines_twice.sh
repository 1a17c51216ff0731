#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: the entry of an inlined function that two processes run

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

have libdw || skip "needs libdw"

build -g inlined.c work.c -o prog
record sh -c './prog; ./prog'

stats_name="two processes"
perf report -i perf.data --stdio --inline --comms prog --sort sym -g none >stats 2>messages ||
	fail "perf report"
shows '^ +(100|[89][0-9])\.[0-9]+% .* inlined \(inlined\)'
shows '\] main( |$)'
finish
