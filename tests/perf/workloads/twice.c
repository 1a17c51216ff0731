// SPDX-License-Identifier: GPL-2.0
/* A return from leaf() can go to either of two places, both of which are in main(). */
static __attribute__((noipa)) long leaf(long n)
{
	volatile long frame[4] = { n };

	return frame[0] * 31;
}

int main(void)
{
	for (long i = 0; i < 300000; i++)
		leaf(leaf(i) + 1);
	return 0;
}
