// SPDX-License-Identifier: GPL-2.0
/*
 * The call chain that the kernel finds for a precise sample is that of the interrupt.
 * Where that came right after the sampled instruction, give the sample the chain of that.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>

#include "branch.h"
#include "event.h"
#include "sample.h"
#include "symbol.h"
#include "unwind/sample/recorded.h"
#include "unwind/sample/stages.h"

/* Make the result's chain the @nr entries at @front, and then the sample's from @keep on. */
static int splice_chain(struct unwind_sample *us, const u64 *front, u64 nr, u64 keep)
{
	const struct ip_callchain *old = us->sample->callchain;
	u64 kept = old->nr - min(keep, old->nr);
	struct ip_callchain *chain = malloc(sizeof(*chain) + (nr + kept) * sizeof(u64));

	if (!chain)
		return -ENOMEM;

	chain->nr = nr + kept;
	memcpy(chain->ips, front, nr * sizeof(u64));
	memcpy(chain->ips + nr, old->ips + old->nr - kept, kept * sizeof(u64));
	us->result.callchain = chain;
	return 0;
}

/*
 * Return how many entries of the chain the sampled instruction has added or changed, or -1
 * if there is no telling. The kernel patches its code, and its image is rarely at hand.
 * So tell the kind of instruction from the addresses and the symbols.
 */
static int changed_in_kernel(const struct unwind_sample *us, const struct unwind_kernel_step *step)
{
	const struct unwind_event *event = &us->known.event;
	struct symbol *from, *to;
	bool is_entry;

	/* Without skid, one in five or so is a jump or a return. */
	if (event->kernel_skid.far >= event->kernel_skid.near + event->user_skid.near ||
	    !unwind_skid__is_short(&event->user_skid))
		return -1;

	/* It has returned to user mode. */
	if (!step->ip)
		return 0;

	from = unwind_sample__kernel_symbol(us, us->sample->ip, &is_entry);
	to = unwind_sample__kernel_symbol(us, step->ip, &is_entry);

	/* The first entry is the context, then come the interrupt's IP and a return address. */
	if (step->is_call && (is_entry || !step->is_next))
		return 3;
	if (!from || !to)
		return step->is_next ? 2 : -1;

	/* It has returned to the interrupt's IP, unless it is a jump. */
	if (from != to && !is_entry && !strstr(from->name, ".cold") && !strstr(to->name, ".cold"))
		return 1;
	return 2;
}

static int backdate_in_kernel(struct unwind_sample *us)
{
	const struct perf_sample *sample = us->sample;
	const u64 front[] = { PERF_CONTEXT_KERNEL, sample->ip };
	struct unwind_kernel_step step;
	int changed;

	/* With the LBR, the sample's IP would stand in for the user's. */
	us->result.lbr_leaf = ip_callchain__at(sample->callchain, sample__first_user_entry(sample));

	if (!unwind_sample__kernel_step(us, &step))
		return 0;

	changed = changed_in_kernel(us, &step);
	us->result.done = changed < 0 ? UNWIND_AT_INTERRUPT : UNWIND_AT_SAMPLE;
	return changed < 0 ? 0 : splice_chain(us, front, ARRAY_SIZE(front), changed);
}

static int backdate_in_user(struct unwind_sample *us, const struct unwind_instants *at)
{
	struct perf_sample *sample = us->sample;
	u64 first = sample__first_user_entry(sample), front[3];
	struct unwind_result *result = &us->result;
	struct unwind_kernel_chain chain = {
		.in_kernel		= ip_callchain__kernel_ip(sample->callchain),
		.entry_is_stale		= us->known.event.entry_is_stale,
		.outer			= ip_callchain__at(sample->callchain, first + 1),
		.stack_top		= us->notes.stack_top,
		.nr_stack_top		= us->arch->word_size == 8 ? us->notes.nr_stack_top : 0,
		.is_lbr			= unwind_sample__has_lbr(us),
		.lbr_is_of_record	= !us->known.machine.record_is_small,
	};
	struct unwind_chain_edit edit = {};

	if (chain.is_lbr && sample->branch_stack->nr)
		chain.lbr_call = perf_sample__branch_entries(sample)[0].from;

	result->done = us->arch->backdate(&us->task, at, &chain, &edit);
	if (unwind_sample__drop_changed_files(us)) {
		result->done = UNWIND_AT_INTERRUPT;
		edit = (struct unwind_chain_edit){};
	}

	front[0] = PERF_CONTEXT_USER;
	front[1] = result->done & UNWIND_AT_SAMPLE ? at->sampled : at->interrupted;
	front[2] = edit.caller;
	result->lbr_leaf = front[1];
	result->lbr_skip = edit.lbr_skip;
	result->lbr_caller = edit.lbr_caller;

	if (!(result->done & UNWIND_AT_SAMPLE) && !edit.caller)
		return 0;
	return splice_chain(us, front, edit.caller ? 3 : 2,
			    edit.only_leaf ? sample->callchain->nr : first + 1);
}

static bool may_backdate(const struct unwind_sample *us)
{
	return us->is_precise && us->arch && us->sample->callchain && us->sample->ip &&
	       !unwind_from_interrupt;
}

/* This comes before the dump is walked, if there is one. Return 0 or -ENOMEM. */
int unwind_sample__backdate(struct unwind_sample *us)
{
	struct unwind_instants at;

	if (!may_backdate(us))
		return 0;
	if (us->sample->cpumode == PERF_RECORD_MISC_KERNEL)
		return backdate_in_kernel(us);
	return unwind_sample__chain_instants(us, &at) ? backdate_in_user(us, &at) : 0;
}

/*
 * The dump has been walked. If that has given the user frames of the sampled instruction,
 * any frames in the kernel came after it.
 */
int unwind_sample__drop_late_frames(struct unwind_sample *us)
{
	const struct ip_callchain *chain = us->sample->callchain;

	if (!may_backdate(us) || us->sample->cpumode != PERF_RECORD_MISC_USER ||
	    !ip_callchain__kernel_ip(chain))
		return 0;

	us->result.done = us->result.done ?: UNWIND_AT_INTERRUPT;
	return us->result.done & UNWIND_AT_SAMPLE ? splice_chain(us, chain->ips, 0, chain->nr) : 0;
}
