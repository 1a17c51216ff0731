/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_MIRROR_H
#define __PERF_UNWIND_MIRROR_H

#include <stdbool.h>
#include <linux/types.h>

struct evlist;
struct unwind_store;
struct unwind_mirror;
union perf_event;

/* How an event has got to the unwinder. */
struct unwind_arrival {
	u64	wall_time;	/* a time of day that is not before it, or 0 */
	bool	is_written;	/* perf has made it up and written it already */
	bool	is_cut;		/* there was no room for all of its dump to wait */
};

struct unwind_mirror *unwind_mirror__new(struct evlist *evlist, struct unwind_store *store);
void unwind_mirror__delete(struct unwind_mirror *mirror);
int unwind_mirror__process(struct unwind_mirror *mirror, union perf_event *event,
			   const struct unwind_arrival *arrival, union perf_event *out);
void unwind_mirror__end_round(struct unwind_mirror *mirror, u64 wall_time);

#endif /* __PERF_UNWIND_MIRROR_H */
