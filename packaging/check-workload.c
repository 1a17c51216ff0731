// SPDX-License-Identifier: GPL-2.0
/*
 * What precise-check records. "calls" goes through small functions, where registers
 * of the wrong instant break a chain. "sled" runs a long row of instructions of one
 * size, so that the distance between two addresses is a number of instructions.
 */
#include <string.h>
#include <unistd.h>

#define noipa		__attribute__((noipa))
/* Pauses keep the rate of samples below the kernel's limit, and let perf drain them. */
#define BURSTS		100
#define PAUSE_US	2000

static noipa long leaf(long n)
{
	return n * 31 + (n >> 3);
}

static noipa long inner(long n)
{
	volatile long frame[6] = { n };

	return leaf(n + 1) + frame[0];
}

static noipa long outer(long n)
{
	volatile long frame[2] = { n };

	return inner(n + 1) + leaf(n) + frame[0];
}

/* Each is two bytes, and has to wait for the one before it. */
static noipa void sled(void)
{
	asm volatile(".rept 8192; rol %%eax; .endr" : : : "eax", "cc");
}

int main(int argc, char **argv)
{
	int is_sled = argc > 1 && !strcmp(argv[1], "sled");

	for (int burst = 0; burst < BURSTS; burst++) {
		for (int lap = 0; lap < (is_sled ? 40 : 16000); lap++) {
			if (is_sled)
				sled();
			else
				outer(lap);
		}
		usleep(PAUSE_US);
	}
	return 0;
}
