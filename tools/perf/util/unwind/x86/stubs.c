// SPDX-License-Identifier: GPL-2.0
/* Small pieces of code that the linker, the kernel or glibc write with no CFI, or a wrong one. */
#include <elf.h>
#include <string.h>

#include <linux/kernel.h>

#include "../../../../arch/x86/include/asm/insn.h"
#include "unwind/x86/x86.h"

bool unwind_x86__in_sigreturn(const struct unwind_file *file, u64 addr)
{
	/* mov $__NR_rt_sigreturn, %rax; syscall */
	if (file->e_machine == EM_X86_64)
		return unwind_x86__code_is(file, addr - 9, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05");

	/* mov $__NR_rt_sigreturn or $__NR_sigreturn, %eax; int $0x80 */
	return unwind_x86__code_is(file, addr - 7, "\xb8\xad\0\0\0\xcd\x80") ||
	       unwind_x86__code_is(file, addr - 7, "\xb8\x77\0\0\0\xcd\x80");
}

bool unwind_x86__is_trampoline(const struct unwind_file *file, u64 addr)
{
	/* The trampolines have seven to nine bytes. */
	for (int size = 7; size <= 10; size++) {
		if (unwind_x86__in_sigreturn(file, addr + size))
			return true;
	}
	return false;
}

/* A trampoline's system call does not return, so its CFI ends with it. */
const struct unwind_rule *unwind_source__x86_sigreturn(const struct unwind_code *code, bool is_call)
{
	struct unwind_code call = *code;
	const struct unwind_rule *rule = NULL;

	call.addr--;
	if (!is_call && unwind_x86__in_sigreturn(code->file, code->addr))
		rule = unwind_code__cfi(&call);
	return rule && rule->signal ? rule : NULL;
}

/* musl's and Go's have no CFI at all. SP points to the kernel's ucontext_t there. */
const struct unwind_rule *unwind_source__x86_bare_sigreturn(const struct unwind_code *code,
							    bool is_call)
{
	/* DWARF's numbers, in the order of struct sigcontext. Five other words come first. */
	static const u8 regs[] = { 8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16 };
	struct unwind_rule rule = {
		.cfa = { .base = X86_DWARF_SP, .offset = 5 * X86_WORD },
		.from = UNWIND_FROM_PATTERN, .ra_reg = X86_DWARF_RA, .signal = true,
	};
	struct unwind_file *file = code->file;
	u64 addr = code->addr + is_call;

	if (file->e_machine != EM_X86_64 ||
	    !(unwind_x86__in_sigreturn(file, addr + 9) ||
	      (!is_call && (unwind_x86__in_sigreturn(file, addr + 2) ||
			    unwind_x86__in_sigreturn(file, addr)))))
		return NULL;

	for (size_t i = 0; i < ARRAY_SIZE(regs); i++)
		unwind_rule__load(&rule, regs[i], UNWIND_REG_CFA, i * X86_WORD);
	return unwind_file__keep_rule(file, &rule);
}

/* Is @addr at or behind the system call in glibc's clone() or clone3()? */
static bool in_clone(const struct unwind_file *file, u64 addr)
{
	/* syscall; test %rax, %rax; jl error; je child; ret: their first bytes, and offsets. */
	static const u8 opcodes[] = { 0x0f, 0x48, 0x7c, 0x74, 0xc3 }, offsets[] = { 0, 2, 5, 7, 9 };
	const u8 *code = file->e_machine == EM_X86_64 ? unwind_file__at(file, addr, 1) : NULL;
	const u8 *which = code ? memchr(opcodes, *code, sizeof(opcodes)) : NULL;
	u64 start = which ? addr - offsets[which - opcodes] : 0;

	/* Before it: mov $__NR_clone or $__NR_clone3, %eax */
	return which && unwind_x86__code_is(file, start, "\x0f\x05\x48\x85\xc0\x7c") &&
	       unwind_x86__code_is(file, start + 7, "\x74\x01\xc3") &&
	       (unwind_x86__code_is(file, start - 5, "\xb8\x38\0\0\0") ||
		unwind_x86__code_is(file, start - 5, "\xb8\xb3\x01\0\0"));
}

/* A new thread starts behind its creator's system call, but with 0 as the result. */
bool unwind_step__x86_new_thread(struct unwind_cursor *c, struct unwind_value *pc)
{
	if (!c->rule || !c->rule->starts_thread)
		return false;

	*pc = unwind_lost(UNWIND_END_ROOT);
	return c->regs[X86_DWARF_AX].known && !c->regs[X86_DWARF_AX].val;
}

/* Besides pushes and jumps, a PLT has endbr, and a mov or lea into a scratch register. */
static bool leaves_stack_alone(const struct x86_insn *insn, const struct insn *details)
{
	if (insn->map)
		return insn->map == 1 && insn->opcode == 0x1e;
	return insn->opcode == 0xb9 || insn->opcode == 0xbb ||
	       (insn->opcode == 0x8d && X86_MODRM_REG(details->modrm.value) == 1);
}

/* Does a push from memory of @length bytes end at @addr? */
static bool follows_push(const struct unwind_file *file, u64 addr, int length)
{
	struct x86_insn insn;
	struct insn details;

	return unwind_file__in_plt(file, addr - length) &&
	       unwind_x86__decode(file, addr - length, &insn, &details) && insn.is_push &&
	       insn.next == addr && details.modrm.nbytes && !details.prefixes.nbytes &&
	       !details.rex_prefix.nbytes && X86_MODRM_MOD(details.modrm.value) != 3;
}

/*
 * How many words has the stub at @addr pushed on top of the return address?
 * Negative if this is not a stub, or not one that is understood.
 *
 * A PLT's layout differs with the linker and its options, but each stub ends with an
 * indirect jump: to the function, with nothing pushed, or to the lazy binding
 * resolver, with two words. So count the pushes that are still to come.
 */
static int stub_depth(const struct unwind_file *file, u64 addr)
{
	struct x86_insn insn;
	struct insn details;
	int pushes = 0;

	/* _init() and _fini() have no CFI either, and nothing pushed on entry. */
	if (in_clone(file, addr) || (addr && (addr == file->init || addr == file->fini)))
		return 0;

	for (int i = 0; i < 16 && unwind_file__in_plt(file, addr) &&
	     unwind_x86__decode(file, addr, &insn, &details); i++) {
		if (insn.flow == X86_FLOW_JUMP && !insn.target) {
			bool is_lazy = pushes || follows_push(file, addr, 6) ||
				       follows_push(file, addr, 2);

			return is_lazy ? 2 - pushes : 0;
		}
		if (insn.flow != X86_FLOW_JUMP && !insn.is_push &&
		    !leaves_stack_alone(&insn, &details))
			break;

		pushes += insn.is_push;
		addr = insn.target ?: insn.next;
	}
	return -1;
}

const struct unwind_rule *unwind_source__x86_stub(const struct unwind_code *code, bool is_call)
{
	int depth = is_call ? -1 : stub_depth(code->file, code->addr);
	const struct unwind_arch *arch = code->file->arch;
	struct unwind_rule rule;

	if (depth < 0)
		return NULL;

	unwind_rule__init(&rule, arch, UNWIND_FROM_PATTERN, arch->sp, depth * arch->word_size);
	rule.starts_thread = in_clone(code->file, code->addr);
	return unwind_file__keep_rule(code->file, &rule);
}

/* A program's entry code ends with its first direct call or jump. */
u64 unwind_x86__entry_size(const struct unwind_file *file, u64 max)
{
	struct x86_insn insn = { .next = file->entry };

	while (unwind_x86__decode(file, insn.next, &insn, NULL) && insn.next - file->entry < max) {
		if (insn.target && insn.flow != X86_FLOW_BRANCH)
			return insn.next - file->entry;
	}
	return max;
}
