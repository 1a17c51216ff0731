#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: merged call graphs keep their names

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

build main.c work.c -o prog
record ./prog

stats_name=--hierarchy
perf report -i perf.data --stdio --no-children --hierarchy --sort dso,sym \
	-g folded,10,caller >stats 2>messages || fail "perf report"
shows '^[0-9.]+% _start;.*;main;work;middle;spin$'
finish
