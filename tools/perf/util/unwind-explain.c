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
#include <linux/string.h>

#include "dso.h"
#include "map.h"
#include "maps.h"
#include "path.h"
#include "perf_regs.h"
#include "sample.h"
#include "symbol.h"
#include "thread.h"
#include "unwind-chain.h"
#include "unwind-file.h"
#include "unwind-reason.h"
#include "../../arch/x86/include/uapi/asm/perf_regs.h"

/* The largest of any ABI, which is 64-bit PowerPC's. */
#define RED_ZONE_MAX		512
/* For an SP in no map: data mappings were not recorded, or the stack is just growing. */
#define STACK_SIZE_GUESS	(1024 * 1024)

static const char *symbol_name(struct map *map, u64 ip)
{
	struct symbol *sym = map ? map__find_symbol(map, map__map_ip(map, ip)) : NULL;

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
	if (!chain->nr)
		return true;

	name = symbol_name(chain->frames[0].map, chain->frames[0].ip);
	return strstr(name, "execve") || !strcasecmp(name, "_exit") || !strcmp(name, "__GI__exit");
}

static bool is_trampoline(const struct unwind_frame *frame)
{
	struct unwind_file *file = map__unwind_file(frame->map);
	u64 addr;

	return file && unwind_file__addr(file, frame->map, frame->ip, &addr) &&
	       unwind_x86__is_trampoline(file, addr);
}

/* Is frame @i a word from the stack that only happens to point into code? */
static bool is_stray(const struct unwind_chain *chain, int i)
{
	const struct unwind_frame *frame = &chain->frames[i];
	struct unwind_file *file = i ? map__unwind_file(frame->map) : NULL;
	u64 addr;

	return file && unwind_file__addr(file, frame->map, frame->ip, &addr) &&
	       unwind_x86__no_call_before(file, addr + 1) &&
	       !is_trampoline(frame) && !is_trampoline(frame - 1);
}

static bool is_jit(struct map *map)
{
	struct dso *dso = map__dso(map);

	return map__mapping_type(map) == MAPPING_TYPE__IDENTITY ||
	       strstarts(dso__short_name(dso), "jitted-") ||
	       (strstarts(dso__long_name(dso), "/memfd:") && !dso__has_build_id(dso));
}

static enum unwind_reason explain_no_file(struct map *map)
{
	struct dso *dso = map ? map__dso(map) : NULL;
	char path[PATH_MAX];

	if (!dso)
		return UNWIND_REASON_UNKNOWN;
	if (is_jit(map))
		return UNWIND_REASON_JIT;

	/* The right file is there, but the address is not in its code. */
	if (dso__has_build_id(dso))
		return map__unwind_file(map) ? UNWIND_REASON_UNKNOWN : UNWIND_REASON_NO_BINARY;

	/* It may have changed, or it may never have been ELF. */
	__symbol__join_symfs(path, sizeof(path), dso__long_name(dso));
	return is_regular_file(path) ? UNWIND_REASON_UNKNOWN : UNWIND_REASON_NO_BINARY;
}

static enum unwind_reason explain_no_cfi(struct map *map)
{
	if (!map__unwind_file(map))
		return explain_no_file(map);

	return is_jit(map) ? UNWIND_REASON_JIT : UNWIND_REASON_NO_CFI;
}

/*
 * In an NMI that has interrupted the kernel, x86 may report -1 for the user's
 * %rbx and %r12 to %r15. A frame that is based on one of them is next to 0.
 */
static bool missed_for_placeholder(const struct unwind_chain *chain)
{
	u64 bx, addr = chain->missed + STACK_SIZE_GUESS;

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
	u64 sp, addr = chain->missed;

	if (!dump->capacity ||
	    perf_reg_value(&sp, sample->user_regs, perf_arch_reg_sp(chain->e_machine)))
		return UNWIND_REASON_UNKNOWN;

	if (missed_for_placeholder(chain))
		return UNWIND_REASON_NO_REGISTER;

	if (addr < sp && sp - addr <= RED_ZONE_MAX) {
		/* Only a leaf has anything there, whichever frame came to need it. */
		sample->unwind.ip = chain->frames[0].ip;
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

static enum unwind_reason explain(const struct unwind_chain *chain)
{
	/* The last frame that was found without a guess. */
	int sure = chain->nr - chain->nr_guessed - 1;
	const struct unwind_frame *last;
	enum unwind_reason reason;

	if (chain->end == UNWIND_END_ROOT) {
		/* The guess may have skipped a caller, so say where it was made. */
		if (chain->nr_guessed)
			chain->sample->unwind.ip = chain->frames[sure].ip;
		return UNWIND_REASON_COMPLETE;
	}
	if (in_exec_or_exit(chain))
		return UNWIND_REASON_NO_USER_REGS;
	if (!chain->nr)
		return UNWIND_REASON_UNKNOWN;

	last = &chain->frames[chain->nr - 1];
	chain->sample->unwind.ip = last->ip;

	switch (chain->end) {
	case UNWIND_END_MAX_STACK:
		return UNWIND_REASON_MAX_STACK;
	case UNWIND_END_NO_FILE:
		reason = explain_no_file(last->map);
		break;
	case UNWIND_END_NO_REGISTER:
		reason = UNWIND_REASON_NO_REGISTER;
		break;
	case UNWIND_END_BELOW_DUMP:
	case UNWIND_END_ABOVE_DUMP:
		reason = explain_missed_read(chain);
		break;
	case UNWIND_END_NO_CFI:
		reason = explain_no_cfi(last->map);
		break;
	case UNWIND_END_BAD_ADDRESS:
	case UNWIND_END_ROOT:
	case UNWIND_END_UNKNOWN:
	default:
		reason = UNWIND_REASON_UNKNOWN;
		break;
	}

	if (is_stray(chain, chain->nr - 1)) {
		/* makecontext() plants this return address at the bottom of a stack. */
		if (!strcmp(symbol_name(last->map, last->ip + 1), "__start_context"))
			return UNWIND_REASON_OTHER_STACK;
		reason = UNWIND_REASON_UNKNOWN;
	}

	/* A guess that led nowhere: the trouble is the code that it took a guess to leave. */
	if (chain->nr_guessed && !is_stray(chain, sure) &&
	    (reason == UNWIND_REASON_UNKNOWN || reason == UNWIND_REASON_OTHER_STACK ||
	     reason == UNWIND_REASON_BELOW_SP)) {
		chain->sample->unwind.ip = chain->frames[sure].ip;
		return explain_no_cfi(chain->frames[sure].map);
	}
	return reason;
}

static bool has_trampoline(const struct unwind_chain *chain)
{
	for (int i = 0; i < chain->nr; i++) {
		if (is_trampoline(&chain->frames[i]))
			return true;
	}
	return false;
}

static bool sp_is_mapped(const struct unwind_chain *chain)
{
	struct map *map = NULL;
	u64 sp;

	if (!perf_reg_value(&sp, chain->sample->user_regs, perf_arch_reg_sp(chain->e_machine)))
		map = maps__find(thread__maps(chain->thread), sp);
	map__put(map);
	return map;
}

/* Can registers from another instant have made it look like @reason? */
static bool fits_stale_regs(const struct unwind_chain *chain, enum unwind_reason reason)
{
	const struct perf_sample *sample = chain->sample;

	/* A word that is taken for a frame pointer can point anywhere. */
	if (reason == UNWIND_REASON_OTHER_STACK)
		return chain->end != UNWIND_END_NO_CFI && !has_trampoline(chain);

	/* The IP is the record's, and SP is a scratch register of kernel entry code. */
	if (reason == UNWIND_REASON_ABSENT_PAGE)
		return sample->cpumode == PERF_RECORD_MISC_USER && !sample->user_stack.size &&
		       !sp_is_mapped(chain);

	/* Most of the words that are read instead are no return addresses at all. */
	return reason == UNWIND_REASON_UNKNOWN && chain->nr;
}

/* Fill in the unwind status of the chain's sample. */
void unwind_chain__explain(const struct unwind_chain *chain)
{
	struct perf_sample *sample = chain->sample;
	enum unwind_reason reason = explain(chain);

	/* Most such samples do unwind, or fail for the same reasons as others. */
	if (sample__regs_may_be_stale(sample, chain->thread) && fits_stale_regs(chain, reason)) {
		reason = UNWIND_REASON_STALE_REGS;
		sample->unwind.ip = chain->frames[0].ip;
	}
	sample->unwind.reason = reason;
}
