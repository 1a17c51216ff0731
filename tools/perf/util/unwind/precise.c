// SPDX-License-Identifier: GPL-2.0
/* Compare the two instants of a precise sample. */
#include "precise.h"

#include <elf.h>
#include <fnmatch.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>

#include "addr_location.h"
#include "env.h"
#include "event.h"
#include "evsel.h"
#include "machine.h"
#include "map.h"
#include "maps.h"
#include "notes.h"
#include "util/perf_regs.h"
#include "sample.h"
#include "stored.h"
#include "symbol.h"
#include "thread.h"
#include "unwind.h"
#include "../../../arch/x86/include/uapi/asm/perf_regs.h"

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

/* Where the chain starts as it was recorded. */
bool sample__first_frame(struct perf_sample *sample, struct thread *thread, u64 *ip, u8 *cpumode)
{
	const struct perf_event_attr *attr = &sample->evsel->core.attr;
	const struct ip_callchain *chain = sample->callchain;

	if (sample->unwind.is_stored) {
		*ip = sample->unwind.stored[STORED_FIRST_IP];
		*cpumode = sample->unwind.stored[STORED_STATUS] & STORED_FIRST_IN_KERNEL ?
			   PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
		return *ip;
	}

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
	if (sample->unwind.nr_fp_chain) {
		*ip = sample->unwind.fp_chain[0];
		return true;
	}
	return evsel__has_dumps(sample->evsel) &&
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

	if (!sample__first_frame(sample, al->thread, &ip, &cpumode))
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

/*
 * Is this from IBS, or from PEBS before it became adaptive? Those give a sample
 * neither the LBR nor, unless the interrupt's are asked for too, user registers.
 */
void evsel__set_record_size(struct evsel *evsel, const char *cpuid, const char *pmu_name)
{
	static const char * const names[] = {
		"core2", "nehalem", "westmere", "sandybridge", "ivybridge", "haswell", "broadwell",
		"skylake", "knights-landing", "bonnell", "silvermont", "goldmont", "goldmont_plus",
	};

	evsel->record_is_known = true;
	evsel->record_is_small = cpuid && (strstarts(cpuid, "AuthenticAMD") ||
					   strstarts(cpuid, "HygonGenuine"));

	for (size_t i = 0; pmu_name && i < ARRAY_SIZE(names); i++)
		evsel->record_is_small |= !strcmp(pmu_name, names[i]);
}

bool sample__record_is_small(const struct perf_sample *sample)
{
	struct evsel *evsel = sample->evsel;
	struct perf_env *env = evsel->record_is_known ? NULL : evsel__env(evsel);

	if (env)
		evsel__set_record_size(evsel, env->cpuid,
				       perf_env__find_pmu_cap(env, "cpu", "pmu_name"));
	return evsel->record_is_small;
}

static u64 first_kernel_ip(const struct perf_sample *sample)
{
	const struct ip_callchain *chain = sample->callchain;

	return chain && chain->nr > 1 && chain->ips[0] == PERF_CONTEXT_KERNEL ? chain->ips[1] : 0;
}

/*
 * The code for system calls has switched stacks within this many bytes. In the
 * instructions that follow, the kernel reports no registers at all.
 */
#define SYSCALL_GAP_SIZE	0x38
/* With page table isolation, it is near the start of a huge page. */
#define ENTRY_TEXT_ALIGN	0x200000
#define SYSCALL_GAP_MAX_OFFSET	0xc0
/* The code for exceptions and interrupts follows it. */
#define IDT_ENTRY_OFFSET	0x200
#define ENTRY_TEXT_SIZE		0x2000

/* The lowest address that user mode has been seen to go to is that of system calls. */
static void note_entry(const struct perf_sample *sample, struct thread *thread)
{
	struct machine *machine = maps__machine(thread__maps(thread));
	u64 ip = first_kernel_ip(sample);

	if (ip % ENTRY_TEXT_ALIGN < SYSCALL_GAP_MAX_OFFSET &&
	    (!machine->syscall_entry || ip < machine->syscall_entry))
		machine->syscall_entry = ip;
}

/* Describe @sample, which is on x86. Return false if it is to be unwound as it is. */
bool sample__instants(struct perf_sample *sample, struct thread *thread,
		      struct unwind_instants *at)
{
	const struct unwind_status *status = &sample->unwind;
	enum regs_source source;
	bool suspect;
	u64 ip;

	if (sample->cpumode != PERF_RECORD_MISC_USER || !sample->evsel || !sample->ip ||
	    !sample__is_precise(sample) || perf_reg_value(&ip, sample->user_regs, PERF_REG_X86_IP))
		return false;

	suspect = sample__regs_may_be_stale(sample, thread);
	source = user_sample_source(sample);

	*at = (struct unwind_instants){
		.sampled	= sample->ip,
		.exact		= sample->misc & PERF_RECORD_MISC_EXACT_IP,
		.in_kernel	= first_kernel_ip(sample) || status->was_in_kernel,
		.may_be_in_kernel = sample->evsel->core.attr.exclude_callchain_kernel,
		.stale		= source == REGS_SOURCE_RECORD ||
				  (source == REGS_SOURCE_MAYBE_RECORD && suspect),
		.can_judge_skid	= status->nr_fp_chain,
		.want_interrupt	= unwind_from_interrupt,
		.skid		= &sample->evsel->user_skid,
	};

	if (first_kernel_ip(sample))
		note_entry(sample, thread);

	if (!at->stale) {
		at->interrupted = ip;
		at->regs_are_late = true;
	} else if (status->nr_fp_chain && !at->in_kernel) {
		/* In the kernel, the user chain may be that of an earlier entry. */
		at->interrupted = status->fp_chain[0];
		at->regs_are_late = sample__record_is_small(sample) &&
				    !(sample->evsel->core.attr.sample_type & PERF_SAMPLE_REGS_INTR);
	}
	return !at->stale || unwind_repair;
}

/*
 * Until its entry code has saved the user's registers, an unfixed kernel reports those
 * of the previous entry. Is @sample, which may be in the kernel, from such a kernel?
 */
bool sample__entry_may_be_stale(struct perf_sample *sample, struct thread *thread)
{
	return unwind_repair && sample->cpumode == PERF_RECORD_MISC_KERNEL &&
	       sample__regs_may_be_stale(sample, thread) &&
	       maps__machine(thread__maps(thread))->precise_regs_source == REGS_SOURCE_RECORD;
}

static bool is_entry_symbol(struct thread *thread, u64 ip)
{
	static const char * const patterns[] = {
		"entry_SYSCALL_64", "entry_SYSCALL_64_safe_stack", "asm_exc_*", "asm_sysvec_*",
		"asm_common_interrupt", "irq_entries_start", "error_entry", "sync_regs",
	};
	struct addr_location al;
	struct symbol *sym;

	addr_location__init(&al);
	sym = thread__find_symbol(thread, PERF_RECORD_MISC_KERNEL, ip, &al);
	addr_location__exit(&al);

	for (size_t i = 0; sym && i < ARRAY_SIZE(patterns); i++) {
		if (!fnmatch(patterns[i], sym->name, 0))
			return true;
	}
	return false;
}

/* And has the interrupt come in that code? Kernel symbols are often missing. */
bool sample__entry_is_stale(struct perf_sample *sample, struct thread *thread)
{
	const struct ip_callchain *chain = sample->callchain;
	u64 entry = maps__machine(thread__maps(thread))->syscall_entry;
	u64 ip = first_kernel_ip(sample), offset = ip % ENTRY_TEXT_ALIGN;

	/* It makes a call or two at most. */
	if (!ip || chain->nr > 3 || !sample__entry_may_be_stale(sample, thread))
		return false;

	if (chain->nr == 2 && (entry ? ip - entry < SYSCALL_GAP_SIZE :
				       offset < SYSCALL_GAP_MAX_OFFSET))
		return true;

	return (offset >= IDT_ENTRY_OFFSET && offset < ENTRY_TEXT_SIZE &&
		chain->ips[chain->nr - 1] - (ip - offset) < ENTRY_TEXT_SIZE) ||
	       is_entry_symbol(thread, ip);
}
