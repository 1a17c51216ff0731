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

#include "store.h"

struct evlist;
struct unwind_live;

/* Drain this often, so that files are opened before a build has replaced them. */
#define UNWIND_LIVE_POLL_MS	20

/* Write whole events. Return a negative number if that fails. */
typedef int unwind_live_write_t(void *arg, void *events, size_t size);

struct unwind_live *unwind_live__new(struct evlist *evlist, enum unwind_keep keep,
				     unwind_live_write_t *write, void *arg);
void unwind_live__delete(struct unwind_live *live);

int unwind_live__tell(struct unwind_live *live, const union perf_event *event);
int unwind_live__push(struct unwind_live *live, void *events, size_t size);
int unwind_live__round(struct unwind_live *live, bool wait);
u64 unwind_live__late_samples(const struct unwind_live *live);

#endif /* __PERF_UNWIND_LIVE_H */
