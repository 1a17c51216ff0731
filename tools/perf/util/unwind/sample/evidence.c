// SPDX-License-Identifier: GPL-2.0
/*
 * Gather what no single sample can prove: how the kernel fills in precise samples, how
 * late an event's interrupts come, and which stack is a thread's own.
 */
#include <errno.h>

#include <api/fs/fs.h>
#include <linux/bitfield.h>
#include <linux/string.h>

#include "env.h"
#include "evsel.h"
#include "machine.h"
#include "maps.h"
#include "sample.h"
#include "thread.h"
#include "unwind/sample/recorded.h"
#include "unwind/sample/stages.h"

/* A thread's own stack is looked for in its first samples, and then in one of so many. */
#define FIRST_SAMPLES	64
#define LATER_SAMPLES	16

static void learn_about_pmu(const struct unwind_sample *us, struct unwind_machine *machine)
{
	struct perf_env *env = evsel__env(us->sample->evsel);
	const char *cpuid = NULL, *name = NULL;
	char *own = NULL;
	size_t size;

	/* Until its header is written, a recording does not say. */
	if (machine->is_recording) {
		cpuid = perf_env__cpuid(maps__machine(thread__maps(us->thread))->env);
		if (!sysfs__read_str("bus/event_source/devices/cpu/caps/pmu_name", &own, &size))
			name = strim(own);
	} else if (env) {
		cpuid = env->cpuid;
		name = perf_env__find_pmu_cap(env, "cpu", "pmu_name");
	}
	machine->knows_pmu = true;
	machine->record_is_small = us->arch->kernel->record_is_small(cpuid ?: "", name ?: "");
	machine->is_always_late = us->arch->kernel->is_always_late(cpuid ?: "");
	free(own);
}

static void learn_about_kernel(const struct unwind_sample *us, struct unwind_machine *machine)
{
	enum regs_source source = unwind_sample__regs_source(us);
	u64 entry = unwind_sample__syscall_entry(us);

	if (us->arch && !machine->knows_pmu)
		learn_about_pmu(us, machine);

	if (us->notes.is_stored)
		source = FIELD_GET(STORED_REGS_SOURCE, us->notes.stored[STORED_STATUS]);
	if (source > machine->regs_source)
		machine->regs_source = source;

	/* The lowest address that user mode has been seen to go to is that of system calls. */
	if (entry && (!machine->syscall_entry || entry < machine->syscall_entry))
		machine->syscall_entry = entry;
}

/* This is for a sample in user mode, with a chain that the kernel has found. */
static void learn_from_chain(struct unwind_sample *us, const struct unwind_instants *at,
			     struct unwind_event *event)
{
	u64 behind = 0;

	/* Without kernel frames, an interrupt at the sampled IP may be early or a lap late. */
	if (at->interrupted == at->sampled && !ip_callchain__kernel_ip(us->sample->callchain))
		return;

	us->arch->count_skid(&us->task, at, &event->user_skid);

	if (at->may_be_in_kernel && !unwind_sample__has_lbr(us) &&
	    !us->evsel->core.attr.defer_callchain && !unwind_skid__is_long(&event->user_skid))
		behind = us->arch->behind_syscall(&us->task, at->sampled);
	event->entry_is_stale |= behind && behind != at->interrupted;
}

static void learn_about_skid(struct unwind_sample *us, struct unwind_event *event)
{
	struct unwind_kernel_step step;
	struct unwind_instants at;

	if (unwind_sample__instants(us, &at)) {
		us->arch->count_skid(&us->task, &at, &event->user_skid);
		if (at.regs == UNWIND_REGS_RECORD && !us->notes.nr_fp_chain)
			unwind_sample__credit_skid(us, &at, &event->user_skid);
	} else if (unwind_sample__chain_instants(us, &at)) {
		learn_from_chain(us, &at, event);
	} else if (unwind_sample__kernel_step(us, &step)) {
		if (step.is_next || step.is_call)
			event->kernel_skid.near++;
		else
			event->kernel_skid.far++;
	}
}

static bool has_dump(const struct unwind_sample *us)
{
	return evsel__has_dumps(us->evsel) && !us->notes.is_stored && us->sample->user_regs &&
	       us->sample->user_regs->regs;
}

/* Add the sample to the evidence, and give it a copy. Return 0 or -ENOMEM. */
int unwind_sample__gather(struct unwind_sample *us)
{
	struct machine *owner = maps__machine(thread__maps(us->thread));
	struct unwind_machine *machine = findnew_unwind(owner);
	struct unwind_event *event = findnew_unwind(us->sample->evsel);
	struct unwind_thread *thread = thread__findnew_unwind(us->thread);

	if (!machine || !event || !thread)
		return -ENOMEM;

	thread->nr_dumps += has_dump(us);
	us->known.thread = *thread;

	/* Which IP is the interrupt's depends on the kernel, so that comes before the skid. */
	if (us->is_precise)
		learn_about_kernel(us, machine);
	us->known.machine = *machine;

	if (us->is_precise && !us->notes.is_stored)
		learn_about_skid(us, event);
	us->known.event = *event;
	return 0;
}

/* The main thread's stack has a name. Any other's is the one on which a chain is complete. */
bool unwind_sample__may_show_own_stack(const struct unwind_sample *us)
{
	const struct unwind_thread *thread = &us->known.thread;

	return IS_BUILTIN(HAVE_DWARF_UNWIND_SUPPORT) && !thread->own_stack &&
	       thread__pid(us->thread) != thread__tid(us->thread) && has_dump(us) &&
	       (thread->nr_dumps <= FIRST_SAMPLES || !(thread->nr_dumps % LATER_SAMPLES));
}

/* The sample has been unwound. Frames beyond its dump may be on any stack. */
void unwind_sample__learn_own_stack(const struct unwind_sample *us)
{
	if (us->chain.end == UNWIND_END_ROOT && !us->nr_beyond)
		thread__unwind(us->thread)->own_stack = us->sp;
}
