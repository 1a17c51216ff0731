// SPDX-License-Identifier: GPL-2.0
/*
 * Unwind the samples in a run of events, on as many threads as that is worth.
 *
 * One thread shows the events to the mirror, and makes jobs of the samples. A process must
 * not change under those. So an event that would change it waits for the next wave, with all
 * that follow in that process, while other processes go on. The number of threads has no
 * part in any of this, and so none in the chains.
 */
#include "unwind/live/parts.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/hash.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "event.h"
#include "sample.h"
#include "strbuf.h"
#include "unwind/sample/entry.h"
#include "unwind/sample/recorded.h"

#define JOB_SAMPLES	32
#define HELPER_SAMPLES	128
#define PREFETCH_SIZE	1024
/* A wave ends early once so many events wait, and four times as many as have gone through. */
#define MIN_WAITING	64
/* Processes that share a slot only wait for each other. */
#define PROCESS_BITS	12

struct job {
	struct unwind_job	job;	/* its weight is the number of samples */
	struct unwind_waves	*waves;
	struct job		*next;
	struct strbuf		out;
	struct outcome		*outcomes[JOB_SAMPLES];
	struct perf_sample	samples[JOB_SAMPLES];
};

struct outcome {
	struct unwind_item	*item;
	int			ret;	/* as from sample__store_chain() */
	struct job		*job;	/* if that is 1, where the new event is */
	size_t			offset;
};

struct unwind_waves {
	struct unwind_mirror	*mirror;
	struct unwind_pool	pool;
	/* Those before @unused have the outcomes of this run. */
	struct job		*jobs, **unused, *filling;
	u64			wave;
	struct process {
		u64		is_sampled, must_wait;	/* in the wave with this number */
	} processes[1 << PROCESS_BITS];
	struct outcome		outcomes[UNWIND_MAX_RUN];
	struct outcome		*todo[UNWIND_MAX_RUN], *waiting[UNWIND_MAX_RUN];
};

static void store(struct job *job, size_t i)
{
	struct outcome *outcome = job->outcomes[i];
	union perf_event *out;

	outcome->ret = strbuf_grow(&job->out, PERF_SAMPLE_MAX_SIZE);
	if (outcome->ret)
		return;

	out = (void *)job->out.buf + job->out.len;
	outcome->job = job;
	outcome->offset = job->out.len;
	outcome->ret = unwind_mirror__unwind(job->waves->mirror, &job->samples[i], outcome->item,
					     out);
	if (outcome->ret > 0)
		job->out.len += out->header.size;
}

static void run_job(struct unwind_job *base, int number __maybe_unused)
{
	struct job *job = container_of(base, struct job, job);
	enum unwind_stage last = unwind_stage__enter(UNWIND_STAGE_UNWIND);
	struct unwind_checked checked = {};

	for (size_t i = 0; i < base->weight; i++) {
		/* Another thread has copied the dumps, probably on another CPU. */
		for (int at = 0; i + 1 < base->weight && at < PREFETCH_SIZE; at += 64)
			__builtin_prefetch(job->samples[i + 1].user_stack.data + at);
		store(job, i);
	}

	for (size_t i = 0; i < base->weight; i++) {
		if (!sample__confirm(&job->samples[i], &checked))
			store(job, i);
		perf_sample__exit(&job->samples[i]);
	}
	unwind_stage__enter(last);
}

static struct job *job_with_room(struct unwind_waves *waves)
{
	if (waves->filling)
		return waves->filling;
	if (!*waves->unused)
		*waves->unused = zalloc(sizeof(struct job));

	waves->filling = *waves->unused;
	if (waves->filling) {
		waves->unused = &waves->filling->next;
		waves->filling->waves = waves;
		waves->filling->job.weight = 0;
		waves->filling->out.len = 0;
	}
	return waves->filling;
}

static void submit(struct unwind_waves *waves)
{
	if (waves->filling)
		unwind_pool__add(&waves->pool, &waves->filling->job);
	waves->filling = NULL;
}

static struct process *find_process(struct unwind_waves *waves, u32 pid)
{
	return &waves->processes[hash_32(pid, PROCESS_BITS)];
}

static bool must_wait(struct unwind_waves *waves, struct unwind_item *item)
{
	const union perf_event *event = unwind_item__event(item);
	struct process *process;

	switch (event->header.type) {
	case PERF_RECORD_SAMPLE:
		return find_process(waves, item->pid)->must_wait == waves->wave;
	case PERF_RECORD_FORK:
		process = find_process(waves, event->fork.pid);
		/* The parent must neither be behind, nor go on before its maps are copied. */
		if (process->is_sampled == waves->wave || process->must_wait == waves->wave)
			find_process(waves, event->fork.ppid)->must_wait = waves->wave;
		if (find_process(waves, event->fork.ppid)->must_wait == waves->wave)
			process->must_wait = waves->wave;
		break;
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
	case PERF_RECORD_COMM:
	case PERF_RECORD_EXIT:
		/* Each of these starts with the process. */
		process = find_process(waves, event->comm.pid);
		break;
	default:
		return false;
	}

	if (process->is_sampled == waves->wave)
		process->must_wait = waves->wave;
	return process->must_wait == waves->wave;
}

static int begin(struct unwind_waves *waves, struct outcome *outcome)
{
	struct job *job;
	int ret;

	if (unwind_item__event(outcome->item)->header.type != PERF_RECORD_SAMPLE) {
		unwind_mirror__change(waves->mirror, outcome->item);
		return 0;
	}

	job = job_with_room(waves);
	if (!job)
		return -ENOMEM;

	ret = unwind_mirror__observe(waves->mirror, outcome->item, &job->samples[job->job.weight]);
	if (!ret) {
		job->outcomes[job->job.weight++] = outcome;
		find_process(waves, outcome->item->pid)->is_sampled = waves->wave;
	}
	return ret;
}

/* Finish some of the @nr events at @todo. Return how many; the others move to its end. */
static size_t run_wave(struct unwind_waves *waves, struct outcome **todo, size_t nr)
{
	size_t nr_done = 0, nr_waiting = 0;

	waves->wave++;
	for (size_t i = 0; i < nr && nr_waiting < MIN_WAITING + 4 * nr_done; i++) {
		if (must_wait(waves, todo[i]->item)) {
			waves->waiting[nr_waiting++] = todo[i];
			continue;
		}
		todo[i]->ret = begin(waves, todo[i]);
		nr_done++;
		if (waves->filling && waves->filling->job.weight == JOB_SAMPLES)
			submit(waves);
	}
	submit(waves);
	unwind_pool__finish(&waves->pool);

	memcpy(todo + nr_done, waves->waiting, nr_waiting * sizeof(*todo));
	return nr_done;
}

/*
 * Take the next @nr events, which are at most UNWIND_MAX_RUN, and append to @out what is to
 * be written for them, in the same order. Return 0 or a negative error.
 */
int unwind_waves__run(struct unwind_waves *waves, const struct unwind_event_ref *events, size_t nr,
		      struct strbuf *out)
{
	int ret = 0;

	waves->unused = &waves->jobs;
	for (size_t i = 0; i < nr; i++) {
		waves->outcomes[i] = (struct outcome){ .item = events[i].item };
		waves->todo[i] = &waves->outcomes[i];
	}

	for (size_t done = 0; done < nr;)
		done += run_wave(waves, waves->todo + done, nr - done);

	for (struct outcome *at = waves->outcomes; at < waves->outcomes + nr && !ret; at++) {
		union perf_event *event = unwind_item__event(at->item);

		if (at->ret > 0)
			event = (void *)at->job->out.buf + at->offset;

		/* If anything has gone wrong, it must not be written with its dump. */
		if (at->ret == -EBADMSG || at->ret == -E2BIG)
			ret = sample__left_out();
		else if (at->ret < 0)
			ret = at->ret;
		else
			ret = unwind_mirror__write(waves->mirror, at->item, event, out);
	}
	return ret;
}

/* Each thread but the caller's first calls @begin_thread. */
struct unwind_waves *unwind_waves__new(struct unwind_mirror *mirror, int max_threads,
				       void (*begin_thread)(void))
{
	struct unwind_waves *waves = zalloc(sizeof(*waves));

	if (!waves)
		return NULL;

	waves->mirror = mirror;
	waves->pool = (struct unwind_pool){
		.what = "unwind", .begin = begin_thread, .run = run_job,
		.weight_for_one = HELPER_SAMPLES, .max_helpers = max_threads - 1,
	};
	unwind_pool__init(&waves->pool);
	return waves;
}

void unwind_waves__delete(struct unwind_waves *waves)
{
	if (!waves)
		return;

	unwind_pool__exit(&waves->pool);
	while (waves->jobs) {
		struct job *job = waves->jobs;

		waves->jobs = job->next;
		strbuf_release(&job->out);
		free(job);
	}
	free(waves);
}
