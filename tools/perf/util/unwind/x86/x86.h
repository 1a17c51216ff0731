/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_X86_H
#define __PERF_UNWIND_X86_H

#include "unwind/walk/walk.h"

/* DWARF's numbers in 64-bit code, and its word size. */
enum { X86_DWARF_AX = 0, X86_DWARF_BP = 6, X86_DWARF_SP = 7, X86_DWARF_RA = 16, X86_WORD = 8 };

const struct unwind_arch *unwind_x86__arch(u16 e_machine);
extern const struct unwind_kernel unwind_x86__kernel;

/* The ABI aligns the stack to 16 bytes for each call, which then pushes one word. */
static inline bool unwind_x86__is_as_at_entry(const struct unwind_cursor *c)
{
	return c->regs[X86_DWARF_SP].val % (2 * X86_WORD) == X86_WORD;
}

/* decode.c */
enum x86_flow {
	X86_FLOW_NEXT,
	X86_FLOW_BRANCH,
	X86_FLOW_JUMP,
	X86_FLOW_CALL,
	X86_FLOW_RETURN,
	X86_FLOW_SYSCALL,
	/* It traps, or goes to another segment. */
	X86_FLOW_STOP,
};

#define X86_MAP_APX	4

/* Where an instruction goes. */
struct x86_insn {
	enum x86_flow	flow;
	u64		next;		/* the address behind it */
	u64		target;		/* the address that it names, or 0 if it is indirect */
	u64		slot;		/* where it reads its target, if that is relative to %rip */
	u8		map, opcode;	/* the map is 0, or 1 for 0f, 2 for 0f 38 and so on */
	bool		is_padding, is_push, is_pop;
};

struct insn;

bool unwind_x86__decode(const struct unwind_file *file, u64 addr, struct x86_insn *out,
			struct insn *details);
bool unwind_x86__decode_sampled(const struct unwind_code *code, struct x86_insn *out);
bool unwind_x86__call_before(const struct unwind_file *file, u64 addr, struct x86_insn *call,
			     u64 *start);
bool unwind_x86__follows_call(const struct unwind_file *file, u64 addr);

/* Does the code at @addr start with the bytes of this string literal? */
#define unwind_x86__code_is(file, addr, bytes) \
	__unwind_x86__code_is(file, addr, bytes, sizeof(bytes) - 1)
bool __unwind_x86__code_is(const struct unwind_file *file, u64 addr, const char *bytes,
			   size_t size);

/* stubs.c */
bool unwind_x86__in_sigreturn(const struct unwind_file *file, u64 addr);
bool unwind_x86__is_trampoline(const struct unwind_file *file, u64 addr);
u64 unwind_x86__entry_size(const struct unwind_file *file, u64 max);
unwind_source_t unwind_source__x86_sigreturn;
unwind_source_t unwind_source__x86_bare_sigreturn;
unwind_source_t unwind_source__x86_stub;
unwind_step_t unwind_step__x86_new_thread;

/* link.c */
enum unwind_link unwind_x86__link(const struct unwind_code *caller,
				  const struct unwind_code *callee);
enum unwind_link unwind_x86__link_in(struct unwind_task *task, const struct unwind_code *caller,
				     const struct unwind_code *callee);
enum unwind_link unwind_x86__link_export(const char *name, const struct unwind_code *callee);
bool unwind_x86__has_frame(const struct unwind_code *code);
bool unwind_x86__has_set_fp(const struct unwind_code *code);
u64 unwind_x86__stub_slot(const struct unwind_file *file, u64 addr);

/* callers.c */
#define X86_MAX_CALLERS	256

/* The calls that can lead to a function, as the frames that they would be. */
struct x86_callers {
	struct unwind_frame	sites[X86_MAX_CALLERS];
	int			nr;
	bool			too_many;	/* the direct ones did not fit, and are left out */
};

void unwind_x86__callers(const struct unwind_frame *callee, const struct unwind_frame *hints,
			 int nr_hints, struct x86_callers *callers);
bool unwind_x86__escapes(const struct unwind_code *code);
bool unwind_x86__is_main(const struct unwind_code *code);
bool unwind_x86__is_called(struct unwind_file *file, u64 addr);
bool unwind_x86__choose(struct unwind_frame *choice, const struct unwind_frame *site);
void unwind_x86__delete_index(struct unwind_file *file);

/* repair.c */
bool unwind_x86__came_next(struct unwind_task *task, const struct unwind_frame *sampled,
			   const struct x86_insn *insn, u64 ip, struct unwind_skid *skid);
void unwind_x86__count_skid(struct unwind_task *task, const struct unwind_instants *at,
			    struct unwind_skid *skid);
void unwind_x86__credit_skid(struct unwind_cursor *c, const struct unwind_instants *at,
			     struct unwind_skid *skid);
unsigned int unwind_x86__repair(struct unwind_cursor *c, const struct unwind_instants *at);

/* backdate.c */
u64 unwind_x86__behind_syscall(struct unwind_task *task, u64 ip);
unsigned int unwind_x86__backdate(struct unwind_task *task, const struct unwind_instants *at,
				  const struct unwind_kernel_chain *chain,
				  struct unwind_chain_edit *edit);

/* skipped.c */
bool unwind_x86__only_caller(const struct unwind_frame *leaf, const struct unwind_frame *outer,
			     bool has_frame, struct unwind_frame *choice);
unsigned int unwind_x86__find_skipped(struct unwind_task *task, const struct unwind_frame *leaf,
				      const struct unwind_kernel_chain *chain, s64 depth,
				      struct unwind_chain_edit *edit);
unsigned int unwind_x86__add_caller(struct unwind_task *task, u64 ip,
				    const struct unwind_kernel_chain *chain,
				    struct unwind_chain_edit *edit);

/* scan.c */
bool unwind_x86__scan_returns(const struct unwind_code *code);
unwind_source_t unwind_source__x86_scan;
unwind_source_t unwind_source__x86_correction;
unwind_source_t unwind_source__x86_jump;
unwind_source_t unwind_source__x86_throw;

/* frames.c */
unwind_step_t unwind_step__x86_frameless;
unwind_step_t unwind_step__x86_frame_pointer;

/* Each of these is in the file that it is named after. */
void unwind_x86__check_exception(struct unwind_chain *chain);
unwind_source_t unwind_source__x86_prologue;
unwind_source_t unwind_source__x86_musl;
unwind_step_t unwind_step__x86_python;

#endif /* __PERF_UNWIND_X86_H */
