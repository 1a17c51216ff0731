// SPDX-License-Identifier: GPL-2.0
/*
 * Test that the registers in a precise sample (Intel PEBS, AMD IBS) are from
 * one instant, and that they agree with the user stack dump and call chain.
 *
 * Nothing here depends on how far the PMI skids.
 */
#define _GNU_SOURCE

#include <sched.h>
#include <time.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "../kselftest_harness.h"
#include "precise_regs_check.h"

#define PMU_DIR		"/sys/bus/event_source/devices/"
#define RING_SIZE	((1 + 64) * 4096)
#define PERIOD		4999
#define PERIOD_SPREAD	16
#define MAX_FREQ	8000
#define MAX_PRECISE	3
#define EVENTS_PER_PMU	(4 * MAX_PRECISE)
#define CASE_SECONDS	5.0		/* so that all cases fit the timeout in "settings" */
#define ROUND_SECONDS	0.005		/* between two looks at the buffer and the clock */
#define SAMPLES		100
#define MANY_SAMPLES	1000
#define LARGE_SAMPLES	2000		/* a third of them fill a PEBS buffer */
#define FAULT_SAMPLES	3000		/* about one for each instruction of a fault */

#define IBS_SOFTWARE_FILTER	1

struct pmu {
	const char *name;
	bool hybrid, ibs;
	long type;			/* negative if this machine lacks it */
	long cpu;			/* where to run */
	bool tested;
};

static struct pmu pmus[] = {
	{ "cpu" },
	{ "cpu_core", .hybrid = true },
	{ "cpu_atom", .hybrid = true },
	{ "cpu_lowpower", .hybrid = true },
	{ "ibs_op", .ibs = true },
	{ "ibs_fetch", .ibs = true },
};

struct event {
	struct pmu *pmu;
	int precise;
	bool kernel, freq;
};

FIXTURE(sampling) {
	struct workload workload;
};

FIXTURE_VARIANT(sampling) {
	__u64 type;
	const struct loop *loop;
	__u64 xmm;			/* the block that is to have those registers too */
	bool large;
	bool entry_chains;
};

#define USER	PERF_SAMPLE_REGS_USER
#define INTR	PERF_SAMPLE_REGS_INTR
#define STACK	PERF_SAMPLE_STACK_USER
#define CHAIN	PERF_SAMPLE_CALLCHAIN
#define DWARF	(CHAIN | USER | STACK)

FIXTURE_VARIANT_ADD(sampling, dwarf) { DWARF, &plain_loop };
FIXTURE_VARIANT_ADD(sampling, dwarf_syscalls) { DWARF, &syscall_loop };
FIXTURE_VARIANT_ADD(sampling, entry_faults) { CHAIN | USER, &fault_loop };
FIXTURE_VARIANT_ADD(sampling, entry_chain) { CHAIN | USER, &syscall_loop, .entry_chains = true };
FIXTURE_VARIANT_ADD(sampling, user) { USER, &plain_loop };
FIXTURE_VARIANT_ADD(sampling, user_syscalls) { USER, &syscall_loop };
FIXTURE_VARIANT_ADD(sampling, intr) { INTR, &plain_loop };
FIXTURE_VARIANT_ADD(sampling, stack) { STACK, &plain_loop };
FIXTURE_VARIANT_ADD(sampling, chain) { CHAIN, &plain_loop };
FIXTURE_VARIANT_ADD(sampling, user_intr) { USER | INTR, &plain_loop };
FIXTURE_VARIANT_ADD(sampling, user_stack) { USER | STACK, &plain_loop };
FIXTURE_VARIANT_ADD(sampling, user_chain) { USER | CHAIN, &plain_loop };
FIXTURE_VARIANT_ADD(sampling, large_user) { USER, &plain_loop, .large = true };
FIXTURE_VARIANT_ADD(sampling, large_intr) { INTR, &plain_loop, .large = true };
FIXTURE_VARIANT_ADD(sampling, xmm_user) { DWARF, &plain_loop, .xmm = USER };
FIXTURE_VARIANT_ADD(sampling, xmm_intr) { DWARF | INTR, &plain_loop, .xmm = INTR };
FIXTURE_VARIANT_ADD(sampling, unwind_intr_stack) { INTR | STACK, &plain_loop };
FIXTURE_VARIANT_ADD(sampling, unwind_intr_chain) { INTR | CHAIN, &plain_loop };
FIXTURE_VARIANT_ADD(sampling, unwind_intr_all) { DWARF | INTR, &syscall_loop };

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

/* Return the number that a file starts with, or -1. */
static long read_number(const char *directory, const char *name, const char *file)
{
	char path[128];
	long number = -1;
	FILE *stream;

	snprintf(path, sizeof(path), "%s%s/%s", directory, name, file);
	stream = fopen(path, "r");
	if (stream) {
		if (fscanf(stream, "%ld", &number) != 1)
			number = -1;
		fclose(stream);
	}
	return number;
}

/* Return a CPU that has this hybrid PMU and that we may run on, or -1. */
static long find_cpu(const struct pmu *pmu)
{
	long cpu = -1, first, last;
	cpu_set_t allowed;
	char path[128];
	FILE *stream;

	snprintf(path, sizeof(path), PMU_DIR "%s/cpus", pmu->name);
	stream = sched_getaffinity(0, sizeof(allowed), &allowed) ? NULL : fopen(path, "r");
	if (!stream)
		return -1;

	while (fscanf(stream, "%ld,", &first) == 1) {
		if (fscanf(stream, "-%ld,", &last) != 1)
			last = first;
		for (; first <= last && cpu < 0; first++)
			cpu = CPU_ISSET(first, &allowed) ? first : -1;
	}
	fclose(stream);
	return cpu;
}

static void init_attr(struct perf_event_attr *attr, const struct event *event,
		      const FIXTURE_VARIANT(sampling) * variant)
{
	/* Large PEBS is only used for registers that a record holds. */
	__u64 regs = RECORD_REGS | (variant->large ? 0 : SEGMENT_REGS);
	__u64 type = variant->type;

	*attr = (struct perf_event_attr) {
		.size = sizeof(*attr),
		.type = event->pmu->ibs ? event->pmu->type : PERF_TYPE_HARDWARE,
		.config = event->pmu->hybrid ? event->pmu->type << PERF_PMU_TYPE_SHIFT : 0,
		.config2 = event->pmu->ibs && !event->kernel ? IBS_SOFTWARE_FILTER : 0,
		.disabled = 1,
		.precise_ip = event->precise,
		.exclude_kernel = !event->kernel,
		.exclude_callchain_kernel = !event->kernel,
		.freq = event->freq,
		.sample_period = event->freq ? MAX_FREQ : PERIOD,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | type,
		.sample_regs_user = type & USER ? regs | (variant->xmm & USER ? XMM_REGS : 0) : 0,
		.sample_regs_intr = type & INTR ? regs | (variant->xmm & INTR ? XMM_REGS : 0) : 0,
		.sample_stack_user = type & STACK ? MAX_DEPTH * sizeof(__u64) : 0,
	};
}

static long max_rate(void)
{
	return read_number("/proc/sys/", "kernel", "perf_event_max_sample_rate");
}

static int open_event(struct perf_event_attr *attr, const struct pmu *pmu)
{
	cpu_set_t cpus;
	int fd, error;
	long rate;

	if (pmu->type < 0) {
		errno = ENOENT;
		return -1;
	}

	CPU_ZERO(&cpus);
	CPU_SET(pmu->cpu, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		return -1;

	/* The kernel lowers the limit whenever it finds PMIs too slow. */
	do {
		rate = max_rate();
		if (attr->freq && rate > 0 && rate < attr->sample_freq)
			attr->sample_freq = rate;

		fd = syscall(SYS_perf_event_open, attr, 0, -1, -1, 0);
		error = errno;
		/* Before Linux 6.2, IBS could not follow a task. */
		if (fd < 0 && error == EINVAL && pmu->ibs) {
			fd = syscall(SYS_perf_event_open, attr, -1, pmu->cpu, -1, 0);
			error = errno;
		}
	} while (fd < 0 && rate != max_rate());
	errno = error;
	return fd;
}

/* Step through every PMU, precise level, privilege level and kind of period. */
static struct event nth_event(int n)
{
	return (struct event) {
		.freq = n % 2,
		.precise = n / 2 % MAX_PRECISE + 1,
		.kernel = n / (2 * MAX_PRECISE) % 2,
		.pmu = &pmus[n / EVENTS_PER_PMU],
	};
}

/* Return zero if the event opens when it asks for nothing special, or why not. */
static int probe(const struct event *event)
{
	static const FIXTURE_VARIANT(sampling) plain;
	struct perf_event_attr attr;
	int fd;

	/* IBS has one level, whichever is asked for. */
	if (event->pmu->ibs && event->precise > 1)
		return -ENOENT;

	init_attr(&attr, event, &plain);
	fd = open_event(&attr, event->pmu);
	return fd < 0 ? -errno : close(fd);
}

static bool drain(struct checker *checker, struct perf_event_mmap_page *ring)
{
	static __u64 buffer[(1 << 16) / sizeof(__u64)];
	struct perf_event_header *record = (void *)buffer;
	__u32 self = getpid();
	struct sample sample;

	while (next_record(ring, record)) {
		if (record->type != PERF_RECORD_SAMPLE)
			continue;
		if (!parse_sample(checker->attr, record, &sample)) {
			printf("# A sample's size is %u, unlike its contents\n", record->size);
			return false;
		}
		if (sample.tid == self && !check_sample(checker, &sample))
			return false;
	}
	return true;
}

enum verdict { RIGHT, WRONG, TOO_FEW };

static enum verdict sample_workload(int fd, struct perf_event_mmap_page *ring,
				    struct checker *checker, double deadline,
				    const FIXTURE_VARIANT(sampling) * variant)
{
	unsigned int samples = variant->large ? LARGE_SAMPLES : SAMPLES;
	bool syscalls = variant->loop != &plain_loop;
	bool from_kernel = syscalls && !checker->attr->exclude_kernel;
	unsigned int sites = 0;
	__u64 period = PERIOD;
	__u64 laps = 100;

	if (variant->loop == &fault_loop)
		samples = FAULT_SAMPLES;

	/*
	 * Only an event that unwinds is sure to show each system call. Others
	 * take the PMI's registers for few of the user's records, and those
	 * PMIs can skid past the return.
	 */
	if (syscalls && variant->type & UNWINDS)
		sites = (1 << NR_SITES) - 1;

	while (checker->checked < samples || sites & ~checker->sites ||
	       (from_kernel && !checker->from_kernel)) {
		double start = now();

		/* Samples that come but are all empty are the kernel's fault. */
		if ((checker->seen > MANY_SAMPLES && !checker->checked) ||
		    (from_kernel && checker->in_kernel > MANY_SAMPLES && !checker->from_kernel)) {
			printf("# No sample%s has the user's state\n",
			       checker->checked ? " in the kernel" : "");
			return WRONG;
		}
		/* Samples that do not come are not: the PMU may be throttled or in use. */
		if (start > deadline) {
			printf("# Too few samples: %u of %u, system calls %#x of %#x\n",
			       checker->checked, samples, checker->sites, sites);
			return TOO_FEW;
		}

		/* One period may keep missing an instruction. IBS may refuse another. */
		if (sites && !checker->attr->freq) {
			period = period < PERIOD + PERIOD_SPREAD ? period + 1 : PERIOD;
			ioctl(fd, PERF_EVENT_IOC_PERIOD, &period);
		}

		/* Stopping the event drains the PEBS buffer without a PMI. */
		ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
		workload_run(checker->workload, laps);
		ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
		if (now() - start < ROUND_SECONDS)
			laps += laps / 2;
		if (!drain(checker, ring))
			return WRONG;
	}
	return RIGHT;
}

static bool suits(const struct event *event, const FIXTURE_VARIANT(sampling) * variant)
{
	/* Large PEBS needs a period and user mode only, which IBS may lack. */
	if (variant->large && (event->freq || (event->kernel && !event->pmu->ibs)))
		return false;
	/* Nearly all of such a loop's time is spent in the kernel. */
	if (variant->loop == &fault_loop && !event->kernel)
		return false;
	return !probe(event);
}

FIXTURE_SETUP(sampling)
{
	ASSERT_EQ(workload_create(&self->workload, variant->loop), 0)
		TH_LOG("mmap: %s", strerror(errno));
}

FIXTURE_TEARDOWN(sampling)
{
}

TEST_F(sampling, consistent)
{
	const char *why = "No precise event may be opened this way";
	struct event events[ARRAY_SIZE(pmus) * EVENTS_PER_PMU];
	/* Faults take the most samples, which come slowly if the PMU is throttled. */
	double end = now() + CASE_SECONDS * (variant->loop == &fault_loop ? 3 : 1);
	bool tested = false;
	int count = 0;

	for (int n = 0; n < ARRAY_SIZE(events); n++) {
		events[count] = nth_event(n);
		count += suits(&events[count], variant);
	}

	for (struct event *event = events; count; event++, count--) {
		struct perf_event_attr attr;
		struct checker checker = { &attr, &self->workload, variant->entry_chains };
		enum verdict verdict;
		double deadline;
		void *ring;
		int fd;

		init_attr(&attr, event, variant);
		fd = open_event(&attr, event->pmu);
		if (fd < 0 && (errno == EPERM || errno == EACCES))
			continue;
		if (fd < 0 && variant->xmm && (errno == EINVAL || errno == EOPNOTSUPP)) {
			why = "The kernel refuses XMM registers in this block";
			continue;
		}
		ASSERT_GE(fd, 0)
			TH_LOG("perf_event_open: %s", strerror(errno));
		ring = mmap(NULL, RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		if (ring == MAP_FAILED && errno == EPERM)
			SKIP(return, "No room for a buffer, see kernel.perf_event_mlock_kb");
		ASSERT_NE(ring, MAP_FAILED)
			TH_LOG("mmap: %s", strerror(errno));

		/* Each event has its share of the time that is left. */
		deadline = now() + (end - now()) / count;
		verdict = sample_workload(fd, ring, &checker, deadline, variant);
		fflush(stdout);
		if (verdict != RIGHT)
			TH_LOG("%s, precise_ip %d, %s, %s", event->pmu->name, event->precise,
			       event->kernel ? "user and kernel" : "user only",
			       event->freq ? "frequency" : "fixed period");
		ASSERT_NE(verdict, WRONG);

		munmap(ring, RING_SIZE);
		close(fd);
		if (verdict == TOO_FEW)
			why = "Too few samples";
		event->pmu->tested |= verdict == RIGHT;
		tested |= verdict == RIGHT;
	}

	if (!tested)
		SKIP(return, "%s", why);

	for (struct pmu *pmu = pmus; pmu < pmus + ARRAY_SIZE(pmus); pmu++) {
		if (pmu->type >= 0 && !pmu->tested)
			TH_LOG("%s is not tested", pmu->name);
	}
}

/* Return why nothing can be tested, or NULL. */
static const char *obstacle(void)
{
	const char *why = "No PMU with precise sampling (PEBS or IBS)";

	for (struct pmu *pmu = pmus; pmu < pmus + ARRAY_SIZE(pmus); pmu++) {
		pmu->type = read_number(PMU_DIR, pmu->name, "type");
		pmu->cpu = pmu->hybrid ? find_cpu(pmu) : sched_getcpu();
	}

	for (int n = 0; n < ARRAY_SIZE(pmus) * EVENTS_PER_PMU; n++) {
		struct event event = nth_event(n);
		int error = probe(&event);

		if (!error)
			return NULL;
		if (error == -EACCES || error == -EPERM)
			why = "Not allowed to open a precise event, see kernel.perf_event_paranoid";
	}
	return why;
}

static pid_t harness;

/* The harness counts a run as a pass even if it skipped every case. */
static void skip_without_a_verdict(void)
{
	if (getpid() == harness && !ksft_get_pass_cnt() && !ksft_get_fail_cnt()) {
		fflush(stdout);
		_exit(KSFT_SKIP);
	}
}

int main(int argc, char **argv)
{
	/* The help and the list of cases need no PMU. */
	bool help = argc > 1 && (!strcmp(argv[1], "-h") || !strcmp(argv[1], "-l"));
	const char *why = obstacle();

	if (why && !help) {
		ksft_print_header();
		ksft_exit_skip("%s\n", why);
	}
	harness = getpid();
	atexit(skip_without_a_verdict);
	return test_harness_run(argc, argv);
}
