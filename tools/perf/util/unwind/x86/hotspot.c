// SPDX-License-Identifier: GPL-2.0
/*
 * Keep a step by the frame pointer from skipping Java methods. A recording holds neither
 * CFI nor instructions for HotSpot's code, so the stack itself is all the evidence.
 */
#include "unwind/x86/x86.h"

/* In a frame of HotSpot's interpreter, this word has SP while a Java call is under way. */
#define HOTSPOT_LAST_SP		-2
/* The VM's call stub saves registers and arguments in fewer words than this. */
#define HOTSPOT_CALL_STUB_WORDS	12

static bool is_generated(const struct unwind_cursor *c, struct unwind_value pc, bool *generated)
{
	struct unwind_code code;

	if (!pc.known || !c->task->find_code(c->task, pc.val - 1, &code))
		return false;

	*generated = code.generated;
	return true;
}

/*
 * A small method that calls no other starts, at a multiple of 32, with
 *
 *	sub $24, %rsp; mov %rbp, 16(%rsp); mov %rsp, %rbp; add $16, %rbp
 *
 * Before the second or third of these, it looks like a larger frame with an old record
 * in it. So that ends the chain. Before the fourth, there is no doubt.
 */
static bool step_small_prologue(struct unwind_cursor *c, struct unwind_value *pc)
{
	struct unwind_value saved = unwind_cursor__peek(c, X86_DWARF_SP, 2);
	struct unwind_value fp = c->regs[X86_DWARF_BP];

	if (!c->interrupted || !unwind_cursor__accepts(c, unwind_cursor__peek(c, X86_DWARF_SP, 3)))
		return false;

	if ((c->pc % 32 == 7 || (c->pc % 32 == 12 && saved.val == fp.val)) &&
	    fp.val != c->regs[X86_DWARF_SP].val + 2 * X86_WORD) {
		*pc = unwind_lost(UNWIND_END_UNKNOWN);
		return true;
	}
	if (c->pc % 32 != 15 || fp.val != c->regs[X86_DWARF_SP].val)
		return false;

	c->regs[X86_DWARF_BP] = saved;
	*pc = unwind_cursor__pop(c, 3);
	c->guessed = true;
	return true;
}

/*
 * Without -XX:+PreserveFramePointer, only the interpreter and the VM's call stub set
 * the frame pointer. Compiled methods save it and often leave it alone, so that a step
 * by it would skip them all, and reach the root. End the chain if the frame record is
 * one of those two kinds, and a copy of its address is saved in a frame below it.
 */
bool unwind_step__x86_hotspot(struct unwind_cursor *c, struct unwind_value *pc)
{
	struct unwind_value sp = c->regs[X86_DWARF_SP], fp = c->regs[X86_DWARF_BP];
	struct unwind_value bottom;
	bool generated;

	if (!unwind_cursor__code(c)->generated || !fp.known ||
	    !(c->task->runtimes(c->task) & UNWIND_RUNTIME_HOTSPOT))
		return false;
	if (step_small_prologue(c, pc))
		return true;
	if (!is_generated(c, unwind_cursor__peek(c, X86_DWARF_BP, 1), &generated))
		return false;

	bottom = generated ? unwind_cursor__peek(c, X86_DWARF_BP, HOTSPOT_LAST_SP) :
			     unwind_known(fp.val - HOTSPOT_CALL_STUB_WORDS * X86_WORD);
	if (!bottom.known || bottom.val > fp.val)
		return false;

	for (int i = 0; sp.val + (i + 2) * X86_WORD <= bottom.val; i++) {
		struct unwind_value saved = unwind_cursor__peek(c, X86_DWARF_SP, i);
		struct unwind_value behind = unwind_cursor__peek(c, X86_DWARF_SP, i + 1);

		if (!saved.known)
			break;

		/* A method that is compiled while it runs leaves a copy of its first record. */
		if (saved.val == fp.val && behind.val != c->pc &&
		    is_generated(c, behind, &generated) && generated) {
			*pc = unwind_lost(UNWIND_END_NO_CFI);
			return true;
		}
	}
	return false;
}
