// SPDX-License-Identifier: GPL-2.0
/*
 * Tell which instant each part of a precise sample is from.
 *
 * On x86, its IP is from the PEBS or IBS record. The call chain and the copy of the user
 * stack are from the interrupt. A kernel that is "affected" takes the user IP, or all user
 * registers, from the record too, so that they are stale by the time of the copy.
 */
#include <fnmatch.h>

#include "addr_location.h"
#include "event.h"
#include "evsel.h"
#include "sample.h"
#include "symbol.h"
#include "thread.h"
#include "unwind/sample/recorded.h"
#include "unwind/sample/stages.h"
#include "util/perf_regs.h"

static bool has_precise_dump(const struct unwind_sample *us)
{
	return us->is_precise && us->sample->user_regs && us->sample->user_regs->regs &&
	       evsel__has_dumps(us->evsel) && us->arch;
}

/* What this one sample says about where its user registers are from. */
enum regs_source unwind_sample__regs_source(const struct unwind_sample *us)
{
	const struct perf_sample *sample = us->sample;
	u64 ip, flags;

	if (!has_precise_dump(us) || sample->cpumode != PERF_RECORD_MISC_USER || !sample->ip ||
	    perf_reg_value(&ip, sample->user_regs, perf_arch_reg_ip(us->e_machine)))
		return REGS_SOURCE_UNKNOWN;
	if (ip != sample->ip)
		return REGS_SOURCE_INTERRUPT;

	/* The interrupt can come at the sampled IP too: without skid, or in a loop. */
	if (!(sample->misc & PERF_RECORD_MISC_EXACT_IP) ||
	    perf_reg_value(&flags, sample->user_regs, us->arch->kernel->flags_reg))
		return REGS_SOURCE_MAYBE_RECORD;

	return flags & us->arch->kernel->exact_flag ? REGS_SOURCE_RECORD : REGS_SOURCE_INTERRUPT;
}

/* Is it from a kernel whose user registers may not belong with the stack dump? */
bool unwind_sample__regs_may_be_stale(const struct unwind_sample *us)
{
	enum regs_source source = us->known.machine.regs_source;

	return (source == REGS_SOURCE_MAYBE_RECORD || source == REGS_SOURCE_RECORD) &&
	       has_precise_dump(us);
}

/* With @has_ip, the event's samples say where their interrupts came. */
static void judge_skid(const struct unwind_sample *us, struct unwind_instants *at, bool has_ip)
{
	const struct unwind_skid *skid = &us->known.event.user_skid;

	if (us->known.machine.is_always_late) {
		at->long_skid = true;
	} else if (has_ip) {
		at->short_skid = unwind_skid__is_short(skid);
		at->long_skid = unwind_skid__is_long(skid);
	} else {
		at->short_skid = unwind_skid__seems_short(skid);
		at->long_skid = !at->short_skid;
	}
}

/* Describe a sample with a stack dump. Return false if it is to be unwound as it is. */
bool unwind_sample__instants(const struct unwind_sample *us, struct unwind_instants *at)
{
	enum regs_source source = unwind_sample__regs_source(us);
	const struct perf_sample *sample = us->sample;
	const struct perf_event_attr *attr;
	bool in_kernel;

	if (source == REGS_SOURCE_UNKNOWN)
		return false;

	attr = &us->evsel->core.attr;
	in_kernel = ip_callchain__kernel_ip(sample->callchain);
	*at = (struct unwind_instants){
		.sampled		= sample->ip,
		.regs			= UNWIND_REGS_RECORD,
		.exact			= sample->misc & PERF_RECORD_MISC_EXACT_IP,
		.may_be_in_kernel	= in_kernel || attr->exclude_callchain_kernel,
		.want_interrupt		= unwind_from_interrupt,
	};

	if (source == REGS_SOURCE_INTERRUPT || !unwind_sample__regs_may_be_stale(us)) {
		at->regs = UNWIND_REGS_INTERRUPT;
		judge_skid(us, at, /*has_ip=*/true);
		return !perf_reg_value(&at->interrupted, sample->user_regs,
				       perf_arch_reg_ip(us->e_machine));
	}

	judge_skid(us, at, us->notes.nr_fp_chain);

	/* In the kernel, the user chain may be that of an earlier entry. */
	if (us->notes.nr_fp_chain && !in_kernel) {
		at->interrupted = us->notes.fp_chain[0];
		if (us->known.machine.record_is_small &&
		    !(attr->sample_type & PERF_SAMPLE_REGS_INTR))
			at->regs = UNWIND_REGS_MIXED;
	}
	return unwind_repair;
}

static bool has_precise_chain(const struct unwind_sample *us, u8 cpumode)
{
	const struct perf_sample *sample = us->sample;

	return us->is_precise && us->arch && sample->callchain && sample->ip &&
	       sample->cpumode == cpumode;
}

/* The same for a sample in user mode whose user call chain is the kernel's. */
bool unwind_sample__chain_instants(const struct unwind_sample *us, struct unwind_instants *at)
{
	const struct perf_sample *sample = us->sample;
	const struct ip_callchain *chain = sample->callchain;

	if (!has_precise_chain(us, PERF_RECORD_MISC_USER) || evsel__has_dumps(us->evsel))
		return false;

	*at = (struct unwind_instants){
		.sampled		= sample->ip,
		.interrupted		= ip_callchain__at(chain, sample__first_user_entry(sample)),
		.regs			= UNWIND_REGS_INTERRUPT,
		.exact			= sample->misc & PERF_RECORD_MISC_EXACT_IP,
		.may_be_in_kernel	= ip_callchain__kernel_ip(chain) ||
					  us->evsel->core.attr.exclude_callchain_kernel,
	};
	judge_skid(us, at, /*has_ip=*/true);
	return at->interrupted;
}

bool unwind_sample__has_lbr(const struct unwind_sample *us)
{
	return evsel__has_branch_callstack(us->evsel) && us->sample->branch_stack;
}

/* Return false unless this is a sample in the kernel whose chain starts elsewhere than its IP. */
bool unwind_sample__kernel_step(const struct unwind_sample *us, struct unwind_kernel_step *step)
{
	const struct perf_sample *sample = us->sample;

	if (!has_precise_chain(us, PERF_RECORD_MISC_KERNEL) ||
	    us->evsel->core.attr.exclude_callchain_kernel)
		return false;

	step->ip = ip_callchain__kernel_ip(sample->callchain);
	step->is_next = step->ip - sample->ip - 1 < us->arch->kernel->max_length;
	step->is_call = ip_callchain__at(sample->callchain, 2) - sample->ip - 1 <
			us->arch->kernel->max_call_length;
	return step->ip != sample->ip;
}

/* If the task has just left user mode, for what may be a system call, return where to. */
u64 unwind_sample__syscall_entry(const struct unwind_sample *us)
{
	u64 ip = ip_callchain__kernel_ip(us->sample->callchain);

	if (!ip || !us->arch || !us->arch->kernel->in_syscall_entry(ip, /*entry=*/0))
		return 0;
	return unwind_sample__regs_source(us) == REGS_SOURCE_UNKNOWN ? 0 : ip;
}

/*
 * Until its entry code has saved the user's registers, an affected kernel reports those
 * of the previous entry. Is this a sample in such a kernel?
 */
bool unwind_sample__entry_may_be_stale(const struct unwind_sample *us)
{
	return us->known.machine.regs_source == REGS_SOURCE_RECORD && unwind_repair &&
	       us->sample->cpumode == PERF_RECORD_MISC_KERNEL && has_precise_dump(us);
}

struct symbol *unwind_sample__kernel_symbol(const struct unwind_sample *us, u64 ip, bool *at_start)
{
	struct addr_location al;
	struct symbol *sym;

	addr_location__init(&al);
	unwind__lock_dsos();
	sym = thread__find_symbol(us->thread, PERF_RECORD_MISC_KERNEL, ip, &al);
	unwind__unlock_dsos();
	*at_start = sym && al.addr == sym->start;
	addr_location__exit(&al);
	return sym;
}

static bool is_entry_symbol(const struct unwind_sample *us, u64 ip)
{
	bool unused;
	struct symbol *sym = unwind_sample__kernel_symbol(us, ip, &unused);

	for (const char * const *name = us->arch->kernel->entry_symbols; sym && *name; name++) {
		if (!fnmatch(*name, sym->name, 0))
			return true;
	}
	return false;
}

/* And is it in that entry code? Kernel symbols are often missing, so try without first. */
bool unwind_sample__entry_is_stale(const struct unwind_sample *us)
{
	const struct ip_callchain *chain = us->result.callchain ?: us->sample->callchain;
	u64 ip = ip_callchain__kernel_ip(chain), entry = us->known.machine.syscall_entry;

	/* That code makes a call or two at most. */
	if (!ip || chain->nr > 3 || !unwind_sample__entry_may_be_stale(us))
		return false;

	return (chain->nr == 2 && us->arch->kernel->in_syscall_entry(ip, entry)) ||
	       us->arch->kernel->in_other_entry(ip, chain->ips[chain->nr - 1]) ||
	       is_entry_symbol(us, ip);
}

/* Put into the result where the chain starts as it was recorded. That shows the skid. */
void unwind_sample__find_first_ip(struct unwind_sample *us)
{
	const struct perf_sample *sample = us->sample;
	const struct ip_callchain *chain = sample->callchain;
	struct unwind_result *result = &us->result;
	u64 ip;

	if (!us->is_precise)
		return;

	/* The frames that would have come first were not asked for. */
	if (sample->cpumode != PERF_RECORD_MISC_USER &&
	    (sample->cpumode != PERF_RECORD_MISC_KERNEL ||
	     us->evsel->core.attr.exclude_callchain_kernel))
		return;

	if (chain && chain->nr > 1 && chain->ips[1] < PERF_CONTEXT_MAX &&
	    (chain->ips[0] == PERF_CONTEXT_KERNEL || chain->ips[0] == PERF_CONTEXT_USER)) {
		result->first_ip = chain->ips[1];
		result->first_in_kernel = chain->ips[0] == PERF_CONTEXT_KERNEL;
	} else if (us->notes.nr_fp_chain) {
		result->first_ip = us->notes.fp_chain[0];
	} else if (evsel__has_dumps(us->evsel) && sample->user_regs && sample->user_regs->regs &&
		   !perf_reg_value(&ip, sample->user_regs, perf_arch_reg_ip(us->e_machine))) {
		result->first_ip = ip;
	}
}
