// SPDX-License-Identifier: GPL-2.0
/* Make rules from the code itself, by following it to a return. */
#include <string.h>

#include <linux/kernel.h>

#include "unwind/x86/path.h"

#define MAX_INSNS	4096
/* How much further to look for a path that disagrees with the first that returns. */
#define MORE_INSNS	256
#define JUMP_INSNS	512
#define MAX_NESTING	2
/* How far before an address to look for a branch, and how many to try. */
#define MAX_BLOCK_SIZE	512
#define MAX_BRANCHES	3
#define MAX_FRAME_SIZE	(256 << 20)
#define MAX_FUNCTION_SIZE 65536

enum outcome { RETURNS, NEVER_RETURNS, UNDECIDED };

static enum outcome scan_function(struct unwind_code code, int nesting);

/* Can a recipe compute @v? */
static bool has_recipe(struct x86_value v)
{
	return (v.kind == X86_SUM || (v.kind == X86_WORD_AT && !v.plus)) && v.reg < X86_NR_REGS &&
	       v.offset > -MAX_FRAME_SIZE && v.offset < MAX_FRAME_SIZE;
}

/* Has @p ended with the word that is on top of its caller's stack? */
static bool is_usual(const struct x86_path *p)
{
	struct x86_value sp = p->regs[X86_SP], pc = p->target;

	return has_recipe(sp) && has_recipe(pc) && sp.kind == X86_SUM && pc.kind == X86_WORD_AT &&
	       pc.reg == sp.reg && pc.offset + p->file->arch->word_size == sp.offset &&
	       (pc.offset >= 0 || pc.reg != X86_SP);
}

/* Code that aligns its stack may keep the old SP in its frame. Is @v a word above that? */
static bool is_above_old_sp(const struct x86_path *p, struct x86_value v)
{
	struct x86_value sp = p->regs[X86_SP];

	return v.kind == X86_WORD_BEHIND && sp.kind == X86_WORD_AT && v.reg == sp.reg &&
	       v.offset == sp.offset && v.reg == X86_SP && v.offset >= 0 && v.plus >= 0;
}

/* Generated code may also keep that address in a register, or its caller's SP in its frame. */
static bool makes_rule(const struct x86_path *p)
{
	struct x86_value sp = p->regs[X86_SP], pc = p->target;

	if (is_usual(p) || is_above_old_sp(p, pc))
		return true;
	if (!has_recipe(sp) || !has_recipe(pc))
		return false;
	if (pc.kind == X86_SUM)
		return !pc.offset && !p->doubts;
	return pc.offset >= 0 && (pc.reg == X86_SP || pc.reg == X86_BP);
}

/*
 * Behind a call that does not return comes some other function, whose return would
 * find the stack as it is at that call. A real one finds it a word off the ABI's
 * alignment, unless the compiler has seen that the callee needs none.
 */
static bool is_plausible(struct unwind_code code, const struct x86_path *p, int nesting)
{
	int odd = p->target.offset / p->file->arch->word_size & 1;

	if (!makes_rule(p))
		return false;
	if (p->target.kind == X86_WORD_BEHIND)
		return true;

	for (int i = 0; p->target.reg == X86_SP && i < p->calls[odd].nr; i++) {
		code.addr = i < X86_MAX_CALLEES ? p->calls[odd].callees[i] : 0;
		if (!code.addr || nesting == MAX_NESTING ||
		    scan_function(code, nesting + 1) != RETURNS)
			return false;
	}
	return true;
}

static bool is_nearer(struct x86_value a, struct x86_value b)
{
	return a.reg == b.reg && a.offset < b.offset;
}

/*
 * Set @best, which has the start, to a path that returns. Those with new doubts must agree.
 * Of the others, take the nearest return: an exception's way out can leave more frames.
 */
static enum outcome scan(const struct unwind_code *code, struct x86_path *best, int nesting)
{
	struct x86_search s = { .code = *code, .budget = MAX_INSNS };
	enum outcome outcome = NEVER_RETURNS;
	bool agree = true, is_partial = false, is_sure = false;
	int old_doubts = best->doubts;
	enum x86_stop stop;
	struct x86_path p;

	x86_search__start(&s, best);
	while ((stop = x86_search__next(&s, &p))) {
		if (stop != X86_RETURNED)
			continue;
		if (!is_plausible(*code, &p, nesting)) {
			/* That may have taken scans of its own. */
			s.budget -= MORE_INSNS;
			is_partial |= !p.doubts;
			continue;
		}

		if (outcome != RETURNS ||
		    (p.doubts == old_doubts && (!is_sure || is_nearer(p.target, best->target))))
			*best = p;
		outcome = RETURNS;
		is_sure |= p.doubts == old_doubts;
		agree = is_sure || (agree && !is_nearer(p.target, best->target) &&
				    !is_nearer(best->target, p.target));
		s.budget = min(s.budget, MORE_INSNS);
		s.next_table = X86_MAX_TABLES;
	}
	x86_search__exit(&s);

	return !agree || (outcome != RETURNS && (is_partial || s.is_partial)) ? UNDECIDED : outcome;
}

static enum outcome scan_function(struct unwind_code code, int nesting)
{
	enum outcome outcome;
	struct x86_path p;

	/* Only its name says whether a function of another file returns. */
	if (unwind_file__in_plt(code.file, code.addr))
		return UNDECIDED;

	x86_path__init(&p, code.file, code.addr);
	outcome = scan(&code, &p, nesting);

	/* Any other return is that of the code behind it. */
	if (outcome == RETURNS && (p.target.reg != X86_SP || p.target.offset))
		return NEVER_RETURNS;
	return outcome;
}

/* Is it certain that the function at @code can return? */
bool unwind_x86__scan_returns(const struct unwind_code *code)
{
	return scan_function(*code, /*nesting=*/0) == RETURNS;
}

static struct unwind_recipe make_recipe(const struct x86_path *p, u8 reg, struct x86_value v)
{
	struct x86_value sp = p->regs[X86_SP];
	struct unwind_recipe recipe = { .reg = reg, .base = UNWIND_REG_NONE };

	/* That SP then stands in for the CFA. */
	if (is_above_old_sp(p, v) || (reg == p->file->arch->sp && is_above_old_sp(p, p->target)))
		return (struct unwind_recipe){
			.reg = reg, .base = UNWIND_REG_CFA, .offset = v.plus,
			.deref = v.kind == X86_WORD_BEHIND,
		};
	if (reg == UNWIND_REG_CFA && is_above_old_sp(p, p->target))
		v.plus = 0;
	if (!has_recipe(v))
		return recipe;

	recipe.deref = v.kind == X86_WORD_AT;
	recipe.base = x86_path__dwarf_reg(p, v.reg);
	recipe.offset = v.offset;
	if (reg != UNWIND_REG_CFA && sp.kind == X86_SUM && sp.reg == v.reg) {
		recipe.base = UNWIND_REG_CFA;
		recipe.offset -= sp.offset;
	}
	return recipe;
}

static void add_recipe(struct unwind_rule *rule, struct unwind_recipe recipe)
{
	rule->is_plain &= recipe.base == UNWIND_REG_CFA;
	rule->regs[rule->nr_regs++] = recipe;
}

static const struct unwind_rule *make_rule(const struct unwind_code *code, const struct x86_path *p,
					   enum unwind_from from)
{
	const struct unwind_arch *arch = code->file->arch;
	struct unwind_rule rule = { .from = from, .ra_reg = arch->ra };

	rule.cfa = make_recipe(p, UNWIND_REG_CFA, p->regs[X86_SP]);
	rule.is_plain = !rule.cfa.deref;
	add_recipe(&rule, make_recipe(p, arch->sp, p->regs[X86_SP]));
	add_recipe(&rule, make_recipe(p, arch->ra, p->target));

	for (int reg = 0; reg < X86_NR_REGS; reg++) {
		if (x86_path__is_callee_saved(p, reg) && !x86_value__is(p->regs[reg], reg, 0))
			add_recipe(&rule,
				   make_recipe(p, x86_path__dwarf_reg(p, reg), p->regs[reg]));
	}
	return unwind_file__keep_rule(code->file, &rule);
}

static void start_at(struct x86_path *p, const struct unwind_code *code, bool is_call)
{
	struct x86_insn call;
	u64 start;

	x86_path__init(p, code->file, code->addr + is_call);
	if (is_call)
		x86_path__call(p, unwind_x86__call_before(code->file, p->addr, &call, &start) ?
				  call.target : 0);
}

/*
 * A JIT's block may end with a jump that cannot be followed, but has checks that lead out of
 * it. The frame is still as it was at such a branch, unless the code has changed that since.
 */
static bool scan_from_branch(const struct unwind_code *code, u64 addr, struct x86_path *p)
{
	int tries = 0;

	for (u64 at = addr - 6; addr - at < MAX_BLOCK_SIZE && tries < MAX_BRANCHES; at--) {
		const u8 *bytes = unwind_file__at(code->file, at, 2);
		struct x86_insn insn;

		if (!bytes)
			break;
		if (bytes[0] != 0x0f || bytes[1] >> 4 != 8)
			continue;

		x86_path__init(p, code->file, at);
		if (!x86_path__step(p, &insn) || !x86_path__run_to(p, addr) ||
		    !x86_value__is(p->regs[X86_SP], X86_SP, 0))
			continue;

		tries++;
		p->addr = insn.target;
		if (scan(code, p, /*nesting=*/0) == RETURNS && p->target.kind == X86_WORD_AT)
			return true;
	}
	return false;
}

const struct unwind_rule *unwind_source__x86_scan(const struct unwind_code *code, bool is_call)
{
	struct x86_path p;

	start_at(&p, code, is_call);
	if (scan(code, &p, /*nesting=*/0) == RETURNS ||
	    (code->file->memory && scan_from_branch(code, code->addr + is_call, &p)))
		return make_rule(code, &p, UNWIND_FROM_SCAN);
	return NULL;
}

/* Does the instruction from @code up to @next leave a CFA that is based on SP as it is? */
static bool cfi_stands_still(struct unwind_code code, u64 next)
{
	const struct unwind_rule *before = unwind_code__cfi(&code), *after;

	code.addr = next;
	after = unwind_code__cfi(&code);
	return before && after && !before->cfa.nr_ops && before->cfa.base == code.file->arch->sp &&
	       !memcmp(&before->cfa, &after->cfa, sizeof(before->cfa));
}

/* Does the function from @code up to @end move SP anywhere without its CFI saying so? */
static bool cfi_misses_moves(struct unwind_code code, u64 end)
{
	struct x86_insn insn;
	struct x86_path p;

	x86_path__init(&p, code.file, code.addr);
	for (; x86_path__step(&p, &insn) && p.addr < end; code.addr = p.addr) {
		if (insn.flow == X86_FLOW_NEXT && !x86_value__is(p.regs[X86_SP], X86_SP, 0) &&
		    cfi_stands_still(code, p.addr))
			return true;

		p.regs[X86_SP] = (struct x86_value){ .kind = X86_SUM, .reg = X86_SP };
		p.nr_stores = 0;
	}
	return false;
}

const struct unwind_rule *unwind_source__x86_correction(const struct unwind_code *code,
							bool is_call)
{
	struct unwind_memo *facts = &code->file->facts;
	struct unwind_code start = *code;
	unsigned long misses;
	u64 end;

	if (!unwind_file__function(code->file, code->addr, &start.addr, &end))
		return NULL;

	if (!unwind_memo__find(facts, start.addr, UNWIND_FACT_CFI_MISSES, &misses)) {
		misses = cfi_misses_moves(start, min(end, start.addr + MAX_FUNCTION_SIZE));
		unwind_memo__add(facts, start.addr, UNWIND_FACT_CFI_MISSES, misses);
	}
	return misses ? unwind_code__rule(code, is_call, UNWIND_FROM_SCAN | UNWIND_FROM_PROLOGUE) :
			NULL;
}

/* Make a rule from the first path that jumps away. In a file, that is often within a frame. */
static const struct unwind_rule *scan_to_jump(const struct unwind_code *code, bool is_call,
					      enum unwind_from from)
{
	struct x86_search s = { .code = *code, .budget = JUMP_INSNS, .stops_at_slots = true };
	enum x86_stop stop;
	struct x86_path p;

	if (!code->file->memory)
		return NULL;

	start_at(&p, code, is_call);
	x86_search__start(&s, &p);
	do {
		stop = x86_search__next(&s, &p);
		if (from == UNWIND_FROM_THROW) {
			p.regs[X86_SP].offset -= 2 * code->file->arch->word_size;
			p.target = x86_path__pop(&p);
		}
	} while (stop && (stop != X86_JUMPED_AWAY || !is_usual(&p)));
	x86_search__exit(&s);

	return stop ? make_rule(code, &p, from) : NULL;
}

/* A JIT's stubs pick a method and jump there. */
const struct unwind_rule *unwind_source__x86_jump(const struct unwind_code *code, bool is_call)
{
	return scan_to_jump(code, is_call, UNWIND_FROM_JUMP);
}

const struct unwind_rule *unwind_source__x86_throw(const struct unwind_code *code, bool is_call)
{
	return scan_to_jump(code, is_call, UNWIND_FROM_THROW);
}
