// SPDX-License-Identifier: GPL-2.0
/*
 * Unwind a precise sample as of its instruction.
 *
 * The registers of such a sample are from after that instruction, whether they are
 * the record's or, without skid, the interrupt's. What the instruction did to the
 * stack is undone here. That needs the address that it went to only for a return.
 */
#include <elf.h>

#include <linux/kernel.h>

#include "cfi.h"
#include "file.h"
#include "precise.h"
#include "x86.h"

/* How far up the stack to look for clues to a lost return address. */
#define HINT_WORDS	128
#define MAX_HINTS	8

static bool find_frame(struct unwind_task *task, u64 ip, struct unwind_frame *frame)
{
	*frame = (struct unwind_frame){ .ip = ip };
	return task->find_code(task, ip, &frame->code);
}

/* Does the instruction at @addr branch to @goal, or the pair there that the CPU fuses? */
static bool branches_to(const struct unwind_file *file, u64 addr, u64 goal, bool pair)
{
	struct x86_insn insn;

	if (!unwind_x86__decode(file, addr, &insn, NULL))
		return false;
	if (pair && insn.flow == X86_FLOW_NEXT)
		return branches_to(file, insn.next, goal, /*pair=*/false);

	return insn.flow == X86_FLOW_BRANCH && (insn.next == goal || insn.target == goal);
}

/* Can an indirect call or jump from @from have @to as its target? */
static bool is_entry(const struct unwind_code *from, const struct unwind_code *to, bool is_jump)
{
	u64 start, end;

	if (!to->file || unwind_file__in_plt(to->file, to->addr) ||
	    !unwind_file__function(to->file, to->addr, &start, &end))
		return true;

	return to->addr == start ||
	       (is_jump && to->file == from->file && from->addr - start < end - start);
}

static bool is_trampoline(const struct unwind_frame *frame)
{
	return frame->code.file && unwind_x86__is_trampoline(frame->code.file, frame->code.addr);
}

/*
 * Can the task have been at @ip right after @insn, which is at @sampled, with the
 * stack as @insn left it? Count the answer in @skid, if it says much.
 */
bool unwind_x86__came_next(struct unwind_task *task, const struct unwind_frame *sampled,
			   const struct x86_insn *insn, u64 ip, struct unwind_skid *skid)
{
	const struct unwind_file *file = sampled->code.file;
	u64 goal = ip - sampled->ip + sampled->code.addr;
	u64 first = insn->target ?: insn->next;
	u64 second = insn->flow == X86_FLOW_BRANCH ? insn->next : first;
	struct unwind_frame there;
	bool next;

	if (insn->flow == X86_FLOW_RETURN) {
		next = find_frame(task, ip - 1, &there) &&
		       (unwind_x86__link(&there.code, &sampled->code) || is_trampoline(&there));
	} else if (!insn->target && (insn->flow == X86_FLOW_JUMP || insn->flow == X86_FLOW_CALL)) {
		return find_frame(task, ip, &there) &&
		       is_entry(&sampled->code, &there.code, insn->flow == X86_FLOW_JUMP);
	} else {
		next = goal == first || goal == second ||
		       (insn->flow == X86_FLOW_NEXT && branches_to(file, first, goal, false));
	}

	if (next) {
		skid->near++;
		return true;
	}

	/* A string instruction is interrupted where it is. */
	if (ip != sampled->ip)
		skid->far++;

	/* On Intel, most interrupts that are late are late by a compare and a branch. */
	return insn->flow != X86_FLOW_RETURN &&
	       (branches_to(file, first, goal, true) || branches_to(file, second, goal, true));
}

static void restart(struct unwind_trace *trace)
{
	trace->nr = 0;
	trace->nr_guessed = 0;
}

/* Keep the first @nr frames. */
static void cut(struct unwind_trace *trace, int nr)
{
	trace->nr_guessed = max(0, trace->nr_guessed - (trace->nr - nr));
	trace->nr = nr;
	trace->end = UNWIND_END_STALE;
}

static void only_leaf(struct unwind_trace *trace, const struct unwind_frame *leaf)
{
	trace->frames[0] = *leaf;
	trace->nr = max(trace->nr, 1);
	cut(trace, 1);
}

/* Check frame @i against the one that it has called. */
static enum unwind_link link_at(const struct unwind_trace *trace, int i)
{
	const struct unwind_frame *frame = &trace->frames[i];
	enum unwind_link link = UNWIND_LINK_MAYBE;

	if (frame->is_call)
		link = unwind_x86__link(&frame->code, &frame[-1].code);

	return !link && is_trampoline(frame) ? UNWIND_LINK_MAYBE : link;
}

/* If the chain has gone astray, cut it behind the last call that is certain. */
bool unwind_x86__check(struct unwind_trace *trace)
{
	int sure = 1, i;

	for (i = 1; i < trace->nr; i++) {
		enum unwind_link link = link_at(trace, i);

		if (!link)
			break;
		if (link == UNWIND_LINK_YES)
			sure = i + 1;
	}

	if (i >= trace->nr && trace->end != UNWIND_END_BAD_ADDRESS)
		return true;
	if (trace->nr)
		cut(trace, sure);
	return false;
}

/*
 * Another build of a file has other frames, so that a step by its CFI lands on a word that
 * is not the return address. Where that may be so, have the calls confirm each step.
 */
void unwind_x86__check_doubted(struct unwind_trace *trace)
{
	/* The last frame of a chain that goes no further can be a coroutine's planted one. */
	int nr = trace->nr - (trace->end != UNWIND_END_ROOT);

	for (int i = 1; i < nr; i++) {
		const struct unwind_code *callee = &trace->frames[i - 1].code;

		/* Go's runtime makes up calls. */
		if (callee->is_doubted && callee->file && !callee->file->go && !link_at(trace, i)) {
			cut(trace, i);
			trace->end = UNWIND_END_UNKNOWN;
			return;
		}
	}
}

/*
 * To deliver an exception, libgcc writes the handler's registers over those that its
 * own frame has saved, and then leaves that frame by another way than a return. Only
 * such a function saves the accumulator, or has its CFA in the counter register.
 */
static bool delivers_exception(const struct unwind_frame *frame)
{
	const struct cfi_row *row = unwind_code__row(&frame->code);
	int counter = frame->code.file && frame->code.file->e_machine == EM_386 ? 1 : 2;

	return row && !row->signal &&
	       ((row->nr_rules && row->rules[0].reg == X86_DWARF_AX) ||
		(!row->cfa.nr_ops && row->cfa.base == counter));
}

/* It does so itself or through a helper, which calls memcpy() through the PLT. */
#define EXCEPTION_DEPTH	3

/* Cut a chain that has been unwound from such a frame, if it has gone astray. */
void unwind_x86__check_exception(struct unwind_trace *trace)
{
	for (int i = 0; i < min(trace->nr, EXCEPTION_DEPTH); i++) {
		if (!delivers_exception(&trace->frames[i]))
			continue;
		if (!unwind_x86__check(trace)) {
			cut(trace, min(trace->nr, i + 1));
			trace->end = UNWIND_END_UNKNOWN;
		}
		return;
	}
}

/*
 * The C library's frames at the outer end are there for the life of the thread. The
 * innermost of them has called by pointer.
 */
static bool is_start_up(const struct unwind_trace *trace, int i)
{
	if (trace->end != UNWIND_END_ROOT || i < trace->nr - 3)
		return false;

	return i >= trace->nr - 2 ||
	       (trace->frames[i].code.file == trace->frames[i + 1].code.file &&
		link_at(trace, i) == UNWIND_LINK_MAYBE);
}

/*
 * During a long skid, a function can return and be called from elsewhere, which
 * leaves a chain that passes every check and is false. Keep as much of it as the
 * code leaves no choice about.
 */
static void cut_at_first_choice(struct unwind_trace *trace)
{
	struct x86_callers callers;

	for (int i = 1; i < trace->nr && !is_start_up(trace, i); i++) {
		const struct unwind_frame *callee = &trace->frames[i - 1];
		struct unwind_frame file = trace->frames[i];

		file.is_call = false;
		unwind_x86__callers(callee, &file, 1, &callers);
		if (callers.nr != 1 || callers.sites[0].ip != file.ip ||
		    unwind_x86__escapes(&callee->code)) {
			cut(trace, i);
			return;
		}
	}
}

/* Unwind from the return of @leaf, which has gone to @ip. */
static void walk_return(struct unwind_cursor c, const struct unwind_frame *leaf, u64 ip)
{
	struct unwind_trace *trace = c.trace;
	struct unwind_frame *caller = &trace->frames[1];

	restart(trace);
	trace->frames[trace->nr++] = *leaf;
	unwind_cursor__walk(&c, ip);

	if (trace->nr > 1 && !is_trampoline(caller)) {
		caller->ip--;
		caller->code.addr--;
		caller->is_call = true;
	}
}

static int find_hints(const struct unwind_cursor *c, struct unwind_frame *hints)
{
	int nr = 0;

	for (int i = 0; i < HINT_WORDS && nr < MAX_HINTS; i++) {
		u64 offset = i * c->arch->word_size;
		struct unwind_value word;

		word = unwind_cursor__load(c, unwind_cursor__reg(c, c->arch->sp, offset));
		if (word.known && find_frame(c->task, word.val - 1, &hints[nr]) &&
		    hints[nr].code.file)
			hints[nr++].is_call = true;
	}
	return nr;
}

/*
 * The return address was just below the dump. Try each call of the function, and
 * take one if the stack fits no other.
 */
static bool walk_lost_return(const struct unwind_cursor *c, const struct unwind_frame *leaf)
{
	struct unwind_frame hints[MAX_HINTS], choice = {};
	struct unwind_trace *trace = c->trace;
	enum unwind_link best = UNWIND_LINK_MAYBE;
	struct x86_callers callers;
	int nr = 0;

	unwind_x86__callers(leaf, hints, find_hints(c, hints), &callers);

	for (int i = 0; i < callers.nr; i++) {
		enum unwind_link link;

		/* It takes the caller's own return address to confirm it. */
		walk_return(*c, leaf, callers.sites[i].ip + 1);
		if (!unwind_x86__check(trace) || (trace->nr < 3 && trace->end != UNWIND_END_ROOT))
			continue;

		/* A call by pointer confirms any function whose frame has the right size. */
		link = trace->nr < 3 ? UNWIND_LINK_MAYBE : link_at(trace, 2);
		if (link > best) {
			best = link;
			nr = 0;
		}
		if (link == best)
			callers.sites[nr++] = callers.sites[i];
	}

	for (int i = 0; i < nr; i++) {
		if (nr > 1 && best == UNWIND_LINK_MAYBE &&
		    !unwind_x86__escapes(&callers.sites[i].code))
			continue;
		if (!unwind_x86__choose(&choice, &callers.sites[i]))
			return false;
	}
	if (!choice.ip)
		return false;

	walk_return(*c, leaf, choice.ip + 1);
	trace->frames[1].is_vague = choice.is_vague;
	return true;
}

static u64 ip_behind(const struct unwind_frame *frame, const struct x86_insn *insn)
{
	return frame->ip - frame->code.addr + insn->next;
}

/* Is the return address of the call @insn on top of the stack, as far as that is known? */
static bool has_pushed(const struct unwind_cursor *c, const struct unwind_frame *leaf,
		       const struct x86_insn *insn)
{
	struct unwind_value top = unwind_cursor__load(c, c->regs[c->arch->sp]);

	return !top.known || top.val == ip_behind(leaf, insn);
}

static bool moves_cfa(const struct unwind_code *before, u64 addr)
{
	struct unwind_code after = *before;
	const struct cfi_row *a, *b;

	after.addr = addr;
	a = unwind_code__row(before);
	b = unwind_code__row(&after);
	return a && b && (a->cfa.base != b->cfa.base || a->cfa.offset != b->cfa.offset);
}

/* Unwind from @insn at @leaf, given the registers after it. It has gone to @ip, or 0. */
static unsigned int walk_before(struct unwind_cursor *c, const struct unwind_frame *leaf,
				const struct x86_insn *insn, u64 ip)
{
	struct unwind_trace *trace = c->trace;

	switch (insn->flow) {
	case X86_FLOW_NEXT:
		unwind_cursor__walk(c, ip_behind(leaf, insn));
		if (!trace->nr)
			break;
		trace->frames[0] = *leaf;
		return moves_cfa(&leaf->code, insn->next) ? UNWIND_REPAIRED : 0;
	case X86_FLOW_CALL:
		if (!has_pushed(c, leaf, insn))
			break;
		unwind_cursor__pop(c, 0);
		unwind_cursor__walk(c, leaf->ip);
		return UNWIND_REPAIRED;
	case X86_FLOW_RETURN:
		if (ip) {
			walk_return(*c, leaf, ip);
			return UNWIND_REPAIRED;
		}
		if (walk_lost_return(c, leaf))
			return UNWIND_REPAIRED | (trace->frames[1].is_vague ? UNWIND_VAGUE : 0);
		break;
	case X86_FLOW_BRANCH:
	case X86_FLOW_JUMP:
	case X86_FLOW_SYSCALL:
	case X86_FLOW_STOP:
	default:
		unwind_cursor__walk(c, leaf->ip);
		return 0;
	}

	only_leaf(trace, leaf);
	return 0;
}

/* Fill the empty trace of @c, which has the sample's registers. Return what was done. */
unsigned int unwind_x86__walk_precise(struct unwind_cursor *c, const struct unwind_instants *at)
{
	struct unwind_trace *trace = c->trace;
	u64 ip = at->interrupted;
	bool decoded, near = false;
	struct unwind_frame leaf;
	struct x86_insn insn;
	unsigned int done = 0;
	bool is_short;

	decoded = find_frame(c->task, at->sampled, &leaf) &&
		  unwind_x86__decode(leaf.code.file, leaf.code.addr, &insn, NULL);

	if (decoded && (at->in_kernel || at->may_be_in_kernel) && insn.flow == X86_FLOW_SYSCALL) {
		/* In the kernel, the user chain may be that of an earlier entry. */
		if (at->stale)
			ip = 0;
		near = at->stale || ip == ip_behind(&leaf, &insn);
	} else if (!at->exact && ip == at->sampled) {
		/* Without an exact IP, the sample has that of the next instruction. */
		at->skid->near++;
		near = true;
		decoded = false;
	} else if (decoded && ip && (at->exact || at->regs_are_late)) {
		near = unwind_x86__came_next(c->task, &leaf, &insn, ip, at->skid) &&
		       (insn.flow != X86_FLOW_CALL || has_pushed(c, &leaf, &insn));
	} else if (decoded && ip) {
		at->skid->far++;
	}
	is_short = unwind_skid__is_short(at->skid);

	if (near && is_short && decoded && !(at->want_interrupt && ip)) {
		done = walk_before(c, &leaf, &insn, ip);
		return UNWIND_AT_SAMPLE | (at->stale ? done : 0);
	}

	/* Without the code, assume that the registers are the interrupt's if skid is short. */
	if (ip && (at->regs_are_late || (is_short && (near || !decoded)))) {
		unwind_cursor__walk(c, ip);
		if (at->stale)
			unwind_x86__check(trace);
		if (ip == at->sampled)
			return is_short ? UNWIND_AT_SAMPLE : UNWIND_AT_INTERRUPT;
		return UNWIND_AT_INTERRUPT | (at->stale ? UNWIND_REPAIRED : 0);
	}

	/* The stack may have changed since the registers were taken, and they since the IP. */
	if (decoded && at->exact)
		done = walk_before(c, &leaf, &insn, /*ip=*/0);
	else
		unwind_cursor__walk(c, at->sampled);

	if (trace->end != UNWIND_END_STALE)
		unwind_x86__check(trace);
	if (at->can_judge_skid && !is_short)
		cut_at_first_choice(trace);

	return UNWIND_AT_SAMPLE | (trace->nr > 1 ? done : 0);
}
