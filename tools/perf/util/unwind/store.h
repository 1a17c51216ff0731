/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_STORE_H
#define __PERF_UNWIND_STORE_H

#include <stdbool.h>

struct evsel;
struct machine;
struct option;
struct perf_sample;
union perf_event;

/* Which samples keep their stack dump. */
enum unwind_keep {
	/* Those that stop at a file that is missing. */
	UNWIND_KEEP_MISSING,
	/* All whose chain is incomplete. */
	UNWIND_KEEP_BROKEN,
	UNWIND_KEEP_NONE,
};

int unwind__keep_option(const struct option *opt, const char *arg, int unset);

bool evsel__can_store_chains(struct evsel *evsel);
int sample__store_chain(struct perf_sample *sample, struct machine *machine, enum unwind_keep keep,
			const union perf_event *event, union perf_event *out);

#endif /* __PERF_UNWIND_STORE_H */
