// SPDX-License-Identifier: GPL-2.0
/*
 * stress SEED SAMPLES: sample the selftest's workload with random attributes
 * while threads, forks, execs, signals, throttling and CPU hotplug go on. Check
 * each sample as the selftest does, and print how often each thing happened.
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "precise_regs_check.h"

#define PROCESSES	2
#define THREADS		2
#define MAX_EVENTS	12	/* more than any PMU has counters */
#define NOBODY		65534
#define SHSTK_ENABLE	0x5001
#define SYSCTL		"/proc/sys/kernel/"

enum tally {
	SAMPLES, CHECKED, UNPRIVILEGED, LOST, THROTTLED, MULTIPLEXED, FORKS, EXECS, SIGNALS,
	HOTPLUGS, UNWINDING, DUMPS, SMALLEST_DUMPS, LARGEST_DUMPS, SHADOW_CHAINS, TALLIES,
};

static const char * const tally_names[TALLIES] = {
	"samples", "checked", "unprivileged", "lost", "throttled", "multiplexed", "forks", "execs",
	"signals", "hotplugs", "unwinding", "dumps", "smallest_dumps", "largest_dumps",
	"shadow_chains",
};

/* Shared by all processes. */
static unsigned long *tallies;
static unsigned long wanted;
static bool has_shstk;

struct event {
	struct perf_event_attr attr;
	struct perf_event_mmap_page *ring;
	size_t ring_size;
	int fd;
};

struct worker {
	unsigned int seed;
	struct workload workloads[2];
	timer_t timer;
	__u64 record[(1 << 16) / sizeof(__u64)];
};

static __thread struct worker *self;

static void add(enum tally tally, unsigned long n)
{
	__atomic_fetch_add(&tallies[tally], n, __ATOMIC_RELAXED);
}

static unsigned int below(unsigned int limit)
{
	return rand_r(&self->seed) % limit;
}

static __u64 one_in(unsigned int n, __u64 bits)
{
	return below(n) ? 0 : bits;
}

static __u64 random_mask(void)
{
	__u64 mask = RECORD_REGS | one_in(2, SEGMENT_REGS);

	/* A block is checked by its IP. */
	return below(4) ? mask : (mask & below(~0U)) | REG_BIT(IP);
}

static struct perf_event_attr random_attr(bool kernel, int peers)
{
	static const __u64 fields[] = {
		PERF_SAMPLE_REGS_USER, PERF_SAMPLE_REGS_INTR, PERF_SAMPLE_STACK_USER,
		PERF_SAMPLE_CALLCHAIN, PERF_SAMPLE_TIME, PERF_SAMPLE_ADDR, PERF_SAMPLE_ID,
		PERF_SAMPLE_CPU, PERF_SAMPLE_PERIOD, PERF_SAMPLE_WEIGHT, PERF_SAMPLE_DATA_SRC,
	};
	bool ibs = __builtin_cpu_is("amd");
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.config2 = ibs && !kernel,
		.precise_ip = 1 + below(ibs ? 2 : 3),
		.disabled = 1,
		.inherit = !below(4),
		.exclude_kernel = !kernel,
		.exclude_callchain_kernel = geteuid() || !below(4),
		.freq = !below(8),
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID,
	};

	/* An event that counts its own NMI's way out must leave time for other work. */
	if (attr.freq)
		attr.sample_freq = (200 + below(800)) / peers;
	else
		attr.sample_period = (kernel || ibs ? 8000 + below(8000) : 40 + below(400)) * peers;
	for (int i = 0; i < sizeof(fields) / sizeof(*fields); i++)
		attr.sample_type |= one_in(2, fields[i]);
	if (has_shstk && below(4))
		attr.shstk_callchain = 1;
	if (attr.sample_type & PERF_SAMPLE_REGS_USER)
		attr.sample_regs_user = random_mask();
	if (attr.sample_type & PERF_SAMPLE_REGS_INTR)
		attr.sample_regs_intr = random_mask() | one_in(8, XMM_REGS);
	if (attr.sample_type & PERF_SAMPLE_STACK_USER) {
		unsigned int words[] = { 1, 8191, 1 + below(8191), 1 + below(32) };

		attr.sample_stack_user = 8 * words[below(2) ? below(3) : 3];
		if (!attr.freq)
			attr.sample_period *= 1 + attr.sample_stack_user / 4096;
	}
	return attr;
}

/* Make it a large PEBS event, whose samples are cheap enough to have many of. */
static void make_large(struct perf_event_attr *attr)
{
	attr->sample_type &= ~UNWINDS;
	attr->sample_stack_user = 0;
	attr->sample_regs_user &= RECORD_REGS;
	attr->sample_regs_intr &= RECORD_REGS;
	attr->freq = 0;
	attr->sample_period = 30 + below(30);
}

/* Not every attribute suits every PMU, and the CPU may be offline. */
static bool open_event(struct event *event, bool kernel, bool large, int peers)
{
	event->attr = random_attr(kernel, peers);
	if (large)
		make_large(&event->attr);
	event->fd = syscall(SYS_perf_event_open, &event->attr, 0,
			    event->attr.inherit ? below(2) : -1, -1, PERF_FLAG_FD_CLOEXEC);
	if (event->fd < 0) {
		if (errno != EINVAL && errno != EOPNOTSUPP && errno != ENODEV)
			err(1, "perf_event_open");
		return false;
	}

	event->ring_size = (1 + (below(16) ? 256 : 1)) * 4096;
	event->ring = mmap(NULL, event->ring_size, PROT_READ | PROT_WRITE, MAP_SHARED,
			   event->fd, 0);
	if (event->ring == MAP_FAILED)
		err(1, "mmap");
	return true;
}

static void drain(struct event *event, const struct workload *workload)
{
	struct perf_event_header *record = (void *)self->record;
	struct checker checker = { &event->attr, workload, .entry_chains = true };
	const struct perf_event_attr *attr = &event->attr;
	struct sample sample;

	while (next_record(event->ring, record)) {
		add(LOST, record->type == PERF_RECORD_LOST);
		add(THROTTLED, record->type == PERF_RECORD_THROTTLE);
		if (record->type == PERF_RECORD_LOST || record->type == PERF_RECORD_THROTTLE ||
		    record->type == PERF_RECORD_UNTHROTTLE)
			continue;

		if (record->type != PERF_RECORD_SAMPLE || !parse_sample(attr, record, &sample) ||
		    !check_sample(&checker, &sample))
			errx(1, "bad record %u, size %u: fields %#llx, level %d, user %d, dump %u",
			     record->type, record->size, attr->sample_type, attr->precise_ip,
			     attr->exclude_kernel, attr->sample_stack_user);
		add(SAMPLES, 1);
		add(UNPRIVILEGED, !!geteuid());
		add(UNWINDING, !!(attr->sample_type & UNWINDS));
		add(SHADOW_CHAINS, attr->sample_type & PERF_SAMPLE_CALLCHAIN &&
		    record->misc & PERF_RECORD_MISC_SHSTK);
		add(DUMPS, !!sample.stack_words);
		add(SMALLEST_DUMPS, attr->sample_stack_user == 8);
		add(LARGEST_DUMPS, attr->sample_stack_user == 65528);
	}
	add(CHECKED, checker.checked);
}

static void close_event(struct event *event)
{
	struct { __u64 count, enabled, running; } value;

	if (read(event->fd, &value, sizeof(value)) != sizeof(value))
		err(1, "read");
	add(MULTIPLEXED, !event->attr.inherit && value.running < value.enabled);
	munmap(event->ring, event->ring_size);
	close(event->fd);
}

static void wait_for(pid_t child)
{
	int status;

	if (child < 0 || waitpid(child, &status, 0) < 0 || status)
		errx(1, "a child failed");
}

static void run_child(struct workload *workload, bool exec)
{
	pid_t child = fork();

	if (!child) {
		workload_run(workload, 200);
		if (exec)
			execl("/proc/self/exe", "stress", NULL);
		_exit(exec);
	}
	wait_for(child);
	add(FORKS, 1);
	add(EXECS, exec);
}

static void set_timer(long nanoseconds)
{
	struct timespec interval = { .tv_nsec = nanoseconds };

	timer_settime(self->timer, 0, &(struct itimerspec){ interval, interval }, NULL);
}

static void run_round(void)
{
	static const struct workload unknown;
	bool kernel = !geteuid() && !below(4), signals = !below(4), syscalls = !below(4);
	struct workload *workload = &self->workloads[syscalls];
	struct event events[MAX_EVENTS];
	bool ibs = __builtin_cpu_is("amd"), large = !ibs && !kernel && !syscalls && below(2);
	int asked = below(3) ? 1 : below(4) ? 2 + below(3) : MAX_EVENTS, count = 0;
	int laps = kernel || ibs ? 10000 : large && asked == 1 ? 1000 : 400;

	for (int i = 0; i < asked; i++)
		count += open_event(&events[count], kernel, large && asked < MAX_EVENTS && !count,
				    asked);

	set_timer(signals ? 2000000 : 0);
	for (int part = 0; count && part < 3; part++) {
		for (int i = 0; i < count; i++)
			ioctl(events[i].fd, PERF_EVENT_IOC_ENABLE, 0);
		workload_run(workload, syscalls ? 50 : laps);
		if (!below(16))
			run_child(workload, below(2));
		/* Reading one event's samples would fill the others' buffers. */
		for (int i = 0; i < count; i++)
			ioctl(events[i].fd, PERF_EVENT_IOC_DISABLE, 0);
		/* Delivering a signal rewrites the saved user registers one by one. */
		for (int i = 0; i < count; i++)
			drain(&events[i], signals && kernel ? &unknown : workload);
	}
	set_timer(0);

	while (count--)
		close_event(&events[count]);
}

static void *work(void *seed)
{
	struct sigevent alarm = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM };

	alarm._sigev_un._tid = gettid();
	self = calloc(1, sizeof(*self));
	self->seed = (unsigned long)seed;
	if (workload_create(&self->workloads[0], &plain_loop) ||
	    workload_create(&self->workloads[1], &syscall_loop) ||
	    timer_create(CLOCK_THREAD_CPUTIME_ID, &alarm, &self->timer))
		err(1, "starting a thread");

	while (tallies[SAMPLES] < wanted)
		run_round();
	return NULL;
}

static void count_signal(int number)
{
	add(SIGNALS, 1);
}

static void run_process(unsigned long seed, bool privileged)
{
	pthread_t threads[THREADS];
	long ax = SYS_arch_prctl;

	/* With a new shadow stack, a wrapper could not return. Nor does this function. */
	asm volatile("syscall" : "+a" (ax) : "D" (SHSTK_ENABLE), "S" (1) : "rcx", "r11", "memory");
	has_shstk = !ax;
	if (!privileged && setuid(NOBODY))
		err(1, "setuid");
	signal(SIGALRM, count_signal);
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work, (void *)(seed * THREADS + i));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	exit(0);
}

static void put(const char *path, const char *value)
{
	int fd = open(path, O_WRONLY);

	if (fd < 0 || write(fd, value, strlen(value)) < 0)
		err(1, "%s", path);
	close(fd);
}

static void limit_rate(const char *rate)
{
	/* The rate cannot be set while the kernel does not adjust it. */
	put(SYSCTL "perf_cpu_time_max_percent", "99");
	put(SYSCTL "perf_event_max_sample_rate", rate);
	put(SYSCTL "perf_cpu_time_max_percent", "0");
}

static void disturb(void)
{
	usleep(1000000);
	limit_rate("2500");
	put("/sys/devices/system/cpu/cpu1/online", "0");
	usleep(200000);
	put("/sys/devices/system/cpu/cpu1/online", "1");
	limit_rate("100000");
	add(HOTPLUGS, 1);
}

int main(int argc, char **argv)
{
	int running = PROCESSES, status;

	/* What a child execs. */
	if (argc == 1)
		return 0;
	if (argc != 3)
		errx(2, "usage: stress SEED SAMPLES");

	wanted = atol(argv[2]);
	tallies = mmap(NULL, TALLIES * sizeof(*tallies), PROT_READ | PROT_WRITE,
		       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	put(SYSCTL "perf_event_mlock_kb", "65536");
	for (int i = 0; i < PROCESSES; i++) {
		if (!fork())
			run_process(atol(argv[1]) * PROCESSES + i, !i);
	}

	while (running) {
		disturb();
		warnx("%lu samples", tallies[SAMPLES]);
		for (; waitpid(-1, &status, WNOHANG) > 0; running--) {
			if (status)
				errx(1, "a worker failed with status %#x", status);
		}
	}
	for (int i = 0; i < TALLIES; i++)
		printf("%s %lu\n", tally_names[i], tallies[i]);
	return 0;
}
