// SPDX-License-Identifier: GPL-2.0
/*
 * Share out the passes over the ring buffers. Either the command has readers of its own, each
 * with some of the rings, or its one reader gets help with a pass that has much to copy.
 */
#include "unwind/live/parts.h"

#include <errno.h>
#include <stdlib.h>

#include <linux/kernel.h>
#include <linux/ring_buffer.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "evlist.h"
#include "evsel.h"
#include "mmap.h"

#define HELPER_SAMPLES	256
#define MIN_SAMPLE_SIZE	4096
#define MAX_ROUND_NS	(500 * NSEC_PER_MSEC)
/* So many rings with events wake a reader faster than it can poll them. */
#define MANY_RINGS	16

struct reader {
	struct unwind_intake	intake;
	bool			is_in_pass;
	u64			began_in;	/* the round in which its pass has begun */
	_Atomic u64		done_in;	/* the same for its last whole one */
	/* What the pass has found so far. */
	size_t			bytes, nr_rings;
	bool			is_pressing;
} __aligned(64);

struct ring_job {
	struct unwind_job	job;		/* its weight is in bytes */
	struct unwind_passes	*passes;
	struct mmap		*map;
};

struct unwind_passes {
	struct reader		*readers;	/* the command's, or else its one and the helpers */
	int			nr_readers, nr_own;
	_Atomic u64		round, round_began;
	_Atomic bool		has_failed;
	struct unwind_pool	pool;
	int			nr_jobs;
	struct ring_job		jobs[];
};

static void run_job(struct unwind_job *base, int number)
{
	struct ring_job *job = container_of(base, struct ring_job, job);

	if (unwind_intake__drain(&job->passes->readers[number].intake, job->map) < 0)
		job->passes->has_failed = true;
}

struct unwind_intake *unwind_passes__intake(struct unwind_passes *passes)
{
	return &passes->readers[0].intake;
}

static void begin_pass(struct unwind_passes *passes, struct reader *reader)
{
	if (reader->is_in_pass)
		return;

	reader->is_in_pass = true;
	reader->began_in = passes->round;
	reader->bytes = 0;
	reader->nr_rings = 0;
	reader->is_pressing = false;
}

/* A round cannot end without the first reader, which may wait for a disk. All of it is held. */
static bool is_stalled(struct unwind_passes *passes)
{
	return unwind_backlog__fills_memory(&unwind_passes__intake(passes)->queue->backlog) &&
	       drain__now(CLOCK_MONOTONIC) - passes->round_began > MAX_ROUND_NS;
}

/* Have @map emptied by the end of the pass. Return like perf_mmap__push(). */
int unwind_passes__drain(struct unwind_passes *passes, int number, struct mmap *map)
{
	size_t bytes = ring_buffer_read_head(map->core.base) - map->core.prev;
	struct reader *reader = &passes->readers[number];
	struct ring_job *job;

	begin_pass(passes, reader);
	if (!bytes || (number && is_stalled(passes)))
		return 1;

	/* A round has to have all that there is. */
	map->core.flush = 1;
	reader->nr_rings++;
	reader->is_pressing |= bytes > map->core.mask / 4U;

	if (passes->nr_readers == passes->nr_own || reader->bytes < passes->pool.weight_for_one) {
		reader->bytes += bytes;
		return unwind_intake__drain(&reader->intake, map);
	}

	job = &passes->jobs[passes->nr_jobs++];
	*job = (struct ring_job){ .job.weight = bytes, .passes = passes, .map = map };
	unwind_pool__add(&passes->pool, &job->job);
	return 0;
}

static int hand_over(struct reader *reader)
{
	if (!reader->intake.used)
		return 0;
	return unwind_intake__hand_over(&reader->intake, /*round_end=*/0, /*is_last=*/false);
}

/* With @is_last, that reader has no more to make. Return 0 or a negative number. */
int unwind_passes__end(struct unwind_passes *passes, int number, bool is_last)
{
	struct reader *reader = &passes->readers[number];
	int ret = 0;

	begin_pass(passes, reader);
	reader->is_in_pass = false;

	if (number) {
		ret = hand_over(reader);
		reader->done_in = is_last ? UINT64_MAX : reader->began_in;
	} else if (passes->nr_jobs) {
		unwind_pool__finish(&passes->pool);
		passes->nr_jobs = 0;

		/* Any of them may get another's ring next, whose events must stay in order. */
		for (int i = 0; i < passes->nr_readers && !ret; i++)
			ret = hand_over(&passes->readers[i]);
	}

	if (ret)
		passes->has_failed = true;
	return passes->has_failed ? -1 : 0;
}

/* Has each of the other readers made a whole pass since the last round? */
bool unwind_passes__are_done(struct unwind_passes *passes)
{
	for (int i = 1; i < passes->nr_own; i++) {
		if (passes->readers[i].done_in < passes->round)
			return false;
	}
	return true;
}

/* If there is only one reader, one more pass finds all that comes before what it has. */
static int catch_up(struct unwind_passes *passes)
{
	struct unwind_intake *in = unwind_passes__intake(passes);
	struct evlist *evlist = in->queue->evlist;
	struct mmap *rings = evlist__mmap(evlist);
	int ret = unwind_intake__mark(in, UNWIND_MARK_PASS, /*time=*/0);

	for (int i = 0; ret >= 0 && rings && i < evlist__core(evlist)->nr_mmaps; i++) {
		if (rings[i].core.base)
			ret = unwind_passes__drain(passes, /*number=*/0, &rings[i]);
	}
	return unwind_passes__end(passes, /*number=*/0, /*is_last=*/false) ?: min(ret, 0);
}

/* The first reader calls this between its passes. @now is the time of day. */
int unwind_passes__end_round(struct unwind_passes *passes, u64 now, bool is_last)
{
	struct reader *reader = &passes->readers[0];
	size_t nr_rings = reader->nr_rings;
	int ret = passes->nr_own == 1 ? catch_up(passes) : 0;

	ret = ret ?: unwind_intake__hand_over(&reader->intake, now, is_last);
	reader->nr_rings = nr_rings;
	passes->round_began = drain__now(CLOCK_MONOTONIC);
	passes->round++;
	return ret;
}

/* Had that reader better pause before it looks for more? */
bool unwind_passes__may_pause(struct unwind_passes *passes, int number)
{
	const struct reader *reader = &passes->readers[number];

	return reader->nr_rings >= MANY_RINGS && !reader->is_pressing;
}

struct unwind_passes *unwind_passes__new(struct unwind_queue *queue, int nr_own, int max_threads)
{
	int nr_rings = evlist__core(queue->evlist)->nr_mmaps;
	int nr_readers = nr_own > 1 ? nr_own : max_threads;
	struct unwind_passes *passes = zalloc(sizeof(*passes) + nr_rings * sizeof(*passes->jobs));
	size_t sample_size = MIN_SAMPLE_SIZE;
	struct evsel *evsel;

	if (passes)
		passes->readers = aligned_alloc(__alignof__(struct reader),
						nr_readers * sizeof(struct reader));
	if (!passes || !passes->readers) {
		free(passes);
		return NULL;
	}

	for (int i = 0; i < nr_readers; i++)
		passes->readers[i] = (struct reader){ .intake.queue = queue };
	passes->nr_readers = nr_readers;
	passes->nr_own = max(nr_own, 1);
	passes->round = 1;
	passes->round_began = drain__now(CLOCK_MONOTONIC);

	evlist__for_each_entry(queue->parser, evsel)
		sample_size = max_t(size_t, sample_size, evsel->core.attr.sample_stack_user);
	passes->pool = (struct unwind_pool){
		.what = "drain", .begin = drain__be_prompt, .run = run_job,
		.weight_for_one = HELPER_SAMPLES * sample_size, .max_helpers = max_threads - 1,
	};
	unwind_pool__init(&passes->pool);
	return passes;
}

void unwind_passes__delete(struct unwind_passes *passes)
{
	if (!passes)
		return;

	unwind_pool__exit(&passes->pool);
	for (int i = 0; i < passes->nr_readers; i++)
		free(passes->readers[i].intake.buffer);
	free(passes->readers);
	free(passes);
}
