#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a thread that starts after the main thread has ended

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

cat >leader.c <<'EOF'
#include <pthread.h>

void work(int ms);

static pthread_t leader;

void *late(void *unused)
{
	work(60);
	return unused;
}

void *starter(void *unused)
{
	pthread_t thread;

	pthread_join(leader, NULL);
	work(20);
	pthread_create(&thread, NULL, late, NULL);
	pthread_join(thread, NULL);
	return unused;
}

int main(void)
{
	pthread_t thread;

	leader = pthread_self();
	pthread_create(&thread, NULL, starter, NULL);
	pthread_exit(NULL);
}
EOF
build -pthread leader.c work.c -o prog
record ./prog
check "late thread" ';late' "(.*;)?work;late;.*"
finish
