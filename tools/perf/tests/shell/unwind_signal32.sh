#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: signal handlers of 32-bit tasks

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"
can_build -m32 || skip "cannot build and run 32-bit programs"
command -v perf-read-vdso32 >/dev/null || skip "no perf-read-vdso32"
styles="libdw default"

cat >signals.c <<'EOF'
#include <signal.h>
#include <unistd.h>

void work(int ms);

void handler(int sig)
{
	work(40);
}

int main(void)
{
	struct sigaction action = { .sa_handler = handler };

	/* There is a trampoline for each of the two frame layouts. */
	for (int i = 0; i < 2; i++) {
		sigaction(SIGUSR1, &action, 0);
		kill(getpid(), SIGUSR1);
		action.sa_flags = SA_SIGINFO;
	}
	return 0;
}
EOF
build -m32 signals.c work.c -o prog
dump=8192 record ./prog
check "through the vDSO" '^spin ' "$WORK;handler;[^;]+;__kernel_vsyscall;_*kill;$MAIN"

finish
