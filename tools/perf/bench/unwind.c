// SPDX-License-Identifier: GPL-2.0
/*
 * Simulate perf record --unwind on a large machine. One thread plays the kernel, and writes
 * the events of a recording into a ring buffer for each CPU. The rest is perf record's code.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include <api/fd/array.h>
#include <internal/lib.h>
#include <linux/err.h>
#include <linux/kernel.h>
#include <linux/log2.h>
#include <linux/string.h>
#include <linux/time64.h>
#include <subcmd/parse-options.h>

#include "bench.h"
#include "util/build-id.h"
#include "util/callchain.h"
#include "util/data.h"
#include "util/debug.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/mmap.h"
#include "util/record.h"
#include "util/sample.h"
#include "util/session.h"
#include "util/symbol.h"
#include "util/tool.h"
#include "util/unwind/live/live.h"
#include "util/unwind/sample/entry.h"
#include "util/unwind/sample/recorded.h"

/* The copies of a task get IDs that no real one has. */
#define PID_BITS	22
#define MAX_CPUS	256

static const char *input = "perf.data", *output = "/dev/null";
static unsigned int nr_cpus = 192, freq = 999, slowdown = 1, nr_ticks = 3000, ring_samples = 64;
static unsigned int max_threads;
static bool one_process;

static const struct option options[] = {
	OPT_STRING('i', "input", &input, "file", "a recording of a command, with stack dumps"),
	OPT_STRING('o', "output", &output, "file", "where to write the unwound events"),
	OPT_UINTEGER('c', "cpus", &nr_cpus, "the number of busy CPUs (default: 192)"),
	OPT_UINTEGER('F', "freq", &freq, "samples a second on each (default: 999)"),
	OPT_UINTEGER('n', "samples", &nr_ticks, "samples in all on each (default: 3000)"),
	OPT_UINTEGER('m', "ring", &ring_samples, "samples that a ring has room for (default: 64)"),
	OPT_UINTEGER('s', "slowdown", &slowdown, "make them so many times more slowly"),
	OPT_UINTEGER('t', "threads", &max_threads, "like perf record's --unwind-threads"),
	OPT_BOOLEAN('1', "one-process", &one_process, "run threads, not copies of the command"),
	OPT_INCR('v', "verbose", &verbose, "say when a thread is started"),
	OPT_END()
};

static const char * const bench_usage[] = {
	"perf bench internals unwind <options>",
	NULL
};

/* An event without the part of its dump that the kernel leaves as it is. */
struct model {
	union perf_event	*event;
	size_t			hole, hole_size;
	size_t			ids;		/* where its PID, TID and time are */
};

static struct model *models;
static size_t nr_models, nr_samples;
static struct mmap *rings;
static u64 ring_size, watermark, nr_made, nr_lost, checksum;
static int wake_fd, output_fd;
static _Atomic bool is_over;

static size_t sample_ids(const struct evsel *evsel)
{
	return sizeof(u64) * (2 + !!(evsel->core.attr.sample_type & PERF_SAMPLE_IDENTIFIER));
}

static int add_model(const struct perf_tool *tool __maybe_unused, union perf_event *event,
		     struct perf_sample *sample, struct machine *machine __maybe_unused)
{
	const struct stack_dump *dump = &sample->user_stack;
	struct model model = { .hole = event->header.size };
	size_t rest;

	if (event->header.type != PERF_RECORD_SAMPLE) {
		model.ids = event->header.size - evsel__id_hdr_size(sample->evsel);
	} else {
		model.ids = sample_ids(sample->evsel);
		if (dump->capacity) {
			model.hole = dump->data - (char *)event + dump->size;
			model.hole_size = dump->capacity - dump->size;
		}
		nr_samples++;
	}

	rest = model.hole + model.hole_size;
	model.event = malloc(event->header.size - model.hole_size);
	if (!(nr_models & (nr_models - 1)))
		models = reallocarray(models, 2 * nr_models + 1, sizeof(*models));
	if (!model.event || !models)
		return -ENOMEM;

	memcpy(mempcpy(model.event, event, model.hole), (void *)event + rest,
	       event->header.size - rest);
	models[nr_models++] = model;
	return 0;
}

static void put_bytes(struct mmap *ring, u64 at, const void *bytes, size_t size)
{
	size_t offset = at & ring->core.mask, first = min_t(size_t, size, ring_size - offset);
	void *data = ring->core.base + page_size;

	memcpy(data + offset, bytes, first);
	memcpy(data, bytes + first, size - first);
}

static void put_ids(struct mmap *ring, u64 at, const void *from, u32 add_first, u32 add_second)
{
	const u32 *old = from;
	u32 new[] = { old[0] + add_first, old[1] + add_second };

	put_bytes(ring, at, new, sizeof(new));
}

static void put_event(unsigned int cpu, const struct model *model)
{
	const union perf_event *event = model->event;
	struct mmap *ring = &rings[cpu];
	struct perf_event_mmap_page *page = ring->core.base;
	u32 type = event->header.type, size = event->header.size;
	u32 thread = (cpu + 1) << PID_BITS, process = one_process ? 1 << PID_BITS : thread;
	u64 head = page->data_head, rest = model->hole + model->hole_size, time;
	const void *bytes = event;
	struct timespec now;

	if (head + size - __atomic_load_n(&page->data_tail, __ATOMIC_ACQUIRE) > ring_size) {
		nr_lost++;
		return;
	}

	put_bytes(ring, head, bytes, model->hole);
	put_bytes(ring, head + rest, bytes + model->hole, size - rest);
	put_ids(ring, head + model->ids, bytes + model->ids, process, thread);
	if (type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT) {
		put_ids(ring, head + 8, bytes + 8, process, process);
		put_ids(ring, head + 16, bytes + 16, thread, thread);
	} else if (type != PERF_RECORD_SAMPLE) {
		put_ids(ring, head + 8, bytes + 8, process, thread);
	}

	clock_gettime(CLOCK_MONOTONIC, &now);
	time = now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
	put_bytes(ring, head + model->ids + sizeof(u64), &time, sizeof(time));

	__atomic_store_n(&page->data_head, head + size, __ATOMIC_RELEASE);
	if (head / watermark != (head + size) / watermark)
		eventfd_write(wake_fd, 1);
}

static bool is_sample(const struct model *model)
{
	return model->event->header.type == PERF_RECORD_SAMPLE;
}

/* Put what leads up to the next sample from @at on, and with @take that too. Return the next. */
static size_t advance(unsigned int cpu, size_t at, bool take)
{
	for (; !is_sample(&models[at]); at = (at + 1) % nr_models) {
		if (!one_process)
			put_event(cpu, &models[at]);
	}
	if (take) {
		put_event(cpu, &models[at]);
		nr_made++;
	}
	return (at + 1) % nr_models;
}

static void *play_kernel(void *arg __maybe_unused)
{
	size_t next[MAX_CPUS] = {};
	struct timespec due;

	for (size_t i = 0; one_process && i < nr_models; i++) {
		if (!is_sample(&models[i]) && models[i].event->header.type != PERF_RECORD_EXIT)
			put_event(/*cpu=*/0, &models[i]);
	}

	/* Each CPU is at another point of the recording. */
	for (unsigned int cpu = 0; cpu < nr_cpus; cpu++) {
		for (size_t skip = nr_samples * cpu / nr_cpus; skip; skip--)
			next[cpu] = advance(cpu, next[cpu], /*take=*/false);
	}

	clock_gettime(CLOCK_MONOTONIC, &due);
	for (unsigned int tick = 0; tick < nr_ticks; tick++) {
		u64 ns = due.tv_nsec + (u64)slowdown * NSEC_PER_SEC / freq;

		due = (struct timespec){ due.tv_sec + ns / NSEC_PER_SEC, ns % NSEC_PER_SEC };
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
		for (unsigned int cpu = 0; cpu < nr_cpus; cpu++)
			next[cpu] = advance(cpu, next[cpu], /*take=*/true);
	}
	is_over = true;
	return NULL;
}

/* The sum is over each sample's task and all behind its time, in any order. */
static int write_events(void *evlist, void *events, size_t size)
{
	enum unwind_stage last = unwind_stage__enter(UNWIND_STAGE_OTHER);
	size_t ids = sample_ids(evlist__first(evlist));

	for (void *at = events; at < events + size;) {
		const struct perf_event_header *header = at;
		u64 hash = 0;

		for (size_t i = ids; header->type == PERF_RECORD_SAMPLE && i < header->size;
		     i += sizeof(u64))
			hash = hash * 1000003 + (i == ids + sizeof(u64) ? 0 : *(u64 *)(at + i));
		checksum += hash;
		at += header->size;
	}

	unwind_stage__enter(last);
	return writen(output_fd, events, size) < 0 ? -1 : 0;
}

static int make_rings(struct evlist *evlist, struct fdarray *fds)
{
	struct record_opts opts = { .freq = freq, .user_freq = freq, .user_interval = ULLONG_MAX };
	struct evsel *evsel;

	callchain_param.dump_size = evlist__first(evlist)->core.attr.sample_stack_user;
	evlist__for_each_entry(evlist, evsel) {
		evsel->core.attr.wakeup_events = 0;
		if (evsel__store_chains(evsel, /*keep_regs=*/false))
			return -1;
	}

	ring_size = roundup_pow_of_two(max(ring_samples * callchain_param.dump_size, page_size));
	opts.mmap_pages = ring_size / page_size;
	unwind_buffers__wake_early(evlist, &opts);
	watermark = evlist__first(evlist)->core.attr.wakeup_watermark;

	rings = calloc(nr_cpus, sizeof(*rings));
	RC_CHK_ACCESS(evlist)->mmap = rings;
	for (unsigned int cpu = 0; rings && cpu < nr_cpus; cpu++) {
		struct perf_mmap *ring = &rings[cpu].core;

		ring->base = mmap(NULL, page_size + ring_size, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
		ring->mask = ring_size - 1;
		refcount_set(&ring->refcnt, 2);

		/* One stands for all, and the others make poll() take as long. */
		wake_fd = eventfd(0, EFD_NONBLOCK);
		if (ring->base == MAP_FAILED || wake_fd < 0 ||
		    fdarray__add(fds, wake_fd, POLLIN, fdarray_flag__default) < 0)
			return -1;
		evlist__core(evlist)->nr_mmaps++;
	}
	return rings ? 0 : -1;
}

static int record(struct evlist *evlist, struct fdarray *fds)
{
	struct unwind_store store = {};
	struct unwind_live *live;
	bool is_last = false;
	pthread_t kernel;
	int ret = 0;

	live = unwind_live__new(evlist, &(struct unwind_live_opts){
		.store = &store, .max_threads = max_threads, .write = write_events, .arg = evlist,
	});
	if (!live || pthread_create(&kernel, NULL, play_kernel, NULL)) {
		unwind_live__delete(live);
		return -1;
	}

	unwind_stage__enter(UNWIND_STAGE_POLL);
	while (ret >= 0 && !is_last) {
		unwind_live__poll(live, /*reader=*/0, fds);
		eventfd_read(wake_fd, &(eventfd_t){ 0 });

		is_last = is_over;
		for (unsigned int cpu = 0; ret >= 0 && cpu < nr_cpus; cpu++)
			ret = unwind_live__drain(live, /*reader=*/0, &rings[cpu]);
		if (is_last)
			printf("  Waiting at the end:  %.1f MB\n",
			       unwind_live__backlog(live) / 1e6);
		ret = ret < 0 ? ret : unwind_live__round(live, /*wait=*/is_last);
	}
	unwind_stage__enter(UNWIND_STAGE_OTHER);

	pthread_join(kernel, NULL);
	unwind_live__delete(live);
	return ret;
}

static void print_stage(const char *name, double ns)
{
	printf("  %-20s %.2f usec a sample, %.2f CPUs\n", name, ns / NSEC_PER_USEC / nr_made,
	       ns * freq / nr_ticks / NSEC_PER_SEC);
}

static void print_times(const _Atomic u64 *times)
{
	u64 reader = times[UNWIND_STAGE_POLL] + times[UNWIND_STAGE_WRITE];
	u64 serial = reader + times[UNWIND_STAGE_ORDER];
	u64 total = serial + times[UNWIND_STAGE_DRAIN] + times[UNWIND_STAGE_UNWIND];

	printf("  Samples:             %" PRIu64 "\n", nr_made);
	printf("  Events lost:         %" PRIu64 "\n", nr_lost);
	printf("  Sum of the chains:   %016" PRIx64 "\n", checksum);
	print_stage("Polling (serial):", times[UNWIND_STAGE_POLL]);
	print_stage("Draining:", times[UNWIND_STAGE_DRAIN]);
	print_stage("Ordering (serial):", times[UNWIND_STAGE_ORDER]);
	print_stage("Unwinding:", times[UNWIND_STAGE_UNWIND]);
	print_stage("Writing (serial):", times[UNWIND_STAGE_WRITE]);
	print_stage("Total:", total);
	printf("  Serial share:        %.1f%%\n", 100.0 * serial / total);
	printf("  Share of machine:    %.2f%%\n",
	       100.0 * total * freq / nr_ticks / NSEC_PER_SEC / nr_cpus);
}

static bool has_dumps(struct evlist *evlist)
{
	const u64 all = PERF_SAMPLE_IP | PERF_SAMPLE_TIME | PERF_SAMPLE_STACK_USER;
	struct evsel *first = evlist__first(evlist);

	return (first->core.attr.sample_type & all) == all && first->core.attr.sample_id_all &&
	       evsel__has_only_dumps(first);
}

int bench_unwind(int argc, const char **argv)
{
	static _Atomic u64 times[UNWIND_NR_STAGES];
	struct perf_data data = { .mode = PERF_DATA_MODE_READ };
	struct perf_session *session;
	struct perf_tool tool;
	struct fdarray fds;
	int ret = -1;

	if (parse_options(argc, argv, options, bench_usage, 0) || !nr_cpus || nr_cpus > MAX_CPUS ||
	    !freq || !nr_ticks || ring_samples < 2 || ring_samples > 4096)
		usage_with_options(bench_usage, options);

	perf_tool__init(&tool, /*ordered_events=*/true);
	tool.sample = add_model;
	tool.mmap2 = add_model;
	tool.comm = add_model;
	tool.fork = add_model;
	tool.exit = add_model;

	data.path = input;
	session = perf_session__new(&data, &tool);
	if (IS_ERR(session))
		return PTR_ERR(session);

	fdarray__init(&fds, MAX_CPUS);
	disable_buildid_cache();
	if (!has_dumps(session->evlist) || symbol__init(NULL) ||
	    perf_session__process_events(session) || !nr_samples) {
		pr_err("%s has no samples from --call-graph dwarf.\n", input);
		goto out;
	}

	dwarf_callchain_users = true;
	unwind_stage_times = times;
	output_fd = open(output, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	if (output_fd < 0 || make_rings(session->evlist, &fds)) {
		pr_err("Cannot set up the simulation: %m\n");
		goto out;
	}

	printf("# Simulating %u busy CPUs at %u Hz, at 1/%u of their speed\n", nr_cpus, freq,
	       slowdown);
	ret = record(session->evlist, &fds);
	if (ret >= 0)
		print_times(times);
	close(output_fd);
out:
	while (fds.nr)
		close(fds.entries[--fds.nr].fd);
	fdarray__exit(&fds);
	while (nr_models)
		free(models[--nr_models].event);
	free(models);
	perf_session__delete(session);
	return min(ret, 0);
}
