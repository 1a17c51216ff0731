// SPDX-License-Identifier: GPL-2.0
/* With an argument, the leaf spends its time in the C library, and on a thread. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define noinline __attribute__((noinline))

static int in_libc;

static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

noinline long leaf(long x)
{
	char words[8][32];

	for (int i = 0; i < 20; i++)
		x = (x * 31 + (x >> 3)) & 0xffff;
	if (!in_libc)
		return x;

	for (int i = 0; i < 8; i++)
		snprintf(words[i], sizeof(words[i]), "%ld %8lx", x * i % 97, x);
	qsort(words, 8, sizeof(words[0]), compare);
	free(strdup(words[0]));
	return strtol(words[7], NULL, 10);
}

noinline long left_inner(long x)
{
	return leaf(x) + 1;
}

noinline long left_outer(long x)
{
	return left_inner(x) + 2;
}

noinline long right_outer(long x)
{
	return leaf(x) + 3;
}

noinline void *trunk(void *unused)
{
	while (clock() < CLOCKS_PER_SEC) {
		for (long i = 0, x = 0; i < 1000; i++)
			x = right_outer(left_outer(x + i));
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	in_libc = argc > 1;
	if (in_libc)
		pthread_create(&thread, NULL, trunk, NULL);
	return !!trunk(NULL);
}
