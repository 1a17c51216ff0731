/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_TRACKER_H
#define __PERF_UNWIND_TRACKER_H

#include "store.h"

struct evlist;
struct unwind_tracker;

struct unwind_tracker *unwind_tracker__new(struct evlist *evlist);
void unwind_tracker__delete(struct unwind_tracker *tracker);
int unwind_tracker__process(struct unwind_tracker *tracker, union perf_event *event,
			    bool is_synthetic, enum unwind_keep keep, union perf_event *out);

#endif /* __PERF_UNWIND_TRACKER_H */
