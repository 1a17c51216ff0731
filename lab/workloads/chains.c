// SPDX-License-Identifier: GPL-2.0
/*
 * Two call chains that take turns on the same stack addresses, so that old
 * registers with a new stack give a chain that never existed.
 */
#include <stdlib.h>

#define LEAF(name)							\
static __attribute__((noipa)) long name(long n)				\
{									\
	return n * 31 + (n >> 3);					\
}

#define LINK(name, callee, words)					\
static __attribute__((noipa)) long name(long n)				\
{									\
	volatile long frame[words];					\
									\
	frame[0] = n;							\
	return callee(n + 1) + frame[0];				\
}

LEAF(left_leaf)
LINK(left_inner, left_leaf, 2)
LINK(left_outer, left_inner, 6)

LEAF(right_leaf)
LINK(right_inner, right_leaf, 6)
LINK(right_outer, right_inner, 2)

int main(int argc, char **argv)
{
	long laps = argc > 1 ? atol(argv[1]) : 100000000;

	for (long i = 0; i < laps; i++) {
		left_outer(i);
		right_outer(i);
	}
	return 0;
}
