// SPDX-License-Identifier: GPL-2.0
/* Find the user frames in a stack dump, with the unwinder that gets furthest. */
#include <elf.h>
#include <errno.h>
#include <stdlib.h>

#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "debug.h"
#include "event.h"
#include "sample.h"
#include "symbol_conf.h"
#include "thread.h"
#include "unwind/sample/recorded.h"
#include "unwind/sample/stages.h"
#include "util/perf_regs.h"

static bool styles_are_default;

static void set_default_styles(void)
{
	int i = 0;

	if (symbol_conf.unwind_style[0] != UNWIND_STYLE_UNKNOWN)
		return;

	styles_are_default = true;
	if (IS_BUILTIN(HAVE_LIBDW_SUPPORT))
		symbol_conf.unwind_style[i++] = UNWIND_STYLE_LIBDW;
	if (IS_BUILTIN(HAVE_LIBUNWIND_SUPPORT))
		symbol_conf.unwind_style[i++] = UNWIND_STYLE_LIBUNWIND;
	if (!i)
		pr_warning_once("Error: dwarf unwinding not supported, build perf with libdw or libunwind.\n");
}

/*
 * libunwind trusts the CFI that it is given, so a file can make it crash or loop
 * for ever. Unless the user has asked for it, fall back to it only for what libdw
 * cannot read at all, which is the unwind tables of 32-bit Arm.
 */
static bool may_fall_back(u16 e_machine)
{
	return !styles_are_default || e_machine == EM_ARM;
}

/* libdwfl and libunwind keep state with the process, which no two threads can share. */
bool unwind_sample__needs_library(const struct unwind_sample *us)
{
	set_default_styles();
	return !us->arch || symbol_conf.unwind_style[0] != UNWIND_STYLE_LIBDW ||
	       (symbol_conf.unwind_style[1] != UNWIND_STYLE_UNKNOWN &&
		may_fall_back(us->e_machine));
}

/*
 * A user mode sample proves that there is code at its IP, mapped or not. In the
 * kernel the user IP may be left over from before an exec, and in a guest it is
 * the hypervisor's.
 */
static void add_unmapped_leaf(struct unwind_sample *us, u64 ip)
{
	if (us->sample->cpumode == PERF_RECORD_MISC_USER) {
		us->chain.frames[us->chain.nr++] = (struct unwind_frame){ .ip = ip };
		us->chain.end = UNWIND_END_NO_FILE;
	}
}

static void load_registers(struct unwind_sample *us, struct unwind_cursor *c)
{
	const struct regs_dump *regs = us->sample->user_regs;
	u64 values[64], *next = regs->regs;

	for (u64 mask = regs->mask; mask; mask &= mask - 1)
		values[__builtin_ctzll(mask)] = unwind_cursor__word(c, *next++);
	for (int reg = 0; reg <= c->arch->ra; reg++) {
		if (regs->mask & BIT_ULL(c->arch->perf_regs[reg]))
			c->regs[reg] = unwind_known(values[c->arch->perf_regs[reg]]);
	}
	c->dump = us->sp;
}

/* Count in @skid whether the innermost frames fit the registers of a precise sample. */
void unwind_sample__credit_skid(struct unwind_sample *us, const struct unwind_instants *at,
				struct unwind_skid *skid)
{
	struct unwind_frame frames[3];
	struct unwind_chain chain = { .frames = frames, .max = ARRAY_SIZE(frames) };
	struct unwind_cursor c;

	if (!IS_BUILTIN(HAVE_LIBDW_SUPPORT) ||
	    perf_reg_value(&us->sp, us->sample->user_regs, perf_arch_reg_sp(us->e_machine)))
		return;

	unwind_cursor__init(&c, us->arch, &us->task, &chain);
	load_registers(us, &c);
	us->arch->credit_skid(&c, at, skid);
}

static void walk(struct unwind_sample *us, u64 ip)
{
	const struct unwind_arch *arch = us->arch;
	struct unwind_instants at;
	struct unwind_cursor c;

	unwind_cursor__init(&c, arch, &us->task, &us->chain);
	load_registers(us, &c);
	if (c.regs[arch->fp].known)
		unwind_sample__find_beyond(us, c.regs[arch->fp].val);

	if (unwind_sample__instants(us, &at)) {
		/* The kernel has started from the frame pointer of the interrupt. */
		if (at.regs == UNWIND_REGS_RECORD &&
		    (!at.short_skid || ip_callchain__kernel_ip(us->sample->callchain)))
			us->nr_beyond = 0;
		us->result.done = arch->repair(&c, &at);
	} else {
		unwind_cursor__walk(&c, ip);
		if (unwind_sample__entry_may_be_stale(us))
			unwind_chain__check(&us->chain);
	}

	arch->check(&us->chain);
	if (unwind_repair || !unwind_sample__regs_may_be_stale(us))
		unwind_chain__check_doubted(&us->chain);
}

/* Generated code need not keep to the ABI, so that following it can mislead. Try without. */
static void walk_without_memory(struct unwind_sample *us, u64 ip)
{
	struct unwind_chain first = us->chain;
	u8 done = us->result.done;

	us->chain = (struct unwind_chain){ .max = first.max };
	us->chain.frames = reallocarray(NULL, first.max, sizeof(*first.frames));
	us->ignores_memory = true;
	if (us->chain.frames)
		walk(us, ip);
	us->ignores_memory = false;

	if (us->chain.end == UNWIND_END_ROOT ||
	    (us->chain.end == UNWIND_END_ABOVE_DUMP && us->chain.nr > first.nr)) {
		free(first.frames);
	} else {
		free(us->chain.frames);
		us->chain = first;
		us->result.done = done;
	}
}

static int run_style(struct unwind_sample *us, enum unwind_style style, u64 ip, int max_stack)
{
	struct unwind_chain *chain = &us->chain;
	const struct unwind_code *last;
	int ret = 0;

	*chain = (struct unwind_chain){ .max = max_stack };
	chain->frames = reallocarray(NULL, max_stack, sizeof(*chain->frames));
	if (!chain->frames)
		return -ENOMEM;

	/* perf's own unwinder takes the place of libdwfl, and gets its CFI from libdw too. */
	if (IS_BUILTIN(HAVE_LIBDW_SUPPORT) && style == UNWIND_STYLE_LIBDW && us->arch) {
		walk(us, ip);
		if (us->memory && chain->end == UNWIND_END_NO_CFI && chain->nr > 1)
			walk_without_memory(us, ip);
		if (!chain->nr)
			add_unmapped_leaf(us, ip);
		return 0;
	}

	if (!unwind_chain__add(chain, &us->task, ip, /*is_return=*/false, /*guessed=*/false)) {
		add_unmapped_leaf(us, ip);
		return 0;
	}

	if (IS_BUILTIN(HAVE_LIBDW_SUPPORT) && style == UNWIND_STYLE_LIBDW)
		ret = libdw__unwind(us);
	else if (IS_BUILTIN(HAVE_LIBUNWIND_SUPPORT) && style == UNWIND_STYLE_LIBUNWIND)
		ret = libunwind__unwind(us);
	else
		pr_warning_once("Error: %s dwarf unwinding not built into perf\n",
				style == UNWIND_STYLE_LIBDW ? "libdw" : "libunwind");

	last = &unwind_chain__last(chain)->code;
	if (chain->end == UNWIND_END_NO_CFI && last->file &&
	    unwind_file__in_entry_code(last->file, last->addr))
		chain->end = UNWIND_END_ROOT;
	return ret;
}

/* Is there nothing that another unwinder could add? */
static bool is_final(const struct unwind_chain *chain)
{
	return chain->end == UNWIND_END_ROOT || chain->end == UNWIND_END_MAX_STACK ||
	       chain->end == UNWIND_END_STALE;
}

/* Guesses that lead nowhere do not make a chain better, only longer. */
static bool is_better(const struct unwind_chain *a, const struct unwind_chain *b)
{
	int more = (a->nr - a->nr_guessed) - (b->nr - b->nr_guessed);

	/* Of two that are as long, take the one that knows why it ends. */
	return is_final(a) || more > 0 || (!more && a->nr == b->nr && b->end == UNWIND_END_UNKNOWN);
}

/* Leave the chain of the unwinder that gets furthest in @us. */
static int run_styles(struct unwind_sample *us, u64 ip, int max_stack)
{
	int ret = 0;

	set_default_styles();
	for (size_t i = 0; i < ARRAY_SIZE(symbol_conf.unwind_style); i++) {
		struct unwind_chain other = us->chain;

		if (symbol_conf.unwind_style[i] == UNWIND_STYLE_UNKNOWN ||
		    (i && !may_fall_back(us->e_machine)))
			break;

		ret = run_style(us, symbol_conf.unwind_style[i], ip, max_stack);
		if (i && !is_better(&us->chain, &other)) {
			free(us->chain.frames);
			us->chain = other;
		} else {
			free(other.frames);
		}
		if (ret || is_final(&us->chain))
			break;

		pr_debug("unwind: chain of %d is incomplete\n", us->chain.nr);

		/* Whatever a fallback cannot do is no news. */
		us->best_effort = true;
	}
	return ret;
}

/*
 * Fill in the chain, without looking up symbols. If the registers do not allow a start, say
 * why in the result. Return an error only if perf cannot go on.
 */
int unwind_sample__walk_dump(struct unwind_sample *us, int max_stack)
{
	struct regs_dump *regs = us->sample->user_regs;
	struct unwind_result *result = &us->result;
	u64 ip;
	int ret;

	if (!regs || !regs->regs) {
		result->reason = UNWIND_REASON_NO_USER_REGS;
		result->regs_lost = us->known.thread.nr_dumps && !thread__exited(us->thread);
		pr_debug3("unwind: no user registers\n");
		return 0;
	}

	if (unwind_sample__entry_is_stale(us)) {
		result->reason = UNWIND_REASON_NO_USER_REGS;
		result->regs_lost = true;
		return 0;
	}

	if (perf_reg_value(&ip, regs, perf_arch_reg_ip(us->e_machine)) ||
	    perf_reg_value(&us->sp, regs, perf_arch_reg_sp(us->e_machine))) {
		result->reason = UNWIND_REASON_NO_REGISTER;
		pr_debug3("unwind: no IP or no SP\n");
		return 0;
	}

	do {
		zfree(&us->chain.frames);
		us->chain = (struct unwind_chain){};
		ret = run_styles(us, ip, max_stack);
	} while (!ret && !us->checks_later &&
		 unwind_sample__drop_changed_files(us, /*checked=*/NULL));
	return ret;
}
