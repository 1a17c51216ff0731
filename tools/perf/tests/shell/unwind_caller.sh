#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a return address stands for the call before it

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

have libdw || skip "needs libdw"

build -O1 -g -no-pie -fno-omit-frame-pointer inlined.c work.c -o prog
perf record -q -e cpu-clock:u -c 500000 --no-bpf-event -g -o perf.data ./prog
chains default --inline
expect "inlined caller" '^spin ' 'spin;(middle;)?work;inlined;main.*'

call=$(grep -n 'work(60)' inlined.c | cut -d: -f1)
perf script -i perf.data --no-inline -F ip,sym,srcline | grep 'inlined\.c:' | sort -u >lines
[ "$(xargs <lines)" = "inlined.c:$call" ] || fail "the line of the call is not in: $(cat lines)"

# With LTO, a function is declared in another unit than the one that calls it.
if can_build -flto; then
	build -g -flto -no-pie inlined.c work.c -o prog
	record ./prog
	perf script -i perf.data -F ip,sym,srcline | grep -A1 ' main$' | grep : | sort -u >lines
	[ "$(xargs <lines)" = "inlined.c:$(grep -n '^.inlined()' inlined.c | cut -d: -f1)" ] ||
		fail "with LTO, main() is at: $(cat lines)"
fi
finish
