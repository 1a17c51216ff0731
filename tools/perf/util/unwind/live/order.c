// SPDX-License-Identifier: GPL-2.0
/*
 * Put the events of all ring buffers in the order of time, round by round. ordered_events
 * would search a list for each, which takes as many steps as there are busy CPUs.
 */
#include "unwind/live/parts.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>

#include "event.h"

static void put_batch(struct unwind_order *order, struct unwind_batch *batch)
{
	if (!--batch->users)
		unwind_batch__delete(order->backlog, batch);
}

static int add_item(struct unwind_order *order, struct unwind_batch *batch,
		    struct unwind_item *item)
{
	/* An event without a time, such as one that perf has made up, is due at once. */
	u64 time = item->time == -1ULL ? 0 : item->time;

	if (order->nr == order->room) {
		size_t room = 2 * order->room + 1024;
		void *more = reallocarray(order->events, room, sizeof(*order->events));

		if (!more)
			return -ENOMEM;
		order->events = more;
		order->room = room;
	}

	order->events[order->nr++] = (struct unwind_event_ref){
		.time = time, .number = order->next_number++, .item = item, .batch = batch,
		.is_mark = unwind_item__event(item)->header.type >= UNWIND_MARK_PASS,
	};
	order->latest = max(order->latest, time);
	batch->users++;
	return 0;
}

/* Take over @batch. Return 0 or a negative error. */
int unwind_order__add(struct unwind_order *order, struct unwind_batch *batch)
{
	int ret = unwind_batch__load(order->backlog, batch);

	batch->users = 1;
	for (size_t at = 0; !ret && at < batch->size;) {
		struct unwind_item *item = batch->data + at;

		at += sizeof(*item) + round_up(unwind_item__event(item)->header.size, sizeof(u64));
		if (unwind_item__event(item)->header.type == UNWIND_MARK_PASS)
			order->due_next = order->latest;
		else
			ret = add_item(order, batch, item);
	}
	order->size += batch->size;

	/* Since the last round or mark, a pass has found all that is older than its events. */
	if (batch->round_end) {
		order->due = batch->is_last ? order->latest : order->due_next;
		order->due_next = order->latest;
	}
	put_batch(order, batch);
	return ret;
}

static int compare(const void *left, const void *right)
{
	const struct unwind_event_ref *a = left, *b = right;

	if (a->time != b->time)
		return a->time < b->time ? -1 : 1;
	return a->number < b->number ? -1 : a->number > b->number;
}

/* Return how many of the first events no other can come before any more. */
size_t unwind_order__sort(struct unwind_order *order)
{
	size_t nr = 0;

	if (order->nr)
		qsort(order->events, order->nr, sizeof(*order->events), compare);
	while (nr < order->nr && order->events[nr].time <= order->due)
		nr++;
	order->size = 0;
	return nr;
}

/* Forget the first @nr events. */
void unwind_order__drop(struct unwind_order *order, size_t nr)
{
	if (!nr)
		return;

	for (size_t i = 0; i < nr; i++)
		put_batch(order, order->events[i].batch);
	order->nr -= nr;
	memmove(order->events, order->events + nr, order->nr * sizeof(*order->events));
}

void unwind_order__exit(struct unwind_order *order)
{
	unwind_order__drop(order, order->nr);
	free(order->events);
}
