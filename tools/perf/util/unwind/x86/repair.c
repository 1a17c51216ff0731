// SPDX-License-Identifier: GPL-2.0
/*
 * Unwind a precise sample as of its instruction.
 *
 * The registers of such a sample are from after that instruction, whether they are
 * the record's or, without skid, the interrupt's. What the instruction did to the
 * stack is undone here. That needs the address that it went to only for a return.
 */
#include <linux/bits.h>
#include <linux/kernel.h>

#include "unwind/x86/x86.h"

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

/*
 * Can the task have been at @ip right after @insn, which is at @sampled, with the
 * stack as @insn left it? Count a clear answer in @skid.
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
		       (unwind_code__link(&there.code, &sampled->code) ||
			unwind_frame__is_trampoline(&there));
	} else if (!insn->target && (insn->flow == X86_FLOW_JUMP || insn->flow == X86_FLOW_CALL)) {
		return find_frame(task, ip, &there) &&
		       is_entry(&sampled->code, &there.code, insn->flow == X86_FLOW_JUMP);
	} else {
		next = goal == first || goal == second ||
		       (insn->flow == X86_FLOW_NEXT && branches_to(file, first, goal, false));
	}

	/* A string instruction is interrupted where it is. */
	skid->near += next;
	skid->far += !next && ip != sampled->ip;
	if (next)
		return true;

	/* On Intel, most interrupts that are late are late by a compare and a branch. */
	return insn->flow != X86_FLOW_RETURN &&
	       (branches_to(file, first, goal, true) || branches_to(file, second, goal, true));
}

/*
 * The C library's frames at the outer end are there for the life of the thread. The
 * innermost of them has called by pointer.
 */
static bool is_start_up(const struct unwind_chain *chain, int i)
{
	if (chain->end != UNWIND_END_ROOT || i < chain->nr - 3)
		return false;

	/* A late SP can lead there from any function whose frame has the right size. */
	if (!unwind_x86__is_main(&chain->frames[i - 1].code) &&
	    (i == 1 || !unwind_x86__escapes(&chain->frames[i - 1].code)))
		return false;

	return i >= chain->nr - 2 ||
	       (chain->frames[i].code.file == chain->frames[i + 1].code.file &&
		unwind_chain__link(chain, i) == UNWIND_LINK_MAYBE);
}

/*
 * During a long skid, a function can return and be called from elsewhere, which
 * leaves a chain that passes every check and is false. Keep as much of it as the
 * code leaves no choice about.
 */
static void cut_at_first_choice(struct unwind_chain *chain)
{
	struct x86_callers callers;

	for (int i = 1; i < chain->nr && !is_start_up(chain, i); i++) {
		const struct unwind_frame *callee = &chain->frames[i - 1];
		struct unwind_frame hint = chain->frames[i], choice = hint;
		bool is_listed = false, is_alone = true;

		/* It only names a file to search. */
		hint.is_call = false;
		unwind_x86__callers(callee, &hint, 1, &callers);
		for (int n = 0; n < callers.nr; n++) {
			if (callers.sites[n].ip == hint.ip)
				is_listed = true;
			else if (i > 1 || !unwind_x86__choose(&choice, &callers.sites[n]))
				is_alone = false;
		}

		if (!is_listed || !is_alone || unwind_x86__escapes(&callee->code)) {
			unwind_chain__cut(chain, i, UNWIND_END_STALE);
			return;
		}
		chain->frames[i].is_vague = choice.is_vague;
	}
}

/* Unwind from the return of @leaf, which has gone to @ip. */
static void walk_return(struct unwind_cursor c, const struct unwind_frame *leaf, u64 ip)
{
	struct unwind_chain *chain = c.chain;
	struct unwind_frame *caller = &chain->frames[1];

	unwind_chain__cut(chain, 0, UNWIND_END_UNKNOWN);
	chain->frames[chain->nr++] = *leaf;
	unwind_cursor__walk(&c, ip);

	if (chain->nr > 1 && !unwind_frame__is_trampoline(caller)) {
		caller->ip--;
		caller->code.addr--;
		caller->is_call = true;
	}
}

/* Words on the stack that point into code show which files and functions to search. */
static int find_hints(const struct unwind_cursor *c, struct unwind_frame *hints)
{
	int nr = 0;

	for (int i = 0; i < HINT_WORDS && nr < MAX_HINTS; i++) {
		struct unwind_value word = unwind_cursor__peek(c, c->arch->sp, i);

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
	struct unwind_chain *chain = c->chain;
	enum unwind_link best = UNWIND_LINK_MAYBE;
	struct x86_callers callers;
	int nr = 0;

	unwind_x86__callers(leaf, hints, find_hints(c, hints), &callers);

	for (int i = 0; i < callers.nr; i++) {
		enum unwind_link link;

		/* It takes the caller's own return address to confirm it. */
		walk_return(*c, leaf, callers.sites[i].ip + 1);
		if (!unwind_chain__check(chain) ||
		    (chain->nr < 3 && chain->end != UNWIND_END_ROOT))
			continue;

		/* A call by pointer confirms any function whose frame has the right size. */
		link = chain->nr < 3 ? UNWIND_LINK_MAYBE : unwind_chain__link(chain, 2);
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
	chain->frames[1].is_vague = choice.is_vague;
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
	struct unwind_value top = unwind_cursor__peek(c, c->arch->sp, 0);

	return !top.known || top.val == ip_behind(leaf, insn);
}

static bool moves_cfa(const struct unwind_code *before, u64 addr)
{
	struct unwind_code after = *before;
	const struct unwind_rule *a, *b;

	after.addr = addr;
	a = unwind_code__cfi(before);
	b = unwind_code__cfi(&after);
	return a && b && (a->cfa.base != b->cfa.base || a->cfa.offset != b->cfa.offset);
}

/* Unwind from @insn at @leaf, given the registers after it. It has gone to @ip, or 0. */
static unsigned int walk_before(struct unwind_cursor *c, const struct unwind_frame *leaf,
				const struct x86_insn *insn, u64 ip)
{
	struct unwind_chain *chain = c->chain;

	switch (insn->flow) {
	case X86_FLOW_NEXT:
		unwind_cursor__walk(c, ip_behind(leaf, insn));
		if (!chain->nr)
			break;
		chain->frames[0] = *leaf;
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
			return UNWIND_REPAIRED | (chain->frames[1].is_vague ? UNWIND_VAGUE : 0);
		break;
	case X86_FLOW_BRANCH:
	case X86_FLOW_JUMP:
	case X86_FLOW_SYSCALL:
	case X86_FLOW_STOP:
	default:
		unwind_cursor__walk(c, leaf->ip);
		return 0;
	}

	chain->frames[0] = *leaf;
	chain->nr = max(chain->nr, 1);
	unwind_chain__cut(chain, 1, UNWIND_END_STALE);
	return 0;
}

/* What can be known about a sample. */
enum {
	/* The sampled instruction is known, and had been executed or may have been. */
	DECODED		= 1 << 0,
	/* The interrupt's IP is known. */
	HAS_IP		= 1 << 1,
	/* The interrupt seems to have come right after the sampled instruction. */
	CAME_NEXT	= 1 << 2,
	/* That is how the event usually goes. */
	SHORT_SKID	= 1 << 3,
	/* It usually comes later, or the recording cannot show that it does not. */
	LONG_SKID	= 1 << 4,
	/* The registers, apart from the IP, are the interrupt's. */
	LATE_REGS	= 1 << 5,
	/* The user has asked for the chain of the interrupt, and its IP is known. */
	WANT_INTERRUPT	= 1 << 6,
};

struct findings {
	const struct unwind_instants	*at;
	unsigned int			facts;
	struct unwind_frame		leaf;
	struct x86_insn			insn;
	/* The interrupt's IP, or 0. */
	u64				ip;
};

/* Compare the two instants by the code alone. Count the result in @skid. */
static void examine(struct unwind_task *task, const struct unwind_instants *at,
		    struct findings *f, struct unwind_skid *skid)
{
	bool late = at->regs != UNWIND_REGS_RECORD, next = false, decoded;

	f->at = at;
	f->ip = at->interrupted;
	decoded = find_frame(task, at->sampled, &f->leaf) &&
		  unwind_x86__decode_sampled(&f->leaf.code, &f->insn);

	if (decoded && at->may_be_in_kernel && f->insn.flow == X86_FLOW_SYSCALL) {
		/* An unfixed kernel may report the user IP of an earlier entry. */
		if (at->regs != UNWIND_REGS_INTERRUPT)
			f->ip = 0;
		next = at->regs != UNWIND_REGS_INTERRUPT || f->ip == ip_behind(&f->leaf, &f->insn);
	} else if (!at->exact && f->ip == at->sampled) {
		/* Without an exact IP, the sample has that of the next instruction. */
		skid->near++;
		next = true;
		decoded = false;
	} else if (decoded && f->ip && (at->exact || late)) {
		next = unwind_x86__came_next(task, &f->leaf, &f->insn, f->ip, skid);
	} else if (decoded && f->ip) {
		skid->far++;
	}

	f->facts = (decoded ? DECODED : 0) | (f->ip ? HAS_IP : 0) | (next ? CAME_NEXT : 0) |
		   (at->short_skid ? SHORT_SKID : 0) | (at->long_skid ? LONG_SKID : 0) |
		   (late ? LATE_REGS : 0) | (at->want_interrupt && f->ip ? WANT_INTERRUPT : 0);
}

void unwind_x86__count_skid(struct unwind_task *task, const struct unwind_instants *at,
			    struct unwind_skid *skid)
{
	struct findings f;

	examine(task, at, &f, skid);
}

/* Give the chain of the sampled instruction. */
static unsigned int undo(struct unwind_cursor *c, const struct findings *f)
{
	unsigned int done = walk_before(c, &f->leaf, &f->insn, f->ip);

	return UNWIND_AT_SAMPLE | (f->at->regs != UNWIND_REGS_INTERRUPT ? done : 0);
}

/* Give the chain of the interrupt. */
static unsigned int stay_at_interrupt(struct unwind_cursor *c, const struct findings *f)
{
	bool stale = f->at->regs != UNWIND_REGS_INTERRUPT;

	unwind_cursor__walk(c, f->ip);
	if (stale)
		unwind_chain__check(c->chain);
	if (f->ip == f->at->sampled)
		return f->facts & LONG_SKID ? UNWIND_AT_INTERRUPT : UNWIND_AT_SAMPLE;
	return UNWIND_AT_INTERRUPT | (stale ? UNWIND_REPAIRED : 0);
}

/* The stack may have changed since the registers were taken. Keep what the calls confirm. */
static unsigned int undo_and_check(struct unwind_cursor *c, const struct findings *f)
{
	unsigned int done = 0;

	if (f->facts & DECODED && f->at->exact)
		done = walk_before(c, &f->leaf, &f->insn, /*ip=*/0);
	else
		unwind_cursor__walk(c, f->at->sampled);

	if (c->chain->end != UNWIND_END_STALE)
		unwind_chain__check(c->chain);
	return UNWIND_AT_SAMPLE | (c->chain->nr > 1 ? done : 0);
}

/* The stack is likely to have changed. Keep only what cannot have been otherwise. */
static unsigned int undo_and_cut(struct unwind_cursor *c, const struct findings *f)
{
	unsigned int done = undo_and_check(c, f);

	cut_at_first_choice(c->chain);
	if (c->chain->nr < 2)
		return UNWIND_AT_SAMPLE;
	return done | (c->chain->frames[1].is_vague ? UNWIND_VAGUE : 0);
}

/*
 * A call of a third file's function fits anything, for all that the two files show. It is
 * also what a late stack has after the next library call, so look into that file too.
 */
static bool fits_all_files(struct unwind_task *task, const struct unwind_chain *chain)
{
	struct unwind_code leaf = chain->frames[0].code, *caller = &chain->frames[1].code;
	unsigned long link;
	u64 key;

	if (!task->find_exporter || !caller->file || caller->generated || leaf.generated ||
	    !chain->frames[1].is_call || unwind_frame__is_trampoline(&chain->frames[1]) ||
	    unwind_chain__link(chain, 1) != UNWIND_LINK_MAYBE)
		return true;

	leaf.addr = unwind_code__function(&leaf);
	key = BIT_ULL(63) | (u64)leaf.file->id << 32 | (u32)leaf.addr;
	if (!unwind_memo__find(&caller->file->links, caller->addr, key, &link)) {
		link = unwind_x86__link_in(task, caller, &leaf);
		unwind_memo__add(&caller->file->links, caller->addr, key, link);
	}
	return link;
}

/*
 * After a call, its return address is on top of the stack. And if the interrupt has come at
 * once, the innermost return addresses follow calls that can lead there.
 */
void unwind_x86__credit_skid(struct unwind_cursor *c, const struct unwind_instants *at,
			     struct unwind_skid *skid)
{
	struct findings f;

	examine(c->task, at, &f, &(struct unwind_skid){});

	/* The address that a return has gone to is lost in any case. */
	if (!f.leaf.code.file || (f.facts & DECODED && at->exact && f.insn.flow == X86_FLOW_RETURN))
		return;

	undo_and_check(c, &f);
	if (c->chain->end == UNWIND_END_STALE ||
	    (c->chain->nr > 1 && !fits_all_files(c->task, c->chain)))
		skid->unfitting++;
	else if (c->chain->nr > 1)
		skid->fitting++;
}

/* The first case that has all the facts in @with, and none in @without, applies. */
static const struct repair_case {
	unsigned int with, without;
	unsigned int (*walk)(struct unwind_cursor *c, const struct findings *f);
} cases[] = {
	/* The interrupt came right after the instruction. */
	{ DECODED | CAME_NEXT | SHORT_SKID,	WANT_INTERRUPT,	undo },
	/* The same, but there is nothing to undo, or the user does not want that. */
	{ HAS_IP | CAME_NEXT | SHORT_SKID,	0,		stay_at_interrupt },
	/* It came later, and the registers are the interrupt's. */
	{ HAS_IP | LATE_REGS,			0,		stay_at_interrupt },
	/* There is no code to tell by, but with a short skid they are as good as that. */
	{ HAS_IP | SHORT_SKID,			DECODED,	stay_at_interrupt },
	/* It is likely to have come later, and the registers are the record's. */
	{ LONG_SKID,				0,		undo_and_cut },
	/* Only this one came later, or the stacks show that it usually does not. */
	{ 0,					0,		undo_and_check },
};

/* Fill the empty chain of @c, which has the sample's registers. Return what was done. */
unsigned int unwind_x86__repair(struct unwind_cursor *c, const struct unwind_instants *at)
{
	const struct repair_case *which = cases;
	struct findings f;

	examine(c->task, at, &f, &(struct unwind_skid){});
	if (f.facts & DECODED && f.insn.flow == X86_FLOW_CALL && !has_pushed(c, &f.leaf, &f.insn))
		f.facts &= ~CAME_NEXT;

	while ((f.facts & (which->with | which->without)) != which->with)
		which++;
	return which->walk(c, &f);
}
