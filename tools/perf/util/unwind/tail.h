/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_TAIL_H
#define __PERF_UNWIND_TAIL_H

/* Documentation/perf.data-file-format.txt describes the tail of a sample. */

#include <stdbool.h>
#include <stddef.h>
#include <linux/types.h>

struct evlist;
struct mmap;
struct perf_sample;
struct record_opts;

typedef int mmap_push_t(struct mmap *map, void *to, void *buf, size_t size);

bool evlist__request_tails(struct evlist *evlist, const struct record_opts *opts);
void evlist__hide_tails(struct evlist *evlist);
int perf_mmap__push_with_tails(struct mmap *map, struct evlist *evlist, void *to,
			       mmap_push_t *push);

u64 *unwind_tail__put_stored(u64 *to, const u64 *words, size_t nr);
void perf_sample__parse_tail(struct perf_sample *sample, const void *start, const void *end);

#endif /* __PERF_UNWIND_TAIL_H */
