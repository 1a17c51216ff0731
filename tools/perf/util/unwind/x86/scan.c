// SPDX-License-Identifier: GPL-2.0
/*
 * Make rules for 64-bit code without CFI from the code itself: follow it to a
 * return, and note what happens to the stack pointer on the way.
 */
#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include <linux/hash.h>
#include <linux/kernel.h>

#include "../../../../arch/x86/include/asm/insn.h"
#include "unwind/x86/x86.h"

#define MAX_INSNS	4096
/* How much further to look for a path that disagrees with the first that returns. */
#define MORE_INSNS	256
#define VISITED_BITS	13
#define MAX_PATHS	256
#define MAX_STORES	16
#define MAX_CALLEES	8
#define MAX_NESTING	2
#define WORD		X86_WORD

/* As instructions number them. */
enum { BX = 3, SP = 4, BP = 5, R12 = 12, NR_REGS = 16 };

enum { UNKNOWN, SUM, WORD_AT };

/* In terms of the registers at the start: @reg + @offset, or the word there. */
struct value {
	u8	kind;
	u8	reg;
	s64	offset;
};

struct path {
	u64		addr;
	struct value	regs[NR_REGS];
	struct {
		struct value	slot, value;
	} stores[MAX_STORES];
	int		nr_stores;
	/* The calls on the way, by whether SP was then an odd number of words from the start. */
	bool		has_call;
	struct {
		int	nr;
		u64	callees[MAX_CALLEES];
	} calls[2];
};

struct scan {
	struct unwind_file	*file;
	int			nesting;
	int			budget;
	/* Some path could not be followed to its end. */
	bool			is_partial;
	int			nr_paths;
	struct path		paths[MAX_PATHS];
	/* A hash set of addresses. No path is long enough for their upper halves to matter. */
	u32			visited[1 << VISITED_BITS];
};

static bool is_callee_saved(int reg)
{
	return reg == BX || reg == BP || reg >= R12;
}

static struct value plus(struct value v, s64 offset)
{
	return v.kind == SUM ? (struct value){ SUM, v.reg, v.offset + offset } : (struct value){};
}

static int find_store(const struct path *p, struct value slot)
{
	int i = p->nr_stores;

	while (i-- &&
	       (p->stores[i].slot.reg != slot.reg || p->stores[i].slot.offset != slot.offset))
		;
	return i;
}

static struct value load(const struct path *p, struct value slot)
{
	int i = find_store(p, slot);

	if (slot.kind != SUM)
		return (struct value){};
	return i < 0 ? (struct value){ WORD_AT, slot.reg, slot.offset } : p->stores[i].value;
}

static void store(struct path *p, struct value slot, struct value value)
{
	int i = find_store(p, slot);

	if (slot.kind != SUM || (i < 0 && p->nr_stores == MAX_STORES))
		return;
	if (i < 0)
		i = p->nr_stores++;
	p->stores[i].slot = slot;
	p->stores[i].value = value;
}

static void push(struct path *p, struct value value)
{
	p->regs[SP] = plus(p->regs[SP], -WORD);
	store(p, p->regs[SP], value);
}

static struct value pop(struct path *p)
{
	struct value value = load(p, p->regs[SP]);

	p->regs[SP] = plus(p->regs[SP], WORD);
	return value;
}

/* The address of the memory operand, if it is SP or BP plus a displacement. */
static struct value address(const struct path *p, const struct insn *insn)
{
	u8 modrm = insn->modrm.value, rex = insn->rex_prefix.value;
	int base = X86_MODRM_RM(modrm);

	if (base == SP) {
		if (X86_SIB_INDEX(insn->sib.value) != SP || X86_REX_X(rex))
			return (struct value){};
		base = X86_SIB_BASE(insn->sib.value);
	}
	if (X86_REX_B(rex) || (base != SP && (base != BP || !X86_MODRM_MOD(modrm))))
		return (struct value){};

	return plus(p->regs[base], insn->displacement.value);
}

/*
 * Only SP has to be followed through every instruction. A callee-saved register
 * is either left alone or loaded last of all, whatever it has held in between.
 */
static void execute(struct path *p, const struct insn *insn)
{
	u8 opcode = insn->opcode.bytes[0], modrm = insn->modrm.value, rex = insn->rex_prefix.value;
	int in_opcode = (opcode & 7) | (X86_REX_B(rex) ? 8 : 0);
	int reg = X86_MODRM_REG(modrm) | (X86_REX_R(rex) ? 8 : 0);
	int rm = X86_MODRM_MOD(modrm) == 3 ? X86_MODRM_RM(modrm) | (X86_REX_B(rex) ? 8 : 0) : -1;
	struct value popped, unknown = {};

	if (insn->vex_prefix.nbytes)
		return;

	switch (opcode) {
	case 0x50 ... 0x57:
		push(p, p->regs[in_opcode]);
		return;
	case 0x58 ... 0x5f:
		popped = pop(p);
		p->regs[in_opcode] = popped;
		return;
	case 0x68: case 0x6a: case 0x9c:
		push(p, unknown);
		return;
	case 0x8f: case 0x9d:
		pop(p);
		return;
	case 0xc8:	/* enter */
		p->regs[SP] = unknown;
		return;
	case 0xc9:	/* leave */
		p->regs[SP] = plus(p->regs[BP], 0);
		p->regs[BP] = pop(p);
		return;
	case 0xff:
		if (X86_MODRM_REG(modrm) == 6)
			push(p, unknown);
		return;
	default:
		break;
	}

	if (!X86_REX_W(rex) || !insn->modrm.nbytes)
		return;

	if ((opcode == 0x81 || opcode == 0x83) && rm == SP) {
		if (reg == 0 || reg == 5)	/* add, sub */
			p->regs[SP] = plus(p->regs[SP], (reg ? -1LL : 1LL) * insn->immediate.value);
		else if (reg != 7)		/* cmp */
			p->regs[SP] = unknown;
	} else if (opcode == 0x8d && (reg == SP || reg == BP)) {
		p->regs[reg] = address(p, insn);
	} else if ((opcode == 0x89 || opcode == 0x8b) && rm >= 0) {
		int to = opcode == 0x89 ? rm : reg, from = opcode == 0x89 ? reg : rm;

		if (to == SP || to == BP)
			p->regs[to] = from == SP || from == BP ? plus(p->regs[from], 0) : unknown;
	} else if (opcode == 0x89 && is_callee_saved(reg)) {
		store(p, address(p, insn), p->regs[reg]);
	} else if (opcode == 0x8b) {
		p->regs[reg] = reg == SP ? unknown : load(p, address(p, insn));
	} else if (opcode == 0x87 ? reg == SP || rm == SP :
		   opcode < 0x38 && opcode != 0x0f && (opcode & 2 ? reg : rm) == SP) {
		/* xchg, or arithmetic with another register */
		p->regs[SP] = unknown;
	}
}

static void note_call(struct path *p, u64 callee)
{
	int odd = p->regs[SP].offset / WORD & 1;

	p->has_call = true;
	if (p->regs[SP].kind != SUM || p->regs[SP].reg != SP)
		return;

	if (p->calls[odd].nr < MAX_CALLEES)
		p->calls[odd].callees[p->calls[odd].nr] = callee;
	p->calls[odd].nr++;
}

static bool visit(struct scan *s, u32 addr)
{
	u32 i = hash_32(addr, VISITED_BITS);

	/* The budget keeps the table half empty. */
	while (s->visited[i] && s->visited[i] != addr)
		i = (i + 1) % ARRAY_SIZE(s->visited);
	if (s->visited[i])
		return false;

	s->visited[i] = addr;
	return true;
}

static bool has_fde(struct scan *s, u64 addr)
{
	u64 start, end;

	return unwind_file__in_plt(s->file, addr) ||
	       unwind_file__function(s->file, addr, &start, &end);
}

/* Follow @p, and put aside the branches that it passes. Return whether it returns. */
static bool follow(struct scan *s, struct path *p)
{
	struct x86_insn insn;
	struct insn details;

	while (!has_fde(s, p->addr) && visit(s, p->addr)) {
		if (--s->budget < 0 || !unwind_x86__decode(s->file, p->addr, &insn, &details)) {
			s->is_partial = true;
			return false;
		}
		p->addr = insn.next;

		switch (insn.flow) {
		case X86_FLOW_NEXT:
			execute(p, &details);
			break;
		case X86_FLOW_BRANCH:
			if (s->nr_paths == MAX_PATHS) {
				s->is_partial = true;
				break;
			}
			s->paths[s->nr_paths] = *p;
			s->paths[s->nr_paths++].addr = insn.target;
			break;
		case X86_FLOW_JUMP:
			/* A tail call is as good as a return. */
			if (insn.slot || (insn.target && has_fde(s, insn.target)))
				return true;
			s->is_partial |= !insn.target;
			if (!insn.target)
				return false;
			p->addr = insn.target;
			break;
		case X86_FLOW_CALL:
			note_call(p, insn.target);
			break;
		case X86_FLOW_RETURN:
			return true;
		case X86_FLOW_SYSCALL:
			break;
		case X86_FLOW_STOP:
		default:
			return false;
		}
	}
	return false;
}

enum outcome { RETURNS, NEVER_RETURNS, UNDECIDED };

static enum outcome scan_function(struct unwind_file *file, u64 addr, int nesting);

/*
 * Behind a call that does not return comes some other function, whose return would
 * find the stack as it is at that call. A real one finds it a word off the ABI's
 * alignment, unless the compiler has seen that the callee needs none.
 */
static bool is_plausible(struct scan *s, const struct path *p)
{
	struct value sp = p->regs[SP];
	int odd = sp.offset / WORD & 1;

	if (sp.kind != SUM || (sp.reg != SP && sp.reg != BP) || sp.offset < 0 ||
	    find_store(p, sp) >= 0)
		return false;

	for (int i = 0; sp.reg == SP && i < p->calls[odd].nr; i++) {
		if (i == MAX_CALLEES || !p->calls[odd].callees[i] || s->nesting == MAX_NESTING ||
		    scan_function(s->file, p->calls[odd].callees[i], s->nesting + 1) != RETURNS)
			return false;
	}
	return true;
}

/* Set @best, which has the start, to a path that returns. One without calls is certain. */
static enum outcome scan(struct unwind_file *file, struct path *best, int nesting)
{
	struct scan *s = malloc(sizeof(*s));
	enum outcome outcome = NEVER_RETURNS;
	bool agree = true;

	if (!s)
		return UNDECIDED;

	s->file = file;
	s->nesting = nesting;
	s->budget = MAX_INSNS;
	s->is_partial = has_fde(s, best->addr);
	s->nr_paths = 1;
	s->paths[0] = *best;
	memset(s->visited, 0, sizeof(s->visited));

	while (s->nr_paths && s->budget > 0) {
		struct path p = s->paths[--s->nr_paths];

		if (!follow(s, &p))
			continue;
		if (!is_plausible(s, &p)) {
			/* That may have taken scans of its own. */
			s->budget -= MORE_INSNS;
			s->is_partial |= !p.has_call;
			continue;
		}

		if (outcome != RETURNS || !p.has_call)
			*best = p;
		outcome = RETURNS;
		s->budget = min(s->budget, MORE_INSNS);
		if (!p.has_call) {
			agree = true;
			break;
		}
		agree &= p.regs[SP].reg != best->regs[SP].reg ||
			 p.regs[SP].offset == best->regs[SP].offset;
	}

	if (!agree || (outcome != RETURNS && (s->is_partial || s->nr_paths)))
		outcome = UNDECIDED;
	free(s);
	return outcome;
}

static void path__init(struct path *p, u64 addr)
{
	*p = (struct path){ .addr = addr };
	for (int reg = 0; reg < NR_REGS; reg++)
		p->regs[reg] = (struct value){ SUM, reg, 0 };
}

static enum outcome scan_function(struct unwind_file *file, u64 addr, int nesting)
{
	enum outcome outcome;
	struct path p;

	path__init(&p, addr);
	outcome = scan(file, &p, nesting);

	/* Any other return is that of the code behind it. */
	if (outcome == RETURNS && (p.regs[SP].reg != SP || p.regs[SP].offset))
		return NEVER_RETURNS;
	return outcome;
}

static u8 dwarf_reg(int reg)
{
	return reg == SP ? X86_DWARF_SP : reg == BP ? X86_DWARF_BP : reg;
}

/* Is it certain that the function at @addr can return? */
bool unwind_x86__scan_returns(struct unwind_file *file, u64 addr)
{
	return scan_function(file, addr, /*nesting=*/0) == RETURNS;
}

const struct unwind_rule *unwind_source__x86_scan(const struct unwind_code *code, bool is_call)
{
	struct unwind_file *file = code->file;
	struct unwind_rule rule;
	struct x86_insn call;
	struct path p;
	u64 start;

	if (file->e_machine != EM_X86_64)
		return NULL;

	path__init(&p, code->addr + is_call);
	if (is_call)
		note_call(&p, unwind_x86__call_before(file, p.addr, &call, &start) ?
			      call.target : 0);
	if (scan(file, &p, /*nesting=*/0) != RETURNS)
		return NULL;

	unwind_rule__init(&rule, file->arch, UNWIND_FROM_SCAN, dwarf_reg(p.regs[SP].reg),
			  p.regs[SP].offset);
	for (int reg = 0; reg < NR_REGS; reg++) {
		struct value v = p.regs[reg];
		u8 base = v.kind == WORD_AT ? dwarf_reg(v.reg) : UNWIND_REG_NONE;

		if (is_callee_saved(reg) && (v.kind != SUM || v.reg != reg || v.offset))
			unwind_rule__load(&rule, dwarf_reg(reg), base, v.offset);
	}
	return unwind_file__keep_rule(file, &rule);
}
