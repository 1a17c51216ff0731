// SPDX-License-Identifier: GPL-2.0
/*
 * The user call chain that the kernel finds for a precise sample is that of the interrupt.
 * Where that came right after the sampled instruction, undo what the instruction did to it.
 */
#include "unwind/x86/x86.h"

static bool decode_at(struct unwind_task *task, u64 ip, struct unwind_code *code,
		      struct x86_insn *insn)
{
	return task->find_code(task, ip, code) && unwind_x86__decode_sampled(code, insn);
}

u64 unwind_x86__behind_syscall(struct unwind_task *task, u64 ip)
{
	struct unwind_code code;
	struct x86_insn insn;

	if (!decode_at(task, ip, &code, &insn) || insn.flow != X86_FLOW_SYSCALL)
		return 0;
	return ip - code.addr + insn.next;
}

/* Find the return address between @leaf and @outer. Return UNWIND_VAGUE or UNWIND_NO_CALLER. */
static unsigned int deduce_caller(struct unwind_task *task, const struct unwind_frame *leaf,
				  u64 outer, u64 *return_address)
{
	struct unwind_frame hint = { .ip = outer - 1, .is_call = true }, choice;

	if (!task->find_code(task, hint.ip, &hint.code) ||
	    !unwind_x86__only_caller(leaf, &hint, /*has_frame=*/false, &choice))
		return UNWIND_NO_CALLER;

	*return_address = choice.ip + 1;
	return choice.is_vague ? UNWIND_VAGUE : 0;
}

/* Leave the chain at the interrupt, @ip, but add the caller if the kernel has skipped it. */
static unsigned int complete_fp(struct unwind_task *task, struct unwind_kernel_chain chain, u64 ip,
				struct unwind_chain_edit *edit)
{
	/* The words may be from another entry to the kernel. */
	if (chain.in_kernel)
		chain.nr_stack_top = 0;
	return chain.is_lbr ? 0 : unwind_x86__add_caller(task, ip, &chain, edit);
}

/* @insn, at @leaf, has gone to @ip. */
static unsigned int backdate_fp(struct unwind_task *task, const struct unwind_kernel_chain *chain,
				const struct unwind_frame *leaf, const struct x86_insn *insn,
				u64 ip, struct unwind_chain_edit *edit)
{
	struct unwind_code after = leaf->code;
	s64 depth;

	if (insn->flow == X86_FLOW_RETURN) {
		edit->caller = ip;
		if (chain->outer && task->find_code(task, ip, &after) &&
		    unwind_code__frameless_depth(&after) >= 0)
			edit->gaps = UNWIND_GAP_BEHIND_CALLER;
		return UNWIND_AT_SAMPLE;
	}

	if (insn->flow == X86_FLOW_NEXT)
		after.addr += ip - leaf->ip;

	/* The kernel may have started from the caller's frame, and so skipped the caller. */
	depth = unwind_code__frameless_depth(&after);
	if (depth < 0)
		return UNWIND_AT_SAMPLE;

	/* A call has pushed one more word. */
	if (insn->flow == X86_FLOW_CALL)
		depth++;
	return UNWIND_AT_SAMPLE | unwind_x86__find_skipped(task, leaf, chain, depth, edit);
}

/* The same for a chain from the shadow stack, which only a call or a return changes. */
static unsigned int backdate_shstk(struct unwind_task *task,
				   const struct unwind_kernel_chain *chain,
				   const struct unwind_frame *leaf, const struct x86_insn *insn,
				   u64 ip, struct unwind_chain_edit *edit)
{
	struct unwind_frame caller = {};

	if (insn->flow == X86_FLOW_RETURN) {
		edit->caller = ip;
		if (task->find_code(task, ip - 1, &caller.code) &&
		    unwind_frame__is_trampoline(&caller))
			edit->gaps = UNWIND_GAP_BEHIND_CALLER;
		return UNWIND_AT_SAMPLE;
	}

	/* A call of the next instruction leaves nothing there. */
	edit->drop_caller = insn->flow == X86_FLOW_CALL && insn->target != insn->next &&
			    chain->outer == leaf->ip - leaf->code.addr + insn->next;
	return UNWIND_AT_SAMPLE | unwind_x86__add_caller(task, leaf->ip, chain, edit);
}

/* The LBR's call stack is as of after @insn. If that is a return, it has gone to @ip, or 0. */
static unsigned int backdate_lbr(struct unwind_task *task, const struct unwind_kernel_chain *chain,
				 const struct unwind_frame *leaf, const struct x86_insn *insn,
				 u64 ip, struct unwind_chain_edit *edit)
{
	unsigned int done = UNWIND_AT_SAMPLE;
	struct unwind_code code;
	struct x86_insn call;
	u64 start;

	edit->lbr_skip = insn->flow == X86_FLOW_CALL && chain->lbr_call == leaf->ip;
	if (insn->flow != X86_FLOW_RETURN)
		return done;

	if (!ip && decode_at(task, chain->lbr_call, &code, &call))
		done |= deduce_caller(task, leaf, chain->lbr_call + call.next - code.addr, &ip);

	if (!ip || !task->find_code(task, ip - 1, &code) || !code.file)
		return UNWIND_AT_SAMPLE | UNWIND_NO_CALLER;

	/* The LBR names a call by its first byte. A signal handler has no call. */
	if (unwind_x86__call_before(code.file, code.addr + 1, &call, &start))
		edit->lbr_caller = ip - (code.addr + 1 - start);
	return done;
}

unsigned int unwind_x86__backdate(struct unwind_task *task, const struct unwind_instants *at,
				  const struct unwind_kernel_chain *chain,
				  struct unwind_chain_edit *edit)
{
	struct unwind_frame leaf = { .ip = at->sampled };
	bool decoded, in_syscall, near;
	struct unwind_skid unused = {};
	u64 ip = at->interrupted;
	struct x86_insn insn;

	if (ip == at->sampled && !chain->in_kernel) {
		unsigned int done = complete_fp(task, *chain, ip, edit);

		return done | (at->long_skid ? UNWIND_AT_INTERRUPT : done ? UNWIND_AT_SAMPLE : 0);
	}

	decoded = decode_at(task, leaf.ip, &leaf.code, &insn);
	in_syscall = decoded && at->may_be_in_kernel && insn.flow == X86_FLOW_SYSCALL;
	near = decoded && at->short_skid &&
	       (in_syscall || unwind_x86__came_next(task, &leaf, &insn, ip, &unused));

	if (chain->is_lbr && (near || (chain->lbr_is_of_record && decoded && at->exact)))
		return backdate_lbr(task, chain, &leaf, &insn, near ? ip : 0, edit);
	if (chain->is_lbr)
		return chain->lbr_is_of_record ? UNWIND_AT_SAMPLE : UNWIND_AT_INTERRUPT;

	if (!near)
		return complete_fp(task, *chain, ip, edit) | UNWIND_AT_INTERRUPT;

	if (chain->is_shstk)
		return backdate_shstk(task, chain, &leaf, &insn, ip, edit);

	if (in_syscall && chain->entry_is_stale) {
		edit->only_leaf = true;
		return UNWIND_AT_SAMPLE | UNWIND_NO_CALLER;
	}
	return backdate_fp(task, chain, &leaf, &insn, ip, edit);
}
