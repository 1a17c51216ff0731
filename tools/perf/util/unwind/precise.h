/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_PRECISE_H
#define __PERF_UNWIND_PRECISE_H

/*
 * A precise sample on x86 has two instants. Its IP is from the PEBS or IBS record.
 * The call chain and the copy of the user stack are from the interrupt. Some
 * kernels take the user IP, or all user registers, from the record too.
 */

#include <stdbool.h>
#include <linux/bits.h>
#include <linux/types.h>

struct addr_location;
struct evsel;
struct perf_sample;
struct thread;

/* The kernel sets this bit in registers with an exact IP. The CPU never does. */
#define PERF_EFLAGS_EXACT BIT_ULL(3)

/* Where the user registers of precise samples come from, by strength of evidence. */
enum regs_source {
	REGS_SOURCE_UNKNOWN,
	REGS_SOURCE_MAYBE_RECORD,
	REGS_SOURCE_INTERRUPT,
	REGS_SOURCE_RECORD,
};

bool sample__is_precise(const struct perf_sample *sample);
bool sample__regs_may_be_stale(struct perf_sample *sample, struct thread *thread);

/* Where the interrupt came, compared with the sample's IP. */
enum skid {
	SKID_NO_CHAIN,
	SKID_NO_SYMBOL,
	SKID_SAME_FUNCTION,
	SKID_OTHER_FUNCTION,
	SKID_NR,
};

bool sample__first_frame(struct perf_sample *sample, struct thread *thread, u64 *ip, u8 *cpumode);
enum skid sample__skid(struct perf_sample *sample, const struct addr_location *al);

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

/**
 * struct unwind_instants - What a sample in user mode tells of its two instants.
 * @sampled: The sample's IP.
 * @interrupted: The user IP at the interrupt, or 0 if it is not known.
 * @exact: The instruction at @sampled had been executed when the record was made.
 * @in_kernel: The interrupt came in the kernel.
 * @may_be_in_kernel: The sample would not show that, for it has no kernel frames.
 * @stale: The IP in the registers is @sampled, whatever instant the others are of.
 * @regs_are_late: The others are known to be the interrupt's.
 * @can_judge_skid: The recording has the interrupt's IP for samples like this one.
 * @want_interrupt: Give the chain of the interrupt, if it can be had.
 * @skid: The event's record so far.
 */
struct unwind_instants {
	u64			sampled;
	u64			interrupted;
	bool			exact;
	bool			in_kernel;
	bool			may_be_in_kernel;
	bool			stale;
	bool			regs_are_late;
	bool			can_judge_skid;
	bool			want_interrupt;
	struct unwind_skid	*skid;
};

bool sample__instants(struct perf_sample *sample, struct thread *thread,
		      struct unwind_instants *at);
void evsel__set_record_size(struct evsel *evsel, const char *cpuid, const char *pmu_name);
bool sample__record_is_small(const struct perf_sample *sample);
bool sample__entry_is_stale(struct perf_sample *sample, struct thread *thread);
bool sample__entry_may_be_stale(struct perf_sample *sample, struct thread *thread);

struct ip_callchain;

struct ip_callchain *sample__move_callchain(struct perf_sample *sample, struct thread *thread);

#endif /* __PERF_UNWIND_PRECISE_H */
