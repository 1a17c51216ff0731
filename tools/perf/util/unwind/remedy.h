/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_REMEDY_H
#define __PERF_UNWIND_REMEDY_H

#include <stdio.h>

#include <linux/kernel.h>

#include "reason.h"

struct evsel;

#define DUMP_SIZE_MAX	65528
#define DUMP_SIZE_STEP	4096
#define NR_DUMP_SIZES	DIV_ROUND_UP(DUMP_SIZE_MAX, DUMP_SIZE_STEP)

/**
 * struct unwind_clues - What the remedies for an event's chains depend on.
 * @evsel: The event.
 * @max_stack: The most frames that were asked for.
 * @dump_sizes: The full dumps by the size that would have done. The last is "none".
 * @has_no_dump: For each reason, whether a chain was unwound before it was written.
 * @runtimes: For each reason, the mask of the runtimes that it was seen in.
 * @seen: For each reason, the number of chains.
 * @in_plain_code: How many of those were seen without any runtime.
 */
struct unwind_clues {
	struct evsel	*evsel;
	int		max_stack;
	u64		dump_sizes[NR_DUMP_SIZES + 1];
	bool		has_no_dump[UNWIND_REASON_NR];
	u8		runtimes[UNWIND_REASON_NR];
	u64		seen[UNWIND_REASON_NR];
	u64		in_plain_code[UNWIND_REASON_NR];
};

u64 sample__stack_limit(struct perf_sample *sample, struct thread *thread);
void unwind_clues__add(struct unwind_clues *clues, struct perf_sample *sample,
		       struct thread *thread);
void unwind_clues__fprintf(const struct unwind_clues *clues, enum unwind_reason reason, FILE *fp);
void unwind_remedy__join_lines(char *text);

#endif /* __PERF_UNWIND_REMEDY_H */
