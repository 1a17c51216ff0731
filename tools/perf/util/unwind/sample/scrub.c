// SPDX-License-Identifier: GPL-2.0
/*
 * Unwinding needs return addresses and pointers into the stack. Everything else in the
 * registers and the stack is the program's data, and becomes 0 in a dump that is kept.
 */
#include "unwind/sample/stages.h"

#include <string.h>
#include <sys/mman.h>

#include <linux/kernel.h>

#include "map.h"
#include "maps.h"
#include "sample.h"
#include "thread.h"
#include "util/perf_regs.h"

/* A return address can be right behind the end of a map. */
static bool is_code(const struct unwind_sample *us, u64 word)
{
	struct map *map = word ? maps__find(thread__maps(us->thread), word - 1) : NULL;
	bool is_code = map && (map__prot(map) & PROT_EXEC);

	map__put(map);
	return is_code;
}

static u64 scrub(const struct unwind_sample *us, u64 word)
{
	u64 end = max(us->sp + us->sample->user_stack.size, us->stack ? map__end(us->stack) : 0);

	return (word >= us->sp && word <= end) || is_code(us, word) ? word : 0;
}

/* These two write to @out, and return how many words. */
size_t unwind_sample__scrub_regs(const struct unwind_sample *us, u64 *out)
{
	const struct regs_dump *regs = us->sample->user_regs;
	size_t nr = 0;

	for (u64 mask = regs->mask; mask; mask &= mask - 1, nr++) {
		u64 reg = __builtin_ctzll(mask);

		if (reg == perf_arch_reg_ip(us->e_machine))
			out[nr] = regs->regs[nr];
		else if (us->arch && reg == us->arch->kernel->flags_reg)
			out[nr] = regs->regs[nr] & us->arch->kernel->exact_flag;
		else
			out[nr] = scrub(us, regs->regs[nr]);
	}
	return nr;
}

size_t unwind_sample__scrub_dump(const struct unwind_sample *us, u64 *out)
{
	size_t size = us->sample->user_regs->abi & PERF_SAMPLE_REGS_ABI_32 ? 4 : 8;
	const struct stack_dump *dump = &us->sample->user_stack;
	size_t nr = DIV_ROUND_UP(dump->size, sizeof(u64));

	memset(out, 0, nr * sizeof(u64));
	for (size_t at = -us->sp % size; at + size <= dump->size; at += size) {
		union { u32 w; u64 d; } word;

		memcpy(&word, dump->data + at, size);
		if (scrub(us, size == sizeof(u32) ? word.w : word.d))
			memcpy((char *)out + at, &word, size);
	}
	return nr;
}

/* The kernel follows whatever it takes for a frame pointer. Return how far that finds code. */
size_t unwind_sample__scrub_fp_chain(const struct unwind_sample *us)
{
	const struct unwind_notes *notes = &us->notes;
	size_t nr = !!notes->nr_fp_chain;

	while (nr < notes->nr_fp_chain && is_code(us, notes->fp_chain[nr]))
		nr++;
	return nr;
}
