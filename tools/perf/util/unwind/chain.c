// SPDX-License-Identifier: GPL-2.0
/* Run the unwinders on a sample, and deliver the best chain. */
#include "chain.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include <dwarf-regs.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "callchain.h"
#include "file.h"
#include "map.h"
#include "util/perf_regs.h"
#include "precise.h"
#include "reason.h"
#include "sample.h"
#include "stored.h"
#include "symbol.h"
#include "symbol_conf.h"
#include "thread.h"
#include "unwind.h"
#include "x86.h"

bool unwind_mark_truncated;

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
static void add_unmapped_leaf(struct unwind_chain *chain, u64 ip)
{
	if (chain->sample->cpumode == PERF_RECORD_MISC_USER) {
		chain->trace.frames[chain->trace.nr++] = (struct unwind_frame){ .ip = ip };
		chain->trace.end = UNWIND_END_NO_FILE;
	}
}

static void load_registers(struct unwind_chain *chain, struct unwind_cursor *c)
{
	struct regs_dump *regs = chain->sample->user_regs;
	const u64 *val = regs->regs;

	for (u64 mask = regs->mask; mask; mask &= mask - 1, val++) {
		int reg = get_dwarf_regnum_for_perf_regnum(__builtin_ctzll(mask), chain->e_machine,
							   chain->e_flags,
							   /*only_libdw_supported=*/true);

		if (reg >= 0 && reg < UNWIND_NR_REGS)
			c->regs[reg] = unwind_known(unwind_cursor__word(c, *val));
	}
	c->dump = chain->sp;
}

static void run_core(struct unwind_chain *chain, const struct unwind_arch *arch, u64 ip)
{
	struct unwind_instants at;
	struct unwind_cursor c;

	unwind_cursor__init(&c, arch, &chain->task, &chain->trace);
	load_registers(chain, &c);
	if (c.regs[arch->fp].known)
		unwind_chain__find_beyond(chain, c.regs[arch->fp].val);

	if (sample__instants(chain->sample, chain->thread, &at)) {
		/* The kernel has started from the frame pointer of the interrupt. */
		if (!at.regs_are_late && (at.in_kernel || !unwind_skid__is_short(at.skid)))
			chain->nr_beyond = 0;
		chain->sample->unwind.done = unwind_x86__walk_precise(&c, &at);
		return;
	}

	unwind_cursor__walk(&c, ip);

	if (sample__entry_may_be_stale(chain->sample, chain->thread))
		unwind_x86__check(&chain->trace);
}

/* The core's CFI comes from libdw too. */
static const struct unwind_arch *core_arch(const struct unwind_chain *chain __maybe_unused)
{
#ifdef HAVE_LIBDW_SUPPORT
	return unwind_arch__find(chain->e_machine);
#else
	return NULL;
#endif
}

static int run_style(struct unwind_chain *chain, enum unwind_style style, u64 ip, int max_stack)
{
	struct unwind_trace *trace = &chain->trace;
	const struct unwind_code *last;
	int ret;

	*trace = (struct unwind_trace){ .max = max_stack };
	trace->frames = reallocarray(NULL, max_stack, sizeof(*trace->frames));
	if (!trace->frames)
		return -ENOMEM;

	if (style == UNWIND_STYLE_LIBDW && core_arch(chain)) {
		run_core(chain, core_arch(chain), ip);
		unwind_x86__check_exception(trace);
		if (unwind_repair || !sample__regs_may_be_stale(chain->sample, chain->thread))
			unwind_x86__check_doubted(trace);
		if (!trace->nr)
			add_unmapped_leaf(chain, ip);
		return 0;
	}

	if (!unwind_trace__add(trace, &chain->task, ip, /*is_return=*/false, /*guessed=*/false)) {
		add_unmapped_leaf(chain, ip);
		return 0;
	}

	ret = style == UNWIND_STYLE_LIBDW ? libdw__unwind(chain) : libunwind__unwind(chain);

	last = &unwind_trace__last(trace)->code;
	if (trace->end == UNWIND_END_NO_CFI && last->file &&
	    unwind_file__in_entry_code(last->file, last->addr))
		trace->end = UNWIND_END_ROOT;
	return ret;
}

/* Is there nothing that another unwinder could add? */
static bool is_final(const struct unwind_trace *trace)
{
	if (trace->end == UNWIND_END_STALE)
		return true;
	return trace->end == UNWIND_END_ROOT || trace->end == UNWIND_END_MAX_STACK;
}

/* Guesses that lead nowhere do not make a chain better, only longer. */
static bool is_better(const struct unwind_trace *a, const struct unwind_trace *b)
{
	int more = (a->nr - a->nr_guessed) - (b->nr - b->nr_guessed);

	/* Of two that are as long, take the one that knows why it ends. */
	return is_final(a) || more > 0 || (!more && a->nr == b->nr && b->end == UNWIND_END_UNKNOWN);
}

/* Leave the trace of the unwinder that gets furthest in @chain. */
static int run_styles(struct unwind_chain *chain, u64 ip, int max_stack)
{
	int ret = 0;

	if (symbol_conf.unwind_style[0] == UNWIND_STYLE_UNKNOWN)
		set_default_styles();

	for (size_t i = 0; i < ARRAY_SIZE(symbol_conf.unwind_style); i++) {
		struct unwind_trace other = chain->trace;

		if (symbol_conf.unwind_style[i] == UNWIND_STYLE_UNKNOWN ||
		    (i && !may_fall_back(chain->e_machine)))
			break;

		ret = run_style(chain, symbol_conf.unwind_style[i], ip, max_stack);
		if (i && !is_better(&chain->trace, &other)) {
			free(chain->trace.frames);
			chain->trace = other;
		} else {
			free(other.frames);
		}
		if (ret || is_final(&chain->trace))
			break;

		pr_debug("unwind: chain of %d is incomplete\n", chain->trace.nr);

		/* Whatever a fallback cannot do is no news. */
		chain->best_effort = true;
	}
	return ret;
}

/* Find the frames and why there are no more, without looking up their symbols. */
int unwind_chain__fill(struct unwind_chain *chain, int max_stack)
{
	struct regs_dump *regs = chain->sample->user_regs;
	struct unwind_status *status = &chain->sample->unwind;
	bool explain = !chain->best_effort;
	u64 ip;
	int ret;

	if (status->is_stored)
		return unwind_chain__load(chain, max_stack);

	if (!regs || !regs->regs) {
		status->reason = UNWIND_REASON_NO_USER_REGS;
		status->regs_lost = thread__had_user_regs(chain->thread) &&
				    !thread__exited(chain->thread);
		pr_debug3("unwind: no user registers\n");
		return 0;
	}
	thread__set_had_user_regs(chain->thread);

	if (sample__entry_is_stale(chain->sample, chain->thread)) {
		status->reason = UNWIND_REASON_NO_USER_REGS;
		status->regs_lost = true;
		return 0;
	}

	if (perf_reg_value(&ip, regs, perf_arch_reg_ip(chain->e_machine)) ||
	    perf_reg_value(&chain->sp, regs, perf_arch_reg_sp(chain->e_machine))) {
		status->reason = UNWIND_REASON_NO_REGISTER;
		pr_debug3("unwind: no IP or no SP\n");
		return 0;
	}

	do {
		zfree(&chain->trace.frames);
		chain->trace = (struct unwind_trace){};
		ret = run_styles(chain, ip, max_stack);
	} while (!ret && unwind_chain__drop_changed_files(chain));
	if (ret || !explain)
		return ret;

	if (chain->trace.nr && !is_final(&chain->trace)) {
		const struct unwind_frame *last = unwind_trace__last(&chain->trace);

		map__warn_no_unwind_file(unwind_frame__map(last), last->code.has_changed);
	}
	unwind_chain__explain(chain);
	return 0;
}

/* Stand in for the frames that are missing, if any are. */
static int deliver_mark(struct unwind_chain *chain, unwind_entry_cb_t cb, void *arg)
{
	static struct symbol *marks[UNWIND_REASON_NR];
	enum unwind_reason reason = chain->sample->unwind.reason;
	struct unwind_entry entry = { .ms.thread = chain->thread };

	if (!unwind_mark_truncated || !sample__has_user_stack(chain->sample) ||
	    reason == UNWIND_REASON_COMPLETE)
		return 0;

	if (!marks[reason]) {
		char name[64];

		scnprintf(name, sizeof(name), "[truncated: %s]", unwind_reason__name(reason));
		marks[reason] = symbol__new(/*start=*/0, /*len=*/1, STB_GLOBAL, STT_FUNC, name);
		if (!marks[reason])
			return -ENOMEM;
	}
	entry.ms.sym = marks[reason];
	return cb(&entry, arg);
}

static int unwind_chain__deliver(struct unwind_chain *chain, unwind_entry_cb_t cb, void *arg)
{
	bool leaf_first = callchain_param.order == ORDER_CALLEE;
	const struct unwind_trace *trace = &chain->trace;
	int ret = 0;

	if (!leaf_first)
		ret = deliver_mark(chain, cb, arg);

	for (int i = 0; i < trace->nr && !ret; i++) {
		struct unwind_frame *frame = &trace->frames[leaf_first ? i : trace->nr - i - 1];
		struct unwind_entry entry = {
			.ms = { .thread = chain->thread, .map = unwind_frame__map(frame) },
			.ip = frame->ip,
			.is_vague = frame->is_vague,
		};
		u64 addr = 0;

		if (entry.ms.map) {
			addr = map__map_ip(entry.ms.map, frame->ip);
			entry.ms.sym = map__find_symbol(entry.ms.map, addr);
		}
		pr_debug("unwind: %s:ip = 0x%" PRIx64 " (0x%" PRIx64 ")\n",
			 entry.ms.sym ? entry.ms.sym->name : "''", entry.ip, addr);
		ret = cb(&entry, arg);
	}

	if (!ret && leaf_first)
		ret = deliver_mark(chain, cb, arg);
	return ret == -ENOMEM ? ret : 0;
}

int unwind__get_entries(unwind_entry_cb_t cb, void *arg, struct thread *thread,
			struct perf_sample *data, int max_stack, bool best_effort)
{
	struct unwind_chain chain;
	int ret;

	if (!thread || max_stack <= 0)
		return 0;

	unwind_chain__init(&chain, thread, data);
	chain.best_effort = best_effort;

	ret = unwind_chain__fill(&chain, max_stack);
	if (!ret && cb)
		ret = unwind_chain__deliver(&chain, cb, arg);
	unwind_chain__exit(&chain);
	return ret;
}
