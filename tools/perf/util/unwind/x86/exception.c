// SPDX-License-Identifier: GPL-2.0
/*
 * To deliver an exception, libgcc writes the handler's registers over those that its
 * own frame has saved, and then leaves that frame by another way than a return.
 */
#include <elf.h>

#include <linux/kernel.h>

#include "unwind/x86/x86.h"

/* It does so itself or through a helper, which calls memcpy() through the PLT. */
#define EXCEPTION_DEPTH	3

/* Only such a function saves the accumulator, or has its CFA in the counter register. */
static bool delivers_exception(const struct unwind_frame *frame)
{
	const struct unwind_rule *rule = unwind_code__cfi(&frame->code);
	int counter = frame->code.file && frame->code.file->e_machine == EM_386 ? 1 : 2;

	return rule && !rule->signal &&
	       ((rule->nr_regs && rule->regs[0].reg == X86_DWARF_AX) ||
		(!rule->cfa.nr_ops && rule->cfa.base == counter));
}

/* Cut a chain that has been unwound from such a frame, if it has gone astray. */
void unwind_x86__check_exception(struct unwind_chain *chain)
{
	for (int i = 0; i < min(chain->nr, EXCEPTION_DEPTH); i++) {
		if (!delivers_exception(&chain->frames[i]))
			continue;
		if (!unwind_chain__check(chain))
			unwind_chain__cut(chain, min(chain->nr, i + 1), UNWIND_END_UNKNOWN);
		return;
	}
}
