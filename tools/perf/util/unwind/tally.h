/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_TALLY_H
#define __PERF_UNWIND_TALLY_H

#include <linux/types.h>
#include "reason.h"

struct perf_sample;

/* How many user stacks have ended for each reason. */
struct unwind_tally {
	u64	stacks;
	u64	reasons[UNWIND_REASON_NR];
};

void unwind_tally__add(struct unwind_tally *tally, struct perf_sample *sample);
enum unwind_reason unwind_tally__main_cause(const struct unwind_tally *tally);
void unwind_tally__warn(struct unwind_tally *tally, int max_stack);

#endif /* __PERF_UNWIND_TALLY_H */
