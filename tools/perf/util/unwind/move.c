// SPDX-License-Identifier: GPL-2.0
/*
 * The chain that the kernel finds for a precise sample is that of the interrupt.
 * Where that came right after the sampled instruction, take the chain back to it.
 */
#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>

#include "addr_location.h"
#include "branch.h"
#include "cfi.h"
#include "chain.h"
#include "event.h"
#include "evsel.h"
#include "file.h"
#include "go.h"
#include "notes.h"
#include "precise.h"
#include "sample.h"
#include "stored.h"
#include "symbol.h"
#include "symbol_conf.h"
#include "thread.h"
#include "unwind.h"
#include "x86.h"

#define X86_MAX_LENGTH		15
#define X86_MAX_CALL_LENGTH	8

/* Entries to put in front of a chain's entry @keep, in place of those before it. */
struct edit {
	u64	front[3];
	u64	nr_front;
	u64	keep;
	/* Apply it although the chain stays at the interrupt. */
	bool	is_needed;
};

static struct ip_callchain *edit__apply(const struct edit *edit, const struct ip_callchain *old)
{
	u64 kept = old->nr - edit->keep;
	struct ip_callchain *chain = malloc(sizeof(*chain) + (edit->nr_front + kept) * sizeof(u64));

	if (chain) {
		chain->nr = edit->nr_front + kept;
		memcpy(chain->ips, edit->front, edit->nr_front * sizeof(u64));
		memcpy(chain->ips + edit->nr_front, old->ips + edit->keep, kept * sizeof(u64));
	}
	return chain;
}

/* Entry @i, unless the chain or its part ends there. */
static u64 entry_at(const struct ip_callchain *chain, u64 i)
{
	return i < chain->nr && chain->ips[i] < PERF_CONTEXT_MAX ? chain->ips[i] : 0;
}

static bool starts_in_kernel(const struct ip_callchain *chain)
{
	return chain->nr > 1 && chain->ips[0] == PERF_CONTEXT_KERNEL;
}

static struct symbol *kernel_symbol(struct thread *thread, u64 ip, bool *at_start)
{
	struct addr_location al;
	struct symbol *sym;

	addr_location__init(&al);
	sym = thread__find_symbol(thread, PERF_RECORD_MISC_KERNEL, ip, &al);
	*at_start = sym && al.addr == sym->start;
	addr_location__exit(&al);
	return sym;
}

/*
 * The kernel patches its code, and its image is rarely at hand. So tell the kind
 * of instruction from the addresses and the symbols.
 */
static bool move_in_kernel(struct perf_sample *sample, struct thread *thread, struct edit *edit)
{
	const struct ip_callchain *chain = sample->callchain;
	struct unwind_skid *skid = &sample->evsel->kernel_skid;
	const struct unwind_skid *user = &sample->evsel->user_skid;
	u64 ip = starts_in_kernel(chain) ? chain->ips[1] : 0;
	bool is_next = ip - sample->ip - 1 < X86_MAX_LENGTH;
	bool is_call = entry_at(chain, 2) - sample->ip - 1 < X86_MAX_CALL_LENGTH;
	struct symbol *from, *to;
	bool is_entry;

	*edit = (struct edit){ { PERF_CONTEXT_KERNEL, sample->ip }, 2, .keep = 2 };

	/* Without skid, one in five or so is a jump or a return. */
	if (is_next || is_call)
		skid->near++;
	else
		skid->far++;
	if (skid->far >= skid->near + user->near || !unwind_skid__is_short(user))
		return false;

	/* It has returned to user mode. */
	if (!ip) {
		edit->keep = 0;
		return true;
	}

	from = kernel_symbol(thread, sample->ip, &is_entry);
	to = kernel_symbol(thread, ip, &is_entry);

	if (is_call && (is_entry || !is_next)) {
		edit->keep = 3;
		return true;
	}
	if (!from || !to)
		return is_next;

	/* All else is a jump, to another function or within one. */
	if (from != to && !is_entry && !strstr(from->name, ".cold") && !strstr(to->name, ".cold"))
		edit->keep = 1;
	return true;
}

/*
 * If the frame pointer at @code is still, or again, the caller's, return how many
 * words are above the return address. Otherwise, or in doubt, return -1.
 */
static s64 frameless_depth(const struct unwind_code *code)
{
	const struct unwind_arch *arch = code->file->arch;
	const struct cfi_row *row = unwind_code__row(code);
	int depth = unwind_x86__stub_depth(code->file, code->addr);

	if (depth >= 0)
		return depth;
	if (unwind_go__covers(code->file->go, code->addr))
		return unwind_go__frame_size(code->file->go, code->addr) ? -1 : 0;
	if (!row || row->root || row->signal || row->cfa.nr_ops || row->cfa.base != arch->sp)
		return -1;

	return row->cfa.offset / arch->word_size - 1;
}

/*
 * Find the frame between @leaf and the one that returns to @outer, as the only
 * function that can be there.
 */
static bool find_caller(struct unwind_task *task, const struct unwind_frame *leaf, u64 outer,
			bool has_frame, struct unwind_frame *choice)
{
	struct unwind_frame hint = { .ip = outer - 1, .is_call = true };
	struct x86_callers callers;

	*choice = (struct unwind_frame){};
	if (!task->find_code(task, hint.ip, &hint.code))
		return false;

	unwind_x86__callers(leaf, &hint, 1, &callers);
	for (int i = 0; i < callers.nr; i++) {
		const struct unwind_frame *site = &callers.sites[i];
		enum unwind_link link = unwind_x86__link(&hint.code, &site->code);

		if (!link || (has_frame && frameless_depth(&site->code) >= 0))
			continue;

		/* Then it may as well be a caller that is not on the list. */
		if (link == UNWIND_LINK_MAYBE && unwind_x86__escapes(&leaf->code))
			return false;
		if (!unwind_x86__choose(choice, site))
			return false;
	}
	return choice->ip;
}

static unsigned int add_caller(struct unwind_task *task, const struct unwind_frame *leaf,
			       u64 outer, bool has_frame, u64 *return_address)
{
	struct unwind_frame caller;

	if (!find_caller(task, leaf, outer, has_frame, &caller))
		return UNWIND_AT_SAMPLE | UNWIND_NO_CALLER;

	*return_address = caller.ip + 1;
	return UNWIND_AT_SAMPLE | (caller.is_vague ? UNWIND_VAGUE : 0);
}

static bool add_stack_top(struct unwind_chain *chain, s64 depth, struct edit *edit)
{
	const struct unwind_status *status = &chain->sample->unwind;
	struct unwind_code code;

	if (depth < 0 || depth >= status->nr_stack_top || chain->e_machine != EM_X86_64 ||
	    !chain->task.find_code(&chain->task, status->stack_top[depth] - 1, &code))
		return false;

	edit->front[edit->nr_front++] = status->stack_top[depth];
	return true;
}

/* Leave the chain at the interrupt, @ip, but add the caller if the kernel has skipped it. */
static void complete_fp(struct unwind_chain *chain, u64 ip, struct edit *edit)
{
	struct unwind_code code;

	edit->front[1] = ip;
	edit->is_needed = chain->sample->unwind.nr_stack_top &&
			  !starts_in_kernel(chain->sample->callchain) &&
			  chain->task.find_code(&chain->task, ip, &code) && code.file &&
			  add_stack_top(chain, frameless_depth(&code), edit);
}

/* @edit replaces the first user entry, @ip, with the sample's. */
static unsigned int move_fp(struct unwind_chain *chain, const struct unwind_frame *leaf,
			    const struct x86_insn *insn, u64 ip, struct edit *edit)
{
	struct unwind_code after = leaf->code;
	unsigned int done;
	s64 depth;

	if (insn->flow == X86_FLOW_RETURN) {
		edit->keep--;
		return UNWIND_AT_SAMPLE;
	}

	if (insn->flow == X86_FLOW_NEXT)
		after.addr += ip - leaf->ip;

	/* The kernel may have started from the caller's frame, and so skipped the caller. */
	depth = frameless_depth(&after);
	if (depth < 0)
		return UNWIND_AT_SAMPLE;

	/* A call has pushed one more word. */
	if (insn->flow == X86_FLOW_CALL)
		depth++;
	if (add_stack_top(chain, depth, edit))
		return UNWIND_AT_SAMPLE;

	done = add_caller(&chain->task, leaf, entry_at(chain->sample->callchain, edit->keep),
			  /*has_frame=*/true, &edit->front[edit->nr_front]);
	if (!(done & UNWIND_NO_CALLER))
		edit->nr_front++;
	return done;
}

/* The LBR's call stack is as of after the instruction. It has returned to @ip, or 0. */
static unsigned int move_lbr(struct unwind_chain *chain, const struct unwind_frame *leaf,
			     const struct x86_insn *insn, u64 ip)
{
	struct perf_sample *sample = chain->sample;
	u64 from = sample->branch_stack->nr ? perf_sample__branch_entries(sample)[0].from : 0;
	unsigned int done = UNWIND_AT_SAMPLE;
	struct unwind_code code;
	struct x86_insn call;
	u64 start;

	sample->unwind.lbr_skip = insn->flow == X86_FLOW_CALL && from == leaf->ip;
	if (insn->flow != X86_FLOW_RETURN)
		return done;

	if (!ip && chain->task.find_code(&chain->task, from, &code) &&
	    unwind_x86__decode(code.file, code.addr, &call, NULL))
		done = add_caller(&chain->task, leaf, from + call.next - code.addr,
				  /*has_frame=*/false, &ip);

	if (!ip || !chain->task.find_code(&chain->task, ip - 1, &code) || !code.file)
		return UNWIND_AT_SAMPLE | UNWIND_NO_CALLER;

	/* The LBR names a call by its first byte. A signal handler has no call. */
	if (unwind_x86__call_before(code.file, code.addr + 1, &call, &start))
		sample->unwind.lbr_caller = ip - (code.addr + 1 - start);
	return done;
}

/* The index of the first user entry, or the size of the chain. */
static u64 find_user_part(const struct perf_sample *sample)
{
	const struct ip_callchain *chain = sample->callchain;
	u64 i = 0;

	while (i < chain->nr && chain->ips[i] != PERF_CONTEXT_USER &&
	       !(chain->ips[i] == PERF_CONTEXT_USER_DEFERRED && sample->merged_callchain))
		i++;
	while (i < chain->nr && !entry_at(chain, i))
		i++;
	return i;
}

static unsigned int move_in_user(struct unwind_chain *chain, struct edit *edit)
{
	struct perf_sample *sample = chain->sample;
	struct evsel *evsel = sample->evsel;
	bool is_lbr = evsel__has_branch_callstack(evsel) && sample->branch_stack;
	bool in_kernel = starts_in_kernel(sample->callchain);
	u64 first = find_user_part(sample), ip = entry_at(sample->callchain, first);
	struct unwind_frame leaf = { .ip = sample->ip };
	struct x86_insn insn;
	bool decoded, near;

	if (!ip)
		return 0;

	*edit = (struct edit){ { PERF_CONTEXT_USER, sample->ip }, 2, .keep = first + 1 };
	if (ip == sample->ip && !in_kernel) {
		bool is_short = unwind_skid__is_short(&evsel->user_skid);

		complete_fp(chain, ip, edit);
		return is_short ? 0 : UNWIND_AT_INTERRUPT;
	}

	decoded = chain->task.find_code(&chain->task, leaf.ip, &leaf.code) &&
		  unwind_x86__decode(leaf.code.file, leaf.code.addr, &insn, NULL);

	/* Without kernel frames, nothing else shows that it has got there. */
	if (decoded && insn.flow == X86_FLOW_SYSCALL && evsel->core.attr.exclude_callchain_kernel)
		in_kernel = true;

	if (decoded && in_kernel && insn.flow == X86_FLOW_SYSCALL)
		near = true;
	else
		near = decoded && unwind_x86__came_next(&chain->task, &leaf, &insn, ip,
							&evsel->user_skid);
	near &= unwind_skid__is_short(&evsel->user_skid);

	if (is_lbr) {
		/* Adaptive PEBS has the LBR in its record, as of after the instruction. */
		bool in_record = !sample__record_is_small(sample);

		if (near || (in_record && decoded && (sample->misc & PERF_RECORD_MISC_EXACT_IP)))
			return move_lbr(chain, &leaf, &insn, near ? ip : 0);
		if (in_record)
			return UNWIND_AT_SAMPLE;

		sample->unwind.lbr_leaf = ip;
		return UNWIND_AT_INTERRUPT;
	}

	if (!near)
		complete_fp(chain, ip, edit);
	if (!near)
		return UNWIND_AT_INTERRUPT;

	/* Unfixed kernels give the chain of the previous system call here. */
	if (in_kernel && insn.flow == X86_FLOW_SYSCALL) {
		evsel->entry_is_stale |= ip != leaf.ip - leaf.code.addr + insn.next;
		if (evsel->entry_is_stale) {
			edit->keep = sample->callchain->nr;
			return UNWIND_AT_SAMPLE | UNWIND_NO_CALLER;
		}
	}
	return move_fp(chain, &leaf, &insn, ip, edit);
}

/*
 * Return a chain to use in place of the sample's, which the caller has to free, or
 * NULL. What is done to an LBR call stack is only noted in the sample.
 */
struct ip_callchain *sample__move_callchain(struct perf_sample *sample, struct thread *thread)
{
	const struct ip_callchain *old = sample->callchain;
	unsigned int done = 0;
	struct unwind_chain chain;
	struct edit edit = {};

	if (old && sample->unwind.is_stored)
		return sample__stored_kernel_chain(sample);

	if (!old || unwind_from_interrupt || !sample->ip || !sample__is_precise(sample))
		return NULL;

	unwind_chain__init(&chain, thread, sample);
	if (!unwind_arch__find(chain.e_machine)) {
		done = 0;
	} else if (sample->cpumode == PERF_RECORD_MISC_KERNEL) {
		/* With the LBR, the sample's IP would stand in for the user's. */
		sample->unwind.lbr_leaf = entry_at(old, find_user_part(sample));

		if (!sample->evsel->core.attr.exclude_callchain_kernel &&
		    !(starts_in_kernel(old) && old->ips[1] == sample->ip))
			done = move_in_kernel(sample, thread, &edit) ? UNWIND_AT_SAMPLE :
								       UNWIND_AT_INTERRUPT;
	} else if (sample->cpumode != PERF_RECORD_MISC_USER) {
		done = 0;
	} else if (!evsel__has_dumps(sample->evsel)) {
		done = move_in_user(&chain, &edit);
	} else if (starts_in_kernel(old)) {
		/* If the user's frames are the sampled instruction's, the kernel's came later. */
		unwind__get_entries(/*cb=*/NULL, /*arg=*/NULL, thread, sample, /*max_stack=*/2,
				    /*best_effort=*/true);
		done = sample->unwind.done ?: UNWIND_AT_INTERRUPT;
		edit = (struct edit){ .keep = old->nr };
		sample->unwind.was_in_kernel = true;
	}
	if (unwind_chain__drop_changed_files(&chain)) {
		done = UNWIND_AT_INTERRUPT;
		edit.is_needed = false;
	}
	unwind_chain__exit(&chain);

	sample->unwind.done = done;
	if (edit.is_needed)
		return edit__apply(&edit, old);
	return done & UNWIND_AT_SAMPLE ? edit__apply(&edit, old) : NULL;
}
