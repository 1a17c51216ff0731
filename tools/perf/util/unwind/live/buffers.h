/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_BUFFERS_H
#define __PERF_UNWIND_BUFFERS_H

#include <stdbool.h>

struct evlist;
struct record_opts;

void unwind_buffers__choose(struct evlist *evlist, struct record_opts *opts, bool choose_dump);
void unwind_buffers__wake_early(struct evlist *evlist, const struct record_opts *opts);

#endif /* __PERF_UNWIND_BUFFERS_H */
