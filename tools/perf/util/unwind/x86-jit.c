// SPDX-License-Identifier: GPL-2.0
/*
 * Steps out of 64-bit code that was generated at run time. A recording holds
 * neither its CFI nor its instructions, so the stack itself is all the evidence.
 */
#include <elf.h>

#include "file.h"
#include "runtime.h"
#include "x86.h"

#define WORD	8

static struct unwind_value word_at(const struct unwind_cursor *c, int reg, s64 index)
{
	return unwind_cursor__load(c, unwind_cursor__reg(c, reg, index * WORD));
}

/* The ABI aligns the stack for each call, which then pushes one word. */
static bool is_as_at_entry(const struct unwind_cursor *c)
{
	return c->regs[X86_DWARF_SP].val % (2 * WORD) == WORD;
}

/*
 * In a prologue, an epilogue or a stub, the frame pointer is the caller's, and a
 * step by it would skip the caller. The return address is then on top of the stack,
 * or below the frame pointer that has just been pushed.
 */
bool unwind_step__x86_frameless(struct unwind_cursor *c, struct unwind_value *pc)
{
	struct unwind_value top, fp = c->regs[X86_DWARF_BP];
	int depth;

	if (!c->interrupted || c->arch->e_machine != EM_X86_64)
		return false;

	top = word_at(c, X86_DWARF_SP, 0);
	depth = top.known && fp.known && top.val == fp.val;

	/* An unused slot of a frame can hold an old return address, but not an aligned one. */
	if (!depth && !is_as_at_entry(c) && !(c->task->runtimes(c->task) & UNWIND_RUNTIME_V8))
		return false;
	if (!unwind_cursor__accepts(c, word_at(c, X86_DWARF_SP, depth)))
		return false;

	*pc = unwind_cursor__pop(c, depth);
	c->guessed = true;
	return true;
}

#define PYTHON_EVAL	"_PyEval_EvalFrameDefault"

/*
 * With -X perf, CPython calls its interpreter through a copy of a trampoline for
 * each function. That pushes one word, which is the frame pointer in some builds.
 */
bool unwind_step__x86_python(struct unwind_cursor *c, struct unwind_value *pc)
{
	const struct unwind_frame *frame = unwind_trace__last(c->trace);
	int depth = !c->interrupted || !is_as_at_entry(c);
	struct unwind_value fp = c->regs[X86_DWARF_BP];
	struct unwind_code caller;
	size_t nr;

	if (!frame->code.generated || c->arch->e_machine != EM_X86_64 ||
	    !(c->task->runtimes(c->task) & UNWIND_RUNTIME_PYTHON))
		return false;

	/* Code of other JITs in the process neither calls the interpreter nor is called by it. */
	if (!c->interrupted &&
	    (!frame[-1].code.file || !unwind_x86__link_export(PYTHON_EVAL, &frame[-1].code)))
		return false;

	*pc = word_at(c, X86_DWARF_SP, depth);
	if (!pc->known)
		return true;
	if (!unwind_cursor__accepts(c, *pc) || !c->task->find_code(c->task, pc->val - 1, &caller) ||
	    !caller.file)
		return false;

	unwind_file__read_symbols(caller.file);
	if (!unwind_symbols__named(&caller.file->exports, PYTHON_EVAL, &nr))
		return false;

	if (depth && fp.known && fp.val == c->regs[X86_DWARF_SP].val)
		c->regs[X86_DWARF_BP] = word_at(c, X86_DWARF_SP, 0);
	unwind_cursor__pop(c, depth);
	return true;
}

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
	struct unwind_value saved = word_at(c, X86_DWARF_SP, 2), fp = c->regs[X86_DWARF_BP];

	if (!c->interrupted || !unwind_cursor__accepts(c, word_at(c, X86_DWARF_SP, 3)))
		return false;

	if ((c->pc % 32 == 7 || (c->pc % 32 == 12 && saved.val == fp.val)) &&
	    fp.val != c->regs[X86_DWARF_SP].val + 2 * WORD) {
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

	if (!unwind_cursor__code(c)->generated || c->arch->e_machine != EM_X86_64 || !fp.known ||
	    !(c->task->runtimes(c->task) & UNWIND_RUNTIME_HOTSPOT))
		return false;
	if (step_small_prologue(c, pc))
		return true;
	if (!is_generated(c, word_at(c, X86_DWARF_BP, 1), &generated))
		return false;

	bottom = generated ? word_at(c, X86_DWARF_BP, HOTSPOT_LAST_SP) :
			     unwind_known(fp.val - HOTSPOT_CALL_STUB_WORDS * WORD);
	if (!bottom.known || bottom.val > fp.val)
		return false;

	for (int i = 0; sp.val + (i + 2) * WORD <= bottom.val; i++) {
		struct unwind_value saved = word_at(c, X86_DWARF_SP, i);
		struct unwind_value behind = word_at(c, X86_DWARF_SP, i + 1);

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
