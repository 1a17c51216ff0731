#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a sample's result depends on no filter and no field

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"
styles=default

# The thread shows which stack is its own in at_home(), and then works on another.
cat >away.c <<'EOF'
#include <pthread.h>
#include <time.h>

asm(".text; enter: push %rbx; push %rbp; xor %ebp, %ebp; mov %rsp, %rbx; mov %rsi, %rsp;"
    "call *%rdi; mov %rbx, %rsp; pop %rbp; pop %rbx; ret");

void work(int ms), enter(void (*)(void), void *top);

static char area[1 << 16] __attribute__((aligned(16)));

__attribute__((noinline)) void at_home(void)
{
	for (volatile int i = 0; i < 20000000; i++)
		;
}

void away(void)
{
	work(40);
}

void *thread(void *unused)
{
	at_home();
	enter(away, area + sizeof(area));
	return unused;
}

int main(void)
{
	pthread_t other;

	pthread_create(&other, NULL, thread, NULL);
	return pthread_join(other, NULL);
}
EOF
build -pthread away.c work.c -o prog
record ./prog
check_reason "all samples" '^spin ' 'another stack'
check_reason "those in spin() alone" '^spin ' 'another stack' --symbols spin
finish
