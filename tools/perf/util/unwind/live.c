// SPDX-License-Identifier: GPL-2.0
/* The queues between the thread that drains the ring buffers and the one that unwinds. */
#include "live.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/list.h>
#include <linux/zalloc.h>

#include "debug.h"
#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "mutex.h"
#include "ordered-events.h"
#include "sample.h"
#include "tracker.h"

/* Beyond this, samples are written with their dumps. */
#define MAX_BACKLOG	(64 << 20)
/* The other events cannot skip the queue. With so many more of them, wait. */
#define MAX_EXTRA	(16 << 20)
#define WRITE_SIZE	(4 * PERF_SAMPLE_MAX_SIZE)

struct item {
	struct list_head	node;
	u64			time;
	/* It is only for the unwinder to know, and has been written already. */
	bool			is_written;
	u64			event[];
};

struct unwind_live {
	struct evlist		*evlist;
	enum unwind_keep	keep;
	pthread_t		worker;

	/* The draining thread's. */
	unwind_live_write_t	*write;
	void			*arg;
	struct list_head	drained;
	size_t			drained_size;
	size_t			last_backlog;
	bool			started;
	u64			late_samples;
	/* The newest sample that has skipped the queue. */
	u64			late_time;
	size_t			used;
	u64			buffer[WRITE_SIZE / sizeof(u64)];

	/* The worker's. */
	struct unwind_tracker	*tracker;
	struct ordered_events	ordered;
	u64			scratch[PERF_SAMPLE_MAX_SIZE / sizeof(u64)];

	/* It protects all that follows. */
	struct mutex		lock;
	struct cond		changed;
	struct list_head	input;
	struct list_head	output;
	/* The bytes in @input and @ordered. */
	size_t			backlog;
	enum oe_flush		wanted;
	bool			is_busy;
	bool			must_stop;
};

static union perf_event *item__event(struct item *item)
{
	return (union perf_event *)item->event;
}

static size_t item__size(struct item *item)
{
	return sizeof(*item) + item__event(item)->header.size;
}

static struct item *item__new(const union perf_event *event, u64 time)
{
	struct item *item = malloc(sizeof(*item) + event->header.size);

	if (item) {
		*item = (struct item){ .time = time };
		memcpy(item->event, event, event->header.size);
	}
	return item;
}

static void free_items(struct list_head *list)
{
	struct item *item, *next;

	list_for_each_entry_safe(item, next, list, node)
		free(item);
}

/* Whatever goes wrong, the event is passed on: at worst it still has its dump. */
static void process(struct unwind_live *live, struct item *item)
{
	union perf_event *small = (union perf_event *)live->scratch;
	size_t size = item__size(item);
	struct item *stored = NULL;

	if (unwind_tracker__process(live->tracker, item__event(item), item->is_written,
				    live->keep, small) > 0)
		stored = item__new(small, item->time);

	if (stored || item->is_written) {
		free(item);
		item = stored;
	}

	mutex_lock(&live->lock);
	live->backlog -= size;
	if (item)
		list_add_tail(&item->node, &live->output);
	mutex_unlock(&live->lock);
}

static int deliver(struct ordered_events *ordered, struct ordered_event *event)
{
	process(ordered->data, (void *)event->event - offsetof(struct item, event));
	return 0;
}

static void *work(void *arg)
{
	struct unwind_live *live = arg;

	/* Threads that share a root directory cannot enter a mount namespace. */
	if (unshare(CLONE_FS))
		pr_debug("unwind: cannot enter mount namespaces: %m\n");

	mutex_lock(&live->lock);
	while (!live->must_stop) {
		enum oe_flush how = live->wanted;
		struct item *item, *next;
		LIST_HEAD(batch);

		if (how == OE_FLUSH__NONE) {
			cond_wait(&live->changed, &live->lock);
			continue;
		}
		list_splice_init(&live->input, &batch);
		live->wanted = OE_FLUSH__NONE;
		live->is_busy = true;
		mutex_unlock(&live->lock);

		list_for_each_entry_safe(item, next, &batch, node) {
			if (ordered_events__queue(&live->ordered, item__event(item), item->time,
						  /*file_offset=*/0, /*file_path=*/NULL))
				process(live, item);
		}
		ordered_events__flush(&live->ordered, how);
		/* After everything has been flushed, the next round is a first one again. */
		live->ordered.next_flush = live->ordered.max_timestamp;

		mutex_lock(&live->lock);
		live->is_busy = false;
		cond_broadcast(&live->changed);
	}
	mutex_unlock(&live->lock);
	return NULL;
}

static int flush_buffer(struct unwind_live *live)
{
	size_t size = live->used;

	live->used = 0;
	return size ? live->write(live->arg, live->buffer, size) : 0;
}

static int write_event(struct unwind_live *live, const union perf_event *event)
{
	if (live->used + event->header.size > sizeof(live->buffer) && flush_buffer(live) < 0)
		return -1;

	memcpy((char *)live->buffer + live->used, event, event->header.size);
	live->used += event->header.size;
	return 0;
}

/* Cut the unused part out of a dump. One word of it stays, to show that it was not full. */
static void trim_dump(union perf_event *event, const struct stack_dump *dump)
{
	size_t room = round_up(dump->size, sizeof(u64)) + sizeof(u64);
	char *end = (char *)event + event->header.size;

	if (room >= dump->capacity)
		return;

	memset(dump->data + dump->size, 0, room - dump->size);
	memmove(dump->data + room, dump->data + dump->capacity, end - dump->data - dump->capacity);
	((u64 *)dump->data)[-1] = room;
	event->header.size -= dump->capacity - room;
}

static int add_item(struct unwind_live *live, const union perf_event *event, u64 time,
		    bool is_written)
{
	struct item *item = item__new(event, time);

	if (!item)
		return -ENOMEM;

	item->is_written = is_written;
	list_add_tail(&item->node, &live->drained);
	live->drained_size += item__size(item);
	return 0;
}

/* Pass on an event that perf has made up and written, to describe a running task. */
int unwind_live__tell(struct unwind_live *live, const union perf_event *event)
{
	/* Later ones start another file, and say nothing new. */
	if (live->started || event->header.type >= PERF_RECORD_USER_TYPE_START)
		return 0;

	return add_item(live, event, /*time=*/0, /*is_written=*/true);
}

/* Take whole events from a ring buffer. They are changed in place. */
int unwind_live__push(struct unwind_live *live, void *events, size_t size)
{
	void *end = events + size;
	int ret = 0;

	while (events < end && !ret) {
		union perf_event *event = events;
		struct perf_sample sample;
		bool has_dump = false;
		u64 time = 0;

		events += event->header.size;
		perf_sample__init(&sample, /*all=*/false);
		if (!evlist__parse_sample(live->evlist, event, &sample)) {
			time = sample.time;
			has_dump = sample.user_stack.capacity;
			if (has_dump && !evsel__is_bpf_output(sample.evsel))
				trim_dump(event, &sample.user_stack);
		}
		perf_sample__exit(&sample);

		if (event->header.type == PERF_RECORD_SAMPLE &&
		    live->last_backlog + live->drained_size > MAX_BACKLOG) {
			live->late_samples += has_dump;
			live->late_time = max(live->late_time, time);
			ret = write_event(live, event);
		} else {
			ret = add_item(live, event, time, /*is_written=*/false);
		}
	}
	return ret;
}

/*
 * Call this after each pass over all ring buffers. Write what has been unwound, or with
 * @wait, everything. Return 1 if a PERF_RECORD_FINISHED_ROUND may follow, else 0, or a
 * negative number if writing has failed.
 */
int unwind_live__round(struct unwind_live *live, bool wait)
{
	struct item *item;
	LIST_HEAD(done);
	u64 time = 0;
	int ret = 0;

	mutex_lock(&live->lock);
	list_splice_tail_init(&live->drained, &live->input);
	live->backlog += live->drained_size;
	live->drained_size = 0;

	if (live->backlog) {
		live->wanted = wait ? OE_FLUSH__TOP : OE_FLUSH__ROUND;
		cond_broadcast(&live->changed);
	}
	while ((wait || live->backlog > MAX_BACKLOG + MAX_EXTRA) &&
	       (live->wanted != OE_FLUSH__NONE || live->is_busy))
		cond_wait(&live->changed, &live->lock);

	list_splice_init(&live->output, &done);
	live->last_backlog = live->backlog;
	mutex_unlock(&live->lock);
	live->started = true;

	list_for_each_entry(item, &done, node) {
		time = max(time, item->time);
		ret = ret ?: write_event(live, item__event(item));
	}
	free_items(&done);

	/* A reader must not give up waiting for the samples that a late one has overtaken. */
	return ret || flush_buffer(live) < 0 ? -1 : time && time >= live->late_time;
}

u64 unwind_live__late_samples(const struct unwind_live *live)
{
	return live->late_samples;
}

static void unwind_live__free(struct unwind_live *live)
{
	struct ordered_event *queued;

	list_for_each_entry(queued, &live->ordered.events, list)
		free((void *)queued->event - offsetof(struct item, event));
	ordered_events__free(&live->ordered);
	free_items(&live->drained);
	free_items(&live->input);
	free_items(&live->output);
	unwind_tracker__delete(live->tracker);
	cond_destroy(&live->changed);
	mutex_destroy(&live->lock);
	free(live);
}

/* The events must be open. Return NULL and set errno on failure. */
struct unwind_live *unwind_live__new(struct evlist *evlist, enum unwind_keep keep,
				     unwind_live_write_t *write, void *arg)
{
	struct unwind_live *live = zalloc(sizeof(*live));
	sigset_t all, old;
	int err = ENOMEM;

	if (!live)
		return NULL;

	live->evlist = evlist;
	live->keep = keep;
	live->write = write;
	live->arg = arg;
	INIT_LIST_HEAD(&live->drained);
	INIT_LIST_HEAD(&live->input);
	INIT_LIST_HEAD(&live->output);
	mutex_init(&live->lock);
	cond_init(&live->changed);
	ordered_events__init(&live->ordered, deliver, live);

	live->tracker = unwind_tracker__new(evlist);
	if (live->tracker) {
		/* Signals have to interrupt the other thread's poll(). */
		sigfillset(&all);
		pthread_sigmask(SIG_SETMASK, &all, &old);
		err = pthread_create(&live->worker, NULL, work, live);
		pthread_sigmask(SIG_SETMASK, &old, NULL);
	}
	if (!err)
		return live;

	unwind_live__free(live);
	errno = err;
	return NULL;
}

void unwind_live__delete(struct unwind_live *live)
{
	if (!live)
		return;

	mutex_lock(&live->lock);
	live->must_stop = true;
	cond_broadcast(&live->changed);
	mutex_unlock(&live->lock);

	pthread_join(live->worker, NULL);
	unwind_live__free(live);
}
