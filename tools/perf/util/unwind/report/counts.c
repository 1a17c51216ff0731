// SPDX-License-Identifier: GPL-2.0
/* Count the reasons why call chains end, and warn of too many incomplete ones. */
#include "unwind/report/report.h"

#include <stdio.h>
#include <string.h>

#include <linux/kernel.h>

#include "debug.h"
#include "ui/ui.h"
#include "unwind/sample/entry.h"

#define WARN_ABOVE_PERCENT	1

void unwind_counts__add(struct unwind_counts *counts, const struct unwind_result *result)
{
	if (result->has_user_stack) {
		counts->stacks++;
		counts->reasons[result->reason]++;
	}
}

/* The most frequent reason for an incomplete chain. */
enum unwind_reason unwind_counts__main_cause(const struct unwind_counts *counts)
{
	enum unwind_reason cause = UNWIND_REASON_UNKNOWN;

	for (int reason = UNWIND_REASON_COMPLETE + 1; reason < UNWIND_REASON_NR; reason++) {
		if (counts->reasons[reason] > counts->reasons[cause])
			cause = reason;
	}
	return cause;
}

void unwind_counts__warn(struct unwind_counts *counts, int max_stack)
{
	enum unwind_reason cause;
	char text[200];
	u64 incomplete;

	/* Whoever lowers the limit wants the chains cut. */
	if (max_stack < UNWIND_MAX_FRAMES) {
		counts->reasons[UNWIND_REASON_COMPLETE] += counts->reasons[UNWIND_REASON_MAX_STACK];
		counts->reasons[UNWIND_REASON_MAX_STACK] = 0;
	}

	incomplete = counts->stacks - counts->reasons[UNWIND_REASON_COMPLETE];
	cause = unwind_counts__main_cause(counts);
	if (quiet || incomplete * 100 <= counts->stacks * WARN_ABOVE_PERCENT)
		return;

	scnprintf(text, sizeof(text),
		  "%.1f%% of user stacks are incomplete (main cause: %s); see 'perf report --unwind-stats'.",
		  100.0 * incomplete / counts->stacks, unwind_reason__name(cause));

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
