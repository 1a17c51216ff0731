/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_DRAIN_H
#define __PERF_UNWIND_DRAIN_H

#include <stddef.h>
#include <linux/types.h>

struct evlist;
struct mmap;
struct perf_event_attr;
union perf_event;

/* @event may be in the ring buffer, which is read-only. Return a negative number to stop. */
typedef int mmap_event_t(void *arg, union perf_event *event, u64 wall_time);

void drain__be_prompt(void);
void *drain__map_dummy(const struct perf_event_attr *like, size_t size);
void drain__compare_clocks(const struct perf_event_attr *like);
int mmap__drain(struct mmap *map, struct evlist *evlist, mmap_event_t *take, void *arg);

#endif /* __PERF_UNWIND_DRAIN_H */
