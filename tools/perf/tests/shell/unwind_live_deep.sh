#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: perf record --unwind takes large dumps

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

deep_program
perf record -q --unwind -e cpu-clock:u -c 1000000 --no-bpf-event -o perf.data ./prog 80 0
styles=default check "by default" '^spin ' "$WORK;big_frame;$MAIN"

perf record -q --unwind --call-graph dwarf,8192 -e cpu-clock:u -c 1000000 --no-bpf-event \
	-o perf.data ./prog 80 0
styles=default check_reason "as asked" '^spin ' "dump full"
finish
