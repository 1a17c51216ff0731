/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_REMEDY_H
#define __PERF_UNWIND_REMEDY_H

#include <stdio.h>

#include <linux/kernel.h>

#include "unwind/sample/recorded.h"
#include "unwind/sample/result.h"

struct evsel;

#define NR_DUMP_SIZES	DIV_ROUND_UP(DUMP_SIZE_MAX, DUMP_SIZE_STEP)

/* What the remedies for an event's chains depend on. */
struct unwind_clues {
	struct evsel	*evsel;
	int		max_stack;
	/* The full dumps by the size that would have done. The last is "none". */
	u64		dump_sizes[NR_DUMP_SIZES + 1];
	bool		has_no_dump[UNWIND_REASON_NR];		/* some chain was a stored one */
	u8		runtimes[UNWIND_REASON_NR];		/* a mask of those seen */
	u64		seen[UNWIND_REASON_NR];			/* how many chains */
	u64		in_plain_code[UNWIND_REASON_NR];	/* how many without a runtime */
};

void unwind_clues__add(struct unwind_clues *clues, const struct unwind_result *result,
		       struct thread *thread);
void unwind_clues__fprintf(const struct unwind_clues *clues, enum unwind_reason reason,
			   bool in_one_line, FILE *fp);

#endif /* __PERF_UNWIND_REMEDY_H */
