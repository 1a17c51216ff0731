// SPDX-License-Identifier: GPL-2.0
/*
 * The call chain that the kernel finds for a precise sample is that of the interrupt.
 * Where that came right after the sampled instruction, give the sample the chain of that.
 * Give any sample's frame pointer chain the caller that the kernel has skipped, too.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>

#include "auxtrace.h"
#include "branch.h"
#include "event.h"
#include "evsel.h"
#include "sample.h"
#include "session.h"
#include "symbol.h"
#include "unwind/sample/recorded.h"
#include "unwind/sample/stages.h"

static const struct ip_callchain *current_chain(const struct unwind_sample *us)
{
	return us->result.callchain ?: us->sample->callchain;
}

/* Put the @nr entries at @ips in place of those of the chain from @start up to @end. */
static int splice_chain(struct unwind_sample *us, u64 start, u64 end, const u64 *ips, u64 nr)
{
	const struct ip_callchain *old = current_chain(us);
	u64 rest = old->nr - min(end, old->nr);
	struct ip_callchain *chain = malloc(sizeof(*chain) + (start + nr + rest) * sizeof(u64));

	if (!chain)
		return -ENOMEM;

	chain->nr = start + nr + rest;
	memcpy(chain->ips, old->ips, start * sizeof(u64));
	memcpy(chain->ips + start, ips, nr * sizeof(u64));
	memcpy(chain->ips + start + nr, old->ips + old->nr - rest, rest * sizeof(u64));
	free(us->result.callchain);
	us->result.callchain = chain;
	return 0;
}

/* Write up to three entries that go behind the leaf, and return how many. */
static u64 list_callers(const struct unwind_chain_edit *edit, u64 *ips)
{
	u64 nr = 0;

	if (edit->gaps & UNWIND_GAP_BEHIND_LEAF)
		ips[nr++] = UNWIND_GAP_IP;
	if (edit->caller)
		ips[nr++] = edit->caller;
	if (edit->gaps & UNWIND_GAP_BEHIND_CALLER)
		ips[nr++] = UNWIND_GAP_IP;
	return nr;
}

static struct unwind_kernel_chain describe_chain(const struct unwind_sample *us)
{
	const struct perf_sample *sample = us->sample;
	u64 first = sample__first_user_entry(sample);

	return (struct unwind_kernel_chain){
		.in_kernel	= ip_callchain__kernel_ip(sample->callchain),
		.entry_is_stale	= us->known.event.entry_is_stale,
		.outer		= ip_callchain__at(sample->callchain, first + 1),
		.stack_top	= us->notes.stack_top,
		.nr_stack_top	= us->arch->word_size == 8 ? us->notes.nr_stack_top : 0,
		.is_lbr		= unwind_sample__has_lbr(us),
		.is_shstk	= sample->misc & PERF_RECORD_MISC_SHSTK,
		.lbr_is_of_record = !us->known.machine.record_is_small,
	};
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
	    unwind_skid__is_long(&event->user_skid) || us->known.machine.is_always_late)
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
	return changed < 0 ? 0 : splice_chain(us, 0, changed, front, ARRAY_SIZE(front));
}

static int backdate_in_user(struct unwind_sample *us, const struct unwind_instants *at)
{
	struct perf_sample *sample = us->sample;
	u64 first = sample__first_user_entry(sample), front[5], nr;
	struct unwind_kernel_chain chain = describe_chain(us);
	struct unwind_result *result = &us->result;
	struct unwind_chain_edit edit = {};

	/* A deferred chain starts where the task goes on, which rt_sigreturn() changes. */
	if (us->evsel->core.attr.defer_callchain)
		chain.entry_is_stale = at->interrupted !=
				       us->arch->behind_syscall(&us->task, at->sampled);

	if (chain.is_lbr && sample->branch_stack->nr)
		chain.lbr_call = perf_sample__branch_entries(sample)[0].from;

	result->done = us->arch->backdate(&us->task, at, &chain, &edit);
	if (unwind_sample__drop_changed_files(us, /*checked=*/NULL)) {
		result->done = UNWIND_AT_INTERRUPT;
		edit = (struct unwind_chain_edit){};
	}

	front[0] = PERF_CONTEXT_USER;
	front[1] = result->done & UNWIND_AT_SAMPLE ? at->sampled : at->interrupted;
	nr = 2 + list_callers(&edit, front + 2);
	result->lbr_leaf = front[1];
	result->lbr_skip = edit.lbr_skip;
	result->lbr_caller = edit.lbr_caller;

	/* The interrupt's chain may start in the kernel. */
	if (!(result->done & UNWIND_AT_SAMPLE))
		return nr > 2 ? splice_chain(us, first + 1, first + 1, front + 2, nr - 2) : 0;
	first += edit.drop_caller;
	return splice_chain(us, 0, edit.only_leaf ? sample->callchain->nr : first + 1, front, nr);
}

/* A hardware trace gives chains that have all callers. */
static bool is_from_trace(const struct unwind_sample *us)
{
	const struct perf_session *session = evsel__session(us->sample->evsel);
	const struct itrace_synth_opts *opts = session ? session->itrace_synth_opts : NULL;

	return opts && (opts->callchain || opts->add_callchain);
}

static bool has_fp_chain(const struct unwind_sample *us)
{
	const struct perf_sample *sample = us->sample;

	return us->arch && sample->callchain && evsel__has_fp_callchain(us->evsel) &&
	       !evsel__has_dumps(us->evsel) && !is_from_trace(us) &&
	       (sample->cpumode == PERF_RECORD_MISC_USER ||
		sample->cpumode == PERF_RECORD_MISC_KERNEL);
}

static int add_caller(struct unwind_sample *us)
{
	const struct perf_sample *sample = us->sample;
	u64 first, ip, ips[3], nr, outer;
	struct unwind_kernel_chain chain;
	struct unwind_chain_edit edit = {};
	unsigned int done;

	if (!has_fp_chain(us))
		return 0;

	first = sample__first_user_entry(sample);
	ip = ip_callchain__at(sample->callchain, first);
	chain = describe_chain(us);
	if (chain.in_kernel)
		chain.nr_stack_top = 0;
	if (!ip || (!chain.outer && !chain.nr_stack_top))
		return 0;

	done = us->arch->add_caller(&us->task, ip, &chain, &edit);
	nr = list_callers(&edit, ips);
	if (!nr || unwind_sample__drop_changed_files(us, /*checked=*/NULL))
		return 0;

	if (us->result.done)
		us->result.done |= done;
	outer = current_chain(us)->nr - (sample->callchain->nr - first - 1);
	return splice_chain(us, outer, outer, ips, nr);
}

/* Behind a caller that is known to have no frame record, the kernel has skipped another. */
static int add_gaps(struct unwind_sample *us)
{
	const struct ip_callchain *chain = us->sample->callchain;
	const u64 gap = UNWIND_GAP_IP;
	bool hides = false;
	int ret = 0;

	for (u64 i = sample__first_user_entry(us->sample) + 1; i < chain->nr && !ret; i++) {
		/* Any changes so far are further in. */
		u64 outer = chain->nr - i, at = current_chain(us)->nr - outer;
		struct unwind_frame frame = {};

		if (current_chain(us)->nr <= outer || current_chain(us)->ips[at] != chain->ips[i] ||
		    !us->task.find_code(&us->task, chain->ips[i] - 1, &frame.code))
			break;

		/* Nor is it a return address in a chain that "perf inject" has converted. */
		if (!unwind_code__follows_call(&frame.code) && !unwind_frame__is_trampoline(&frame))
			break;

		if (hides)
			ret = splice_chain(us, at, at, &gap, 1);
		hides = us->sample->misc & PERF_RECORD_MISC_SHSTK ?
			unwind_frame__is_trampoline(&frame) :
			unwind_code__hides_caller(&frame.code);
	}
	return ret;
}

static bool may_backdate(const struct unwind_sample *us)
{
	return us->is_precise && us->arch && us->sample->callchain && us->sample->ip &&
	       !unwind_from_interrupt;
}

static int mend_leaf(struct unwind_sample *us)
{
	struct unwind_instants at;

	if (!may_backdate(us))
		return add_caller(us);
	if (us->sample->cpumode == PERF_RECORD_MISC_KERNEL)
		return backdate_in_kernel(us) ?: add_caller(us);
	return unwind_sample__chain_instants(us, &at) ? backdate_in_user(us, &at) : 0;
}

/* This comes before the dump is walked, if there is one. Return 0 or -ENOMEM. */
int unwind_sample__backdate(struct unwind_sample *us)
{
	return mend_leaf(us) ?: has_fp_chain(us) ? add_gaps(us) : 0;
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
	if (!(us->result.done & UNWIND_AT_SAMPLE))
		return 0;
	return splice_chain(us, 0, chain->nr, chain->ips, 0);
}
