/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_REQUEST_H
#define __PERF_UNWIND_REQUEST_H

#include <stddef.h>

struct evlist;
struct mmap;
struct record_opts;

typedef int mmap_push_t(struct mmap *map, void *to, void *buf, size_t size);

int evlist__request_notes(struct evlist *evlist, const struct record_opts *opts);
void evlist__drop_useless_notes(struct evlist *evlist);
int perf_mmap__push_with_notes(struct mmap *map, struct evlist *evlist, void *to,
			       mmap_push_t *push);

#endif /* __PERF_UNWIND_REQUEST_H */
