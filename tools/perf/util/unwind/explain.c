// SPDX-License-Identifier: GPL-2.0
/*
 * Work out why a chain ends.
 *
 * An unwinder only knows the symptom, such as a read outside the stack dump.
 * The same symptom has several causes with different cures, and a chain that
 * has gone astray shows symptoms at random. A wrong reason sends the user the
 * wrong way, so a cause is only named where there is evidence for it.
 */
#include <elf.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#include <linux/kernel.h>

#include "chain.h"
#include "dso.h"
#include "file.h"
#include "map.h"
#include "maps.h"
#include "path.h"
#include "util/perf_regs.h"
#include "precise.h"
#include "reason.h"
#include "runtime.h"
#include "sample.h"
#include "symbol.h"
#include "thread.h"
#include "x86.h"
#include "../../../arch/x86/include/uapi/asm/perf_regs.h"

/* The largest of any ABI, which is 64-bit PowerPC's. */
#define RED_ZONE_MAX		512
/* For an SP in no map: data mappings were not recorded, or the stack is just growing. */
#define STACK_SIZE_GUESS	(1024 * 1024)

static const char *symbol_name(const struct unwind_frame *frame, u64 offset)
{
	struct map *map = unwind_frame__map(frame);
	struct symbol *sym = NULL;

	if (map)
		sym = map__find_symbol(map, map__map_ip(map, frame->ip + offset));
	return sym ? sym->name : "";
}

/*
 * Halfway through execve(), the task has the registers of the old program and
 * the memory of the new one. The old maps are gone by then, or about to go.
 * Older kernels also report the registers of a task that has no memory left.
 */
static bool in_exec_or_exit(const struct unwind_chain *chain)
{
	const struct perf_sample *sample = chain->sample;
	const char *name;

	if (sample->cpumode != PERF_RECORD_MISC_KERNEL || sample->user_stack.size)
		return false;
	if (!chain->trace.nr)
		return true;

	name = symbol_name(&chain->trace.frames[0], 0);
	return strstr(name, "execve") || !strcasecmp(name, "_exit") || !strcmp(name, "__GI__exit");
}

static bool is_trampoline(const struct unwind_frame *frame)
{
	return frame->code.file && unwind_x86__is_trampoline(frame->code.file, frame->code.addr);
}

/* Is frame @i a word from the stack that only happens to point into code? */
static bool is_stray(const struct unwind_trace *trace, int i)
{
	const struct unwind_frame *frame = &trace->frames[i];

	return i && frame->code.file &&
	       unwind_x86__no_call_before(frame->code.file, frame->code.addr + 1) &&
	       !is_trampoline(frame) && !is_trampoline(frame - 1);
}

/* There is no CFI for @frame, or not even a file. */
static enum unwind_reason explain_no_cfi(const struct unwind_frame *frame)
{
	struct map *map = unwind_frame__map(frame);
	struct dso *dso = map ? map__dso(map) : NULL;
	char path[PATH_MAX];

	if (!dso)
		return UNWIND_REASON_UNKNOWN;
	if (frame->code.generated)
		return UNWIND_REASON_JIT;
	if (frame->code.file)
		return UNWIND_REASON_NO_CFI;
	if (frame->code.has_changed)
		return UNWIND_REASON_NO_BINARY;

	/* The right file is there, but the address is not in its code. */
	if (dso__has_build_id(dso))
		return map__unwind_file(map) ? UNWIND_REASON_UNKNOWN : UNWIND_REASON_NO_BINARY;

	/* It may never have been ELF. */
	__symbol__join_symfs(path, sizeof(path), dso__long_name(dso));
	return is_regular_file(path) ? UNWIND_REASON_UNKNOWN : UNWIND_REASON_NO_BINARY;
}

/*
 * In an NMI that has interrupted the kernel, x86 may report -1 for the user's
 * %rbx and %r12 to %r15. A frame that is based on one of them is next to 0.
 */
static bool missed_for_placeholder(const struct unwind_chain *chain)
{
	u64 bx, addr = chain->trace.missed + STACK_SIZE_GUESS;

	if (chain->e_machine == EM_386)
		addr = (u32)addr;
	else if (chain->e_machine != EM_X86_64)
		return false;

	return addr < 2 * STACK_SIZE_GUESS &&
	       !perf_reg_value(&bx, chain->sample->user_regs, PERF_REG_X86_BX) && bx == -1ULL;
}

static enum unwind_reason explain_missed_read(const struct unwind_chain *chain)
{
	struct perf_sample *sample = chain->sample;
	const struct stack_dump *dump = &sample->user_stack;
	enum unwind_reason reason = UNWIND_REASON_UNKNOWN;
	struct maps *maps = thread__maps(chain->thread);
	struct map *stack, *target;
	u64 sp = chain->sp, addr = chain->trace.missed;

	if (!dump->capacity)
		return UNWIND_REASON_UNKNOWN;
	if (chain->nr_beyond && addr - UNWIND_BEYOND(0) < UNWIND_BEYOND(0))
		addr = chain->beyond_fp;

	if (missed_for_placeholder(chain))
		return UNWIND_REASON_NO_REGISTER;

	if (addr < sp && sp - addr <= RED_ZONE_MAX) {
		/* Only a leaf has anything there, whichever frame came to need it. */
		sample->unwind.ip = chain->trace.frames[0].ip;
		return UNWIND_REASON_BELOW_SP;
	}

	stack = maps__find(maps, sp);
	target = maps__find(maps, addr);

	if (addr >= sp && (stack ? addr < map__end(stack) : addr - sp < STACK_SIZE_GUESS)) {
		reason = dump->size < dump->capacity ? UNWIND_REASON_ABSENT_PAGE :
						       UNWIND_REASON_DUMP_FULL;
	} else if (stack && target && (map__prot(target) & PROT_WRITE)) {
		reason = UNWIND_REASON_OTHER_STACK;
	}

	map__put(stack);
	map__put(target);
	return reason;
}

/* The C library rarely has frame pointers, so that its start-up code ends the kernel's chain. */
static bool is_whole_beyond_dump(const struct unwind_chain *chain)
{
	const struct unwind_trace *trace = &chain->trace;

	if (!chain->nr_beyond || trace->end != UNWIND_END_ABOVE_DUMP ||
	    (trace->missed < chain->beyond_fp && trace->missed < UNWIND_BEYOND(0)))
		return false;

	return unwind_frame__is_start_up(unwind_trace__last(trace)) ||
	       (trace->nr > 1 && unwind_frame__is_start_up(unwind_trace__last(trace) - 1));
}

static bool is_planted(const struct unwind_trace *trace)
{
	const struct unwind_frame *last = unwind_trace__last(trace);

	return is_stray(trace, trace->nr - 1) && *symbol_name(last, 1) &&
	       strcmp(symbol_name(last, 0), symbol_name(last, 1));
}

/* Is the dump of another stack than the one that the thread was started on? */
static bool is_on_other_stack(const struct unwind_chain *chain)
{
	struct thread *thread = chain->thread;
	struct map *stack = maps__find(thread__maps(thread), chain->sp);
	const struct unwind_trace *trace = &chain->trace;
	u64 own = thread__own_stack(thread);
	bool other;

	if (!stack)
		return false;

	if (thread__pid(thread) == thread__tid(thread) && !own)
		other = strcmp(dso__short_name(map__dso(stack)), "[stack]");
	else if (own)
		other = own < map__start(stack) || own >= map__end(stack);
	else	/* Whoever makes a stack puts a zero at its bottom, or a function's address. */
		other = trace->end == UNWIND_END_BAD_ADDRESS ? !trace->missed : is_planted(trace);
	map__put(stack);
	return other;
}

static enum unwind_reason explain_end(const struct unwind_chain *chain)
{
	const struct unwind_trace *trace = &chain->trace;
	enum unwind_reason reason;

	switch (trace->end) {
	case UNWIND_END_NO_FILE:
	case UNWIND_END_NO_CFI:
		reason = explain_no_cfi(unwind_trace__last(trace));

		/* A frame pointer that points into the rest of the stack is likely one. */
		if (reason == UNWIND_REASON_JIT && trace->missed &&
		    explain_missed_read(chain) == UNWIND_REASON_DUMP_FULL &&
		    (!(thread__runtimes(chain->thread) & UNWIND_RUNTIME_HOTSPOT) ||
		     trace->nr_guessed > 1))
			return UNWIND_REASON_DUMP_FULL;
		return reason;
	case UNWIND_END_NO_REGISTER:
		return UNWIND_REASON_NO_REGISTER;
	case UNWIND_END_BELOW_DUMP:
	case UNWIND_END_ABOVE_DUMP:
		return explain_missed_read(chain);
	case UNWIND_END_OTHER_STACK:
		return UNWIND_REASON_OTHER_STACK;
	case UNWIND_END_STALE:
		return UNWIND_REASON_STALE_REGS;
	case UNWIND_END_BAD_ADDRESS:
	case UNWIND_END_MAX_STACK:
	case UNWIND_END_ROOT:
	case UNWIND_END_UNKNOWN:
	default:
		return UNWIND_REASON_UNKNOWN;
	}
}

static enum unwind_reason explain(const struct unwind_chain *chain)
{
	const struct unwind_trace *trace = &chain->trace;
	/* The last frame that was found without a guess. */
	int sure = trace->nr - trace->nr_guessed - 1;
	bool complete = trace->end == UNWIND_END_ROOT;
	enum unwind_reason reason;

	chain->sample->unwind.ip = 0;
	if (complete && !thread__own_stack(chain->thread) && !chain->nr_beyond &&
	    thread__pid(chain->thread) != thread__tid(chain->thread))
		thread__set_own_stack(chain->thread, chain->sp);
	complete |= is_whole_beyond_dump(chain);
	if (complete) {
		/* The guess may have skipped a caller, so say where it was made. */
		if (trace->nr_guessed)
			chain->sample->unwind.ip = trace->frames[sure].ip;
		return UNWIND_REASON_COMPLETE;
	}
	if (in_exec_or_exit(chain))
		return UNWIND_REASON_NO_USER_REGS;
	if (!trace->nr)
		return UNWIND_REASON_UNKNOWN;

	chain->sample->unwind.ip = unwind_trace__last(trace)->ip;
	if (trace->end == UNWIND_END_MAX_STACK)
		return UNWIND_REASON_MAX_STACK;
	if (chain->sample->unwind.is_cut)
		return UNWIND_REASON_BEHIND;

	reason = explain_end(chain);

	if (is_stray(trace, trace->nr - 1)) {
		/* makecontext() plants this return address at the bottom of a stack. */
		if (!strcmp(symbol_name(unwind_trace__last(trace), 1), "__start_context"))
			return UNWIND_REASON_OTHER_STACK;
		reason = UNWIND_REASON_UNKNOWN;
	}

	/* At the bottom of a coroutine's stack there is nothing, or a few lines of assembly. */
	if ((reason == UNWIND_REASON_UNKNOWN ||
	     (reason == UNWIND_REASON_NO_CFI && trace->nr > 1)) && is_on_other_stack(chain))
		return UNWIND_REASON_OTHER_STACK;

	/* A guess that led nowhere: the trouble is the code that it took a guess to leave. */
	if (trace->nr_guessed && !is_stray(trace, sure) &&
	    (reason == UNWIND_REASON_UNKNOWN || reason == UNWIND_REASON_OTHER_STACK ||
	     reason == UNWIND_REASON_BELOW_SP || reason == UNWIND_REASON_NO_REGISTER)) {
		chain->sample->unwind.ip = trace->frames[sure].ip;
		return explain_no_cfi(&trace->frames[sure]);
	}
	return reason;
}

static bool has_trampoline(const struct unwind_trace *trace)
{
	for (int i = 0; i < trace->nr; i++) {
		if (is_trampoline(&trace->frames[i]))
			return true;
	}
	return false;
}

static bool sp_is_mapped(const struct unwind_chain *chain)
{
	struct map *map = maps__find(thread__maps(chain->thread), chain->sp);

	map__put(map);
	return map;
}

/* Can registers from another instant have made it look like @reason? */
static bool fits_stale_regs(const struct unwind_chain *chain, enum unwind_reason reason)
{
	const struct perf_sample *sample = chain->sample;
	const struct unwind_trace *trace = &chain->trace;

	if (reason == UNWIND_REASON_OTHER_STACK && is_on_other_stack(chain))
		return false;

	/* A word that is taken for a frame pointer can point anywhere. */
	if (reason == UNWIND_REASON_OTHER_STACK)
		return trace->end != UNWIND_END_NO_CFI && !has_trampoline(trace);

	/* The IP is the record's, and SP is a scratch register of kernel entry code. */
	if (reason == UNWIND_REASON_ABSENT_PAGE)
		return sample->cpumode == PERF_RECORD_MISC_USER && !sample->user_stack.size &&
		       !sp_is_mapped(chain);

	/* Most of the words that are read instead are no return addresses at all. */
	return reason == UNWIND_REASON_UNKNOWN && trace->nr;
}

/* Fill in the unwind status of the chain's sample. */
void unwind_chain__explain(const struct unwind_chain *chain)
{
	struct perf_sample *sample = chain->sample;
	enum unwind_reason reason = explain(chain);

	/* Most such samples do unwind, or fail for the same reasons as others. */
	if (sample__regs_may_be_stale(sample, chain->thread) && fits_stale_regs(chain, reason)) {
		reason = UNWIND_REASON_STALE_REGS;
		sample->unwind.ip = chain->trace.frames[0].ip;
	}
	sample->unwind.reason = reason;

	for (int i = 0; i < chain->trace.nr; i++)
		sample->unwind.in_generated |= chain->trace.frames[i].code.generated;
}
