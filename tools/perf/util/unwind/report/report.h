/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_REPORT_H
#define __PERF_UNWIND_REPORT_H

#include <linux/kernel.h>

#include "unwind/sample/recorded.h"
#include "unwind/sample/result.h"

struct addr_location;

/* counts.c */
/* How many user stacks have ended for each reason. */
struct unwind_counts {
	u64	stacks;
	u64	reasons[UNWIND_REASON_NR];
};

void unwind_counts__add(struct unwind_counts *counts, const struct unwind_result *result);
enum unwind_reason unwind_counts__main_cause(const struct unwind_counts *counts);
void unwind_counts__warn(struct unwind_counts *counts, int max_stack);

/* stats.c */
struct unwind_stats *unwind_stats__new(int max_stack);
void unwind_stats__delete(struct unwind_stats *stats);
int unwind_stats__add(struct unwind_stats *stats, struct perf_sample *sample,
		      struct addr_location *al);
int unwind_stats__fprintf(struct unwind_stats *stats, FILE *fp);
void unwind_stats__fprintf_json(struct unwind_stats *stats, FILE *fp);

/* remedy.c */
#define NR_DUMP_SIZES	DIV_ROUND_UP(DUMP_SIZE_MAX, DUMP_SIZE_STEP)

/* What the remedies for an event's chains depend on. */
struct unwind_clues {
	struct evsel	*evsel;
	int		max_stack;
	/* The full dumps by the size that would have done. The last is "none". */
	u64		dump_sizes[NR_DUMP_SIZES + 1];
	u64		too_deep;	/* of those, how many no dump can hold for certain */
	u64		through_generated;	/* the chains that get past such code to a root */
	bool		was_live;	/* they were unwound while the program ran */
	bool		has_no_dump[UNWIND_REASON_NR];		/* some chain was a stored one */
	u8		runtimes[UNWIND_REASON_NR];		/* a mask of those seen */
	u64		seen[UNWIND_REASON_NR];			/* how many chains */
	u64		in_plain_code[UNWIND_REASON_NR];	/* how many without a runtime */
};

void unwind_clues__add(struct unwind_clues *clues, const struct unwind_result *result,
		       struct thread *thread);
void unwind_clues__fprintf(const struct unwind_clues *clues, enum unwind_reason reason,
			   bool in_one_line, FILE *fp);

#endif /* __PERF_UNWIND_REPORT_H */
