// SPDX-License-Identifier: GPL-2.0
/* Find the user frames in a stack dump, with the unwinder that gets furthest. */
#include <elf.h>
#include <errno.h>
#include <stdlib.h>

#include <dwarf-regs.h>
#include <linux/bitops.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>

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

	styles_are_default = true;
#ifdef HAVE_LIBDW_SUPPORT
	symbol_conf.unwind_style[i++] = UNWIND_STYLE_LIBDW;
#endif
#ifdef HAVE_LIBUNWIND_SUPPORT
	symbol_conf.unwind_style[i++] = UNWIND_STYLE_LIBUNWIND;
#endif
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

/* DWARF's number for each register in @mask, or a negative one. Most samples ask the same. */
static const int *dwarf_numbers(const struct unwind_sample *us, u64 mask)
{
	static __thread struct { u64 mask; u16 e_machine; int numbers[64]; } last;

	if (last.mask == mask && last.e_machine == us->e_machine)
		return last.numbers;

	last.mask = mask;
	last.e_machine = us->e_machine;
	for (int *number = last.numbers; mask; mask &= mask - 1)
		*number++ = get_dwarf_regnum_for_perf_regnum(__builtin_ctzll(mask), us->e_machine,
							     us->e_flags,
							     /*only_libdw_supported=*/true);
	return last.numbers;
}

static void load_registers(struct unwind_sample *us, struct unwind_cursor *c)
{
	struct regs_dump *regs = us->sample->user_regs;
	const int *numbers = dwarf_numbers(us, regs->mask);
	int nr = hweight64(regs->mask);

	for (int i = 0; i < nr; i++) {
		if (numbers[i] >= 0 && numbers[i] < UNWIND_NR_REGS)
			c->regs[numbers[i]] = unwind_known(unwind_cursor__word(c, regs->regs[i]));
	}
	c->dump = us->sp;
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

/* perf's own unwinder takes the place of libdwfl, and gets its CFI from libdw too. */
static bool can_walk(const struct unwind_sample *us __maybe_unused)
{
#ifdef HAVE_LIBDW_SUPPORT
	return us->arch;
#else
	return false;
#endif
}

static int run_style(struct unwind_sample *us, enum unwind_style style, u64 ip, int max_stack)
{
	struct unwind_chain *chain = &us->chain;
	const struct unwind_code *last;
	int ret;

	*chain = (struct unwind_chain){ .max = max_stack };
	chain->frames = reallocarray(NULL, max_stack, sizeof(*chain->frames));
	if (!chain->frames)
		return -ENOMEM;

	if (style == UNWIND_STYLE_LIBDW && can_walk(us)) {
		walk(us, ip);
		if (!chain->nr)
			add_unmapped_leaf(us, ip);
		return 0;
	}

	if (!unwind_chain__add(chain, &us->task, ip, /*is_return=*/false, /*guessed=*/false)) {
		add_unmapped_leaf(us, ip);
		return 0;
	}

	ret = style == UNWIND_STYLE_LIBDW ? libdw__unwind(us) : libunwind__unwind(us);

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

	if (symbol_conf.unwind_style[0] == UNWIND_STYLE_UNKNOWN)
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
	} while (!ret && unwind_sample__drop_changed_files(us));
	return ret;
}
