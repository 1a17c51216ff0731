// SPDX-License-Identifier: GPL-2.0
/* The threads that unwind while a command drains the ring buffers, and what they give back. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include <api/fd/array.h>
#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "debug.h"
#include "event.h"
#include "evsel.h"
#include "strbuf.h"
#include "unwind/live/parts.h"
#include "unwind/sample/entry.h"
#include "util.h"

/* In a burst, passes over the ring buffers follow at once. Make fewer rounds of them. */
#define MIN_ROUND_NS	(5 * NSEC_PER_MSEC)
/* Drain this often, so that a sample is unwound while its files are still as they were. */
#define POLL_MS		40
#define HURRIED_MS	10
/* On a busy machine, let events gather for so long. No ring fills in that time. */
#define PAUSE_US	1000
/* A new task has holes in its stack until those are seen, so hurry for so many rounds. */
#define HURRIED_ROUNDS	6
/* Whoever waits for the unwinder writes what it has made whenever that is so much. */
#define WRITE_SIZE	(1024 * 1024)
/* A worker that is behind takes rounds together, to have work for others, up to this size. */
#define JOINT_SIZE	(8 * 1024 * 1024)

struct unwind_live {
	struct unwind_live_opts	opts;
	struct unwind_queue	queue;
	pthread_t		worker;
	bool			has_worker;
	struct unwind_passes	*passes;
	atomic_int		hurried_rounds;

	/* The first reader's. */
	struct strbuf		writing;
	u64			round_end;
	bool			records_waits;

	/* The worker's. */
	struct unwind_mirror	*mirror;
	struct unwind_order	order;
	struct unwind_waves	*waves;
	struct strbuf		unwound;

	/* The lock of the queue protects these. */
	struct strbuf		output;
	int			error;
};

/* Have what is in @live->unwound written, or else give up with @error. */
static void add_output(struct unwind_live *live, int error)
{
	mutex_lock(&live->queue.lock);
	if (!error && live->unwound.len)
		error = strbuf_add(&live->output, live->unwound.buf, live->unwound.len);
	live->error = live->error ?: error;
	if (live->output.len >= WRITE_SIZE)
		cond_broadcast(&live->queue.changed);
	mutex_unlock(&live->queue.lock);
	live->unwound.len = 0;
}

/* A run ends where waits begin to be recorded, so that the mirror has the threads of that time. */
static size_t run_length(const struct unwind_event_ref *events, size_t most)
{
	size_t nr = 1;

	while (nr < most && !events[nr - 1].is_mark)
		nr++;
	return nr;
}

static void unwind_due(struct unwind_live *live)
{
	size_t nr = unwind_order__sort(&live->order), length;

	for (size_t at = 0; at < nr; at += length) {
		const struct unwind_event_ref *events = live->order.events + at;

		length = run_length(events, min_t(size_t, nr - at, UNWIND_MAX_RUN));
		add_output(live, unwind_waves__run(live->waves, events, length, &live->unwound));
	}
	unwind_order__drop(&live->order, nr);
}

static void begin_unwinding(void)
{
	/* Threads that share a root directory cannot enter a mount namespace. */
	if (unshare(CLONE_FS))
		pr_debug("unwind: cannot enter mount namespaces: %m\n");

	/* Do not take the CPU from the thread that has just handed over a batch. */
	if (sched_getscheduler(0) == SCHED_OTHER)
		sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){});
}

static void *work(void *arg)
{
	struct unwind_live *live = arg;
	struct unwind_batch *batch;

	begin_unwinding();
	unwind_stage__enter(UNWIND_STAGE_ORDER);
	while ((batch = unwind_queue__take(&live->queue, /*wait=*/true))) {
		u64 round_end = 0;
		int ret;

		do {
			round_end = batch->round_end ?: round_end;
			ret = unwind_order__add(&live->order, batch);
		} while (!ret && !(round_end && live->order.size >= JOINT_SIZE) &&
			 (batch = unwind_queue__take(&live->queue, /*wait=*/false)));

		if (ret) {
			add_output(live, ret);
		} else if (round_end) {
			unwind_due(live);
			unwind_mirror__end_round(live->mirror, round_end);
		}
	}
	unwind_stage__enter(UNWIND_STAGE_OTHER);
	return NULL;
}

/*
 * Write what has been unwound, and with @wait, go on until nothing is left to unwind.
 * Return whether there was anything, or a negative number after saying what has failed.
 */
static int write_output(struct unwind_live *live, bool wait)
{
	struct unwind_queue *queue = &live->queue;
	bool wrote = false, is_busy;
	int error;

	do {
		enum unwind_stage last;
		struct strbuf done;

		mutex_lock(&queue->lock);
		while (wait && queue->is_busy && live->output.len < WRITE_SIZE)
			cond_wait(&queue->changed, &queue->lock);
		done = live->output;
		live->output = live->writing;
		is_busy = queue->is_busy;
		error = live->error;
		mutex_unlock(&queue->lock);

		live->writing = (struct strbuf){ .buf = done.buf, .alloc = done.alloc };
		last = unwind_stage__enter(UNWIND_STAGE_WRITE);
		if (done.len && live->opts.write(live->opts.arg, done.buf, done.len) < 0)
			return -1;
		unwind_stage__enter(last);
		wrote |= done.len;
	} while (wait && is_busy && !error);

	if (error) {
		errno = -error;
		pr_err("Cannot go on unwinding: %m\n");
	}
	return error ?: wrote;
}

/* Pass on an event that perf has made up and written, to describe a running task. */
int unwind_live__tell(struct unwind_live *live, const union perf_event *event)
{
	/* Later ones start another file, and say nothing new. */
	if (live->round_end || event->header.type >= PERF_RECORD_USER_TYPE_START)
		return 0;

	return unwind_intake__add(unwind_passes__intake(live->passes), event, /*dump=*/NULL,
				  &(struct unwind_item){ .is_written = true });
}

/* Have a ring buffer emptied by the end of the pass. Return like perf_mmap__push(). */
int unwind_live__drain(struct unwind_live *live, int reader, struct mmap *map)
{
	return unwind_passes__drain(live->passes, reader, map);
}

/* Between two passes, wait until the next is due. Return like fdarray__poll(). */
int unwind_live__poll(struct unwind_live *live, int reader, struct fdarray *fds)
{
	bool hurries = live->hurried_rounds || live->queue.has_new_task;

	if (unwind_passes__may_pause(live->passes, reader))
		usleep(PAUSE_US);

	/* With several readers, an event has to wait for a second round. */
	return fdarray__poll(fds, (hurries ? HURRIED_MS : POLL_MS) >> (live->opts.nr_readers > 1));
}

/* Each reader but the first calls this after a pass. Return a negative number on failure. */
int unwind_live__end_pass(struct unwind_live *live, int reader, bool is_last)
{
	return unwind_passes__end(live->passes, reader, is_last);
}

/* If the event for waits has been enabled or disabled since the last pass, say so. */
static int mark_waits(struct unwind_live *live)
{
	if (!live->opts.waits || live->records_waits == !live->opts.waits->disabled)
		return 0;

	live->records_waits = !live->records_waits;
	return unwind_intake__mark(unwind_passes__intake(live->passes),
				   live->records_waits ? UNWIND_MARK_ENABLED : UNWIND_MARK_DISABLED,
				   drain__event_time());
}

/*
 * The first calls this instead. Write what has been unwound, or with @wait, everything.
 * Return 1 if a PERF_RECORD_FINISHED_ROUND may follow, else 0, or a negative number if that
 * has failed.
 */
int unwind_live__round(struct unwind_live *live, bool wait)
{
	u64 now;

	if (unwind_passes__end(live->passes, /*number=*/0, /*is_last=*/false) || mark_waits(live))
		return -1;

	now = drain__now(CLOCK_REALTIME);
	if (!wait && (now - live->round_end < MIN_ROUND_NS ||
		      !unwind_passes__are_done(live->passes)))
		return 0;

	live->round_end = now;
	if (atomic_exchange(&live->queue.has_new_task, false))
		live->hurried_rounds = HURRIED_ROUNDS;
	live->hurried_rounds -= !!live->hurried_rounds;
	return unwind_passes__end_round(live->passes, now, wait) ?: write_output(live, wait);
}

/* How many bytes of events are waiting. */
u64 unwind_live__backlog(struct unwind_live *live)
{
	return (u64)live->queue.backlog.in_memory + live->queue.backlog.in_file;
}

void unwind_live__delete(struct unwind_live *live)
{
	if (!live)
		return;

	unwind_queue__close(&live->queue);
	if (live->has_worker)
		pthread_join(live->worker, NULL);

	unwind_passes__delete(live->passes);
	unwind_waves__delete(live->waves);
	unwind_order__exit(&live->order);
	unwind_queue__exit(&live->queue);
	unwind_mirror__delete(live->mirror);
	strbuf_release(&live->unwound);
	strbuf_release(&live->output);
	strbuf_release(&live->writing);
	free(live);
}

static int max_threads(const struct unwind_live_opts *opts)
{
	long nr = opts->max_threads ?: sysconf(_SC_NPROCESSORS_ONLN);

	return max(1L, min_t(long, nr, UNWIND_MAX_THREADS));
}

/* The events must be open. Return NULL and set errno on failure. */
struct unwind_live *unwind_live__new(struct evlist *evlist, const struct unwind_live_opts *opts)
{
	struct unwind_live *live = zalloc(sizeof(*live));
	int err = ENOMEM;

	if (!live)
		return NULL;

	perf_set_multithreaded();
	live->opts = *opts;
	live->opts.parser = opts->parser ?: evlist;
	live->hurried_rounds = HURRIED_ROUNDS;
	live->order.backlog = &live->queue.backlog;
	unwind_queue__init(&live->queue, evlist, &live->opts);

	live->mirror = unwind_mirror__new(evlist, &live->opts);
	live->waves = unwind_waves__new(live->mirror, max_threads(opts), begin_unwinding);
	live->passes = unwind_passes__new(&live->queue, opts->nr_readers, max_threads(opts));
	if (live->mirror && live->waves && live->passes)
		err = unwind_thread__start(&live->worker, work, live);
	live->has_worker = !err;
	if (!err) {
		drain__be_prompt();
		return live;
	}

	unwind_live__delete(live);
	/* This is how pthread_create() says that there is no room for a stack. */
	errno = err == EAGAIN ? ENOMEM : err;
	return NULL;
}
