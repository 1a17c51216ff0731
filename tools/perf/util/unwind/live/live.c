// SPDX-License-Identifier: GPL-2.0
/* The queues between the thread that drains the ring buffers and the one that unwinds. */
#include <errno.h>
#include <libgen.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <internal/lib.h>
#include <linux/kernel.h>
#include <linux/list.h>
#include <linux/ring_buffer.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "debug.h"
#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "mmap.h"
#include "mutex.h"
#include "ordered-events.h"
#include "sample.h"
#include "strbuf.h"
#include "unwind/live/parts.h"
#include "unwind/sample/recorded.h"
#include "unwind/sample/entry.h"

/* The memory for events that wait. If no dump may go to a disk, there is more. */
#define BACKLOG_MEMORY		(64ULL << 20)
#define NO_DUMP_MEMORY		(1024ULL << 20)
#define NO_DUMP_MEMORY_SHARE	16
/* That of plain --call-graph dwarf. */
#define USUAL_DUMP_SIZE		8192
/* In a burst, passes over the ring buffers follow at once. Make fewer rounds of them. */
#define MIN_ROUND_NS	(5 * NSEC_PER_MSEC)
/* Drain this often, so that a sample is unwound while its files are still as they were. */
#define POLL_MS		20
/* A new task has holes in its stack until those are seen, so hurry for so many rounds. */
#define HURRIED_ROUNDS	10
/* Whoever waits for the unwinder writes what it has made whenever that is so much. */
#define WRITE_SIZE	(1024 * 1024)

/* What precedes each event in a batch. */
struct item {
	u64			time;
	struct unwind_batch	*batch;
	struct unwind_arrival	arrival;
	u64			event[];
};

struct unwind_live {
	struct evlist		*evlist;
	struct unwind_backlog	backlog;
	char			*directory;
	pthread_t		worker;
	bool			has_worker;

	/* The draining thread's. */
	unwind_live_write_t	*write;
	void			*arg;
	struct strbuf		writing;
	bool			dumps_stay_in_memory;
	size_t			max_dump;
	struct mmap		*ring;
	u64			round_end;
	int			hurried_rounds;
	void			*drained;
	size_t			used;

	/* The worker's. */
	struct unwind_mirror	*mirror;
	struct ordered_events	ordered;
	u64			scratch[PERF_SAMPLE_MAX_SIZE / sizeof(u64)];

	/* It protects all that follows. */
	struct mutex		lock;
	struct cond		changed;
	struct list_head	input;
	struct strbuf		output;
	int			error;
	bool			is_busy;
	bool			must_stop;
};

static union perf_event *item__event(struct item *item)
{
	return (union perf_event *)item->event;
}

static struct item *item__of(union perf_event *event)
{
	return (void *)event - offsetof(struct item, event);
}

static void put_batch(struct unwind_live *live, struct unwind_batch *batch)
{
	if (!--batch->users)
		unwind_batch__delete(&live->backlog, batch);
}

/* If anything goes wrong, the event is left out: it must not be written with its dump. */
static int deliver(struct ordered_events *ordered, struct ordered_event *queued)
{
	struct item *item = item__of(queued->event);
	struct unwind_live *live = ordered->data;
	union perf_event *rewritten = (union perf_event *)live->scratch;
	int ret = unwind_mirror__process(live->mirror, item__event(item), &item->arrival,
					  rewritten);
	union perf_event *event = ret > 0 ? rewritten : item__event(item);

	mutex_lock(&live->lock);
	if (ret == -EBADMSG || ret == -E2BIG)
		ret = sample__left_out();
	else if (ret >= 0 && !item->arrival.is_written)
		ret = strbuf_add(&live->output, event, event->header.size);
	live->error = live->error ?: ret < 0 ? ret : 0;
	if (live->output.len >= WRITE_SIZE)
		cond_broadcast(&live->changed);
	mutex_unlock(&live->lock);

	put_batch(live, item->batch);
	return 0;
}

static int process_batch(struct unwind_live *live, struct unwind_batch *batch)
{
	int ret = unwind_batch__load(&live->backlog, batch);

	batch->users = 1;
	for (size_t at = 0; !ret && at < batch->size;) {
		struct item *item = batch->data + at;
		union perf_event *event = item__event(item);

		at += sizeof(*item) + round_up(event->header.size, sizeof(u64));
		item->batch = batch;
		batch->users++;
		if (ordered_events__queue(&live->ordered, event, item->time, /*file_offset=*/0,
					  /*file_path=*/NULL))
			deliver(&live->ordered, &(struct ordered_event){ .event = event });
	}

	if (batch->round_end) {
		ordered_events__flush(&live->ordered,
				      batch->is_last ? OE_FLUSH__TOP : OE_FLUSH__ROUND);
		/* After everything has been flushed, the next round is a first one again. */
		live->ordered.next_flush = live->ordered.max_timestamp;
		unwind_mirror__end_round(live->mirror, batch->round_end);
	}
	put_batch(live, batch);
	return ret;
}

static void *work(void *arg)
{
	struct unwind_live *live = arg;

	/* Threads that share a root directory cannot enter a mount namespace. */
	if (unshare(CLONE_FS))
		pr_debug("unwind: cannot enter mount namespaces: %m\n");

	/* Do not take the CPU from the thread that has just handed over a batch. */
	if (sched_getscheduler(0) == SCHED_OTHER)
		sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){});

	mutex_lock(&live->lock);
	while (!live->must_stop) {
		struct unwind_batch *batch;
		int ret;

		if (list_empty(&live->input)) {
			live->is_busy = false;
			cond_broadcast(&live->changed);
			cond_wait(&live->changed, &live->lock);
			continue;
		}
		batch = list_first_entry(&live->input, struct unwind_batch, node);
		list_del(&batch->node);
		mutex_unlock(&live->lock);

		ret = process_batch(live, batch);

		mutex_lock(&live->lock);
		live->error = live->error ?: ret;
	}
	mutex_unlock(&live->lock);
	return NULL;
}

/*
 * Write what has been unwound, and with @wait, go on until nothing is left to unwind.
 * Return whether there was anything, or a negative number after saying what has failed.
 */
static int write_output(struct unwind_live *live, bool wait)
{
	bool wrote = false, is_busy;
	int error;

	do {
		struct strbuf done;

		mutex_lock(&live->lock);
		while (wait && live->is_busy && live->output.len < WRITE_SIZE)
			cond_wait(&live->changed, &live->lock);
		done = live->output;
		live->output = live->writing;
		is_busy = live->is_busy;
		error = live->error;
		mutex_unlock(&live->lock);

		live->writing = (struct strbuf){ .buf = done.buf, .alloc = done.alloc };
		if (done.len && live->write(live->arg, done.buf, done.len) < 0)
			return -1;
		wrote |= done.len;
	} while (wait && is_busy && !error);

	if (error) {
		errno = -error;
		pr_err("Cannot go on unwinding: %m\n");
	}
	return error ?: wrote;
}

/* A disk takes deep stacks more slowly than they can come. Rather cut them than lose samples. */
static size_t affordable_dump(struct unwind_live *live)
{
	struct perf_event_mmap_page *ring = live->ring ? live->ring->core.base : NULL;

	if (!unwind_backlog__fills_memory(&live->backlog))
		return SIZE_MAX;
	if (live->dumps_stay_in_memory)
		return 0;
	if (ring && ring_buffer_read_head(ring) - ring->data_tail > live->ring->core.mask / 2U)
		return USUAL_DUMP_SIZE;
	return SIZE_MAX;
}

static int hand_over(struct unwind_live *live, u64 round_end, bool is_last)
{
	struct unwind_batch *batch;

	batch = unwind_batch__new(&live->backlog, &live->drained, live->used,
				  live->dumps_stay_in_memory && live->max_dump);
	if (!batch) {
		pr_warning_once("Unwinding is behind, and there is no room for more samples to wait.\n");
		if (write_output(live, /*wait=*/true) < 0)
			return -1;
		batch = unwind_batch__new(&live->backlog, &live->drained, live->used, true);
	}
	if (!batch) {
		pr_err("Cannot go on unwinding: out of memory\n");
		return -ENOMEM;
	}
	batch->round_end = round_end;
	batch->is_last = is_last;
	live->used = 0;
	live->max_dump = affordable_dump(live);

	mutex_lock(&live->lock);
	list_add_tail(&batch->node, &live->input);
	live->is_busy = true;
	cond_broadcast(&live->changed);
	mutex_unlock(&live->lock);
	return 0;
}

/* Copy only @size bytes of the dump. One more word stays, to show that it was not full. */
static void copy_trimmed(union perf_event *out, const union perf_event *event,
			 const struct stack_dump *dump, size_t size)
{
	size_t room = min_t(size_t, (round_up(size, sizeof(u64)) + sizeof(u64)), dump->capacity);
	const char *rest = dump->data + dump->capacity;
	u64 *field = (void *)out + dump->offset, *end = (void *)(field + 1) + room;

	memcpy(out, event, dump->offset + sizeof(u64) + size);
	*field = room;
	memset((char *)(field + 1) + size, 0, room - size);
	memcpy(end, rest, (const char *)event + event->header.size - rest);
	*end = size;
	out->header.size -= dump->capacity - room;
}

static int add_item(struct unwind_live *live, const union perf_event *event,
		    const struct stack_dump *dump, const struct item *head)
{
	struct item *item;

	if (live->used + sizeof(*item) + event->header.size + sizeof(u64) > UNWIND_BATCH_SIZE &&
	    hand_over(live, /*round_end=*/0, /*is_last=*/false))
		return -1;

	item = live->drained + live->used;
	*item = *head;
	item->arrival.is_cut = dump && dump->size > live->max_dump;
	if (dump && dump->capacity)
		copy_trimmed(item__event(item), event, dump,
			     min_t(u64, dump->size, live->max_dump));
	else
		memcpy(item->event, event, event->header.size);

	live->used += sizeof(*item) + round_up(item__event(item)->header.size, sizeof(u64));
	return 0;
}

/* Pass on an event that perf has made up and written, to describe a running task. */
int unwind_live__tell(struct unwind_live *live, const union perf_event *event)
{
	/* Later ones start another file, and say nothing new. */
	if (live->round_end || event->header.type >= PERF_RECORD_USER_TYPE_START)
		return 0;

	return add_item(live, event, /*dump=*/NULL, &(struct item){ .arrival.is_written = true });
}

static int take_event(void *arg, union perf_event *event, u64 wall_time)
{
	struct item head = { .arrival.wall_time = wall_time };
	struct unwind_live *live = arg;
	struct perf_sample sample;
	bool is_parsed;
	int ret;

	if (event->header.type == PERF_RECORD_COMM || event->header.type == PERF_RECORD_FORK)
		live->hurried_rounds = HURRIED_ROUNDS;

	is_parsed = !evlist__parse_sample(live->evlist, event, &sample);
	if (is_parsed)
		head.time = sample.time;

	ret = add_item(live, event, is_parsed ? &sample.user_stack : NULL, &head);
	perf_sample__exit(&sample);
	return ret;
}

/* Empty a ring buffer. Return like perf_mmap__push(). */
int unwind_live__drain(struct unwind_live *live, struct mmap *map)
{
	int ret;

	live->ring = map;
	ret = mmap__drain(map, live->evlist, take_event, live);
	live->ring = NULL;
	return ret;
}

/* How long to wait for events before the next pass, in milliseconds. */
int unwind_live__timeout(const struct unwind_live *live)
{
	return live->hurried_rounds ? MIN_ROUND_NS / NSEC_PER_MSEC : POLL_MS;
}

/*
 * Call this after each pass over all ring buffers. Write what has been unwound, or with
 * @wait, everything. Return 1 if a PERF_RECORD_FINISHED_ROUND may follow, else 0, or a
 * negative number if that has failed.
 */
int unwind_live__round(struct unwind_live *live, bool wait)
{
	u64 now = drain__now(CLOCK_REALTIME);

	if (!wait && now - live->round_end < MIN_ROUND_NS)
		return 0;

	live->round_end = now;
	live->hurried_rounds -= !!live->hurried_rounds;
	return hand_over(live, now, wait) ?: write_output(live, wait);
}

/* How many bytes of events are waiting. */
u64 unwind_live__backlog(struct unwind_live *live)
{
	return (u64)live->backlog.nr_in_memory * UNWIND_BATCH_SIZE + live->backlog.in_file;
}

void unwind_live__delete(struct unwind_live *live)
{
	struct unwind_batch *batch, *next;
	struct ordered_event *queued;

	if (!live)
		return;

	mutex_lock(&live->lock);
	live->must_stop = true;
	cond_broadcast(&live->changed);
	mutex_unlock(&live->lock);
	if (live->has_worker)
		pthread_join(live->worker, NULL);

	list_for_each_entry(queued, &live->ordered.events, list)
		put_batch(live, item__of(queued->event)->batch);
	ordered_events__free(&live->ordered);
	list_for_each_entry_safe(batch, next, &live->input, node)
		unwind_batch__delete(&live->backlog, batch);
	unwind_backlog__exit(&live->backlog);
	unwind_mirror__delete(live->mirror);
	cond_destroy(&live->changed);
	mutex_destroy(&live->lock);
	free(live->drained);
	strbuf_release(&live->output);
	strbuf_release(&live->writing);
	free(live->directory);
	free(live);
}

/*
 * The events must be open. @output is the path of the recording, or NULL for a pipe.
 * Return NULL and set errno on failure.
 */
struct unwind_live *unwind_live__new(struct evlist *evlist, struct unwind_store *store,
				     const char *output, unwind_live_write_t *write, void *arg)
{
	struct unwind_live *live = zalloc(sizeof(*live));
	u64 memory = BACKLOG_MEMORY;
	sigset_t most, old;
	int err = ENOMEM;

	if (!live)
		return NULL;

	live->evlist = evlist;
	live->write = write;
	live->arg = arg;
	live->max_dump = SIZE_MAX;
	live->hurried_rounds = HURRIED_ROUNDS;
	live->directory = output ? realpath(output, NULL) : NULL;
	live->dumps_stay_in_memory = store->keep == UNWIND_KEEP_NONE;
	if (live->dumps_stay_in_memory)
		memory = min_t(u64, NO_DUMP_MEMORY,
			       sysconf(_SC_PHYS_PAGES) / NO_DUMP_MEMORY_SHARE * (u64)page_size);
	unwind_backlog__init(&live->backlog, live->directory ? dirname(live->directory) : NULL,
			     memory);
	INIT_LIST_HEAD(&live->input);
	mutex_init(&live->lock);
	cond_init(&live->changed);
	ordered_events__init(&live->ordered, deliver, live);

	/* Signals have to interrupt the draining thread's poll(), so the new ones take none. */
	sigfillset(&most);
	sigdelset(&most, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &most, &old);
	live->drained = malloc(UNWIND_BATCH_SIZE);
	live->mirror = unwind_mirror__new(evlist, store);
	if (live->drained && live->mirror)
		err = pthread_create(&live->worker, NULL, work, live);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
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
