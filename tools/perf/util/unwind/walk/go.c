// SPDX-License-Identifier: GPL-2.0
/* Step out of Go code, which moves between stacks and always keeps a frame pointer. */
#include "unwind/walk/walk.h"

/* Is @frame where a goroutine, or the scheduler's stack, starts? */
bool unwind_frame__is_go_root(const struct unwind_frame *frame)
{
	const struct unwind_rule *rule = NULL;

	if (frame->code.file && frame->code.file->go)
		rule = unwind_code__rule(&frame->code, frame->is_call, UNWIND_FROM_GO);
	return rule && rule->root && !rule->switches_stack;
}

/* A goroutine's first function returns to an address that the runtime has planted. */
static bool can_return_to(const struct unwind_cursor *c, struct unwind_value pc)
{
	struct unwind_frame caller = { .is_call = true };

	return unwind_cursor__accepts(c, pc) ||
	       (c->task->find_code(c->task, pc.val - 1, &caller.code) &&
		unwind_frame__is_go_root(&caller));
}

bool unwind_step__go(struct unwind_cursor *c, struct unwind_value *pc)
{
	const struct unwind_rule *rule = c->rule;
	struct unwind_value by_fp, fp = c->regs[c->arch->fp];
	s64 depth;

	if (!rule || rule->from != UNWIND_FROM_GO)
		return false;

	*pc = unwind_lost(rule->switches_stack ? UNWIND_END_OTHER_STACK : UNWIND_END_ROOT);
	if (rule->root)
		return true;

	/* SP tells nothing in a function that may have moved it to another stack. */
	depth = rule->cfa.offset / c->arch->word_size - 1;
	*pc = unwind_cursor__peek(c, c->arch->sp, depth);
	if (rule->switches_stack && (!c->interrupted || !unwind_cursor__accepts(c, *pc)))
		*pc = unwind_lost(UNWIND_END_OTHER_STACK);

	by_fp = unwind_cursor__peek(c, c->arch->fp, 1);
	if (pc->known) {
		unwind_cursor__apply(c, rule);

		/* A prologue makes the frame before it saves the frame pointer there. */
		if (c->interrupted && by_fp.known &&
		    fp.val != c->regs[c->arch->sp].val - 2 * c->arch->word_size)
			c->regs[c->arch->fp] = fp;
		return true;
	}

	/* The frame pointer can lead to the other stack, or on beyond the dump. */
	if (by_fp.known && (rule->switches_stack ? can_return_to(c, by_fp) : !c->interrupted)) {
		/* Without a frame of its own, this skips its caller. */
		c->guessed = !depth;
		*pc = unwind_cursor__leave(c);
	}
	return true;
}
