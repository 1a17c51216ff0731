// SPDX-License-Identifier: GPL-2.0
/*
 * Test call chains from the shadow stack. Each function on the way to the
 * samples notes its return address, and the chains must be exactly those.
 * So build this without inlining and without sibling calls.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <linux/perf_event.h>

#include "../kselftest_harness.h"

/* The C library may know none of these. */
#define SHSTK_ENABLE		0x5001
#define SHSTK_DISABLE		0x5002
#define FEATURE_SHSTK		1
#define FEATURE_WRSS		2
#define MAP_SHADOW_STACK	453

#define PAGE			4096
#define RING_PAGES		64
#define ENOUGH			20
#define MAX_ROUNDS		2000
/* The shadow stack then spans two pages. */
#define DEEP			540

/* A wrapper would be one more frame, and cannot return once the shadow stack has changed. */
#define SYSCALL(number, first, second) ({				\
	long ax = number;						\
									\
	asm volatile("syscall" : "+a" (ax)				\
		     : "D" ((long)(first)), "S" ((long)(second)), "d" (0L)	\
		     : "rcx", "r11", "memory");				\
	ax;								\
})

#define ENTER() (trail[depth++] = (__u64)__builtin_return_address(0))

static __thread __u64 trail[DEEP + 8];
static __thread int depth;
/* How many of the C library's frames may follow. */
static __thread int unknown;

/* Shared with child processes. */
static struct {
	struct perf_event_attr attr;
	int error, right, wrong, unmarked;
} *run;

static bool is_right(const __u64 *ips, __u64 nr)
{
	int expected = depth < run->attr.sample_max_stack ? depth : run->attr.sample_max_stack - 1;

	/* The context and the IP come first. */
	if (nr < 2 + expected || nr > 2 + expected + unknown || ips[0] != PERF_CONTEXT_USER)
		return false;
	for (int i = 0; i < expected; i++) {
		if (ips[2 + i] != trail[depth - 1 - i])
			return false;
	}
	return true;
}

static void check(struct perf_event_mmap_page *ring)
{
	struct perf_event_header *record;

	for (__u64 at = 0; at < ring->data_head; at += record->size) {
		record = (void *)ring + ring->data_offset + at;
		if (record->type != PERF_RECORD_SAMPLE)
			continue;
		if (!(record->misc & PERF_RECORD_MISC_SHSTK))
			run->unmarked++;
		else if (is_right((__u64 *)record + 2, ((__u64 *)record)[1]))
			run->right++;
		else
			run->wrong++;
	}
}

/* Make no call while the event is on. */
static void take_samples(void)
{
	int fd = syscall(SYS_perf_event_open, &run->attr, 0, -1, -1, 0);
	struct perf_event_mmap_page *ring;
	char *pages;

	if (fd < 0) {
		run->error = errno;
		return;
	}
	ring = mmap(NULL, (1 + RING_PAGES) * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	pages = mmap(NULL, MAX_ROUNDS * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (ring == MAP_FAILED || pages == MAP_FAILED)
		abort();
	madvise(pages, MAX_ROUNDS * PAGE, MADV_NOHUGEPAGE);

	ENTER();
	SYSCALL(SYS_ioctl, fd, PERF_EVENT_IOC_ENABLE);
	for (int i = 0; i < MAX_ROUNDS && ring->data_head < 2 * ENOUGH * 8 * (depth + 4) &&
	     ring->data_head < RING_PAGES * PAGE / 2; i++) {
		pages[i * PAGE] = 1;
		for (int j = 0; j < 20000; j++)
			asm volatile("" : : : "memory");
		SYSCALL(SYS_sched_yield, 0, 0);
	}
	SYSCALL(SYS_ioctl, fd, PERF_EVENT_IOC_DISABLE);
	check(ring);
	depth--;

	munmap(pages, MAX_ROUNDS * PAGE);
	munmap(ring, (1 + RING_PAGES) * PAGE);
	close(fd);
}

static void descend(int levels)
{
	ENTER();
	if (levels)
		descend(levels - 1);
	else
		take_samples();
	depth--;
}

static void shallow(void)
{
	ENTER();
	descend(5);
	depth--;
}

static void deep(void)
{
	ENTER();
	descend(DEEP);
}

static void handler(int number)
{
	ENTER();
	shallow();
}

static void in_handler(void)
{
	static char memory[1 << 16];
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_ONSTACK };

	ENTER();
	sigaltstack(&(stack_t){ .ss_sp = memory, .ss_size = sizeof(memory) }, NULL);
	sigaction(SIGUSR1, &action, NULL);
	SYSCALL(SYS_kill, getpid(), SIGUSR1);
}

static void *thread_start(void *unused)
{
	ENTER();
	unknown = 2;
	shallow();
	return NULL;
}

static void in_thread(void)
{
	pthread_t thread;

	if (!pthread_create(&thread, NULL, thread_start, NULL))
		pthread_join(thread, NULL);
}

static void in_child(long number)
{
	ENTER();
	if (!SYSCALL(number, 0, 0)) {
		shallow();
		SYSCALL(SYS_exit, 0, 0);
	}
	wait(NULL);
}

static void after_fork(void)
{
	ENTER();
	in_child(SYS_fork);
}

static void after_vfork(void)
{
	ENTER();
	in_child(SYS_vfork);
}

/* The data right above this shadow stack must not show. */
static void on_mapped_stack(void)
{
	__u64 *area = mmap(NULL, 4 * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	__u64 *top = (void *)area + 3 * PAGE, ssp = 0;

	for (int i = 0; i < PAGE / 8; i++)
		top[i] = (__u64)shallow;
	munmap(area, 3 * PAGE);
	if (syscall(MAP_SHADOW_STACK, (void *)area + PAGE, 2 * PAGE, 1) < 0)
		return;

	asm volatile("rdsspq %0; rstorssp -8(%1); saveprevssp" : "+r" (ssp) : "r" (top) : "memory");
	descend(DEEP);
	descend(5);
	asm volatile("rstorssp -8(%0); saveprevssp" : : "r" (ssp) : "memory");
}

/* Put a context marker in place of the return address of each level. */
static void forge(int levels)
{
	__u64 *ssp = NULL;

	asm volatile("rdsspq %0" : "+r" (ssp));
	asm volatile("wrssq %1, %0" : "=m" (*ssp) : "r" (PERF_CONTEXT_KERNEL));
	if (levels)
		forge(levels - 1);
	else
		shallow();
	asm volatile("wrssq %1, %0" : "=m" (*ssp) : "r" (__builtin_return_address(0)));
}

/* A program cannot put that, or any other kernel address, into its chain. */
static void with_forged_entry(void)
{
	ENTER();
	if (!SYSCALL(SYS_arch_prctl, SHSTK_ENABLE, FEATURE_WRSS))
		forge(0);
}

/* Nor can it keep an interrupt busy with them. The kernel must give up before this frame. */
static void with_forged_stack(void)
{
	if (!SYSCALL(SYS_arch_prctl, SHSTK_ENABLE, FEATURE_WRSS))
		forge(DEEP);
}

static void on_shadow_stack(void (*function)(void))
{
	/* The C library may have turned one on, which has frames on it already. */
	SYSCALL(SYS_arch_prctl, SHSTK_DISABLE, FEATURE_SHSTK);
	if (SYSCALL(SYS_arch_prctl, SHSTK_ENABLE, FEATURE_SHSTK)) {
		run->error = EPERM;
		return;
	}
	function();
	SYSCALL(SYS_arch_prctl, SHSTK_DISABLE, FEATURE_SHSTK);
}

FIXTURE(chains) {};

FIXTURE_VARIANT(chains) {
	__u32 type, config, period, precise;
	bool defer;
};

FIXTURE_VARIANT_ADD(chains, faults) { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, 1 };
FIXTURE_VARIANT_ADD(chains, clock) { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, 200000 };
FIXTURE_VARIANT_ADD(chains, deferred) { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, 200000, 0, 1 };
FIXTURE_VARIANT_ADD(chains, cycles) { PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, 100003 };
FIXTURE_VARIANT_ADD(chains, precise) { PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, 100003, 2 };

FIXTURE_SETUP(chains)
{
	FILE *file = fopen("/sys/bus/event_source/devices/software/shstk_callchain", "r");

	if (!file)
		SKIP(return, "The kernel cannot take call chains from the shadow stack");
	if (fgetc(file) != '1')
		SKIP(return, "The CPU or the kernel's configuration has no user shadow stacks");
	fclose(file);

	run = mmap(NULL, sizeof(*run), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	ASSERT_NE(MAP_FAILED, run);
	run->attr = (struct perf_event_attr){
		.size = sizeof(run->attr),
		.type = variant->type,
		.config = variant->config,
		/* IBS leaves out the kernel only with its software filter. */
		.config2 = variant->precise && __builtin_cpu_is("amd"),
		.sample_period = variant->period,
		.sample_type = PERF_SAMPLE_CALLCHAIN,
		.sample_max_stack = 100,
		.precise_ip = variant->precise,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_callchain_kernel = 1,
		.defer_callchain = variant->defer,
		.shstk_callchain = 1,
	};
}

FIXTURE_TEARDOWN(chains) {}

static void expect_only(struct __test_metadata *_metadata, int count)
{
	if (run->error)
		SKIP(return, "No event or shadow stack: %s", strerror(run->error));
	EXPECT_LE(ENOUGH, count);
	EXPECT_EQ(run->right + run->wrong + run->unmarked, count);
}

static void test_chains(struct __test_metadata *_metadata, void (*function)(void))
{
	on_shadow_stack(function);
	expect_only(_metadata, run->right);
}

TEST_F(chains, shallow) { test_chains(_metadata, shallow); }
TEST_F(chains, deep) { test_chains(_metadata, deep); }
TEST_F(chains, in_handler) { test_chains(_metadata, in_handler); }
TEST_F(chains, in_thread) { test_chains(_metadata, in_thread); }
TEST_F(chains, after_fork) { test_chains(_metadata, after_fork); }
TEST_F(chains, after_vfork) { test_chains(_metadata, after_vfork); }
TEST_F(chains, on_mapped_stack) { test_chains(_metadata, on_mapped_stack); }
TEST_F(chains, with_forged_entry) { test_chains(_metadata, with_forged_entry); }
TEST_F(chains, with_forged_stack) { test_chains(_metadata, with_forged_stack); }

TEST_F(chains, not_asked_for)
{
	run->attr.shstk_callchain = 0;
	on_shadow_stack(shallow);
	expect_only(_metadata, run->unmarked);
}

TEST_F(chains, without_shadow_stack)
{
	if (SYSCALL(SYS_arch_prctl, SHSTK_DISABLE, FEATURE_SHSTK))
		SKIP(return, "The C library has locked its shadow stack");
	shallow();
	expect_only(_metadata, run->unmarked);
}

TEST_HARNESS_MAIN
