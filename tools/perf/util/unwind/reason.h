/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_REASON_H
#define __PERF_UNWIND_REASON_H

#include <stdbool.h>
#include <stdio.h>

struct evsel;
struct perf_sample;
struct thread;

/* Why a user call chain ends. Documentation/unwind-reasons.txt explains each. */
/* The numbers are stored in files, so a new reason goes behind the last. */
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
	UNWIND_REASON_BEHIND,
	UNWIND_REASON_NR,
};

bool evsel__has_fp_callchain(const struct evsel *evsel);
void sample__explain_fp_callchain(struct perf_sample *sample, struct thread *thread);

const char *unwind_reason__name(enum unwind_reason reason);
bool sample__has_user_stack(const struct perf_sample *sample);
const char *sample__chain_instant(const struct perf_sample *sample);
bool sample__is_complete_by_guess(const struct perf_sample *sample);
int sample__fprintf_unwind(const struct perf_sample *sample, struct thread *thread, FILE *fp);
int sample__fprintf_done(const struct perf_sample *sample, FILE *fp);

#endif /* __PERF_UNWIND_REASON_H */
