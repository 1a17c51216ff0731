#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: many ring buffers give the same chains on any number of threads

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

sed -i 's/work(60)/work(8)/' main.c
build main.c work.c -o prog
record sh -c 'for i in 1 2 3 4 5 6 7 8; do ./prog & ./prog; wait; done'

# All samples fit the rings, and come at once, so that perf needs help.
simulate() {
	stats_name=$*
	perf bench internals unwind -v -i perf.data -c 48 -n 200 -m 512 -F 1000000 "$@" \
		>stats 2>&1 || fail "perf bench internals unwind $*"
	shows 'Events lost: +0$'
}

simulate --threads 1
shows 'threads (drain|unwind)' 0
sum=$(grep 'Sum of' stats)

simulate --threads 6
shows '2 threads unwind'
shows "$sum"
finish
