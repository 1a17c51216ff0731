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

/*
 * Find the frame between @leaf and the one that returns to @outer, as the only
 * function that can be there. Return UNWIND_AT_SAMPLE, and what is missing.
 */
static unsigned int deduce_caller(struct unwind_task *task, const struct unwind_frame *leaf,
				  u64 outer, bool has_frame, u64 *return_address)
{
	const unsigned int not_found = UNWIND_AT_SAMPLE | UNWIND_NO_CALLER;
	struct unwind_frame hint = { .ip = outer - 1, .is_call = true }, choice = {};
	struct x86_callers callers;

	if (!task->find_code(task, hint.ip, &hint.code))
		return not_found;

	unwind_x86__callers(leaf, &hint, 1, &callers);
	for (int i = 0; i < callers.nr; i++) {
		const struct unwind_frame *site = &callers.sites[i];
		enum unwind_link link = unwind_code__link(&hint.code, &site->code);

		if (!link || (has_frame && unwind_code__frameless_depth(&site->code) >= 0))
			continue;

		/* Then it may as well be a caller that is not on the list. */
		if (link == UNWIND_LINK_MAYBE && unwind_x86__escapes(&leaf->code))
			return not_found;
		if (!unwind_x86__choose(&choice, site))
			return not_found;
	}
	if (!choice.ip)
		return not_found;

	*return_address = choice.ip + 1;
	return UNWIND_AT_SAMPLE | (choice.is_vague ? UNWIND_VAGUE : 0);
}

/* Take the word @depth words above SP for the return address, if the sample has it. */
static bool read_caller(struct unwind_task *task, const struct unwind_kernel_chain *chain,
			s64 depth, struct unwind_chain_edit *edit)
{
	struct unwind_code code;

	if (depth < 0 || depth >= chain->nr_stack_top ||
	    !task->find_code(task, chain->stack_top[depth] - 1, &code))
		return false;

	edit->caller = chain->stack_top[depth];
	return true;
}

/* Leave the chain at the interrupt, @ip, but add the caller if the kernel has skipped it. */
static void complete_fp(struct unwind_task *task, const struct unwind_kernel_chain *chain, u64 ip,
			struct unwind_chain_edit *edit)
{
	struct unwind_code code;

	if (chain->nr_stack_top && !chain->in_kernel && task->find_code(task, ip, &code) &&
	    code.file)
		read_caller(task, chain, unwind_code__frameless_depth(&code), edit);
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
	if (read_caller(task, chain, depth, edit))
		return UNWIND_AT_SAMPLE;

	return deduce_caller(task, leaf, chain->outer, /*has_frame=*/true, &edit->caller);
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
		done = deduce_caller(task, leaf, chain->lbr_call + call.next - code.addr,
				     /*has_frame=*/false, &ip);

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
		complete_fp(task, chain, ip, edit);
		return at->short_skid ? 0 : UNWIND_AT_INTERRUPT;
	}

	decoded = decode_at(task, leaf.ip, &leaf.code, &insn);
	in_syscall = decoded && at->may_be_in_kernel && insn.flow == X86_FLOW_SYSCALL;
	near = decoded && at->short_skid &&
	       (in_syscall || unwind_x86__came_next(task, &leaf, &insn, ip, &unused));

	if (chain->is_lbr && (near || (chain->lbr_is_of_record && decoded && at->exact)))
		return backdate_lbr(task, chain, &leaf, &insn, near ? ip : 0, edit);
	if (chain->is_lbr)
		return chain->lbr_is_of_record ? UNWIND_AT_SAMPLE : UNWIND_AT_INTERRUPT;

	if (!near) {
		complete_fp(task, chain, ip, edit);
		return UNWIND_AT_INTERRUPT;
	}

	if (in_syscall && chain->entry_is_stale) {
		edit->only_leaf = true;
		return UNWIND_AT_SAMPLE | UNWIND_NO_CALLER;
	}
	return backdate_fp(task, chain, &leaf, &insn, ip, edit);
}
