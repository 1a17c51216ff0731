// SPDX-License-Identifier: GPL-2.0
/* Walk a stack: look up the rule for each frame, and try the architecture's steps in turn. */
#include "unwind/walk/walk.h"

/* Add the frame that is at @pc, or will return there. If that ends the chain, say why. */
bool unwind_chain__add(struct unwind_chain *chain, struct unwind_task *task, u64 pc,
		       bool is_return, bool guessed)
{
	struct unwind_frame frame = { .ip = pc - is_return, .is_call = is_return };

	if (chain->nr == chain->max) {
		chain->end = UNWIND_END_MAX_STACK;
		return false;
	}

	if (!task->find_code(task, frame.ip, &frame.code)) {
		chain->end = UNWIND_END_BAD_ADDRESS;
		chain->missed = pc;
		return false;
	}

	frame.is_guessed = guessed;
	if (guessed || chain->nr_guessed)
		chain->nr_guessed++;
	chain->frames[chain->nr++] = frame;
	return true;
}

/* The caller then sets the registers that it has, and @c->dump. */
void unwind_cursor__init(struct unwind_cursor *c, const struct unwind_arch *arch,
			 struct unwind_task *task, struct unwind_chain *chain)
{
	*c = (struct unwind_cursor){ .arch = arch, .task = task, .chain = chain };
	for (int reg = 0; reg <= UNWIND_REG_CFA; reg++)
		c->regs[reg] = unwind_lost(UNWIND_END_NO_REGISTER);
}

/* No recipe of a plain rule reads a register, so they can be applied in place. */
static struct unwind_value apply_plain(struct unwind_cursor *c, const struct unwind_rule *rule)
{
	u64 cfa = unwind_cursor__word(c, c->regs[rule->cfa.base].val + rule->cfa.offset);

	c->regs[UNWIND_REG_CFA] = unwind_known(cfa);
	for (int i = 0; i < rule->nr_regs; i++) {
		const struct unwind_recipe *recipe = &rule->regs[i];
		u64 val = unwind_cursor__word(c, cfa + recipe->offset);

		c->regs[recipe->reg] = recipe->deref ?
				       c->task->read_stack(c->task, val, c->arch->word_size) :
				       unwind_known(val);
	}
	return c->regs[rule->ra_reg];
}

/* Move the registers to the caller by @rule, and return the caller's PC. */
struct unwind_value unwind_cursor__apply(struct unwind_cursor *c, const struct unwind_rule *rule)
{
	struct unwind_value next[UNWIND_NR_REGS];

	if (rule->root)
		return unwind_lost(UNWIND_END_ROOT);

	if (rule->is_plain && c->regs[rule->cfa.base].known && !c->interrupted)
		return apply_plain(c, rule);

	/* A register that cannot be recovered only matters once it is needed. */
	c->regs[UNWIND_REG_CFA] = unwind_cursor__eval(c, rule, &rule->cfa);
	for (int i = 0; i < rule->nr_regs; i++)
		next[i] = unwind_cursor__eval(c, rule, &rule->regs[i]);
	for (int i = 0; i < rule->nr_regs; i++)
		c->regs[rule->regs[i].reg] = next[i];

	return c->regs[rule->ra_reg];
}

/* The same for code that has saved no register, with @depth words on top of its return address. */
struct unwind_value unwind_cursor__pop(struct unwind_cursor *c, int depth)
{
	struct unwind_value pc = unwind_cursor__peek(c, c->arch->sp, depth);

	c->regs[c->arch->sp] = unwind_cursor__reg(c, c->arch->sp, (depth + 1) * c->arch->word_size);
	return pc;
}

/* The same for code whose frame pointer points to its caller's, and to the return address. */
struct unwind_value unwind_cursor__leave(struct unwind_cursor *c)
{
	struct unwind_value record = c->regs[c->arch->fp];

	/* There is no telling where it has saved the others. */
	for (int reg = 0; reg < UNWIND_NR_REGS; reg++)
		c->regs[reg] = unwind_lost(UNWIND_END_NO_REGISTER);

	c->regs[c->arch->sp] = record;
	c->regs[c->arch->fp] = unwind_cursor__load(c, record);
	return unwind_cursor__pop(c, 1);
}

/* Does @pc follow a call that leads to the last frame? */
enum unwind_link unwind_cursor__link(const struct unwind_cursor *c, struct unwind_value pc)
{
	struct unwind_frame caller;
	enum unwind_link link;

	if (!pc.known || !c->task->find_code(c->task, pc.val - 1, &caller.code))
		return UNWIND_LINK_NO;

	unwind_code__expect_step(&caller.code);
	link = unwind_code__link(&caller.code, unwind_cursor__code(c));
	if (!link && (unwind_frame__is_trampoline(&caller) ||
		      unwind_source__trampoline(&caller.code, /*is_call=*/true)))
		return UNWIND_LINK_MAYBE;
	return link;
}

/* Step by a rule that needs no confirmation. */
bool unwind_step__rule(struct unwind_cursor *c, struct unwind_value *pc)
{
	struct unwind_frame *frame = unwind_chain__last(c->chain);

	if (!c->rule || !(c->rule->from & (UNWIND_FROM_CFI | UNWIND_FROM_PATTERN)))
		return false;

	/* Nothing called a signal trampoline: show it where it will start. */
	if (c->rule->signal) {
		frame->code.addr += c->pc - frame->ip;
		frame->ip = c->pc;
		frame->is_call = false;
	}
	*pc = unwind_cursor__apply(c, c->rule);
	return true;
}

static bool step(struct unwind_cursor *c)
{
	const struct unwind_code *code = unwind_cursor__code(c);
	struct unwind_chain *chain = c->chain;
	unwind_step_t * const *way = c->arch->steps;
	u64 sp = c->regs[c->arch->sp].val;
	bool can_step = code->file || code->generated || code->is_probe;
	struct unwind_value pc;

	c->rule = unwind_code__rule(code, !c->interrupted, UNWIND_FROM_TABLE);
	c->guessed = false;
	c->linked = false;
	chain->missed = 0;

	while (can_step && *way && !(*way)(c, &pc))
		way++;

	if (!can_step || !*way) {
		chain->end = code->file ? UNWIND_END_NO_CFI : UNWIND_END_NO_FILE;
		return false;
	}
	if (!pc.known) {
		chain->end = pc.why;
		chain->missed = pc.val;
		return false;
	}
	if (pc.val == c->pc && c->regs[c->arch->sp].val == sp)
		return false;

	c->pc = pc.val;
	c->interrupted = c->rule && c->rule->signal;
	if (!unwind_chain__add(chain, c->task, c->pc, !c->interrupted, c->guessed))
		return false;

	unwind_chain__last(chain)->is_linked = c->linked;
	return true;
}

/* Append the frame that was interrupted at @pc, and all its callers. */
void unwind_cursor__walk(struct unwind_cursor *c, u64 pc)
{
	c->pc = pc;
	c->interrupted = true;
	c->chain->end = UNWIND_END_UNKNOWN;

	if (unwind_chain__add(c->chain, c->task, pc, /*is_return=*/false, /*guessed=*/false)) {
		while (step(c))
			;
	}
}
