// SPDX-License-Identifier: GPL-2.0
/* Choose the sizes of dumps and ring buffers for a recording that keeps no dumps. */
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

#include <internal/lib.h>
#include <linux/kernel.h>
#include <linux/time64.h>
#include <perf/cpumap.h>
#include <perf/threadmap.h>

#include "callchain.h"
#include "evlist.h"
#include "evsel.h"
#include "evsel_config.h"
#include "record.h"
#include "unwind/live/parts.h"
#include "unwind/sample/recorded.h"

#define RING_USUAL	(16UL << 20)
#define RING_MAX	(128UL << 20)
#define RING_MIN	(64UL << 10)
/* The most memory to lock for all CPUs and tasks, and for less than that or for larger rings. */
#define WIDE_LOCK_MAX	(1024UL << 20)
#define LOCK_MAX	(256UL << 20)
/* If address space is limited, leave this much of it for the unwinder. */
#define UNWINDER_SPACE	(256UL << 20)

/*
 * A sample takes the room of a whole dump in a ring, however little of that is filled. The
 * default ring of --call-graph dwarf has room for this many more when it wakes perf up.
 */
#define USUAL_SLACK	30
#define WAKE_AFTER	64
/* A ring should have room for the samples of so many ms, and must for the shorter time. */
#define WANTED_MS	64
#define NEEDED_MS	16
/* That many are enough for any rate at which the kernel can make them. */
#define WANTED_MAX	2048
#define NEEDED_MAX	512

/* How often a thing can happen on one CPU, in a second. */
#define MAX_HARDWARE_RATE	(4ULL * NSEC_PER_SEC)
#define MAX_SOFTWARE_RATE	1000000

/* The limit depends on a sysctl, an rlimit, a capability and the user's other processes. */
static bool can_lock(size_t nr, size_t ring)
{
	size_t size = nr ? ring + page_size : UNWINDER_SPACE;
	void *map = nr ? drain__map_dummy(&(struct perf_event_attr){}, size) :
			 mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	bool can = map != MAP_FAILED && (!nr || can_lock(nr - 1, ring));

	if (map != MAP_FAILED)
		munmap(map, size);
	return can;
}

/*
 * Each ring has a page of control, and a small ring beside it that watches for files. What
 * the kernel allows any user for each CPU covers those, and is not charged to the process.
 */
static u64 locked(size_t nr, size_t ring)
{
	u64 allowed = (u64)perf_event_mlock_kb_in_pages() * sysconf(_SC_NPROCESSORS_ONLN);
	u64 extra = (u64)nr * (UNWIND_WATCH_PAGES + 2);

	return (u64)nr * ring + (extra - min(extra, allowed)) * page_size;
}

static size_t ring_size(const struct record_opts *opts)
{
	return evlist__mmap_size(opts->mmap_pages) - page_size;
}

/* The most samples that @evsel can have in a second on one CPU. */
static u64 max_rate(struct evsel *evsel, const struct record_opts *opts)
{
	struct perf_event_attr *attr = &evsel->core.attr;
	bool is_software = attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT ||
			   attr->type == PERF_TYPE_BREAKPOINT;
	u64 period = opts->user_interval != ULLONG_MAX ? opts->user_interval : 0;
	u64 freq = period ? 0 : opts->freq;
	struct evsel_config_term *term;

	/* A tracepoint samples each hit, unless the user says otherwise. */
	if (attr->sample_period && !attr->freq && !period && opts->user_freq == UINT_MAX)
		period = attr->sample_period;

	list_for_each_entry(term, &evsel->config_terms, list) {
		if (term->type == EVSEL__CONFIG_TERM_PERIOD)
			period = term->val.period;
		if (term->type == EVSEL__CONFIG_TERM_FREQ) {
			freq = term->val.freq;
			period = 0;
		}
	}

	if (evsel__is_dummy_event(evsel))
		return 0;
	if (!period)
		return freq;
	if (evsel__is_clock(evsel))
		return NSEC_PER_SEC / period;
	return (is_software ? MAX_SOFTWARE_RATE : MAX_HARDWARE_RATE) / period;
}

/* How many samples can come on one CPU in so many milliseconds. */
static u64 samples_in(struct evlist *evlist, const struct record_opts *opts, u64 ms)
{
	struct evsel *evsel;
	u64 rate = 0;

	evlist__for_each_entry(evlist, evsel)
		rate += max_rate(evsel, opts);
	return rate * ms / MSEC_PER_SEC;
}

/* Call this once the CPUs and threads are known. It leaves a size given with -m alone. */
void unwind_buffers__choose(struct evlist *evlist, struct record_opts *opts, bool choose_dump)
{
	size_t dump = choose_dump ? DUMP_SIZE_MAX : callchain_param.dump_size;
	struct perf_evlist *core = evlist__core(evlist);
	size_t nr = perf_cpu_map__nr(core->all_cpus);
	size_t most = opts->target.system_wide && !opts->target.cpu_list ? WIDE_LOCK_MAX : LOCK_MAX;
	u64 wanted = min_t(u64, samples_in(evlist, opts, WANTED_MS), WANTED_MAX);
	u64 needed = min_t(u64, samples_in(evlist, opts, NEEDED_MS), NEEDED_MAX);
	size_t ring = RING_USUAL;

	if (perf_cpu_map__has_any_cpu(core->all_cpus))
		nr += perf_thread_map__nr(core->threads) - 1;

	needed = max_t(u64, needed, USUAL_SLACK + 2);

	while (ring < wanted * dump && ring < RING_MAX && 2 * ring <= LOCK_MAX / nr)
		ring *= 2;
	while (ring > RING_MIN && locked(nr, ring) > most)
		ring /= 2;

	/* Anyone may lock a ring of the default size. */
	while (opts->mmap_pages == UINT_MAX && ring > ring_size(opts) && !can_lock(nr, ring))
		ring /= 2;
	if (opts->mmap_pages == UINT_MAX)
		opts->mmap_pages = ring / page_size;

	/* Some kernels overlook these registers when they fit the dump into a sample. */
	if (opts->sample_intr_regs)
		dump -= DUMP_SIZE_STEP;

	dump = min_t(u64, dump, round_down(ring_size(opts) / needed, sizeof(u64)));
	if (choose_dump)
		callchain_param.dump_size = max_t(size_t, callchain_param.dump_size, dump);
}

/* By default the kernel waits until a ring is half full, which can leave too little time. */
void unwind_buffers__wake_early(struct evlist *evlist, const struct record_opts *opts)
{
	size_t ring = ring_size(opts), slack = USUAL_SLACK * callchain_param.dump_size;
	size_t mark = min(ring / 8, WAKE_AFTER * (size_t)callchain_param.dump_size);
	struct evsel *evsel;

	if (samples_in(evlist, opts, WANTED_MS) * callchain_param.dump_size <= ring)
		mark = ring / 2;
	if (slack < ring)
		mark = min(mark, ring - slack);

	evlist__for_each_entry(evlist, evsel) {
		struct perf_event_attr *attr = &evsel->core.attr;

		if (!attr->wakeup_events) {
			attr->watermark = 1;
			attr->wakeup_watermark = mark;
		}
	}
}
