// SPDX-License-Identifier: GPL-2.0
/*
 * Work out why a chain ends.
 *
 * An unwinder only knows the symptom, such as a read outside the stack dump.
 * The same symptom has several causes with different cures, and a chain that
 * has gone astray shows symptoms at random. A wrong reason sends the user the
 * wrong way, so a cause is only named where there is evidence for it.
 */
#include <string.h>
#include <sys/mman.h>

#include "dso.h"
#include "map.h"
#include "maps.h"
#include "sample.h"
#include "thread.h"
#include "unwind/sample/recorded.h"
#include "unwind/sample/stages.h"
#include "util/perf_regs.h"

/* The largest of any ABI, which is 64-bit PowerPC's. */
#define RED_ZONE_MAX		512
/* For an SP in no map: data mappings were not recorded, or the stack is just growing. */
#define STACK_SIZE_GUESS	(1024 * 1024)
#define USUAL_ARGUMENTS		(16 * 1024)

/*
 * Halfway through execve(), the task has the registers of the old program and
 * the memory of the new one. The old maps are gone by then, or about to go.
 * Older kernels also report the registers of a task that has no memory left.
 */
static bool in_exec_or_exit(const struct unwind_sample *us)
{
	const struct perf_sample *sample = us->sample;
	const char *name;

	if (sample->cpumode != PERF_RECORD_MISC_KERNEL || sample->user_stack.size)
		return false;
	if (!us->chain.nr)
		return true;

	name = unwind_frame__name(&us->chain.frames[0], 0);
	return strstr(name, "execve") || !strcasecmp(name, "_exit") || !strcmp(name, "__GI__exit");
}

/* There is no CFI for @frame, or not even a file. */
static enum unwind_reason explain_no_cfi(const struct unwind_frame *frame)
{
	struct map *map = unwind_frame__map(frame);
	struct dso *dso = map ? map__dso(map) : NULL;
	const struct dso_file *file;

	if (!dso)
		return UNWIND_REASON_UNKNOWN;
	if (frame->code.is_probe)
		return UNWIND_REASON_PROBE;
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
	file = dso__data(dso)->unwind_file;
	return file && file->exists ? UNWIND_REASON_UNKNOWN : UNWIND_REASON_NO_BINARY;
}

/*
 * In an NMI that has interrupted the kernel, x86 may report -1 for the user's
 * %rbx and %r12 to %r15. A frame that is based on one of them is next to 0.
 */
static bool missed_for_placeholder(const struct unwind_sample *us)
{
	u64 val, addr = us->chain.missed + STACK_SIZE_GUESS;

	if (us->arch && us->arch->word_size == sizeof(u32))
		addr = (u32)addr;

	return us->arch && addr < 2 * STACK_SIZE_GUESS &&
	       !perf_reg_value(&val, us->sample->user_regs, us->arch->kernel->unsaved_reg) &&
	       val == -1ULL;
}

static enum unwind_reason explain_missed_read(const struct unwind_sample *us)
{
	const struct stack_dump *dump = &us->sample->user_stack;
	enum unwind_reason reason = UNWIND_REASON_UNKNOWN;
	struct map *stack = us->stack, *target;
	u64 sp = us->sp, addr = us->chain.missed;

	if (!dump->capacity)
		return UNWIND_REASON_UNKNOWN;
	if (us->nr_beyond && addr - UNWIND_BEYOND(0) < UNWIND_BEYOND(0))
		addr = us->beyond_fp;

	if (missed_for_placeholder(us))
		return UNWIND_REASON_NO_REGISTER;

	if (addr < sp && sp - addr <= RED_ZONE_MAX)
		return UNWIND_REASON_BELOW_SP;

	target = maps__find(thread__maps(us->thread), addr);
	if (addr >= sp && (stack ? addr < map__end(stack) : addr - sp < STACK_SIZE_GUESS)) {
		reason = dump->size < dump->capacity ? UNWIND_REASON_ABSENT_PAGE :
						       UNWIND_REASON_DUMP_FULL;
	} else if (stack && target && (map__prot(target) & PROT_WRITE)) {
		reason = UNWIND_REASON_OTHER_STACK;
	}

	map__put(target);
	return reason;
}

/* The C library rarely has frame pointers, so that its start-up code ends the kernel's chain. */
static bool is_whole_beyond_dump(const struct unwind_sample *us)
{
	const struct unwind_chain *chain = &us->chain;

	if (!us->nr_beyond || chain->end != UNWIND_END_ABOVE_DUMP ||
	    (chain->missed < us->beyond_fp && chain->missed < UNWIND_BEYOND(0)))
		return false;

	return unwind_frame__is_start_up(unwind_chain__last(chain)) ||
	       (chain->nr > 1 && unwind_frame__is_start_up(unwind_chain__last(chain) - 1));
}

static bool is_planted(const struct unwind_chain *chain)
{
	const struct unwind_frame *last = unwind_chain__last(chain);

	return unwind_chain__is_stray(chain, chain->nr - 1) && *unwind_frame__name(last, 1) &&
	       strcmp(unwind_frame__name(last, 0), unwind_frame__name(last, 1));
}

/* Is the dump of another stack than the one that the thread was started on? */
static bool is_on_other_stack(const struct unwind_sample *us)
{
	struct thread *thread = us->thread;
	struct map *stack = us->stack;
	const struct unwind_chain *chain = &us->chain;
	u64 own = us->known.thread.own_stack;

	if (!stack)
		return false;

	if (thread__pid(thread) == thread__tid(thread) && !own)
		return strcmp(dso__short_name(map__dso(stack)), "[stack]");
	if (own)
		return own < map__start(stack) || own >= map__end(stack);

	/* Whoever makes a stack puts a zero at its bottom, or a function's address. */
	return chain->end == UNWIND_END_BAD_ADDRESS ? !chain->missed : is_planted(chain);
}

static enum unwind_reason explain_end(const struct unwind_sample *us)
{
	const struct unwind_chain *chain = &us->chain;
	enum unwind_reason reason;

	switch (chain->end) {
	case UNWIND_END_NO_FILE:
	case UNWIND_END_NO_CFI:
		reason = explain_no_cfi(unwind_chain__last(chain));

		/* A frame pointer that points into the rest of the stack is likely one. */
		if (reason == UNWIND_REASON_JIT && chain->missed &&
		    explain_missed_read(us) == UNWIND_REASON_DUMP_FULL &&
		    (!(thread__runtimes(us->thread) & UNWIND_RUNTIME_HOTSPOT) ||
		     (chain->nr > 2 && unwind_chain__last(chain)[-2].code.generated)))
			return UNWIND_REASON_DUMP_FULL;
		return reason;
	case UNWIND_END_NO_REGISTER:
		return UNWIND_REASON_NO_REGISTER;
	case UNWIND_END_BELOW_DUMP:
	case UNWIND_END_ABOVE_DUMP:
		return explain_missed_read(us);
	case UNWIND_END_OTHER_STACK:
		return UNWIND_REASON_OTHER_STACK;
	case UNWIND_END_STALE:
		return UNWIND_REASON_STALE_REGS;
	case UNWIND_END_BAD_ADDRESS:
	case UNWIND_END_BAD_CALL:
	case UNWIND_END_MAX_STACK:
	case UNWIND_END_ROOT:
	case UNWIND_END_UNKNOWN:
	default:
		return UNWIND_REASON_UNKNOWN;
	}
}

/* Return the reason, and in @ip the frame that it is about. */
static enum unwind_reason explain(const struct unwind_sample *us, u64 *ip)
{
	const struct unwind_chain *chain = &us->chain;
	/* The last frame that was found without a guess. */
	int sure = chain->nr - chain->nr_guessed - 1;
	enum unwind_reason reason;

	if (chain->end == UNWIND_END_ROOT || is_whole_beyond_dump(us)) {
		if (!chain->nr_guessed)
			return UNWIND_REASON_COMPLETE;

		*ip = chain->frames[sure].ip;
		return UNWIND_REASON_GAP;
	}
	if (in_exec_or_exit(us))
		return UNWIND_REASON_NO_USER_REGS;
	if (!chain->nr)
		return UNWIND_REASON_UNKNOWN;

	*ip = unwind_chain__last(chain)->ip;
	if (chain->end == UNWIND_END_MAX_STACK)
		return UNWIND_REASON_MAX_STACK;
	if (us->notes.is_cut)
		return UNWIND_REASON_BEHIND;

	reason = explain_end(us);

	/* Only a leaf has anything there, whichever frame came to need it. */
	if (reason == UNWIND_REASON_BELOW_SP)
		*ip = chain->frames[0].ip;

	if (reason != UNWIND_REASON_JIT && unwind_chain__is_stray(chain, chain->nr - 1)) {
		/* makecontext() plants this return address at the bottom of a stack. */
		if (!strcmp(unwind_frame__name(unwind_chain__last(chain), 1), "__start_context"))
			return UNWIND_REASON_OTHER_STACK;
		reason = UNWIND_REASON_UNKNOWN;
	}

	/* At the bottom of a coroutine's stack there is nothing, or a few lines of assembly. */
	if ((reason == UNWIND_REASON_UNKNOWN ||
	     (reason == UNWIND_REASON_NO_CFI && chain->nr > 1)) && is_on_other_stack(us))
		return UNWIND_REASON_OTHER_STACK;

	/* A guess that led nowhere: the trouble is the code that it took a guess to leave. */
	if (chain->nr_guessed && !unwind_chain__is_stray(chain, sure) &&
	    (reason == UNWIND_REASON_UNKNOWN || reason == UNWIND_REASON_OTHER_STACK ||
	     reason == UNWIND_REASON_BELOW_SP || reason == UNWIND_REASON_NO_REGISTER)) {
		*ip = chain->frames[sure].ip;
		return explain_no_cfi(&chain->frames[sure]);
	}
	return reason;
}

static bool has_trampoline(const struct unwind_chain *chain)
{
	for (int i = 0; i < chain->nr; i++) {
		if (unwind_frame__is_trampoline(&chain->frames[i]))
			return true;
	}
	return false;
}

/* Can registers from another instant have made it look like @reason? */
static bool fits_stale_regs(const struct unwind_sample *us, enum unwind_reason reason)
{
	const struct perf_sample *sample = us->sample;
	const struct unwind_chain *chain = &us->chain;

	if (reason == UNWIND_REASON_OTHER_STACK && is_on_other_stack(us))
		return false;

	/* A word that is taken for a frame pointer can point anywhere. */
	if (reason == UNWIND_REASON_OTHER_STACK)
		return chain->end != UNWIND_END_NO_CFI && !has_trampoline(chain);

	/* The IP is the record's, and SP is a scratch register of kernel entry code. */
	if (reason == UNWIND_REASON_ABSENT_PAGE)
		return sample->cpumode == PERF_RECORD_MISC_USER && !sample->user_stack.size &&
		       !us->stack;

	/* Most of the words that are read instead are no return addresses at all. */
	return reason == UNWIND_REASON_UNKNOWN && chain->nr;
}

/* How deep the stack is cannot be known, but it does not go beyond its map. */
static u64 stack_limit(const struct unwind_sample *us)
{
	u64 limit = us->stack ? map__end(us->stack) - us->sp : 4U * us->sample->user_stack.capacity;

	if (us->chain.missed - us->sp >= DUMP_SIZE_MAX && us->chain.missed < UNWIND_BEYOND(0))
		return UNWIND_TOO_DEEP;

	/* The main thread's has only the arguments and the environment above its root. */
	if (us->stack && limit > DUMP_SIZE_MAX + USUAL_ARGUMENTS &&
	    !strcmp(dso__short_name(map__dso(us->stack)), "[stack]"))
		return UNWIND_TOO_DEEP;
	return min_t(u64, limit, UNWIND_TOO_DEEP - STORED_PAGE_SIZE);
}

/* A frame that may be at any of several calls claims none of them. */
static void move_to_start(struct unwind_frame *frame)
{
	frame->ip -= frame->code.addr - unwind_code__function(&frame->code) - 1;
}

/* The dump has been walked. Say in the result what has come of it. */
void unwind_sample__explain(struct unwind_sample *us)
{
	const struct unwind_chain *chain = &us->chain;
	struct unwind_result *result = &us->result;

	if (chain->end != UNWIND_END_ROOT && us->sp && !us->stack)
		us->stack = maps__find(thread__maps(us->thread), us->sp);

	result->was_live = us->known.machine.is_recording;
	result->had_fp_chain = us->notes.nr_fp_chain;
	if (result->reason != UNWIND_REASON_NONE)
		return;

	result->reason = explain(us, &result->ip);

	/* Most such samples do unwind, or fail for the same reasons as others. */
	if (unwind_sample__regs_may_be_stale(us) && fits_stale_regs(us, result->reason)) {
		result->reason = UNWIND_REASON_STALE_REGS;
		result->ip = chain->nr ? chain->frames[0].ip : 0;
	}

	if (result->reason == UNWIND_REASON_DUMP_FULL)
		result->stack_limit = stack_limit(us);
	result->goes_on = chain->end == UNWIND_END_BAD_ADDRESS ||
			  chain->end == UNWIND_END_MAX_STACK;
	for (int i = 0; i < chain->nr; i++)
		result->in_generated |= chain->frames[i].code.generated;
	if (chain->nr > 1 && chain->frames[1].is_vague)
		move_to_start(&chain->frames[1]);
}
