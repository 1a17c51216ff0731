// SPDX-License-Identifier: GPL-2.0
/* Count the reasons why call chains end, and warn of too many incomplete ones. */
#include "tally.h"

#include <stdio.h>
#include <string.h>

#include <linux/kernel.h>

#include "debug.h"
#include "sample.h"
#include "ui/ui.h"

#define WARN_ABOVE_PERCENT	1

/* Count @sample if it has been unwound and has a user stack, and reset its reason. */
void unwind_tally__add(struct unwind_tally *tally, struct perf_sample *sample)
{
	if (sample__has_user_stack(sample)) {
		tally->stacks++;
		tally->reasons[sample->unwind.reason]++;
	}
	/* The sample of a group's leader is delivered again for each member. */
	sample->unwind.reason = UNWIND_REASON_NONE;
}

/* The most frequent reason for an incomplete chain. */
enum unwind_reason unwind_tally__main_cause(const struct unwind_tally *tally)
{
	enum unwind_reason cause = UNWIND_REASON_UNKNOWN;

	for (int reason = UNWIND_REASON_COMPLETE + 1; reason < UNWIND_REASON_NR; reason++) {
		if (tally->reasons[reason] > tally->reasons[cause])
			cause = reason;
	}
	return cause;
}

void unwind_tally__warn(struct unwind_tally *tally, int max_stack)
{
	enum unwind_reason cause;
	char text[200];
	u64 incomplete;

	/* Whoever lowers the limit wants the chains cut. */
	if (max_stack < PERF_MAX_STACK_DEPTH) {
		tally->reasons[UNWIND_REASON_COMPLETE] += tally->reasons[UNWIND_REASON_MAX_STACK];
		tally->reasons[UNWIND_REASON_MAX_STACK] = 0;
	}

	incomplete = tally->stacks - tally->reasons[UNWIND_REASON_COMPLETE];
	cause = unwind_tally__main_cause(tally);
	if (quiet || incomplete * 100 <= tally->stacks * WARN_ABOVE_PERCENT)
		return;

	scnprintf(text, sizeof(text),
		  "%.1f%% of user stacks are incomplete (main cause: %s); see 'perf report --unwind-stats'.",
		  100.0 * incomplete / tally->stacks, unwind_reason__name(cause));

	if (use_browser > 0) {
		/* The window has to fit into 80 columns. */
		strchr(text, ';')[1] = '\n';
		strncat(text, "\n'perf report --sort unwind,sym' groups them by cause.",
			sizeof(text) - strlen(text) - 1);
		ui__warning("%s\n", text);
	} else {
		/* With a pager or 2>&1, don't land in the middle of a line. */
		fflush(stdout);
		pr_warning("Warning: %s\n", text);
	}
}
