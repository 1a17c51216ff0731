#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a stack that the program has switched to

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"
styles=default

# enter(function, top) calls on another stack, and jump(function, top) goes there
# with a zero for a return address.
cat >coroutine.c <<'EOF'
#include <pthread.h>
#include <stdlib.h>

asm(".text; enter: push %rbx; push %rbp; xor %ebp, %ebp; mov %rsp, %rbx; mov %rsi, %rsp;"
    "call *%rdi; mov %rbx, %rsp; pop %rbp; pop %rbx; ret;"
    "jump: mov %rsi, %rsp; push $0; xor %ebp, %ebp; jmp *%rdi");

void work(int ms), enter(void (*)(void), void *top), jump(void (*)(void), void *top);

static char area[1 << 16] __attribute__((aligned(16)));

void body(void)
{
	work(40);
}

void last(void)
{
	work(40);
	exit(0);
}

void *thread(void *unused)
{
	jump(last, area + sizeof(area) / 2);
	return unused;
}

int main(void)
{
	pthread_t other;

	enter(body, area + sizeof(area) / 2);
	pthread_create(&other, NULL, thread, NULL);
	return pthread_join(other, NULL);
}
EOF
build -pthread coroutine.c work.c -o prog
record ./prog
check_reason "a switch of its own" '^spin ' 'another stack'
finish
