/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_LIVE_H
#define __PERF_UNWIND_LIVE_H

/*
 * Unwinding while recording. The thread that drains the ring buffers hands over each
 * event, and gets them back in the order of time, with chains in place of dumps.
 * Only that thread calls these functions, and only it writes.
 */

#include <stdbool.h>
#include <stddef.h>
#include <linux/types.h>

struct evlist;
struct mmap;
struct unwind_live;
struct unwind_store;
union perf_event;

/* Drain this often, so that a sample is unwound while its files are still as they were. */
#define UNWIND_LIVE_POLL_MS	20

/* Write whole events. Return a negative number if that fails. */
typedef int unwind_live_write_t(void *arg, void *events, size_t size);

struct unwind_live *unwind_live__new(struct evlist *evlist, struct unwind_store *store,
				     const char *output, unwind_live_write_t *write, void *arg);
void unwind_live__delete(struct unwind_live *live);

int unwind_live__tell(struct unwind_live *live, const union perf_event *event);
int unwind_live__drain(struct unwind_live *live, struct mmap *map);
int unwind_live__round(struct unwind_live *live, bool wait);
u64 unwind_live__backlog(struct unwind_live *live);

#endif /* __PERF_UNWIND_LIVE_H */
