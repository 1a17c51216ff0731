// SPDX-License-Identifier: GPL-2.0
/* Copy events out of the ring buffers into batches, and queue those for the unwinder. */
#include "unwind/live/parts.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <internal/lib.h>
#include <linux/kernel.h>
#include <linux/ring_buffer.h>

#include "debug.h"
#include "event.h"
#include "evlist.h"
#include "mmap.h"
#include "sample.h"
#include "unwind/sample/entry.h"

/* The memory for events that wait. If no dump may go to a disk, there is more. */
#define BACKLOG_MEMORY		(64ULL << 20)
#define RING_MEMORY		(2ULL << 20)
#define NO_DUMP_MEMORY		(1024ULL << 20)
#define NO_DUMP_MEMORY_SHARE	16
/* That of plain --call-graph dwarf. */
#define USUAL_DUMP_SIZE		8192

void unwind_queue__init(struct unwind_queue *queue, struct evlist *evlist,
			const struct unwind_live_opts *opts)
{
	u64 memory = max(BACKLOG_MEMORY, evlist__core(evlist)->nr_mmaps * RING_MEMORY);

	*queue = (struct unwind_queue){
		.evlist			= evlist,
		.parser			= opts->parser,
		.ignored_pid		= opts->ignored_pid,
		.path			= opts->output ? realpath(opts->output, NULL) : NULL,
		.dumps_stay_in_memory	= opts->store->keep == UNWIND_KEEP_NONE,
	};
	if (queue->dumps_stay_in_memory)
		memory = min_t(u64, NO_DUMP_MEMORY,
			       sysconf(_SC_PHYS_PAGES) / NO_DUMP_MEMORY_SHARE * (u64)page_size);
	unwind_backlog__init(&queue->backlog, queue->path ? dirname(queue->path) : NULL, memory);
	INIT_LIST_HEAD(&queue->batches);
	mutex_init(&queue->lock);
	cond_init(&queue->changed);
}

void unwind_queue__exit(struct unwind_queue *queue)
{
	struct unwind_batch *batch, *next;

	list_for_each_entry_safe(batch, next, &queue->batches, node)
		unwind_batch__delete(&queue->backlog, batch);
	unwind_backlog__exit(&queue->backlog);
	cond_destroy(&queue->changed);
	mutex_destroy(&queue->lock);
	free(queue->path);
}

/* Return the next batch, or NULL. To @wait says that all earlier ones have been dealt with. */
struct unwind_batch *unwind_queue__take(struct unwind_queue *queue, bool wait)
{
	struct unwind_batch *batch = NULL;

	mutex_lock(&queue->lock);
	if (wait) {
		queue->is_busy = !list_empty(&queue->batches);
		cond_broadcast(&queue->changed);
	}
	while (wait && !queue->is_closed && list_empty(&queue->batches))
		cond_wait(&queue->changed, &queue->lock);

	if (!queue->is_closed && !list_empty(&queue->batches)) {
		batch = list_first_entry(&queue->batches, struct unwind_batch, node);
		list_del(&batch->node);
	}
	mutex_unlock(&queue->lock);
	return batch;
}

void unwind_queue__close(struct unwind_queue *queue)
{
	mutex_lock(&queue->lock);
	queue->is_closed = true;
	cond_broadcast(&queue->changed);
	mutex_unlock(&queue->lock);
}

static void wait_for_room(struct unwind_queue *queue)
{
	pr_warning_once("Unwinding is behind, and there is no room for more samples to wait.\n");

	mutex_lock(&queue->lock);
	while (queue->is_busy && unwind_backlog__fills_memory(&queue->backlog))
		cond_wait(&queue->changed, &queue->lock);
	mutex_unlock(&queue->lock);
}

/* A disk takes deep stacks more slowly than they can come. Rather cut them than lose samples. */
static size_t affordable_dump(struct unwind_intake *in)
{
	struct perf_event_mmap_page *ring = in->ring ? in->ring->core.base : NULL;

	if (!unwind_backlog__fills_memory(&in->queue->backlog))
		return SIZE_MAX;
	if (in->queue->dumps_stay_in_memory)
		return 0;
	if (ring && ring_buffer_read_head(ring) - ring->data_tail > in->ring->core.mask / 2U)
		return USUAL_DUMP_SIZE;
	return SIZE_MAX;
}

/* Queue what has been copied. It ends a round if @round_end, a time of day, is not 0. */
int unwind_intake__hand_over(struct unwind_intake *in, u64 round_end, bool is_last)
{
	struct unwind_queue *queue = in->queue;
	struct unwind_batch *batch;

	batch = unwind_batch__new(&queue->backlog, &in->buffer, in->used,
				  queue->dumps_stay_in_memory && in->max_dump);
	if (!batch) {
		wait_for_room(queue);
		batch = unwind_batch__new(&queue->backlog, &in->buffer, in->used, true);
	}
	if (!batch) {
		pr_err("Cannot go on unwinding: out of memory\n");
		return -ENOMEM;
	}
	batch->round_end = round_end;
	batch->is_last = is_last;
	in->used = 0;
	in->max_dump = affordable_dump(in);

	mutex_lock(&queue->lock);
	list_add_tail(&batch->node, &queue->batches);
	queue->is_busy = true;
	cond_broadcast(&queue->changed);
	mutex_unlock(&queue->lock);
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

/* Copy @event behind @head. @dump is its stack dump, or NULL. */
int unwind_intake__add(struct unwind_intake *in, const union perf_event *event,
		       const struct stack_dump *dump, const struct unwind_item *head)
{
	struct unwind_item *item;
	union perf_event *copy;

	if (!in->buffer) {
		in->max_dump = affordable_dump(in);
		in->buffer = malloc(UNWIND_BATCH_SIZE);
	}
	if (!in->buffer)
		return -ENOMEM;

	if (in->used + sizeof(*item) + event->header.size + sizeof(u64) > UNWIND_BATCH_SIZE &&
	    unwind_intake__hand_over(in, /*round_end=*/0, /*is_last=*/false))
		return -ENOMEM;

	item = in->buffer + in->used;
	copy = unwind_item__event(item);
	*item = *head;
	item->is_cut = dump && dump->size > in->max_dump;
	if (dump && dump->capacity)
		copy_trimmed(copy, event, dump, min_t(u64, dump->size, in->max_dump));
	else
		memcpy(copy, event, event->header.size);

	in->used += sizeof(*item) + round_up(copy->header.size, sizeof(u64));
	return 0;
}

/* Add an event that is only for the unwinder. */
int unwind_intake__mark(struct unwind_intake *in, enum unwind_mark type, u64 time)
{
	union perf_event mark = { .header = { .type = type, .size = sizeof(mark.header) } };

	return unwind_intake__add(in, &mark, /*dump=*/NULL,
				  &(struct unwind_item){ .time = time, .is_written = true });
}

static int take_event(void *arg, union perf_event *event, u64 wall_time)
{
	struct unwind_item head = { .wall_time = wall_time };
	struct unwind_intake *in = arg;
	struct perf_sample sample;
	bool is_parsed;
	int ret = 0;

	if (event->header.type == PERF_RECORD_COMM || event->header.type == PERF_RECORD_FORK)
		in->queue->has_new_task = true;

	is_parsed = !evlist__parse_sample(in->queue->parser, event, &sample);
	if (is_parsed) {
		head.time = sample.time;
		head.pid = sample.pid;
		head.tid = sample.tid;
	}

	if (event->header.type != PERF_RECORD_SAMPLE || !head.pid ||
	    head.pid != in->queue->ignored_pid)
		ret = unwind_intake__add(in, event, is_parsed ? &sample.user_stack : NULL, &head);
	perf_sample__exit(&sample);
	return ret;
}

/* Empty a ring buffer. Return like perf_mmap__push(). */
int unwind_intake__drain(struct unwind_intake *in, struct mmap *map)
{
	enum unwind_stage last = unwind_stage__enter(UNWIND_STAGE_DRAIN);
	int ret;

	in->ring = map;
	ret = mmap__drain(map, in->queue->parser, take_event, in);
	in->ring = NULL;
	unwind_stage__enter(last);
	return ret;
}
