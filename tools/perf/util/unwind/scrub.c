// SPDX-License-Identifier: GPL-2.0
/*
 * Unwinding needs return addresses and pointers into the stack. Everything else in the
 * registers and the stack is the program's data, and becomes 0 in a dump that is kept.
 */
#include "scrub.h"

#include <elf.h>
#include <string.h>
#include <sys/mman.h>

#include <linux/kernel.h>

#include "chain.h"
#include "map.h"
#include "maps.h"
#include "util/perf_regs.h"
#include "precise.h"
#include "sample.h"
#include "thread.h"
#include "../../../arch/x86/include/uapi/asm/perf_regs.h"

struct addresses {
	struct maps	*maps;
	u64		stack_start;
	u64		stack_end;
};

static struct addresses find_addresses(const struct unwind_chain *chain)
{
	struct addresses in = {
		thread__maps(chain->thread), chain->sp, chain->sp + chain->sample->user_stack.size
	};
	struct map *stack = maps__find(in.maps, chain->sp);

	if (stack)
		in.stack_end = max(in.stack_end, map__end(stack));
	map__put(stack);
	return in;
}

/* A return address can be right behind the end of a map. */
static bool is_code(const struct addresses *in, u64 word)
{
	struct map *map = word ? maps__find(in->maps, word - 1) : NULL;
	bool is_code = map && (map__prot(map) & PROT_EXEC);

	map__put(map);
	return is_code;
}

static u64 scrub(const struct addresses *in, u64 word)
{
	return (word >= in->stack_start && word <= in->stack_end) || is_code(in, word) ? word : 0;
}

/* These two write to @out, and return how many words. */
size_t unwind_chain__scrub_regs(const struct unwind_chain *chain, u64 *out)
{
	bool is_x86 = chain->e_machine == EM_X86_64 || chain->e_machine == EM_386;
	const struct regs_dump *regs = chain->sample->user_regs;
	struct addresses in = find_addresses(chain);
	size_t nr = 0;

	for (u64 mask = regs->mask; mask; mask &= mask - 1, nr++) {
		u64 reg = __builtin_ctzll(mask);

		if (reg == perf_arch_reg_ip(chain->e_machine))
			out[nr] = regs->regs[nr];
		else if (is_x86 && reg == PERF_REG_X86_FLAGS)
			out[nr] = regs->regs[nr] & PERF_EFLAGS_EXACT;
		else
			out[nr] = scrub(&in, regs->regs[nr]);
	}
	return nr;
}

size_t unwind_chain__scrub_dump(const struct unwind_chain *chain, u64 *out)
{
	size_t size = chain->sample->user_regs->abi & PERF_SAMPLE_REGS_ABI_32 ? 4 : 8;
	const struct stack_dump *dump = &chain->sample->user_stack;
	size_t nr = DIV_ROUND_UP(dump->size, sizeof(u64));
	struct addresses in = find_addresses(chain);

	memset(out, 0, nr * sizeof(u64));
	for (size_t at = -chain->sp % size; at + size <= dump->size; at += size) {
		union { u32 w; u64 d; } word;

		memcpy(&word, dump->data + at, size);
		if (scrub(&in, size == sizeof(u32) ? word.w : word.d))
			memcpy((char *)out + at, &word, size);
	}
	return nr;
}

/* The kernel follows whatever it takes for a frame pointer. Return how far that finds code. */
size_t unwind_chain__scrub_fp_chain(const struct unwind_chain *chain)
{
	const struct unwind_status *status = &chain->sample->unwind;
	struct addresses in = find_addresses(chain);
	size_t nr = !!status->nr_fp_chain;

	while (nr < status->nr_fp_chain && is_code(&in, status->fp_chain[nr]))
		nr++;
	return nr;
}
