// SPDX-License-Identifier: GPL-2.0
/*
 * Step by the frame pointer. Code that does not set it leaves its caller's in the register,
 * or that of a function further out. The step then skips callers and still reaches the root.
 */
#include "unwind/walk/walk.h"

/* Does the frame pointer lead to a frame record: the caller's, and a return address? */
bool unwind_cursor__has_record(const struct unwind_cursor *c)
{
	struct unwind_value fp = c->regs[c->arch->fp], pc;

	if (!fp.known || fp.val % c->arch->word_size || fp.val < c->regs[c->arch->sp].val)
		return false;

	pc = unwind_cursor__peek(c, c->arch->fp, 1);
	if (!pc.known)
		c->chain->missed = pc.val;
	return unwind_cursor__accepts(c, pc);
}

/* If that record is not the last frame's own, its real return address is below it. */
bool unwind_cursor__may_skip(const struct unwind_cursor *c)
{
	u64 sp = c->regs[c->arch->sp].val, fp = c->regs[c->arch->fp].val;

	/* The function that it stands in for has no frame here. */
	if (unwind_cursor__code(c)->is_probe)
		return true;

	for (u64 i = 0; sp + i * c->arch->word_size < fp; i++) {
		struct unwind_value word = unwind_cursor__peek(c, c->arch->sp, i);

		if (!word.known || (word.val && unwind_cursor__accepts(c, word)))
			return true;
	}
	return false;
}

bool unwind_step__frame_pointer(struct unwind_cursor *c, struct unwind_value *pc)
{
	if (!unwind_cursor__has_record(c))
		return false;

	c->guessed = unwind_cursor__may_skip(c);
	*pc = unwind_cursor__leave(c);
	return true;
}

/* A rule can be based on SP even so. Go's always are, and those of some assembly code. */
static bool has_record_above_sp(const struct unwind_code *code, const struct unwind_rule *rule)
{
	const struct unwind_arch *arch = code->file->arch;

	if (rule->cfa.base != arch->sp || rule->cfa.offset <= arch->word_size)
		return false;
	return rule->from == UNWIND_FROM_GO || arch->has_set_fp(code);
}

/*
 * If the frame pointer at @code is still, or again, the caller's, return how many
 * words are above the return address. Otherwise, or in doubt, return -1.
 */
s64 unwind_code__frameless_depth(const struct unwind_code *code)
{
	const struct unwind_rule *rule;

	rule = unwind_code__rule(code, /*is_call=*/false, UNWIND_FROM_TABLE);
	if (!rule || rule->root || rule->signal || rule->cfa.nr_ops ||
	    rule->cfa.base != code->file->arch->sp || has_record_above_sp(code, rule))
		return -1;
	return rule->cfa.offset / code->file->arch->word_size - 1;
}

/* Is it certain that the function has set the frame pointer by the time that it is at @code? */
bool unwind_code__keeps_fp(const struct unwind_code *code, bool is_call)
{
	const struct unwind_rule *rule = unwind_code__rule(code, is_call, UNWIND_FROM_ANY);

	if (!rule || rule->signal)
		return false;
	if ((rule->from == UNWIND_FROM_GO && rule->root) || has_record_above_sp(code, rule))
		return true;

	/* A function that aligns its stack has expressions, and a copy of its return address. */
	return rule->cfa.nr_ops || rule->cfa.base == code->file->arch->fp;
}

/* Is it certain that a step by the frame pointer skips whatever has called @code? */
bool unwind_code__hides_caller(const struct unwind_code *code)
{
	const struct unwind_rule *rule;

	rule = unwind_code__rule(code, /*is_call=*/true, UNWIND_FROM_TABLE);
	if (!rule || rule->root)
		return false;
	return rule->signal || (!rule->cfa.nr_ops && rule->cfa.base == code->file->arch->sp &&
				!has_record_above_sp(code, rule));
}
