// SPDX-License-Identifier: GPL-2.0
/*
 * Spin in a stack of a given depth for so many milliseconds of CPU time. Print how many
 * nanoseconds of that were spent outside the loop, which is what being sampled has cost.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* The loop looks at the clock more often than this, unless it is interrupted. */
#define GAP_NS		400
/* A longer gap is another task's turn. */
#define MAX_GAP_NS	100000
/* main(), the C library's three, spin() and the two that read the clock. */
#define OTHER_FRAMES	7

static long long now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static __attribute__((noipa)) long long spin(long long length)
{
	long long last = now(CLOCK_MONOTONIC), lost = 0;

	for (long long used = 0; used < length;) {
		long long gap = now(CLOCK_MONOTONIC) - last;

		last += gap;
		used += gap < MAX_GAP_NS ? gap : 0;
		lost += gap < MAX_GAP_NS && gap > GAP_NS ? gap : 0;
	}
	return lost;
}

static __attribute__((noipa)) long long descend(int depth, long long length)
{
	volatile long long frame[6];

	frame[0] = depth > 1 ? descend(depth - 1, length) : spin(length);
	return frame[0];
}

int main(int argc, char **argv)
{
	if (argc != 3) {
		fprintf(stderr, "usage: frames DEPTH MILLISECONDS\n");
		return 2;
	}
	printf("%lld\n", descend(atoi(argv[1]) - OTHER_FRAMES, atoll(argv[2]) * 1000000));
	return 0;
}
