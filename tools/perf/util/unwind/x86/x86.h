/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_X86_H
#define __PERF_UNWIND_X86_H

#include "unwind/walk/walk.h"

/* DWARF's numbers in 64-bit code, and its word size. */
enum { X86_DWARF_AX = 0, X86_DWARF_BP = 6, X86_DWARF_SP = 7, X86_DWARF_RA = 16, X86_WORD = 8 };

const struct unwind_arch *unwind_x86__arch(u16 e_machine);

/* The ABI aligns the stack to 16 bytes for each call, which then pushes one word. */
static inline bool unwind_x86__is_as_at_entry(const struct unwind_cursor *c)
{
	return c->regs[X86_DWARF_SP].val % (2 * X86_WORD) == X86_WORD;
}

/* stubs.c */
bool unwind_x86__in_sigreturn(const struct unwind_file *file, u64 addr);
bool unwind_x86__is_trampoline(const struct unwind_file *file, u64 addr);
u64 unwind_x86__entry_size(const struct unwind_file *file, u64 max);
unwind_source_t unwind_source__x86_sigreturn;
unwind_source_t unwind_source__x86_stub;
unwind_step_t unwind_step__x86_new_thread;

/* repair.c */
struct x86_insn;

bool unwind_x86__came_next(struct unwind_task *task, const struct unwind_frame *sampled,
			   const struct x86_insn *insn, u64 ip, struct unwind_skid *skid);
void unwind_x86__count_skid(struct unwind_task *task, const struct unwind_instants *at,
			    struct unwind_skid *skid);
unsigned int unwind_x86__repair(struct unwind_cursor *c, const struct unwind_instants *at);

/* backdate.c */
u64 unwind_x86__behind_syscall(struct unwind_task *task, u64 ip);
unsigned int unwind_x86__backdate(struct unwind_task *task, const struct unwind_instants *at,
				  const struct unwind_kernel_chain *chain,
				  struct unwind_chain_edit *edit);

/* Each of these is in the file that it is named after. */
void unwind_x86__check_exception(struct unwind_chain *chain);
bool unwind_x86__scan_returns(struct unwind_file *file, u64 addr);
unwind_source_t unwind_source__x86_scan;
unwind_source_t unwind_source__x86_musl;
unwind_step_t unwind_step__x86_frameless;
unwind_step_t unwind_step__x86_python;
unwind_step_t unwind_step__x86_hotspot;

#endif /* __PERF_UNWIND_X86_H */
