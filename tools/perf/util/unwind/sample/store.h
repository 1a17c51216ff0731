/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_STORE_H
#define __PERF_UNWIND_STORE_H

#include <stdbool.h>
#include <linux/types.h>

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

struct unwind_store {
	enum unwind_keep	keep;
	/* How many samples have kept their dumps so far. */
	u64			nr_kept;
};

int unwind__keep_option(const struct option *opt, const char *arg, int unset);

int evsel__store_chains(struct evsel *evsel, bool keep_regs);
int sample__store_chain(struct perf_sample *sample, struct machine *machine,
			struct unwind_store *store, const union perf_event *event,
			union perf_event *out);

#endif /* __PERF_UNWIND_STORE_H */
