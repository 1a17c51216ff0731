#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: perf record --unwind

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

build main.c work.c -o prog
for option in --mmap-flush=1 -z --per-thread --threads; do
	perf record -q --unwind "$option" -e cpu-clock:u -c 500000 --no-bpf-event -o perf.data \
		./prog || { fail "perf record $option"; continue; }
	styles=default check "$option" '^spin ' "$WORK;$MAIN"
	! grep ustack <(perf script -i perf.data -D) || fail "$option: dumps are left"
done
finish
