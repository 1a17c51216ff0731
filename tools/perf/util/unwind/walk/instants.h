/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_INSTANTS_H
#define __PERF_UNWIND_INSTANTS_H

/*
 * A precise sample has two instants. Its IP is from a record that the hardware has
 * made, and its stack from the interrupt, which came later by some "skid".
 */

#include <stdbool.h>
#include <linux/types.h>

/* What was done to the chain of a precise sample. */
enum {
	/* As they were recorded, the registers would have given another chain. */
	UNWIND_REPAIRED		= 1,
	/* It is the chain of the sampled instruction. */
	UNWIND_AT_SAMPLE	= 2,
	/* It is that of the interrupt, which came later. */
	UNWIND_AT_INTERRUPT	= 4,
	/* The sampled function's caller is known, but not which of its calls it is at. */
	UNWIND_VAGUE		= 8,
	/* That caller could not be found, and the rest of the chain follows without it. */
	UNWIND_NO_CALLER	= 16,
};

/*
 * How often the interrupt has come right behind the sampled instruction, and how
 * often later. In a loop it can look like the former a whole lap late, so one
 * sample proves nothing unless that is how the event usually goes.
 */
struct unwind_skid {
	u32	near;
	u32	far;
};

static inline bool unwind_skid__is_short(const struct unwind_skid *skid)
{
	return skid->far <= skid->near / 8 + 1;
}

/* Which instant the kernel has taken the user registers from. */
enum unwind_regs {
	UNWIND_REGS_INTERRUPT,
	/* The IP is the record's, and the others are the interrupt's. */
	UNWIND_REGS_MIXED,
	/* The IP is the record's, and the others may be. */
	UNWIND_REGS_RECORD,
};

/* What a sample in user mode tells of its two instants. */
struct unwind_instants {
	u64		 sampled;		/* the sample's IP */
	u64		 interrupted;		/* the user IP at the interrupt, or 0 if unknown */
	enum unwind_regs regs;
	bool		 exact;			/* the record was made after executing @sampled */
	bool		 may_be_in_kernel;	/* the interrupt came there, or it would not show */
	bool		 can_judge_skid;	/* such samples have the interrupt's IP */
	bool		 short_skid;		/* see unwind_skid__is_short() */
	bool		 want_interrupt;	/* give the interrupt's chain if possible */
};

/* A user call chain that the kernel has found at the interrupt. */
struct unwind_kernel_chain {
	bool		in_kernel;		/* it follows frames in the kernel */
	bool		entry_is_stale;		/* on a system call, it is that of the one before */
	u64		outer;			/* its first return address, or 0 */
	const u64	*stack_top;		/* the words at SP */
	int		nr_stack_top;
	bool		is_lbr;			/* an LBR call stack, not frame pointers */
	bool		lbr_is_of_record;	/* from the record, and so as of the sample */
	u64		lbr_call;		/* its last call, or 0 */
};

/* What to change in such a chain behind its leaf. */
struct unwind_chain_edit {
	u64	caller;		/* a return address to insert, or 0 */
	bool	only_leaf;	/* drop the rest */
	bool	lbr_skip;	/* drop the LBR's last call */
	u64	lbr_caller;	/* a call to insert before the LBR's, or 0 */
};

#endif /* __PERF_UNWIND_INSTANTS_H */
