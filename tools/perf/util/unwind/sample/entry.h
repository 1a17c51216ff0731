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

struct machine;
struct perf_sample;

/* The largest dump holds no more frames than this, as each is 16 bytes or more. */
#define UNWIND_MAX_FRAMES	4096

int sample__observe(struct perf_sample *sample, struct machine *machine);
const struct unwind_result *sample__unwind(struct perf_sample *sample, struct thread *thread,
					   int max_stack);

const struct unwind_result *sample__unwound(const struct perf_sample *sample);
struct ip_callchain *sample__callchain(const struct perf_sample *sample);
int sample__judge_fp_chain(struct perf_sample *sample, struct thread *thread,
			   struct unwind_result *verdict);

#endif /* __PERF_UNWIND_ENTRY_H */
