/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_DECODE_H
#define __PERF_UNWIND_DECODE_H

#include "unwind/table/file.h"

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

/* Where an instruction goes. */
struct x86_insn {
	enum x86_flow	flow;
	u64		next;		/* the address behind it */
	u64		target;		/* the address that it names, or 0 if it is indirect */
	u64		slot;		/* where it reads its target, if that is relative to %rip */
	bool		is_padding, is_push;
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

#endif /* __PERF_UNWIND_DECODE_H */
