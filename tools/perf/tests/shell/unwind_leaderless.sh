#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a process whose main thread has exited

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

cat >threads.c <<'EOF'
#include <pthread.h>

void work(int ms);

static void *worker(void *unused)
{
	work(10000);
	return unused;
}

int main(void)
{
	pthread_t thread;

	pthread_create(&thread, 0, worker, 0);
	pthread_exit(0);
}
EOF
build -pthread threads.c work.c -o prog
./prog &
pid=$!
until grep -q '^State:.*Z' "/proc/$pid/status"; do
	sleep 0.01
done

attach "$pid" sleep 0.5
check "attached afterwards" '^spin ' "$WORK;worker(;[^;]+)+"

finish
