/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_STAGES_H
#define __PERF_UNWIND_STAGES_H

/* The stages that entry.c takes a sample through, by the file that each is in. */

#include "unwind/sample/entry.h"
#include "unwind/sample/state.h"

/* space.c */

/* The address that is made up for the nth frame record beyond the dump. */
#define UNWIND_BEYOND(n)	((1ULL << 62) + ((u64)(n) << 32))

void unwind_sample__bind(struct unwind_sample *us, struct perf_sample *sample,
			 struct thread *thread);
bool unwind_sample__drop_changed_files(struct unwind_sample *us, struct unwind_checked *checked);
void unwind_sample__end_at_read(struct unwind_sample *us, u64 addr);
void unwind_sample__find_beyond(struct unwind_sample *us, u64 fp);

/* precise.c */

/* Where a sample in the kernel has got by its interrupt. */
struct unwind_kernel_step {
	u64	ip;		/* the interrupt's, or 0 if that is in user mode */
	bool	is_next;	/* that can be right behind the sampled instruction */
	bool	is_call;	/* the first return address can be */
};

enum regs_source unwind_sample__regs_source(const struct unwind_sample *us);
bool unwind_sample__regs_may_be_stale(const struct unwind_sample *us);
bool unwind_sample__instants(const struct unwind_sample *us, struct unwind_instants *at);
bool unwind_sample__chain_instants(const struct unwind_sample *us, struct unwind_instants *at);
bool unwind_sample__has_lbr(const struct unwind_sample *us);
bool unwind_sample__kernel_step(const struct unwind_sample *us, struct unwind_kernel_step *step);
struct symbol *unwind_sample__kernel_symbol(const struct unwind_sample *us, u64 ip, bool *at_start);
u64 unwind_sample__syscall_entry(const struct unwind_sample *us);
bool unwind_sample__entry_may_be_stale(const struct unwind_sample *us);
bool unwind_sample__entry_is_stale(const struct unwind_sample *us);
void unwind_sample__find_first_ip(struct unwind_sample *us);

/* backdate.c */
int unwind_sample__backdate(struct unwind_sample *us);
int unwind_sample__drop_late_frames(struct unwind_sample *us);

/* evidence.c */
int unwind_sample__gather(struct unwind_sample *us);
bool unwind_sample__may_show_own_stack(const struct unwind_sample *us);
void unwind_sample__learn_own_stack(const struct unwind_sample *us);

/* fp.c */
const char *unwind_frame__name(const struct unwind_frame *frame, u64 offset);
bool unwind_frame__is_start_up(const struct unwind_frame *frame);
void unwind_sample__judge_fp_chain(struct unwind_sample *us, struct unwind_result *verdict);

/* explain.c */
void unwind_sample__explain(struct unwind_sample *us);

/* scrub.c */
size_t unwind_sample__scrub_regs(const struct unwind_sample *us, u64 *out);
size_t unwind_sample__scrub_dump(const struct unwind_sample *us, u64 *out);
size_t unwind_sample__scrub_fp_chain(const struct unwind_sample *us);

/* load.c */
int unwind_sample__load(struct unwind_sample *us, int max_stack);

/* dump.c */
void unwind_sample__credit_skid(struct unwind_sample *us, const struct unwind_instants *at,
				struct unwind_skid *skid);
bool unwind_sample__needs_library(const struct unwind_sample *us);
int unwind_sample__walk_dump(struct unwind_sample *us, int max_stack);

/*
 * libdwfl and libunwind are handed a chain that holds the leaf. They add callers to it
 * and set its end. They return an error only if perf cannot go on.
 */
int libdw__unwind(struct unwind_sample *us);
int libunwind__unwind(struct unwind_sample *us);

#endif /* __PERF_UNWIND_STAGES_H */
