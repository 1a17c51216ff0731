// SPDX-License-Identifier: GPL-2.0
/* Choose the sizes of dumps and ring buffers for a recording that keeps no dumps. */
#include "buffers.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <internal/lib.h>
#include <linux/kernel.h>
#include <perf/cpumap.h>
#include <perf/threadmap.h>

#include "callchain.h"
#include "evlist.h"
#include "evsel.h"
#include "perf-sys.h"
#include "record.h"
#include "remedy.h"

#define RING_MAX	(16UL << 20)
#define ALL_RINGS_MAX	(1024UL << 20)
/* A smaller dump does less harm than a ring that holds fewer of them than this. */
#define DUMPS_PER_RING	16

static void *map_dummy(size_t size)
{
	struct perf_event_attr attr = {
		.size		= sizeof(attr),
		.type		= PERF_TYPE_SOFTWARE,
		.config		= PERF_COUNT_SW_DUMMY,
		.disabled	= 1,
		.exclude_kernel	= 1,
		.exclude_hv	= 1,
	};
	int fd = sys_perf_event_open(&attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	void *ring;

	if (fd < 0)
		return MAP_FAILED;

	ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	return ring;
}

/* The limit depends on a sysctl, an rlimit, a capability and the user's other processes. */
static bool can_lock(size_t nr, size_t ring)
{
	void **rings = calloc(nr, sizeof(*rings));
	size_t mapped = 0;
	bool can;

	while (rings && mapped < nr) {
		rings[mapped] = map_dummy(ring + page_size);
		if (rings[mapped] == MAP_FAILED)
			break;
		mapped++;
	}
	can = mapped == nr;

	while (mapped)
		munmap(rings[--mapped], ring + page_size);
	free(rings);
	return can;
}

static size_t ring_size(const struct record_opts *opts)
{
	return evlist__mmap_size(opts->mmap_pages) - page_size;
}

/* Call this once the CPUs and threads are known. It leaves a size given with -m alone. */
void unwind_buffers__choose(struct evlist *evlist, struct record_opts *opts, bool choose_dump)
{
	struct perf_evlist *core = evlist__core(evlist);
	size_t nr = perf_cpu_map__nr(core->all_cpus);
	size_t dump = DUMP_SIZE_MAX;

	if (perf_cpu_map__has_any_cpu(core->all_cpus))
		nr += perf_thread_map__nr(core->threads) - 1;

	for (size_t ring = RING_MAX; opts->mmap_pages == UINT_MAX && ring > ring_size(opts);
	     ring /= 2) {
		if (ring <= ALL_RINGS_MAX / nr && can_lock(nr, ring))
			opts->mmap_pages = ring / page_size;
	}

	/* Some kernels overlook these registers when they fit the dump into a sample. */
	if (opts->sample_intr_regs)
		dump -= DUMP_SIZE_STEP;

	if (choose_dump)
		callchain_param.dump_size = max_t(size_t, callchain_param.dump_size,
						  min(dump, ring_size(opts) / DUMPS_PER_RING));
}

/* By default the kernel waits until a ring is half full, which leaves too little time. */
void unwind_buffers__wake_early(struct evlist *evlist, const struct record_opts *opts)
{
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel) {
		struct perf_event_attr *attr = &evsel->core.attr;

		if (!attr->wakeup_events) {
			attr->watermark = 1;
			attr->wakeup_watermark = ring_size(opts) / 8;
		}
	}
}
