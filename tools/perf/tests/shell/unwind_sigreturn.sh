#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: signal handlers and rt_sigreturn

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64

cat >signals.c <<'EOF'
#include <signal.h>
#include <time.h>
#include <unistd.h>

void work(int ms);

static volatile int busy = 1;

void handler(int sig)
{
	if (busy)
		work(40);
}

__attribute__((noinline)) void sender(void)
{
	kill(getpid(), SIGUSR1);
}

int main(void)
{
	signal(SIGUSR1, handler);
	sender();
	busy = 0;
	while (clock() < CLOCKS_PER_SEC * 4)
		for (int i = 0; i < 1000; i++)
			sender();
	return 0;
}
EOF
# Static, for a symbol at the trampoline.
can_build -static || skip "no static C library"
build -static -Wl,--eh-frame-hdr signals.c work.c -o prog
perf record -q -N -B -e cpu-clock:k -o perf.data true || skip "cannot sample the kernel"
event=cpu-clock dump=8192 record ./prog
check "in the handler" '^spin ' "$WORK;handler;[^;]+;_*kill;sender;$MAIN"
check "in the trampoline" ' __restore_rt' "__restore_rt;_*kill;sender;$MAIN"

finish
