// SPDX-License-Identifier: GPL-2.0
/*
 * Test that the registers in a precise sample (Intel PEBS, AMD IBS) are from
 * one instant, and that they agree with the user stack dump and call chain.
 *
 * Nothing here depends on how far the PMI skids.
 */
#define _GNU_SOURCE

#include "kselftest_harness.h"

#ifdef __x86_64__

#include <sched.h>
#include <time.h>
#include <sys/ioctl.h>

#include "precise_regs_check.h"

#define PMU_DIR		"/sys/bus/event_source/devices/"
#define RING_SIZE	((1 + 64) * 4096)
#define PERIOD		4999
#define MAX_FREQ	8000
#define MAX_PRECISE	3
#define MAX_LAPS	100000
#define SECONDS		5		/* for each event to yield its samples */
#define SAMPLES		100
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
	bool syscalls;
	bool large;
	bool faults;
	bool entry_chains;
};

#define USER	PERF_SAMPLE_REGS_USER
#define INTR	PERF_SAMPLE_REGS_INTR
#define STACK	PERF_SAMPLE_STACK_USER
#define CHAIN	PERF_SAMPLE_CALLCHAIN

FIXTURE_VARIANT_ADD(sampling, dwarf) { CHAIN | USER | STACK };
FIXTURE_VARIANT_ADD(sampling, dwarf_syscalls) { CHAIN | USER | STACK, .syscalls = true };
FIXTURE_VARIANT_ADD(sampling, entry_chain) { CHAIN | USER, .syscalls = true, .entry_chains = true };
FIXTURE_VARIANT_ADD(sampling, entry_faults) {
	CHAIN | USER, .syscalls = true, .faults = true, .entry_chains = true
};

FIXTURE_VARIANT_ADD(sampling, user) { USER };
FIXTURE_VARIANT_ADD(sampling, user_syscalls) { USER, .syscalls = true };
FIXTURE_VARIANT_ADD(sampling, intr) { INTR };
FIXTURE_VARIANT_ADD(sampling, stack) { STACK };
FIXTURE_VARIANT_ADD(sampling, chain) { CHAIN };
FIXTURE_VARIANT_ADD(sampling, user_intr) { USER | INTR };
FIXTURE_VARIANT_ADD(sampling, user_stack) { USER | STACK };
FIXTURE_VARIANT_ADD(sampling, user_chain) { USER | CHAIN };
FIXTURE_VARIANT_ADD(sampling, large_user) { USER, .large = true };
FIXTURE_VARIANT_ADD(sampling, large_intr) { INTR, .large = true };
FIXTURE_VARIANT_ADD(sampling, unwind_intr_stack) { INTR | STACK };
FIXTURE_VARIANT_ADD(sampling, unwind_intr_chain) { INTR | CHAIN };
FIXTURE_VARIANT_ADD(sampling, unwind_intr_all) { CHAIN | USER | STACK | INTR, .syscalls = true };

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

static void init_attr(struct perf_event_attr *attr, const struct event *event, __u64 type,
		      bool large)
{
	/* Large PEBS is only used for registers that a record holds. */
	__u64 regs = RECORD_REGS | (large ? 0 : SEGMENT_REGS);
	__u64 rate = read_number("/proc/sys/", "kernel", "perf_event_max_sample_rate");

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
		.sample_period = !event->freq ? PERIOD : rate < MAX_FREQ ? rate : MAX_FREQ,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | type,
		.sample_regs_user = type & USER ? regs : 0,
		.sample_regs_intr = type & INTR ? regs : 0,
		.sample_stack_user = type & STACK ? MAX_DEPTH * sizeof(__u64) : 0,
	};
}

static int open_event(struct perf_event_attr *attr, const struct pmu *pmu)
{
	cpu_set_t cpus;
	int fd;

	if (pmu->type < 0) {
		errno = ENOENT;
		return -1;
	}

	CPU_ZERO(&cpus);
	CPU_SET(pmu->cpu, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		return -1;

	fd = syscall(SYS_perf_event_open, attr, 0, -1, -1, 0);
	/* Before Linux 6.2, IBS could not follow a task. */
	if (fd < 0 && errno == EINVAL)
		fd = syscall(SYS_perf_event_open, attr, -1, pmu->cpu, -1, 0);
	return fd;
}

/* Step through every PMU, precise level, privilege level and kind of period. */
static bool nth_event(int n, struct event *event)
{
	event->freq = n % 2;
	event->precise = n / 2 % MAX_PRECISE + 1;
	event->kernel = n / (2 * MAX_PRECISE) % 2;
	n /= 4 * MAX_PRECISE;
	event->pmu = &pmus[n];
	return n < ARRAY_SIZE(pmus);
}

/* Return zero if the event opens when it asks for nothing special, or why not. */
static int probe(const struct event *event)
{
	struct perf_event_attr attr;
	int fd;

	/* IBS has one level, whichever is asked for. */
	if (event->pmu->ibs && event->precise > 1)
		return -ENOENT;

	init_attr(&attr, event, 0, false);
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

static bool sample_workload(int fd, struct perf_event_mmap_page *ring, struct checker *checker,
			    struct workload *workload, const FIXTURE_VARIANT(sampling) * variant)
{
	bool from_kernel = variant->syscalls && !checker->attr->exclude_kernel;
	unsigned int samples = variant->large ? LARGE_SAMPLES : SAMPLES;
	time_t deadline = time(NULL) + SECONDS;
	unsigned int sites = 0;
	__u64 laps = 100;

	if (variant->faults)
		samples = FAULT_SAMPLES;

	/*
	 * Only an event that unwinds is sure to show each system call. Others
	 * take the PMI's registers for few of the user's records, and those
	 * PMIs can skid past the return.
	 */
	if (variant->syscalls && variant->type & UNWINDS)
		sites = (1 << NR_SITES) - 1;

	while (checker->checked < samples || sites & ~checker->sites ||
	       (from_kernel && !checker->from_kernel)) {
		if (time(NULL) > deadline) {
			printf("# Too few samples: %u of %u, system calls %#x of %#x\n",
			       checker->checked, samples, checker->sites, sites);
			if (from_kernel && !checker->from_kernel)
				printf("# No sample in the kernel had the user's registers\n");
			return false;
		}

		/* Stopping the event drains the PEBS buffer without a PMI. */
		ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
		workload_run(workload, laps);
		ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
		if (!drain(checker, ring))
			return false;

		if (laps < MAX_LAPS)
			laps += laps / 2;
	}
	return true;
}

FIXTURE_SETUP(sampling)
{
	if (workload_create(&self->workload, variant->syscalls, variant->faults))
		SKIP(return, "Cannot map executable memory: %s", strerror(errno));
}

FIXTURE_TEARDOWN(sampling)
{
}

TEST_F_TIMEOUT(sampling, consistent, 60)
{
	bool tested = false;
	struct event event;

	for (int n = 0; nth_event(n, &event); n++) {
		struct perf_event_attr attr;
		struct checker checker = { &attr, &self->workload, variant->entry_chains };
		void *ring;
		bool good;
		int fd;

		/* Large PEBS needs a period and user mode only, which IBS may lack. */
		if (variant->large && (event.freq || (event.kernel && !event.pmu->ibs)))
			continue;
		/* Nearly all of such a loop's time is spent in the kernel. */
		if (variant->faults && !event.kernel)
			continue;
		if (probe(&event))
			continue;

		init_attr(&attr, &event, variant->type, variant->large);
		fd = open_event(&attr, event.pmu);
		if (fd < 0 && (errno == EPERM || errno == EACCES))
			continue;
		ASSERT_GE(fd, 0)
			TH_LOG("perf_event_open: %s", strerror(errno));
		ring = mmap(NULL, RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		ASSERT_NE(ring, MAP_FAILED)
			TH_LOG("mmap: %s", strerror(errno));

		good = sample_workload(fd, ring, &checker, &self->workload, variant);
		fflush(stdout);
		ASSERT_TRUE(good)
			TH_LOG("%s, precise_ip %d, %s, %s", event.pmu->name, event.precise,
			       event.kernel ? "user and kernel" : "user only",
			       event.freq ? "frequency" : "fixed period");

		munmap(ring, RING_SIZE);
		close(fd);
		event.pmu->tested = true;
	}

	for (struct pmu *pmu = pmus; pmu < pmus + ARRAY_SIZE(pmus); pmu++) {
		if (pmu->type >= 0 && !pmu->tested)
			TH_LOG("%s is not tested: no such event opens on it", pmu->name);
		tested |= pmu->tested;
	}

	if (!tested)
		SKIP(return, "No precise event may be opened this way");
}

/* Return why nothing can be tested, or NULL. */
static const char *obstacle(void)
{
	const char *why = "No PMU with precise sampling (PEBS or IBS)";
	static struct workload workload;
	struct event event;

	for (struct pmu *pmu = pmus; pmu < pmus + ARRAY_SIZE(pmus); pmu++) {
		pmu->type = read_number(PMU_DIR, pmu->name, "type");
		pmu->cpu = pmu->hybrid ? find_cpu(pmu) : sched_getcpu();
	}

	if (workload_create(&workload, false, false))
		return "Cannot map executable memory";

	for (int n = 0; nth_event(n, &event); n++) {
		int error = probe(&event);

		if (!error)
			return NULL;
		if (error == -EACCES || error == -EPERM)
			why = "Not allowed to open a precise event, see kernel.perf_event_paranoid";
	}
	return why;
}

#else

static const char *obstacle(void)
{
	return "PEBS and IBS are tested on x86-64 only";
}

#endif /* __x86_64__ */

int main(int argc, char **argv)
{
	int ret = test_harness_argv_check(argc, argv);
	const char *why;

	/* The help and the list of cases need no PMU. */
	if (ret != KSFT_PASS)
		return ret;

	why = obstacle();
	if (why) {
		ksft_print_header();
		ksft_exit_skip("%s\n", why);
	}
	return test_harness_run(argc, argv);
}
