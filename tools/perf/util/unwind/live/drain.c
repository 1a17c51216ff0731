// SPDX-License-Identifier: GPL-2.0
/* Take the events out of a ring buffer one by one, where they are, each with its time of day. */
#include "unwind/live/drain.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <internal/lib.h>
#include <linux/kernel.h>
#include <linux/ring_buffer.h>
#include <linux/time64.h>

#include "event.h"
#include "evlist.h"
#include "mmap.h"
#include "perf-sys.h"

/* The events' clock and CLOCK_MONOTONIC drift apart by less than one part in so many. */
#define MAX_DRIFT	1000
#define SHORT_SLICE_NS	100000
#define RELEASE_SIZE	(256 << 10)

/*
 * User space cannot read the events' clock. But no event is seen before it has happened,
 * so the least delay that has been seen tells how the clocks compare.
 */
struct delay {
	u64	at;
	s64	offset;
};

static struct delay first;
static __thread struct delay least;

struct drain {
	struct evlist	*evlist;
	mmap_event_t	*take;
	void		*arg;
	struct mmap	*map;
	/* Up to where the ring buffer has been read, and that has been given back. */
	u64		read, released;
	/* The start of an event that wraps around the end of the ring buffer. */
	size_t		split;
	void		*joined;
};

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

static u64 now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * NSEC_PER_SEC + time.tv_nsec;
}

static u64 event_time(struct evlist *evlist, union perf_event *event)
{
	u64 time;

	return evlist__parse_sample_timestamp(evlist, event, &time) || time == -1ULL ? 0 : time;
}

/* Return what to add to the time of an event, given that one from @time is there now. */
static s64 wall_offset(u64 time)
{
	u64 monotonic = now(CLOCK_MONOTONIC);
	s64 offset = monotonic - time;

	if (!least.at)
		least = first;
	if (least.at)
		offset = min(offset, least.offset + (s64)(monotonic - least.at) / MAX_DRIFT);
	least.at = monotonic;
	least.offset = offset;
	return offset + now(CLOCK_REALTIME) - monotonic;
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
		wall_offset(((u64 *)(ring + page_size + ring_buffer_read_head(ring)))[-1]);
		first = least;
	}
	munmap(ring, 2 * page_size);
}

/* In a burst, the kernel needs the room long before all of a large ring has been read. */
static void release(struct drain *drain, size_t size)
{
	drain->read += size;
	if (drain->read - drain->released >= RELEASE_SIZE && !drain->map->core.overwrite) {
		ring_buffer_write_tail(drain->map->core.base, drain->read);
		drain->released = drain->read;
	}
}

/* Pass on the whole events at @events. Return their size. */
static ssize_t take_whole(struct drain *drain, void *events, size_t size)
{
	union perf_event *event, *last = NULL;
	size_t whole = 0;
	s64 offset;
	u64 time;

	while (size - whole >= sizeof(event->header)) {
		event = events + whole;
		if (event->header.size < sizeof(event->header))
			return -EINVAL;
		if (event->header.size > size - whole)
			break;
		whole += event->header.size;
		last = event;
	}
	if (!last)
		return 0;

	/* A buffer that is overwritten has the newest event first. */
	time = max(event_time(drain->evlist, events), event_time(drain->evlist, last));
	offset = time ? wall_offset(time) : 0;

	for (size_t at = 0; at < whole; at += size) {
		int ret;

		event = events + at;
		size = event->header.size;
		time = offset ? event_time(drain->evlist, event) : 0;
		ret = drain->take(drain->arg, event, time ? time + offset : now(CLOCK_REALTIME));
		if (ret < 0)
			return ret;
		release(drain, size);
	}
	return whole;
}

static int take_piece(struct mmap *map __maybe_unused, void *arg, void *piece, size_t size)
{
	struct drain *drain = arg;
	ssize_t done = 0;

	if (drain->split) {
		size_t total = ((union perf_event *)drain->joined)->header.size;
		size_t rest = min(size, total - drain->split);

		memcpy(drain->joined + drain->split, piece, rest);
		done = take_whole(drain, drain->joined, drain->split + rest);
		piece += rest;
		size -= rest;
	}

	if (done >= 0)
		done = take_whole(drain, piece, size);
	if (done < 0)
		return done;

	drain->split = size - done;
	if (drain->split && !drain->joined)
		drain->joined = malloc(PERF_SAMPLE_MAX_SIZE);
	if (drain->split && !drain->joined)
		return -ENOMEM;
	if (drain->split)
		memcpy(drain->joined, piece + done, drain->split);
	return 0;
}

/*
 * Call @take for each event, with a time of day that is not before it, in ns since the epoch.
 * Return like perf_mmap__push().
 */
int mmap__drain(struct mmap *map, struct evlist *evlist, mmap_event_t *take, void *arg)
{
	struct drain drain = {
		.evlist = evlist, .take = take, .arg = arg, .map = map,
		.read = map->core.prev, .released = map->core.prev,
	};
	int ret = perf_mmap__push(map, &drain, take_piece);

	free(drain.joined);
	return ret;
}
