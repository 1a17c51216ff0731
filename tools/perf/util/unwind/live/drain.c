// SPDX-License-Identifier: GPL-2.0
/* Take the events out of a ring buffer one by one, where they are, each with its time of day. */
#include "unwind/live/parts.h"

#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <internal/lib.h>
#include <linux/kernel.h>
#include <linux/ring_buffer.h>
#include <linux/time64.h>
#include <perf/mmap.h>

#include "event.h"
#include "evlist.h"
#include "mmap.h"
#include "perf-sys.h"

/* The events' clock and CLOCK_MONOTONIC drift apart by less than one part in so many. */
#define MAX_DRIFT	1000
#define SHORT_SLICE_NS	100000

/*
 * User space cannot read the events' clock. But no event is seen before it has happened,
 * so the least delay that has been seen tells how the clocks compare.
 */
static struct delay {
	u64	at;
	s64	offset;
} first;
static __thread struct delay least;

/* Since Linux 6.12, a thread that asks for short time slices gets a busy CPU sooner. */
void drain__be_prompt(void)
{
	struct {
		u32	size, policy;
		u64	flags;
		s32	nice;
		u32	priority;
		u64	runtime, deadline, period;
	} attr = { sizeof(attr), .nice = getpriority(PRIO_PROCESS, 0), .runtime = SHORT_SLICE_NS };

	if (sched_getscheduler(0) == SCHED_OTHER)
		syscall(__NR_sched_setattr, 0, &attr, 0);
}

u64 drain__now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * NSEC_PER_SEC + time.tv_nsec;
}

/* An event from @time was there when CLOCK_MONOTONIC showed @seen. Return its age, at least. */
static s64 least_age(u64 time, u64 seen)
{
	s64 offset = seen - time;

	if (!least.at)
		least = first;
	if (least.at)
		offset = min(offset, least.offset + (s64)(seen - least.at) / MAX_DRIFT);
	least = (struct delay){ seen, offset };
	return seen - time - offset;
}

/* The time by the events' clock, as far as this thread knows it. It is no later than now. */
u64 drain__event_time(void)
{
	return drain__now(CLOCK_MONOTONIC) - (least.at ? least : first).offset;
}

/* mmap() a ring that gets an event, by the clock of @like, whenever this thread is renamed. */
void *drain__map_dummy(const struct perf_event_attr *like, size_t size)
{
	struct perf_event_attr attr = {
		.size		= sizeof(attr),
		.type		= PERF_TYPE_SOFTWARE,
		.config		= PERF_COUNT_SW_DUMMY,
		.sample_type	= PERF_SAMPLE_TIME,
		.exclude_kernel	= 1,
		.exclude_hv	= 1,
		.comm		= 1,
		.sample_id_all	= 1,
		.use_clockid	= like->use_clockid,
		.clockid	= like->clockid,
	};
	int fd = sys_perf_event_open(&attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	void *ring;

	if (fd < 0)
		return MAP_FAILED;

	ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	return ring;
}

/* A ring buffer may be drained long after its last event. So begin with one of our own. */
void drain__compare_clocks(const struct perf_event_attr *like)
{
	void *ring = drain__map_dummy(like, 2 * page_size);
	char name[16];

	if (ring == MAP_FAILED)
		return;

	if (!prctl(PR_GET_NAME, name) && !prctl(PR_SET_NAME, name) && ring_buffer_read_head(ring)) {
		least_age(((u64 *)(ring + page_size + ring_buffer_read_head(ring)))[-1],
			  drain__now(CLOCK_MONOTONIC));
		first = least;
	}
	munmap(ring, 2 * page_size);
}

/*
 * Call @take for each event, with a time of day that is not before it, in ns since the epoch.
 * Return like perf_mmap__push().
 */
int mmap__drain(struct mmap *map, struct evlist *evlist, mmap_event_t *take, void *arg)
{
	struct perf_mmap *ring = &map->core;
	int ret = perf_mmap__read_init(ring);
	u64 start = ring->start, end = ring->end;
	u64 seen = drain__now(CLOCK_MONOTONIC), wall_time = drain__now(CLOCK_REALTIME), time;
	union perf_event *event;

	if (ret)
		return ret == -EAGAIN ? 1 : -1;

	while (ret >= 0 && ring->start != end && (event = perf_mmap__read_event(ring))) {
		bool has_time = !evlist__parse_sample_timestamp(evlist, event, &time) && time &&
				time != -1ULL;

		ret = take(arg, event, wall_time - (has_time ? least_age(time, seen) : 0));

		/* A buffer that is overwritten has the newest event first. */
		if (ring->overwrite && ring->start == end)
			ring->prev = start;
		perf_mmap__consume(ring);
	}
	return ret < 0 || ring->start != end ? -1 : 0;
}
