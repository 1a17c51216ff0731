#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: perf record --unwind takes more threads when it is behind

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

build main.c work.c -o prog

# While perf is stopped, enough samples come for it to need help.
load='kill -STOP $PPID; ./prog & ./prog & ./prog; wait; kill -CONT $PPID'

for most in 1 4; do
	perf record -v --unwind --unwind-threads=$most -e cpu-clock:u -c 250000 -m 8M \
		--call-graph dwarf,4096 --no-bpf-event -o perf.data sh -c "$load" 2>log ||
		{ fail "perf record --unwind-threads=$most"; continue; }
	styles=default check "at most $most" '^spin ' "$WORK;$MAIN"
	helpers=$(grep -c 'threads unwind' log || true)
	[ "$helpers" -lt $most ] || fail "$helpers helpers, with at most $most threads"
done
[ "$helpers" -gt 0 ] || fail "no thread has helped"
finish
