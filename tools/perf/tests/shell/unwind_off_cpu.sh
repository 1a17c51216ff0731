#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: perf record --off-cpu --unwind

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

perf record -q -N -B -e context-switches:k --no-bpf-event -o perf.data true 2>/dev/null ||
	skip "cannot record in the kernel"

cat >naps.c <<'EOF'
#include <unistd.h>

__attribute__((noinline)) int nap(void)
{
	return usleep(5000) + 1;
}

int main(void)
{
	for (int i = 0; i < 40; i++)
		nap();
	return 0;
}
EOF
build -fomit-frame-pointer naps.c -o prog

perf record -q --off-cpu --unwind --no-bpf-event -o perf.data ./prog || fail "perf record"
checks=$((checks + 1))
perf script -i perf.data -F event,period,ip,sym |
	awk -v RS= '/offcpu-time/ && / nap\n.* main\n.* _start/ { n++; ms += $1 / 1e6 }
		    END { print n + 0, "naps,", ms + 0, "ms"; exit n < 38 || ms < 190 }' ||
	fail "not each nap is a sample with its stack and its length"
finish
