/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_WATCH_H
#define __PERF_UNWIND_WATCH_H

/*
 * A build runs a program for a millisecond and deletes it, long before its samples are
 * unwound. So a thread waits for nothing but code being mapped, and opens each file at once.
 */

#include <linux/types.h>

struct evlist;
struct perf_record_mmap2;
struct task_file;
struct unwind_watch;

struct unwind_watch *unwind_watch__new(struct evlist *recorded);
void unwind_watch__delete(struct unwind_watch *watch);

struct task_file *unwind_watch__take(struct unwind_watch *watch,
				     const struct perf_record_mmap2 *event, u64 wall_time);
void unwind_watch__forget(struct unwind_watch *watch, u64 before);

#endif /* __PERF_UNWIND_WATCH_H */
