/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_LIVE_H
#define __PERF_UNWIND_LIVE_H

/* What perf record calls, by the file that it is in. */

#include <stdbool.h>
#include <stddef.h>
#include <linux/types.h>

struct evlist;
struct mmap;
struct record_opts;
struct unwind_store;
union perf_event;

/* request.c */
typedef int mmap_push_t(struct mmap *map, void *to, void *buf, size_t size);

int evlist__request_notes(struct evlist *evlist, const struct record_opts *opts);
void evlist__drop_useless_notes(struct evlist *evlist);
int perf_mmap__push_with_notes(struct mmap *map, struct evlist *evlist, void *to,
			       mmap_push_t *push);

/* buffers.c */
void unwind_buffers__choose(struct evlist *evlist, struct record_opts *opts, bool choose_dump);
void unwind_buffers__wake_early(struct evlist *evlist, const struct record_opts *opts);

/*
 * live.c unwinds while recording. The thread that drains the ring buffers hands over each
 * event, and gets them back in the order of time, with chains in place of dumps.
 * Only that thread calls these functions, and only it writes.
 */

/* Write whole events. Return a negative number if that fails. */
typedef int unwind_live_write_t(void *arg, void *events, size_t size);

struct unwind_live *unwind_live__new(struct evlist *evlist, struct unwind_store *store,
				     const char *output, unwind_live_write_t *write, void *arg);
void unwind_live__delete(struct unwind_live *live);

int unwind_live__tell(struct unwind_live *live, const union perf_event *event);
int unwind_live__drain(struct unwind_live *live, struct mmap *map);
int unwind_live__timeout(const struct unwind_live *live);
int unwind_live__round(struct unwind_live *live, bool wait);
u64 unwind_live__backlog(struct unwind_live *live);

#endif /* __PERF_UNWIND_LIVE_H */
