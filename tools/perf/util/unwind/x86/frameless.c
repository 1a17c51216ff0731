// SPDX-License-Identifier: GPL-2.0
#include "unwind/x86/x86.h"

/*
 * In a prologue, an epilogue or a stub, the frame pointer is the caller's, and a
 * step by it would skip the caller. The return address is then on top of the stack,
 * or below the frame pointer that has just been pushed.
 */
bool unwind_step__x86_frameless(struct unwind_cursor *c, struct unwind_value *pc)
{
	struct unwind_value top, fp = c->regs[X86_DWARF_BP];
	int depth;

	if (!c->interrupted)
		return false;

	top = unwind_cursor__peek(c, X86_DWARF_SP, 0);
	depth = top.known && fp.known && top.val == fp.val;

	/* An unused slot of a frame can hold an old return address, but not an aligned one. */
	if (!depth && !unwind_x86__is_as_at_entry(c) &&
	    !(c->task->runtimes(c->task) & UNWIND_RUNTIME_V8))
		return false;
	if (!unwind_cursor__accepts(c, unwind_cursor__peek(c, X86_DWARF_SP, depth)))
		return false;

	*pc = unwind_cursor__pop(c, depth);
	c->guessed = true;
	return true;
}
