/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_REASON_H
#define __PERF_UNWIND_REASON_H

#include <stdbool.h>
#include <stdio.h>

struct addr_location;
struct evsel;
struct perf_sample;
struct thread;

/* Why a user call chain ends. Documentation/unwind-reasons.txt explains each. */
enum unwind_reason {
	/* The sample has not been unwound. */
	UNWIND_REASON_NONE,
	UNWIND_REASON_COMPLETE,
	UNWIND_REASON_STALE_REGS,
	UNWIND_REASON_DUMP_FULL,
	UNWIND_REASON_ABSENT_PAGE,
	UNWIND_REASON_BELOW_SP,
	UNWIND_REASON_OTHER_STACK,
	UNWIND_REASON_NO_CFI,
	UNWIND_REASON_JIT,
	UNWIND_REASON_NO_BINARY,
	UNWIND_REASON_NO_REGISTER,
	UNWIND_REASON_NO_USER_REGS,
	UNWIND_REASON_MAX_STACK,
	/* These two are for chains that the kernel has found. */
	UNWIND_REASON_NO_FRAME_POINTER,
	UNWIND_REASON_KERNEL_MAX_STACK,
	UNWIND_REASON_UNKNOWN,
	UNWIND_REASON_NR,
};

/* Where the user registers of precise samples come from, by strength of evidence. */
enum regs_source {
	REGS_SOURCE_UNKNOWN,
	REGS_SOURCE_MAYBE_RECORD,
	REGS_SOURCE_INTERRUPT,
	REGS_SOURCE_RECORD,
};

/* Where a call chain starts, compared with the sample's IP. */
enum skid {
	SKID_NO_CHAIN,
	SKID_NO_SYMBOL,
	SKID_SAME_FUNCTION,
	SKID_OTHER_FUNCTION,
	SKID_NR,
};

enum skid sample__skid(struct perf_sample *sample, const struct addr_location *al);
bool sample__is_precise(const struct perf_sample *sample);
bool sample__regs_may_be_stale(struct perf_sample *sample, struct thread *thread);

bool evsel__has_fp_callchain(const struct evsel *evsel);
void sample__explain_fp_callchain(struct perf_sample *sample, struct thread *thread);

const char *unwind_reason__name(enum unwind_reason reason);
bool sample__has_user_stack(const struct perf_sample *sample);
int sample__fprintf_unwind(const struct perf_sample *sample, struct thread *thread, FILE *fp);

#endif /* __PERF_UNWIND_REASON_H */
