#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a warning about incomplete chains

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

WARNING='^Warning: [0-9.]+% of user stacks are incomplete \(main cause: dump full\); see .*\.$'

# warns NAME COUNT [OPTION...]: both commands print that many warnings for perf.data.
warns() {
	local command

	for command in "report --stdio" script; do
		checks=$((checks + 1))
		# shellcheck disable=SC2086
		perf $command "${@:3}" >output 2>messages <perf.data || fail "$1: perf $command"
		if [ "$(grep -cE "$WARNING" messages)" -ne "$2" ] ||
		   [ "$(grep -c incomplete messages)" -ne "$2" ] || grep -q incomplete output; then
			fail "$1: perf $command does not warn $2 times, on stderr only"
			cat messages
		fi
	done
}

deep_program
record ./prog 1 399
warns "less than 1%" 0 -i perf.data

record ./prog 20 380
warns "5%" 1 -i perf.data
grep -qE ' [3-7]\.[0-9]% ' messages || fail "the share is not about 5%"
mv output loud
warns "-q" 0 -i perf.data -q
cmp -s loud output || fail "-q changes the output of perf script"
warns "cut on request" 0 -i perf.data --max-stack 2
warns "filtered out" 0 -i perf.data --comms other

event=cpu-clock:u,task-clock:u record ./prog 400 0
warns "two events" 1 -i perf.data

perf record -q -e cpu-clock:u --no-bpf-event --call-graph dwarf -o - ./prog 400 0 >perf.data
warns "pipe" 1 -i -

if perf check feature -q zstd; then
	perf record -q -z -e cpu-clock:u --no-bpf-event --call-graph dwarf -o perf.data ./prog 400 0
	warns "compressed" 1 -i perf.data
fi

perf record -q -e dummy:u --no-bpf-event --call-graph dwarf -o perf.data true
warns "no samples" 0 -i perf.data

# Kernel threads have no user stack that could be incomplete.
if perf record -q -a -e cpu-clock:k --no-bpf-event --call-graph dwarf -o perf.data sleep 0.2; then
	warns "idle task" 0 -i perf.data --comms swapper
fi

finish
