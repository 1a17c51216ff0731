// SPDX-License-Identifier: GPL-2.0
#include "unwind/x86/x86.h"

#define PYTHON_EVAL	"_PyEval_EvalFrameDefault"

/*
 * With -X perf, CPython calls its interpreter through a copy of a trampoline for
 * each function. That pushes one word, which is the frame pointer in some builds.
 */
bool unwind_step__x86_python(struct unwind_cursor *c, struct unwind_value *pc)
{
	const struct unwind_frame *frame = unwind_chain__last(c->chain);
	int depth = !c->interrupted || !unwind_x86__is_as_at_entry(c);
	struct unwind_value fp = c->regs[X86_DWARF_BP];
	const struct unwind_symbol *eval;
	struct unwind_code caller;

	if (!frame->code.generated || !(c->task->runtimes(c->task) & UNWIND_RUNTIME_PYTHON))
		return false;

	/* Code of other JITs in the process neither calls the interpreter nor is called by it. */
	if (!c->interrupted &&
	    (!frame[-1].code.file || frame[-1].code.generated ||
	     !unwind_x86__link_export(PYTHON_EVAL, &frame[-1].code)))
		return false;

	*pc = unwind_cursor__peek(c, X86_DWARF_SP, depth);
	if (!pc->known)
		return true;
	if (!unwind_cursor__accepts(c, *pc) || !c->task->find_code(c->task, pc->val - 1, &caller) ||
	    !caller.file || !unwind_file__named(caller.file, UNWIND_EXPORT, PYTHON_EVAL, &eval))
		return false;

	if (depth && fp.known && fp.val == c->regs[X86_DWARF_SP].val)
		c->regs[X86_DWARF_BP] = unwind_cursor__peek(c, X86_DWARF_SP, 0);
	unwind_cursor__pop(c, depth);
	return true;
}
