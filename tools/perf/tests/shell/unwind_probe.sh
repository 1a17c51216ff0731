#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a return probe

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"
[ -d /sys/bus/event_source/devices/uprobe ] || skip "needs uprobes"

cat >probed.c <<'EOF'
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

extern char __executable_start[];
void work(int ms);

int main(int argc, char **argv)
{
	struct perf_event_attr on_return = {
		.size = sizeof(on_return), .type = atoi(argv[1]), .config = 1,
		.uprobe_path = (unsigned long)argv[0],
		.probe_offset = (char *)work - __executable_start,
	};

	if (syscall(SYS_perf_event_open, &on_return, 0, -1, -1, 0) < 0)
		return 1;
	work(60);
	return 0;
}
EOF
pmu=$(cat /sys/bus/event_source/devices/uprobe/type)

build -fno-omit-frame-pointer probed.c work.c -o prog
./prog "$pmu" || skip "cannot set a probe"
record ./prog "$pmu"
chains libdw
# Before Linux 6.11, the kernel's own chain lacks the real return address too.
expect "with frame pointers" '^spin ' "$WORK;($MAIN|\[unknown\](;.*)?)"
if printf '6.11\n%s\n' "$(uname -r)" | sort -CV; then
	expect "the real caller" '^spin ' "$WORK;$MAIN"
fi

build -fomit-frame-pointer probed.c work.c -o prog
record ./prog "$pmu"
styles=libdw check_reason "without them" '^spin ' 'uprobe'

finish
