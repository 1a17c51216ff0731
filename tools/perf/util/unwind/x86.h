/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_X86_H
#define __PERF_UNWIND_X86_H

#include "core.h"

/* For 64-bit code. */
enum { X86_DWARF_AX = 0, X86_DWARF_BP = 6, X86_DWARF_SP = 7, X86_DWARF_RA = 16 };

extern const struct unwind_arch unwind_arch_x86_64, unwind_arch_i386;

bool unwind_x86__in_sigreturn(const struct unwind_file *file, u64 addr);
int unwind_x86__stub_depth(const struct unwind_file *file, u64 addr);
bool unwind_x86__in_clone(const struct unwind_file *file, u64 addr);
bool unwind_x86__is_trampoline(const struct unwind_file *file, u64 addr);
bool unwind_x86__no_call_before(const struct unwind_file *file, u64 addr);

/* x86-insn.c */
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

/**
 * struct x86_insn - Where an instruction goes.
 * @flow: Its kind.
 * @next: The address behind it.
 * @target: The address that it names, or 0 if it is indirect.
 * @slot: The address that it takes its target from, if that is relative to %rip.
 * @is_padding: It is a nop.
 */
struct x86_insn {
	enum x86_flow	flow;
	u64		next;
	u64		target;
	u64		slot;
	bool		is_padding;
};

struct insn;

bool unwind_x86__decode(const struct unwind_file *file, u64 addr, struct x86_insn *out,
			struct insn *details);
bool unwind_x86__call_before(const struct unwind_file *file, u64 addr, struct x86_insn *call,
			     u64 *start);

/* x86-link.c */
enum unwind_link unwind_x86__link(const struct unwind_code *caller,
				  const struct unwind_code *callee);
enum unwind_link unwind_x86__link_export(const char *name, const struct unwind_code *callee);
u64 unwind_x86__stub_slot(const struct unwind_file *file, u64 addr);

/* x86-callers.c */
#define X86_MAX_CALLERS	256

/**
 * struct x86_callers - The calls that can lead to a function.
 * @sites: The frames that they would be.
 * @nr: How many there are.
 * @nr_direct: How many of them, at the start, name the function or a jump to it.
 * @too_many: There are more of those than fit.
 */
struct x86_callers {
	struct unwind_frame	sites[X86_MAX_CALLERS];
	int			nr;
	int			nr_direct;
	bool			too_many;
};

struct unwind_x86_index;

void unwind_x86__callers(const struct unwind_frame *callee, const struct unwind_frame *hints,
			 int nr_hints, struct x86_callers *callers);
bool unwind_x86__escapes(const struct unwind_code *code);
bool unwind_x86__is_called(struct unwind_file *file, u64 addr);
bool unwind_x86__choose(struct unwind_frame *choice, const struct unwind_frame *site);
void unwind_x86_index__delete(struct unwind_x86_index *index);

/* x86-repair.c */
struct unwind_instants;
struct unwind_skid;

bool unwind_x86__came_next(struct unwind_task *task, const struct unwind_frame *sampled,
			   const struct x86_insn *insn, u64 ip, struct unwind_skid *skid);
bool unwind_x86__check(struct unwind_trace *trace);
void unwind_x86__check_exception(struct unwind_trace *trace);
void unwind_x86__check_doubted(struct unwind_trace *trace);
unsigned int unwind_x86__walk_precise(struct unwind_cursor *c, const struct unwind_instants *at);

unwind_step_t unwind_step__x86_scan;
unwind_step_t unwind_step__x86_start;
unwind_step_t unwind_step__x86_frameless;
unwind_step_t unwind_step__x86_python;
unwind_step_t unwind_step__x86_hotspot;

#endif /* __PERF_UNWIND_X86_H */
