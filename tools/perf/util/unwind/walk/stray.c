// SPDX-License-Identifier: GPL-2.0
/* Notice a word that points into code, but is no return address. */
#include "unwind/walk/walk.h"

/* Can @code be the last byte of a call? In doubt, it can. */
bool unwind_code__follows_call(const struct unwind_code *code)
{
	struct unwind_file *file = code->file;
	unsigned long follows = true;

	if (file && file->arch &&
	    !unwind_memo__find(&file->facts, code->addr, UNWIND_FACT_FOLLOWS_CALL, &follows)) {
		follows = file->arch->follows_call(file, code->addr + 1);
		unwind_memo__add(&file->facts, code->addr, UNWIND_FACT_FOLLOWS_CALL, follows);
	}
	return follows;
}

bool unwind_frame__is_trampoline(const struct unwind_frame *frame)
{
	const struct unwind_file *file = frame->code.file;

	return file && file->arch && file->arch->is_trampoline(file, frame->code.addr);
}

/* Has neither a call nor a signal led to frame @i? */
bool unwind_chain__is_stray(const struct unwind_chain *chain, int i)
{
	const struct unwind_frame *frame = &chain->frames[i];

	return i && !unwind_code__follows_call(&frame->code) &&
	       !unwind_frame__is_trampoline(frame) && !unwind_frame__is_trampoline(frame - 1);
}

/*
 * A stray address was planted, as by makecontext(), or is wrong. The registers are
 * left over from some other frame, so do not guess by them.
 */
bool unwind_step__stray(struct unwind_cursor *c, struct unwind_value *pc)
{
	*pc = unwind_lost(UNWIND_END_NO_CFI);
	return !c->interrupted && unwind_chain__is_stray(c->chain, c->chain->nr - 1);
}
