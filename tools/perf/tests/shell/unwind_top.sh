#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: perf top --unwind

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

deep_program
./prog 60000 0 &
program=$!

# It draws once a second while its input is open.
mkfifo keys
stdbuf -oL perf top --stdio --unwind -e cpu-clock:u -p $program -d 1 -E 100 <keys >screen 2>&1 &
top=$!
exec 3>keys
for _ in $(seq 300); do
	if ! kill -0 $top || [ "$(grep -c '\[\.\] main' screen)" -ge 3 ]; then
		break
	fi
	sleep 0.1
done
kill $program $top || true
wait

checks=$((checks + 1))
grep '\[\.\] main' screen | tail -1 | grep -E '^ *(9[0-9]|100)\.' ||
	fail "main() lacks samples: $(cat screen)"
finish
