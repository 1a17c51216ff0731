/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_TRACKER_H
#define __PERF_UNWIND_TRACKER_H

#include <stdbool.h>
#include <linux/types.h>

struct evlist;
struct unwind_store;
struct unwind_tracker;
union perf_event;

/**
 * struct unwind_arrival - How an event has got to the unwinder.
 * @wall_time: A time of day that is not before it, or 0.
 * @is_written: perf has made it up and written it. It is only for the unwinder to know.
 * @is_cut: There was no room for all of its dump to wait.
 */
struct unwind_arrival {
	u64	wall_time;
	bool	is_written;
	bool	is_cut;
};

struct unwind_tracker *unwind_tracker__new(struct evlist *evlist, struct unwind_store *store);
void unwind_tracker__delete(struct unwind_tracker *tracker);
int unwind_tracker__process(struct unwind_tracker *tracker, union perf_event *event,
			    const struct unwind_arrival *arrival, union perf_event *out);
void unwind_tracker__end_round(struct unwind_tracker *tracker, u64 wall_time);

#endif /* __PERF_UNWIND_TRACKER_H */
