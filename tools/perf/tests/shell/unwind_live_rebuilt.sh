#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: perf record --unwind survives a file that is written over

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

build main.c work.c -o prog
build -DPAD=300 main.c work.c -o other
perf record -q --unwind -e cpu-clock:u -c 500000 --no-bpf-event -o perf.data \
	sh -c './prog; sleep 0.3; ./prog; cp other prog; ./prog; sleep 0.3; ./prog; : >prog' ||
	{ fail "perf record"; finish; }
styles=default check "both builds" '^spin ' "$WORK;$MAIN"
finish
