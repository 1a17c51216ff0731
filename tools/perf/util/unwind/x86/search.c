// SPDX-License-Identifier: GPL-2.0
/* Take each way through the code from one address: by branches, jumps and jump tables. */
#include <stdlib.h>

#include <linux/hash.h>
#include <linux/kernel.h>
#include <linux/log2.h>
#include <linux/unaligned.h>

#include "unwind/x86/path.h"

#define MAX_PATHS	512
/* A table whose size is not known has one entry for each value of a byte, at most. */
#define USUAL_CASES	256
/* An entry that leads further away than this is beyond the end of its table. */
#define MAX_DISTANCE	(1024 * 1024)
#define CASE_INSNS	512

static struct x86_path *put_aside(struct x86_search *s, const struct x86_path *p)
{
	if (s->nr_paths == s->room && s->room < MAX_PATHS) {
		void *more = reallocarray(s->paths, 2 * s->room ?: 4, sizeof(*p));

		if (more) {
			s->paths = more;
			s->room = 2 * s->room ?: 4;
		}
	}
	if (s->nr_paths == s->room) {
		s->is_partial = true;
		return NULL;
	}
	s->paths[s->nr_paths] = *p;
	return &s->paths[s->nr_paths++];
}

void x86_search__start(struct x86_search *s, const struct x86_path *from)
{
	/* The budget keeps this set half empty. */
	s->bits = ilog2(s->budget) + 1;
	s->visited = calloc(1 << s->bits, sizeof(*s->visited));
	s->is_partial = !s->visited;
	if (s->visited)
		put_aside(s, from);
}

void x86_search__exit(struct x86_search *s)
{
	free(s->visited);
	free(s->paths);
	free(s->tables);
}

/* Is this the first time at the jump or branch before @addr? Its upper half does not matter. */
static bool visit(struct x86_search *s, u32 addr)
{
	u32 i = hash_32(addr, s->bits);

	while (s->visited[i] && s->visited[i] != addr)
		i = (i + 1) % (1 << s->bits);
	if (s->visited[i])
		return false;

	s->visited[i] = addr;
	return true;
}

/* Is @addr where a function with CFI starts, or a PLT stub? */
static bool is_function(const struct x86_search *s, u64 addr)
{
	struct unwind_code code = s->code;
	u64 start, end;

	code.addr = addr;
	return unwind_file__in_plt(code.file, addr) ||
	       (unwind_file__function(code.file, addr, &start, &end) && start == addr &&
		!unwind_x86__has_frame(&code));
}

static void branch(struct x86_search *s, struct x86_path *p, const struct x86_insn *insn)
{
	bool is_nearer = insn->target > p->addr && insn->target <= s->goal;
	struct x86_path *other = put_aside(s, p);

	if (other)
		x86_path__branch(other, insn, !is_nearer);
	x86_path__branch(p, insn, is_nearer);
}

static void wait_at_table(struct x86_search *s, const struct x86_path *p)
{
	s->is_partial = true;
	if (s->skips_tables || s->nr_tables == X86_MAX_TABLES)
		return;

	s->tables = s->tables ?: calloc(X86_MAX_TABLES, sizeof(*p));
	if (s->tables)
		s->tables[s->nr_tables++] = *p;
}

static bool is_address(struct x86_value v)
{
	return v.kind == X86_NUMBER || v.kind == X86_ENTRY;
}

/* @p has got to @insn, which is a jump or a return. Say if it @goes_on from there. */
static enum x86_stop leave(struct x86_search *s, struct x86_path *p, const struct x86_insn *insn,
			   bool *goes_on)
{
	bool is_far = insn->slot && p->file->memory;
	const u8 *slot = is_far && !s->stops_at_slots ?
			 unwind_file__at(p->file, insn->slot, X86_WORD) : NULL;

	/* A JIT reaches any distant code that way, also within a function. */
	if (slot)
		p->target = (struct x86_value){
			.kind = X86_NUMBER, .offset = get_unaligned_le64(slot),
		};

	/* A tail call is as good as a return. */
	if ((insn->slot && !is_far) || (insn->target && is_function(s, insn->target))) {
		p->target = x86_path__pop(p);
		return X86_RETURNED;
	}

	if (!is_address(p->target) &&
	    (insn->flow == X86_FLOW_RETURN ||
	     (p->target.is_popped && p->target.kind == X86_WORD_AT)))
		return X86_RETURNED;

	if (!is_address(p->target)) {
		p->target = x86_path__pop(p);
		if (!is_address(p->target)) {
			s->is_partial = true;
			return X86_JUMPED_AWAY;
		}
		/* An interpreter makes a call by pushing where to go on. */
		x86_path__call(p, /*callee=*/0);
	}

	*goes_on = p->target.kind == X86_NUMBER;
	if (*goes_on)
		p->addr = p->target.offset;
	else
		wait_at_table(s, p);
	return X86_EXHAUSTED;
}

/* Follow @p to its end, and put aside the branches that it passes. */
static enum x86_stop follow(struct x86_search *s, struct x86_path *p)
{
	bool behind_call = p->doubts;
	struct x86_insn insn;

	while (p->addr != s->goal || !s->goal) {
		enum x86_stop stop;
		bool goes_on = false;

		/* Behind a call that does not return comes some other function. */
		if (behind_call && is_function(s, p->addr))
			return X86_EXHAUSTED;
		if (--s->budget < 0 || !x86_path__step(p, &insn)) {
			s->is_partial = true;
			return X86_EXHAUSTED;
		}

		behind_call = insn.flow == X86_FLOW_CALL || (behind_call && insn.is_padding);
		if (insn.flow == X86_FLOW_NEXT || insn.flow == X86_FLOW_CALL ||
		    insn.flow == X86_FLOW_SYSCALL)
			continue;
		if (insn.flow == X86_FLOW_STOP || !visit(s, insn.next))
			return X86_EXHAUSTED;

		if (insn.flow == X86_FLOW_BRANCH) {
			branch(s, p, &insn);
			continue;
		}
		stop = leave(s, p, &insn, &goes_on);
		if (!goes_on)
			return stop;
	}
	return X86_AT_GOAL;
}

/* This only says which case to try, so it does no harm if the code changes. */
static bool case_returns(const struct x86_search *outer, u64 addr)
{
	struct x86_search s = { .code = outer->code, .budget = CASE_INSNS, .skips_tables = true };
	struct unwind_file *file = s.code.file;
	unsigned long returns;
	enum x86_stop stop;
	struct x86_path p;

	if (unwind_memo__find(&file->facts, addr, UNWIND_FACT_RETURNS, &returns))
		return returns;

	x86_path__init(&p, file, addr);
	x86_search__start(&s, &p);
	do {
		stop = x86_search__next(&s, &p);
		returns = stop == X86_RETURNED && p.target.kind == X86_WORD_AT;
	} while (stop && !returns);
	x86_search__exit(&s);

	unwind_memo__add(&file->facts, addr, UNWIND_FACT_RETURNS, returns);
	return returns;
}

/* Where entry @i of the table that @p waits at leads, or 0. */
static u64 read_case(const struct x86_path *p, int i)
{
	const struct x86_value *table = &p->target;
	const u8 *entry = unwind_file__at(p->file, table->offset + i * table->size, table->size);
	u64 addr;

	if (!entry)
		return 0;

	addr = table->size == sizeof(u64) ? get_unaligned_le64(entry) :
					    (u64)(s32)get_unaligned_le32(entry);
	addr += table->plus;
	return addr - p->addr + MAX_DISTANCE < 2 * MAX_DISTANCE &&
	       unwind_file__is_code(p->file, addr) ? addr : 0;
}

/*
 * An interpreter has hundreds of cases, which all end with another such jump. So go on
 * with just one: the last before the goal, or the first that returns, or else the first.
 */
static bool take_table(struct x86_search *s)
{
	struct x86_path *p = &s->tables[s->next_table++];
	u64 choice = read_case(p, 0), addr;

	for (int i = 0; i < (p->nr_cases ?: USUAL_CASES) && (addr = read_case(p, i)); i++) {
		if (s->goal && addr <= s->goal && (addr > choice || choice > s->goal))
			choice = addr;
		if (!s->goal && case_returns(s, addr)) {
			choice = addr;
			break;
		}
	}

	p->addr = choice;
	p->nr_cases = 0;
	p->doubts++;
	return choice && put_aside(s, p);
}

/* Set @p to the next path that ends in one of the other ways than X86_EXHAUSTED. */
enum x86_stop x86_search__next(struct x86_search *s, struct x86_path *p)
{
	enum x86_stop stop = X86_EXHAUSTED;

	while (!stop && s->budget > 0 && (s->nr_paths || s->next_table < s->nr_tables)) {
		if (!s->nr_paths && !take_table(s))
			continue;

		*p = s->paths[--s->nr_paths];
		stop = follow(s, p);
	}
	s->is_partial |= !stop && s->nr_paths;
	return stop;
}
