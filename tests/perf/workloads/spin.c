// SPDX-License-Identifier: GPL-2.0
/* spin MS: spend that much CPU time in leaf(). PAD is the size of its caller's frame. */
#include <stdlib.h>
#include <time.h>

#define noipa __attribute__((noipa))

static noipa void leaf(void)
{
	for (volatile int i = 0; i < 100000; i++)
		;
}

static noipa int middle(void)
{
	volatile char pad[PAD];

	for (int i = 0; i < PAD; i += 2048)
		pad[i] = 0;
	leaf();
	return pad[0];
}

int main(int argc, char **argv)
{
	clock_t end = clock() + atoi(argv[1]) * (CLOCKS_PER_SEC / 1000);

	while (clock() < end)
		middle();
	return 0;
}
