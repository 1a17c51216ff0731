#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: no false chain while an exception is delivered

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"
command -v c++ >/dev/null || skip "no C++ compiler"

cat >throw.cc <<'EOF'
#include <time.h>

#define NAMED extern "C" __attribute__((noinline))

volatile int seen;

NAMED void thrower(void) { throw 1; }
NAMED void passer(void) { volatile char pad[seen % 64 + 16]; pad[0] = 0; thrower(); seen++; }
NAMED void catcher(void) { try { passer(); } catch (int) { seen++; } }

int main(void)
{
	while (clock() < 2 * CLOCKS_PER_SEC)
		for (int i = 0; i < 1000; i++)
			catcher();
}
EOF
c++ -O2 -static throw.cc -o prog
perf record -q -e cpu-clock:u -c 100000 -m 8M --no-bpf-event --call-graph dwarf,4096 \
	-o perf.data ./prog
chains default

# The thrower calls it, so any other caller is false.
checks=$((checks + 1))
[ "$(grep -c '_Unwind_RaiseException;__cxa_throw;' chains)" -gt 1000 ] || fail "too few chains"
if grep '_Unwind_RaiseException;' chains | grep -v '_Unwind_RaiseException;__cxa_throw;'; then
	fail "these chains are false"
fi
finish
