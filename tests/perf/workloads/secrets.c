// SPDX-License-Identifier: GPL-2.0
/* Work for 300 ms with data on the stack, in a register, and where the frame pointer leads. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifndef PAD
#define PAD 64
#endif

#ifdef __x86_64__
#define SPIN "push %%rbp; .cfi_adjust_cfa_offset 8; .cfi_rel_offset %%rbp, 0; mov %2, %%rbp;" \
	     "1: dec %0; jnz 1b; pop %%rbp; .cfi_adjust_cfa_offset -8; .cfi_restore %%rbp"
#else
#define SPIN "1: dec %0; jnz 1b"
#endif

static __attribute__((noipa)) void leaf(char *heap)
{
	int laps = 1000000;

	asm volatile(SPIN : "+c"(laps) : "d"(0x5ec2e7ab), "a"(heap));
}

static __attribute__((noipa)) int middle(char *heap)
{
	char text[PAD];

	memset(text, 1, sizeof(text));
	memcpy(text, "on-the-stack", sizeof("on-the-stack"));
	asm volatile("" : : "r"(text) : "memory");
	leaf(heap);
	return text[0];
}

int main(void)
{
	char *heap = strdup("heapheapheapheap");

	while (clock() < 3 * CLOCKS_PER_SEC / 10)
		middle(heap);
	return 0;
}
