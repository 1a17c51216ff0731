// SPDX-License-Identifier: GPL-2.0
/*
 * A program for other architectures that samples itself. It prints a line for each
 * mapping of code, and one for each sample: the registers in perf's order, a colon
 * and the words of the stack.
 */
#define _GNU_SOURCE
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#define SAMPLES 300
#define STACK_BYTES 4096
#define noipa __attribute__((noipa))

static struct sample {
	unsigned long regs[48];
	unsigned long stack[STACK_BYTES / sizeof(long)];
} samples[SAMPLES];
static volatile int nr_samples;
static volatile long sink;

/* Return SP. */
static unsigned long copy_registers(unsigned long *regs, const mcontext_t *context)
{
#if defined(__aarch64__)
	memcpy(regs, context->regs, 33 * sizeof(long));
	return regs[31];
#elif defined(__arm__)
	memcpy(regs, &context->arm_r0, 16 * sizeof(long));
	return regs[13];
#elif defined(__powerpc64__)
	memcpy(regs, context->gp_regs, 44 * sizeof(long));
	return regs[1];
#elif defined(__riscv)
	memcpy(regs, context->__gregs, 32 * sizeof(long));
	return regs[2];
#elif defined(__s390x__)
	memcpy(regs, context->gregs, 16 * sizeof(long));
	regs[32] = context->psw.mask;
	regs[33] = context->psw.addr;
	return regs[15];
#endif
}

static void take_sample(int number, siginfo_t *info, void *context)
{
	struct sample *sample = &samples[nr_samples];

	if (nr_samples == SAMPLES)
		return;
	memcpy(sample->stack,
	       (void *)copy_registers(sample->regs, &((ucontext_t *)context)->uc_mcontext),
	       STACK_BYTES);
	nr_samples++;
}

static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* Short calls into the C library spend much of their time in PLT stubs. */
static noipa void third(int n)
{
	char words[4][8] = { "d", "b", "c", "a" };

	qsort(words, 4, sizeof(words[0]), compare);
	for (int i = 0; i < 8; i++)
		sink += rand_r((unsigned int *)&n) + strlen(words[i % 4]);
}

/* An array of variable size makes the CFA depend on another register than SP. */
static noipa void second(int n)
{
	volatile char bytes[n];

	bytes[0] = 1;
	third(n);
	sink += bytes[0];
}

static noipa void first(void)
{
	while (nr_samples < SAMPLES)
		second(40 + sink % 8);
}

static int print_code(struct dl_phdr_info *info, size_t size, void *program)
{
	for (int i = 0; i < info->dlpi_phnum; i++) {
		typeof(info->dlpi_phdr) p = &info->dlpi_phdr[i];

		if (p->p_type == PT_LOAD && (p->p_flags & PF_X))
			printf("M %lx %lx %lx %s\n", (long)(info->dlpi_addr + p->p_vaddr),
			       (long)p->p_memsz, (long)p->p_offset,
			       *info->dlpi_name ? info->dlpi_name : (char *)program);
	}
	return 0;
}

int main(int argc, char **argv)
{
	static char area[1 << 17];
	struct sigaction action = { .sa_sigaction = take_sample };
	struct itimerval timer = { { 0, 1000 }, { 0, 1000 } };

	second(40);
	action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
	sigaltstack(&(stack_t){ .ss_sp = area, .ss_size = sizeof(area) }, NULL);
	sigaction(SIGPROF, &action, NULL);
	setitimer(ITIMER_PROF, &timer, NULL);
	first();

	dl_iterate_phdr(print_code, argv[0]);
	for (struct sample *sample = samples; sample < samples + SAMPLES; sample++) {
		printf("S");
		for (int i = 0; i < 48; i++)
			printf(" %lx", sample->regs[i]);
		printf(" :");
		for (size_t i = 0; i < STACK_BYTES / sizeof(long); i++)
			printf(" %lx", sample->stack[i]);
		printf("\n");
	}
	return 0;
}
