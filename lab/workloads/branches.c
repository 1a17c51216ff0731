// SPDX-License-Identifier: GPL-2.0
/*
 * Every way to get from one function to another, in functions so small that most
 * samples are on or next to one. Several callers share a callee at the same depth,
 * so a chain of a moment later is possible, and wrong.
 */
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define noipa __attribute__((noipa))
#define SIGNAL_LAPS 16

static volatile long sink;

static noipa long shared(long n)
{
	return n * 3;
}

static noipa long first(long n)
{
	return shared(n) + 1;
}

static noipa long second(long n)
{
	return shared(n) + 2;
}

static noipa long pointed_to(long n)
{
	return shared(n) + 3;
}

static noipa long by_pointer(long (*function)(long), long n)
{
	return function(n) + 4;
}

static noipa long jumped_to(long n)
{
	return n > 100 ? n - 5 : n + 5;
}

static noipa __attribute__((optimize("optimize-sibling-calls"))) long by_tail_call(long n)
{
	return jumped_to(n + 6);
}

static noipa long by_plt(long n)
{
	unsigned int seed = n;

	return rand_r(&seed) + 7;
}

static noipa long recurse(long depth)
{
	if (depth)
		sink = recurse(depth - 1);
	return depth;
}

static noipa long enter_kernel(long number, long a, long b)
{
	asm volatile("syscall" : "+a"(number) : "D"(a), "S"(b) : "rcx", "r11", "memory");
	return shared(number) + 8;
}

static noipa void handler(int number)
{
	for (int i = 0; i < SIGNAL_LAPS; i++)
		sink = first(number);
}

int main(int argc, char **argv)
{
	long laps = argc > 1 ? atol(argv[1]) : 10000000, self = getpid();

	signal(SIGUSR1, handler);
	for (long i = 0; i < laps; i++) {
		sink = first(i) + second(i) + by_pointer(pointed_to, i) + by_tail_call(i & 255) +
		       by_plt(i) + recurse(i & 3);
		if (i % 4 == 0)
			enter_kernel(SYS_getppid, 0, 0);
		if (i % (8 * SIGNAL_LAPS) == 0)
			enter_kernel(SYS_kill, self, SIGUSR1);
	}
	return 0;
}
