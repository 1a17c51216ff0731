/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_COUNTS_H
#define __PERF_UNWIND_COUNTS_H

#include <linux/types.h>
#include "unwind/sample/result.h"

/* How many user stacks have ended for each reason. */
struct unwind_counts {
	u64	stacks;
	u64	reasons[UNWIND_REASON_NR];
};

void unwind_counts__add(struct unwind_counts *counts, const struct unwind_result *result);
enum unwind_reason unwind_counts__main_cause(const struct unwind_counts *counts);
void unwind_counts__warn(struct unwind_counts *counts, int max_stack);

#endif /* __PERF_UNWIND_COUNTS_H */
