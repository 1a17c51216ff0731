// SPDX-License-Identifier: GPL-2.0
/* Where x86 gets its rules from and how it steps, each in the order to try. */
#include <elf.h>

#include "unwind/x86/x86.h"

static const struct unwind_source sources[] = {
	{ UNWIND_FROM_PATTERN,	unwind_source__first_instruction },
	{ UNWIND_FROM_PATTERN,	unwind_source__x86_sigreturn },
	{ UNWIND_FROM_PATTERN,	unwind_source__x86_stub },
#ifdef HAVE_LIBDW_SUPPORT
	{ UNWIND_FROM_CFI,	unwind_source__cfi },
#endif
	{ UNWIND_FROM_PATTERN,	unwind_source__trampoline },
	{ UNWIND_FROM_PATTERN,	unwind_source__x86_bare_sigreturn },
	{ UNWIND_FROM_GO,	unwind_source__go },
	{ UNWIND_FROM_PATTERN,	unwind_source__entry },
	{ UNWIND_FROM_SCAN,	unwind_source__x86_musl },
	{ UNWIND_FROM_SCAN,	unwind_source__x86_scan },
	{ UNWIND_FROM_PROLOGUE,	unwind_source__x86_prologue },
	{ UNWIND_FROM_MENDED,	unwind_source__x86_correction },
	{ UNWIND_FROM_JUMP,	unwind_source__x86_jump },
	{ UNWIND_FROM_THROW,	unwind_source__x86_throw },
	{}
};

static unwind_step_t * const steps_64[] = {
	unwind_step__x86_new_thread,
	unwind_step__cfi,
	unwind_step__rule,
	unwind_step__go,
	unwind_step__stray,
	unwind_step__code,
	/* The rest have only the stack to go by. */
	unwind_step__x86_python,
	unwind_step__x86_frameless,
	unwind_step__x86_frame_pointer,
	NULL
};

static unwind_step_t * const steps_32[] = {
	unwind_step__cfi,
	unwind_step__rule,
	unwind_step__stray,
	unwind_step__code,
	unwind_step__frame_pointer,
	NULL
};

/* perf's number for each register, in DWARF's order. */
static const u8 regs_64[] = { 0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8 };
static const u8 regs_32[] = { 0, 2, 3, 1, 7, 6, 4, 5, 8 };

#define X86_COMMON						\
	.kernel		= &unwind_x86__kernel,			\
	.sources	= sources,				\
	.entry_size	= unwind_x86__entry_size,		\
	.is_trampoline	= unwind_x86__is_trampoline,		\
	.in_sigreturn	= unwind_x86__in_sigreturn,		\
	.follows_call	= unwind_x86__follows_call,		\
	.link		= unwind_x86__link,			\
	.check		= unwind_x86__check_exception,		\
	.count_skid	= unwind_x86__count_skid,		\
	.credit_skid	= unwind_x86__credit_skid,		\
	.repair		= unwind_x86__repair,			\
	.backdate	= unwind_x86__backdate,			\
	.has_set_fp	= unwind_x86__has_set_fp,		\
	.add_caller	= unwind_x86__add_caller,		\
	.behind_syscall	= unwind_x86__behind_syscall,		\
	.exit_file	= unwind_x86__delete_index

/* NULL unless @e_machine is x86. Others are left to libdwfl, which knows their ABIs. */
const struct unwind_arch *unwind_x86__arch(u16 e_machine)
{
	static const struct unwind_arch arch_64 = {
		.e_machine = EM_X86_64, .word_size = X86_WORD,
		.sp = X86_DWARF_SP, .fp = X86_DWARF_BP, .ra = X86_DWARF_RA,
		.got_relocs = { R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT },
		.perf_regs = regs_64, .steps = steps_64, X86_COMMON,
	};
	static const struct unwind_arch arch_32 = {
		.e_machine = EM_386, .word_size = 4, .sp = 4, .fp = 5, .ra = 8,
		.perf_regs = regs_32, .steps = steps_32, X86_COMMON,
	};

	if (e_machine == EM_X86_64)
		return &arch_64;
	return e_machine == EM_386 ? &arch_32 : NULL;
}
