#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: the system call that creates a thread

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64

cat >threads.c <<'EOF'
#include <pthread.h>
#include <time.h>

static void *nothing(void *arg)
{
	return arg;
}

__attribute__((noinline)) void spawn(void)
{
	pthread_t thread;

	if (!pthread_create(&thread, NULL, nothing, NULL))
		pthread_join(thread, NULL);
}

int main(void)
{
	while (clock() < CLOCKS_PER_SEC / 4)
		spawn();
	return 0;
}
EOF
# Static, for a symbol at clone3().
can_build -static || skip "no static C library"
build -static -pthread -Wl,--eh-frame-hdr threads.c -o prog
perf record -q -N -B -e cpu-clock:k -o perf.data true || skip "cannot sample the kernel"
perf record -q -e cpu-clock -c 50000 -m 16M --no-bpf-event --call-graph dwarf,2048 \
	-o perf.data ./prog

for style in $styles; do
	chains "$style" -v
	expect "creator or child ($style)" ' _*clone3?(;|$)' "_*clone3?(;([^;]+;)+spawn;$MAIN)?"
	expect "creator ($style)" ' _*clone3?;' "_*clone3?;([^;]+;)+spawn;$MAIN"
	broken=$(grep -A1 'chain of 1 is incomplete' messages | grep -cE 'clone3?:ip' || true)
	[ $((broken * 100)) -le "$(wc -l <selected)" ] ||
		fail "$style: new threads are taken for incomplete"
done

finish
