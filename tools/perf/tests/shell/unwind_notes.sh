#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: the kernel's user call chain becomes a note

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64

# Software events accept a precise level. With frame pointers, that chain is long.
build -fno-omit-frame-pointer main.c work.c -o prog
for option in --mmap-flush=1 --aio -z --threads --overwrite; do
	rm -rf perf.data
	if ! perf record -vv "$option" -e cpu-clock:up -c 500000 -m 8M --no-bpf-event \
		--call-graph dwarf,4096 -o perf.data ./prog >opened 2>&1; then
		echo "not supported here: $option"
		continue
	fi
	! sed -n '/precise_ip/,/^---/p' opened | grep exclude_callchain_user ||
		fail "$option: it is not requested"
	grep -q 'RAW.*exclude_callchain_user: 1' <(perf evlist -v -i perf.data) ||
		fail "$option: the attributes do not say where it is"
	styles=default check "$option" '^spin ' "$WORK;$MAIN"
done
finish
