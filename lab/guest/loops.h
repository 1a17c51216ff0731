/* SPDX-License-Identifier: GPL-2.0 */
/* The loops that sampler.c can run. Most also build with -m32. */
#ifndef LOOPS_H
#define LOOPS_H

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <linux/types.h>

#define NOIPA		__attribute__((noipa))
#define GETPPID_32	64
#define RIVAL_BX	0x7ffffff7

typedef void loop_fn(long laps, int event);

static __u64 measured;

static NOIPA double mix(long lap, double sum)
{
	return sum * 0.5 + lap;
}

static void compute(long laps, int event)
{
	static volatile double cells[64];

	while (laps--)
		cells[laps % 64] = mix(laps, cells[laps * 7 % 64]);
}

/*
 * Enter the kernel from three sites at different depths, with values in the
 * callee-saved registers that differ from lap to lap.
 */
#define ENTER(lap, instruction, number) ({				\
	long ax = number;						\
									\
	asm volatile(instruction : "+a" (ax)				\
		     : "b" (lap), "S" (~lap), "D" (entry) : CLOBBERS);	\
})

#define ENTRY_LOOP(name, instruction, number)				\
static NOIPA void name##_deep(long lap, long entry)			\
{									\
	ENTER(lap, instruction, number);				\
}									\
									\
static NOIPA void name##_middle(long lap, long entry)			\
{									\
	name##_deep(lap + 1, entry);					\
	ENTER(lap, instruction, number);				\
}									\
									\
static void name(long laps, int event)					\
{									\
	long entry = getauxval(AT_SYSINFO);				\
									\
	while (laps--) {						\
		ENTER(laps, instruction, number);			\
		name##_middle(3 * laps, entry);				\
	}								\
}

#ifdef __x86_64__
#define CLOBBERS "rcx", "r8", "r9", "r10", "r11", "memory"
#define FAST_CALL "syscall"
#else
#define CLOBBERS "memory"
#define FAST_CALL "call *%%edi"
#endif
ENTRY_LOOP(fast_calls, FAST_CALL, SYS_getppid)
ENTRY_LOOP(yields, FAST_CALL, SYS_sched_yield)
ENTRY_LOOP(int80_calls, "int $0x80", GETPPID_32)

/* The call retires, and fetching its target faults. */
static void faults(long laps, int event)
{
	static void *page;

	if (!page) {
		int file = memfd_create("code", 0);

		if (write(file, "\xc3", 1) != 1)
			abort();
		page = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
	}
	while (laps--) {
		madvise(page, 4096, MADV_DONTNEED);
		((void (*)(void))page)();
	}
}

/* Its BX tells the rival's kernel entries from ours. */
static int rival(void *unused)
{
	long entry = getauxval(AT_SYSINFO);

	for (;;)
		ENTER(RIVAL_BX, FAST_CALL, SYS_sched_yield);
	return 0;
}

/* Take turns with another task, and report our own ID. */
static void take_turns(long laps, int flags)
{
	static long stack[1024];
	pid_t child = clone(rival, stack + 1024, flags | SIGCHLD, NULL);

	if (child < 0)
		abort();
	yields(laps, -1);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	measured = getpid();
}

static void switches(long laps, int event)
{
	take_turns(laps, 0);
}

static void switches_in_mm(long laps, int event)
{
	take_turns(laps, CLONE_VM);
}

static int watch(unsigned long address, int type)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_BREAKPOINT, .size = sizeof(attr), .bp_type = type,
		.bp_addr = address, .bp_len = HW_BREAKPOINT_LEN_4,
	};
	int watchpoint = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);

	if (watchpoint < 0)
		abort();
	return watchpoint;
}

/* Hit a watchpoint from user mode and from a system call. #DB has an IST stack. */
static void watched(long laps, int event)
{
	static volatile unsigned int cpu;
	int watchpoint = watch((unsigned long)&cpu, HW_BREAKPOINT_W);

	while (laps--) {
		cpu = laps;
		syscall(SYS_getcpu, &cpu, NULL, NULL);
	}
	close(watchpoint);
}

static void reads(long laps, int event)
{
	__u64 count;

	while (laps--) {
		compute(laps % 16, event);
		if (read(event, &count, sizeof(count)) < 0)
			abort();
	}
}

static void sleeps(long laps, int event)
{
	while (laps--) {
		compute(1000, event);
		nanosleep(&(struct timespec){ .tv_nsec = 100000 }, NULL);
	}
}

/* Make system calls on the first two CPUs in turn. */
static void migrates(long laps, int event)
{
	cpu_set_t cpus;

	while (laps--) {
		CPU_ZERO(&cpus);
		CPU_SET(laps % 2, &cpus);
		if (sched_setaffinity(0, sizeof(cpus), &cpus))
			abort();
		fast_calls(40, event);
	}
}

static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

/*
 * Measure the length of an interruption, in TSC ticks, as the mean of the middle
 * half. The extremes are other interrupts. A median would jump between the records
 * that span one more page of the ring buffer and those that do not.
 */
static void gaps(long laps, int event)
{
	int lengths[laps];
	__u64 before = __rdtsc(), now, usual = ~0ULL, sum = 0;

	memset(lengths, 0, sizeof(lengths));
	for (long n = 0; n < laps; before = now) {
		now = __rdtsc();
		if (now - before < usual)
			usual = now - before;
		if (now - before > 2000) {
			lengths[n++] = now - before;
			now = __rdtsc();
		}
	}
	qsort(lengths, laps, sizeof(*lengths), compare);
	for (long n = 0; n < laps / 2; n++)
		sum += lengths[laps / 4 + n];
	measured = sum / (laps / 2) - usual;
}

#ifdef __x86_64__
/* Measure what the event counts while exactly two instructions a lap run. */
static void count(long laps, int event)
{
	__u64 before, after;

	if (read(event, &before, sizeof(before)) < 0)
		abort();
	asm volatile("1: dec %0; jnz 1b" : "+r" (laps));
	if (read(event, &after, sizeof(after)) < 0)
		abort();
	measured = after - before;
}

/* Return from one signal to a code segment that does not exist, and from the next to ours. */
static void switch_segment(int number, siginfo_t *info, void *context)
{
	greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;

	regs[REG_CSGSFS] ^= 0x1000;
	regs[REG_RIP] += number == SIGILL ? 2 : 0;
}

/* The environment says what BX holds meanwhile. */
static void bad_iret(long laps, int event)
{
	struct sigaction action = { .sa_sigaction = switch_segment, .sa_flags = SA_SIGINFO };
	unsigned long bx = strtoul(getenv("BX"), NULL, 0);

	sigaction(SIGILL, &action, NULL);
	sigaction(SIGSEGV, &action, NULL);
	while (laps--)
		asm volatile("ud2" : : "b" (bx));
}

/* Run SYSCALL in a 32-bit code segment, with the SP that the environment names. */
static NOIPA void forged_sp(long laps, int event)
{
	unsigned long sp = strtoul(getenv("SP"), NULL, 0);

	while (laps--)
		asm volatile("mov %%rsp, %%r12; mov %0, %%rsp; ljmp *1f\n"
			     "1: .long 2f; .word 0x23\n"
			     ".code32; 2: syscall; ljmp $0x33, $3f; .code64\n"
			     "3: mov %%r12, %%rsp"
			     : : "r" (sp) : "rax", "r12", CLOBBERS);
}

/* Enter the kernel with the SI and DI that the environment names. */
static void guess(long laps, int event)
{
	unsigned long si = strtoul(getenv("SI"), NULL, 0), di = strtoul(getenv("DI"), NULL, 0);

	while (laps--) {
		long ax = GETPPID_32;

		asm volatile("int $0x80" : "+a" (ax) : "S" (si), "D" (di) : CLOBBERS);
	}
}

/* Make system calls, with a watchpoint on the kernel address that the environment names. */
static void watched_slot(long laps, int event)
{
	int watchpoint = watch(strtoul(getenv("SLOT"), NULL, 0), HW_BREAKPOINT_RW);

	fast_calls(laps, event);
	int80_calls(laps, event);
	close(watchpoint);
}

/* Four instructions of 1, 1, 3 and 2 bytes, from an address that it reports. */
static void push(long laps, int event)
{
	asm volatile("lea 1f(%%rip), %1; sub $128, %%rsp\n"
		     "1: push %%rcx; pop %%rdx; dec %%rcx; jnz 1b\n"
		     "add $128, %%rsp"
		     : "+c" (laps), "=&a" (measured) : : "rdx");
}
#endif

static loop_fn *find_loop(const char *name)
{
	static const struct { const char *name; loop_fn *run; } loops[] = {
		{ "compute", compute }, { "syscall", fast_calls }, { "int80", int80_calls },
		{ "faults", faults }, { "reads", reads }, { "sleeps", sleeps }, { "gaps", gaps },
		{ "migrates", migrates }, { "switches", switches },
		{ "switches_in_mm", switches_in_mm }, { "watched", watched },
#ifdef __x86_64__
		{ "count", count }, { "push", push }, { "bad_iret", bad_iret },
		{ "forged_sp", forged_sp }, { "guess", guess }, { "watched_slot", watched_slot },
#endif
	};

	for (int i = 0; i < sizeof(loops) / sizeof(*loops); i++) {
		if (!strcmp(loops[i].name, name))
			return loops[i].run;
	}
	return NULL;
}

#endif /* LOOPS_H */
