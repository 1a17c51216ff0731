// SPDX-License-Identifier: GPL-2.0
/* Step by a rule only if the call before its return address bears it out. */
#include <linux/kernel.h>

#include "unwind/walk/walk.h"

/* Where a rule leads. */
struct trial {
	struct unwind_cursor	c;
	struct unwind_value	pc;
	enum unwind_link	link;
};

/* Return whether @rule, which may be NULL, leads up the stack to some address. */
static bool try_rule(const struct unwind_cursor *c, const struct unwind_rule *rule, struct trial *t)
{
	struct unwind_value from = c->regs[c->arch->sp], to;

	t->link = UNWIND_LINK_NO;
	t->pc = unwind_lost(UNWIND_END_NO_CFI);
	if (!rule)
		return false;

	t->c = *c;
	t->pc = unwind_cursor__apply(&t->c, rule);
	to = t->c.regs[c->arch->sp];

	/* A leaf can have its return address in a register, and nothing on the stack. */
	if (!t->pc.known || !to.known || to.val < from.val + !c->interrupted)
		return false;

	/* A jump is a tail call only if the stack is aligned as for a call. */
	if (rule->from & (UNWIND_FROM_JUMP | UNWIND_FROM_THROW) &&
	    to.val % (2 * c->arch->word_size))
		return false;

	t->link = unwind_cursor__link(c, t->pc);
	return true;
}

static bool take(struct unwind_cursor *c, struct unwind_value *pc, const struct trial *t)
{
	*c = t->c;
	*pc = t->pc;
	return true;
}

static const struct unwind_rule *rule_from(const struct unwind_cursor *c, enum unwind_from from)
{
	return unwind_code__rule(unwind_cursor__code(c), !c->interrupted, from);
}

/* The CFI has led from @before to @c and @pc, but no call there leads to the last frame. */
static void ask_instructions(const struct unwind_cursor *before, struct unwind_cursor *c,
			     struct unwind_value *pc)
{
	static const enum unwind_from kinds[] = { UNWIND_FROM_SCAN, UNWIND_FROM_PROLOGUE };
	struct trial trials[ARRAY_SIZE(kinds)];
	struct unwind_code caller;
	bool is_code = c->task->find_code(c->task, pc->val - 1, &caller);

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (!try_rule(before, rule_from(before, kinds[i]), &trials[i]) ||
		    trials[i].pc.val != pc->val)
			continue;

		/*
		 * They agree, so something has redirected the call. Or this frame is not a real
		 * one, which is possible unless its own call is known to lead to the one below.
		 */
		c->guessed = !c->interrupted && is_code && unwind_code__follows_call(&caller) &&
			     unwind_chain__link(c->chain, c->chain->nr - 1) != UNWIND_LINK_YES;
		return;
	}

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (trials[i].link && take(c, pc, &trials[i]))
			return;
	}
	if (is_code)
		*pc = unwind_lost(UNWIND_END_BAD_CALL);
}

/* CFI can be wrong: inline assembly moves SP, and some compilers leave out the epilogue. */
bool unwind_step__cfi(struct unwind_cursor *c, struct unwind_value *pc)
{
	struct unwind_cursor before;
	enum unwind_link link;
	struct trial other;

	if (!c->rule || c->rule->from != UNWIND_FROM_CFI || c->rule->signal)
		return false;

	before = *c;
	*pc = unwind_cursor__apply(c, c->rule);
	if (!pc->known)
		return true;

	/* A call by pointer fits any function, so hold a leaf's CFI against its code. */
	link = unwind_cursor__link(c, *pc);
	c->linked = link != UNWIND_LINK_NO && !c->interrupted;
	if (link == UNWIND_LINK_NO)
		ask_instructions(&before, c, pc);
	else if (link == UNWIND_LINK_MAYBE && c->interrupted &&
		 try_rule(&before, rule_from(&before, UNWIND_FROM_MENDED), &other) && other.link &&
		 other.c.regs[c->arch->sp].val != c->regs[c->arch->sp].val)
		take(c, pc, &other);
	return true;
}

static bool step_by(struct unwind_cursor *c, struct unwind_value *pc, enum unwind_from from)
{
	const struct unwind_rule *rule = rule_from(c, from);
	struct trial now, then;

	try_rule(c, rule, &now);
	try_rule(c, unwind_code__rival(unwind_cursor__code(c), !c->interrupted, from), &then);

	/* The code has changed about the time of the sample, which may have run either version. */
	*pc = unwind_lost(UNWIND_END_NO_CFI);
	if (now.link && then.link && now.c.regs[c->arch->sp].val != then.c.regs[c->arch->sp].val)
		return true;
	if (now.link || then.link)
		return take(c, pc, now.link ? &now : &then);

	/* If the dump ends within this frame, nothing else can find a caller in it. */
	*pc = now.pc;
	return rule && (rule->root || (!pc->known && pc->why == UNWIND_END_ABOVE_DUMP &&
				       rule->cfa.base == c->arch->sp && from == UNWIND_FROM_SCAN));
}

/*
 * When HotSpot takes frames off the stack, it puts the address of a stub that brings them
 * back in place of the return address. It does the same to replace a caller's code.
 */
static bool step_to_stub(struct unwind_cursor *c, struct unwind_value *pc)
{
	struct unwind_code stub;
	struct trial t;

	if (!unwind_cursor__code(c)->generated ||
	    !(c->task->runtimes(c->task) & UNWIND_RUNTIME_HOTSPOT) ||
	    !try_rule(c, rule_from(c, UNWIND_FROM_SCAN), &t) ||
	    !c->task->find_code(c->task, t.pc.val - 1, &stub) || !stub.file || !stub.file->memory)
		return false;

	t.c.guessed = true;
	return take(c, pc, &t);
}

/* Step out of code without CFI by its instructions. */
bool unwind_step__code(struct unwind_cursor *c, struct unwind_value *pc)
{
	return unwind_cursor__code(c)->file &&
	       (step_by(c, pc, UNWIND_FROM_SCAN) || step_by(c, pc, UNWIND_FROM_PROLOGUE) ||
		step_by(c, pc, UNWIND_FROM_JUMP) || step_by(c, pc, UNWIND_FROM_THROW) ||
		step_to_stub(c, pc));
}
