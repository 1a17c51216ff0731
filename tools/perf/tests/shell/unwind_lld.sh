#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: code that is packed in its file

set -e

skip() {
	echo "SKIP: $1"
	exit 2
}

perf check feature -q libdw-dwarf-unwind || skip "needs libdw"
command -v cc >/dev/null || skip "no C compiler"

scratch=$(mktemp -d /tmp/perf-test-unwind.XXXXXX)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' INT TERM
cd "$scratch"
export HOME=$scratch PERF_CONFIG=/dev/null DEBUGINFOD_URLS=

record() {
	perf record -q -N -B -e cpu-clock:u -c 500000 --no-bpf-event --call-graph dwarf,4096 \
		-o perf.data "$1"
}

record true || skip "cannot record user stacks"

cat >prog.c <<'EOF'
#include <time.h>

__attribute__((noinline)) void spin(void)
{
	for (volatile int i = 0; i < 400000; i++)
		;
}

__attribute__((noinline)) void work(void)
{
	while (clock() < CLOCKS_PER_SEC / 10)
		spin();
}

int main(void)
{
	work();
	return 0;
}
EOF

# GNU ld can be told to do what lld and mold do by default.
status=2
for option in -Wl,--section-start=.text=0x500000 -fuse-ld=lld -fuse-ld=mold; do
	cc -O2 -fasynchronous-unwind-tables -fno-optimize-sibling-calls -fPIE -pie "$option" \
		prog.c -o prog 2>/dev/null || { echo "not supported here: $option"; continue; }
	record ./prog

	# Count with -G, or a sample that has lost its whole chain would be left out.
	total=$(perf script -i perf.data -G -F ip,sym | grep -c ' spin$' || true)
	whole=$(perf script -i perf.data --unwind-style=libdw --no-inline -F ip,sym |
		awk -v RS= '$2 == "spin" && $4 == "work" && $6 == "main" { n++ }
			    END { print n + 0 }')

	echo "$option: $whole of $total chains are whole"
	if [ "$total" -lt 20 ] || [ $((whole * 100)) -lt $((total * 99)) ]; then
		exit 1
	fi
	status=0
done
exit $status
