// SPDX-License-Identifier: GPL-2.0
/*
 * Compare the two instants of a precise sample.
 *
 * On x86, the sample's IP is from the PEBS or IBS record. The call chain and the
 * copy of the user stack are from the interrupt. Some kernels take the user IP,
 * or all user registers, from the record too.
 */
#include <elf.h>

#include <linux/bits.h>

#include "addr_location.h"
#include "event.h"
#include "evsel.h"
#include "machine.h"
#include "map.h"
#include "maps.h"
#include "perf_regs.h"
#include "sample.h"
#include "thread.h"
#include "unwind-reason.h"
#include "../../arch/x86/include/uapi/asm/perf_regs.h"

/* The kernel sets this bit in registers with an exact IP. The CPU never does. */
#define PERF_EFLAGS_EXACT BIT_ULL(3)

/* Software events accept precise_ip, but it makes no difference to them. */
bool sample__is_precise(const struct perf_sample *sample)
{
	const struct perf_event_attr *attr = sample->evsel ? &sample->evsel->core.attr : NULL;

	return (sample->misc & PERF_RECORD_MISC_EXACT_IP) ||
	       (attr && attr->precise_ip && attr->type != PERF_TYPE_SOFTWARE &&
		attr->type != PERF_TYPE_TRACEPOINT && attr->type != PERF_TYPE_BREAKPOINT);
}

static enum regs_source user_sample_source(struct perf_sample *sample)
{
	u64 ip, flags;

	if (!sample->ip || perf_reg_value(&ip, sample->user_regs, PERF_REG_X86_IP))
		return REGS_SOURCE_UNKNOWN;
	if (ip != sample->ip)
		return REGS_SOURCE_INTERRUPT;

	/* The interrupt can come at the sampled IP too: without skid, or in a loop. */
	if (!(sample->misc & PERF_RECORD_MISC_EXACT_IP) ||
	    perf_reg_value(&flags, sample->user_regs, PERF_REG_X86_FLAGS))
		return REGS_SOURCE_MAYBE_RECORD;

	return flags & PERF_EFLAGS_EXACT ? REGS_SOURCE_RECORD : REGS_SOURCE_INTERRUPT;
}

/*
 * Learn from @sample where the kernel takes the user registers of precise samples
 * from. Return whether those of @sample may not belong with its stack dump.
 */
bool sample__regs_may_be_stale(struct perf_sample *sample, struct thread *thread)
{
	struct machine *machine = maps__machine(thread__maps(thread));
	u16 e_machine;

	if (!sample__is_precise(sample) || !sample->user_regs || !sample->user_regs->regs)
		return false;

	e_machine = thread__e_machine(thread, machine, /*e_flags=*/NULL);
	if (e_machine != EM_X86_64 && e_machine != EM_386)
		return false;

	if (sample->cpumode == PERF_RECORD_MISC_USER) {
		enum regs_source source = user_sample_source(sample);

		if (source > machine->precise_regs_source)
			machine->precise_regs_source = source;
	}

	return machine->precise_regs_source == REGS_SOURCE_MAYBE_RECORD ||
	       machine->precise_regs_source == REGS_SOURCE_RECORD;
}

static bool first_frame(struct perf_sample *sample, struct thread *thread, u64 *ip, u8 *cpumode)
{
	const struct perf_event_attr *attr = &sample->evsel->core.attr;
	const struct ip_callchain *chain = sample->callchain;

	/* The frames that would have come first were not asked for. */
	if (sample->cpumode != PERF_RECORD_MISC_USER &&
	    (sample->cpumode != PERF_RECORD_MISC_KERNEL || attr->exclude_callchain_kernel))
		return false;

	if (chain && chain->nr > 1 && chain->ips[1] < PERF_CONTEXT_MAX &&
	    (chain->ips[0] == PERF_CONTEXT_KERNEL || chain->ips[0] == PERF_CONTEXT_USER)) {
		*ip = chain->ips[1];
		*cpumode = chain->ips[0] == PERF_CONTEXT_KERNEL ? PERF_RECORD_MISC_KERNEL :
								  PERF_RECORD_MISC_USER;
		return true;
	}

	*cpumode = PERF_RECORD_MISC_USER;
	return (attr->sample_type & PERF_SAMPLE_STACK_USER) &&
	       sample->user_regs && sample->user_regs->regs &&
	       !perf_reg_value(ip, sample->user_regs,
			       perf_arch_reg_ip(thread__e_machine(thread, NULL, NULL)));
}

/* Has the task left the function of the sample's IP, @al, before the interrupt? */
enum skid sample__skid(struct perf_sample *sample, const struct addr_location *al)
{
	struct addr_location first;
	enum skid skid;
	u8 cpumode;
	u64 ip;

	if (!first_frame(sample, al->thread, &ip, &cpumode))
		return SKID_NO_CHAIN;
	if (ip == sample->ip)
		return SKID_SAME_FUNCTION;

	addr_location__init(&first);
	thread__find_symbol(al->thread, cpumode, ip, &first);
	if (cpumode != sample->cpumode || first.sym != al->sym ||
	    !RC_CHK_EQUAL(first.map, al->map))
		skid = SKID_OTHER_FUNCTION;
	else
		skid = al->sym ? SKID_SAME_FUNCTION : SKID_NO_SYMBOL;
	addr_location__exit(&first);
	return skid;
}
