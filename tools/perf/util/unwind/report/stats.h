/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_STATS_H
#define __PERF_UNWIND_STATS_H

#include <stdio.h>

struct addr_location;
struct perf_sample;
struct unwind_stats;

struct unwind_stats *unwind_stats__new(int max_stack);
void unwind_stats__delete(struct unwind_stats *stats);
int unwind_stats__add(struct unwind_stats *stats, struct perf_sample *sample,
		      struct addr_location *al);
int unwind_stats__fprintf(struct unwind_stats *stats, FILE *fp);
void unwind_stats__fprintf_json(struct unwind_stats *stats, FILE *fp);

#endif /* __PERF_UNWIND_STATS_H */
