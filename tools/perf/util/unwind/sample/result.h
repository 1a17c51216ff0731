/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_RESULT_H
#define __PERF_UNWIND_RESULT_H

#include <stdbool.h>
#include <stdio.h>
#include <linux/types.h>

#include "unwind/walk/walk.h"
#include "util/unwind.h"

struct ip_callchain;
struct thread;
struct unwind_frame;

/*
 * Why a user call chain ends. Documentation/unwind-reasons.txt explains each.
 * The numbers are stored in files, so a new reason goes behind the last.
 */
enum unwind_reason {
	/* The sample has no stack dump, or has not been unwound. */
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
	/* The chain reaches its root, but some step is not proved. */
	UNWIND_REASON_GAP,
	UNWIND_REASON_PROBE,
	/* The sample is of a wait, and there was none when that began. */
	UNWIND_REASON_UNSEEN,
	UNWIND_REASON_NR,
};

/* Where a kernel takes the user registers of precise samples from, by strength of evidence. */
enum regs_source {
	REGS_SOURCE_UNKNOWN,
	REGS_SOURCE_MAYBE_RECORD,
	REGS_SOURCE_INTERRUPT,
	REGS_SOURCE_RECORD,
};

/* In a result's call chain, this stands for the frames that may be missing. */
#define UNWIND_GAP_IP		0xffffffffffff6a70ULL

/* As a result's stack limit, this says that no dump is large enough. */
#define UNWIND_TOO_DEEP		(255 * 4096)

/* All that the unwinder has to say about a sample. */
struct unwind_result {
	struct ip_callchain		*callchain;	/* to use for the sample's, or NULL */
	const struct unwind_frame	*frames;	/* those from the dump, which follow it */
	int				nr_frames;
	enum unwind_reason		reason;		/* why there are no more */
	u64				ip;		/* the frame that @reason is about, or 0 */
	u64				stack_limit;	/* if the dump was full, enough for all */
	bool				has_user_stack;	/* a kernel thread has none */
	bool				regs_lost;	/* the kernel missed the user registers */
	bool				in_generated;	/* a frame is in code made at run time */
	bool				goes_on;	/* the last frame has some return address */
	bool				is_stored;	/* unwound when written; the dump is gone */
	bool				was_live;	/* that was while the program ran */
	bool				had_fp_chain;	/* it had the kernel's user chain too */
	/* The rest is for precise samples. This is UNWIND_REPAIRED and so on. */
	u8				done;
	enum regs_source		regs_source;	/* as the samples so far have shown it */
	u64				first_ip;	/* where the recorded chain starts, or 0 */
	bool				first_in_kernel;
	bool				lbr_skip;	/* drop the LBR call stack's last call */
	u64				lbr_leaf;	/* start that stack here, unless it is 0 */
	u64				lbr_caller;	/* a call to put behind the leaf, or 0 */
};

static inline bool unwind_result__is_guessed(const struct unwind_result *result)
{
	return result->reason == UNWIND_REASON_GAP;
}

const char *unwind_reason__name(enum unwind_reason reason);
int unwind_gap__deliver(struct thread *thread, unwind_entry_cb_t cb, void *arg);
const char *unwind_result__instant(const struct unwind_result *result);
int unwind_result__fprintf(const struct unwind_result *result, struct thread *thread, FILE *fp);
int unwind_result__deliver(const struct unwind_result *result, struct thread *thread, bool symbols,
			   unwind_entry_cb_t cb, void *arg);

#endif /* __PERF_UNWIND_RESULT_H */
