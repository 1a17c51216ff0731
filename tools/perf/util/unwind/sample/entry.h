/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_ENTRY_H
#define __PERF_UNWIND_ENTRY_H

/*
 * The way into the unwinder, for every command and every kind of call chain.
 *
 * Whatever delivers samples shows each to sample__observe(), in order and before any
 * filter. A command then calls sample__unwind() for those that it wants, as often as it
 * likes. The result lasts until perf_sample__exit().
 */

#include "unwind/sample/result.h"

struct dso_file;
struct evsel;
struct machine;
struct option;
struct perf_sample;
union perf_event;

/* The largest dump holds no more frames than this, as each is 16 bytes or more. */
#define UNWIND_MAX_FRAMES	4096

/* The files that have been looked at since some samples were unwound. It starts as zeroes. */
struct unwind_checked {
	size_t			nr;
	const struct dso_file	*files[16];
};

int sample__observe(struct perf_sample *sample, struct machine *machine);
int sample__detach(struct perf_sample *sample, struct thread *thread);
bool sample__confirm(struct perf_sample *sample, struct unwind_checked *checked);
const struct unwind_result *sample__unwind(struct perf_sample *sample, struct thread *thread,
					   int max_stack);

const struct unwind_result *sample__unwound(const struct perf_sample *sample);
struct ip_callchain *sample__callchain(const struct perf_sample *sample);
int sample__judge_fp_chain(struct perf_sample *sample, struct thread *thread,
			   struct unwind_result *verdict);

/* store.c */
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
	_Atomic u64		nr_kept;
};

int unwind__keep_option(const struct option *opt, const char *arg, int unset);

int evsel__store_chains(struct evsel *evsel, bool keep_regs);
int sample__note_fp_chain(struct perf_sample *sample);
int sample__prepare_to_store(struct perf_sample *sample, struct machine *machine);
int sample__store_chain(struct perf_sample *sample, struct unwind_store *store,
			const union perf_event *event, union perf_event *out);

#endif /* __PERF_UNWIND_ENTRY_H */
