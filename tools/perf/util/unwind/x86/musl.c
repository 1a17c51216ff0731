// SPDX-License-Identifier: GPL-2.0
/*
 * musl has no CFI to mark its outermost frames, which call main() and the start routines
 * of threads. They call by pointer and exit with the result, and only jumps lead to them.
 */
#include <elf.h>

#include "unwind/x86/x86.h"

const struct unwind_rule *unwind_source__x86_musl(const struct unwind_code *code, bool is_call)
{
	static const struct unwind_rule root = { .from = UNWIND_FROM_SCAN, .root = true };
	struct unwind_file *file = code->file;
	struct unwind_code callee = *code;
	u64 addr = code->addr + 1, start;
	struct x86_insn insn;

	if (!is_call || !file->entry || file->is_interpreted || file->e_machine != EM_X86_64)
		return NULL;

	/* mov %eax, %edi, or mov %rax, %rdi, or movslq %eax, %rdi; and then a direct call */
	if (!unwind_x86__code_is(file, addr, "\x89\xc7\xe8") &&
	    !unwind_x86__code_is(file, addr, "\x48\x89\xc7\xe8") &&
	    !unwind_x86__code_is(file, addr, "\x48\x63\xf8\xe8"))
		return NULL;

	if (!unwind_x86__call_before(file, addr, &insn, &start) || insn.target ||
	    !unwind_x86__decode(file, addr, &insn, NULL) ||
	    !unwind_x86__decode(file, insn.next, &insn, NULL))
		return NULL;

	callee.addr = insn.target;
	if (unwind_file__in_plt(file, callee.addr) || unwind_x86__scan_returns(&callee))
		return NULL;

	return unwind_x86__is_called(file, addr) ? NULL : &root;
}
