// SPDX-License-Identifier: GPL-2.0
/* Work out what a run of instructions does to the registers and the stack. */
#include "unwind/x86/path.h"

#include <linux/bits.h>
#include <linux/kernel.h>

#include "../../../../arch/x86/include/asm/insn.h"

/* Larger loops are taken to leave SP as they have found it. */
#define MAX_LOOP_SIZE	64
#define MAX_CASES	1024

enum { IF_NOT_BELOW = 3, IF_EQUAL, IF_NOT_EQUAL, IF_ABOVE = 7 };

static const struct x86_value unknown;

static int word(const struct x86_path *p)
{
	return p->file->arch->word_size;
}

bool x86_path__is_callee_saved(const struct x86_path *p, int reg)
{
	if (reg == X86_BX || reg == X86_BP)
		return true;
	return word(p) == X86_WORD ? reg >= X86_R12 && reg < X86_NR_REGS :
				     reg == X86_SI || reg == X86_DI;
}

u8 x86_path__dwarf_reg(const struct x86_path *p, int reg)
{
	static const u8 first_64[] = { 0, 2, 1, 3, 7, 6, 4, 5 };

	return word(p) == X86_WORD && reg <= X86_DI ? first_64[reg] : reg;
}

void x86_path__init(struct x86_path *p, const struct unwind_file *file, u64 addr)
{
	*p = (struct x86_path){
		.file = file, .addr = addr, .last_base = X86_OTHER, .like_sp = X86_OTHER,
	};
	for (int reg = 0; reg < X86_NR_REGS; reg++)
		p->regs[reg] = (struct x86_value){ .kind = X86_SUM, .reg = reg };
}

static struct x86_value number(s64 val)
{
	return (struct x86_value){ .kind = X86_NUMBER, .offset = val };
}

static struct x86_value plus(struct x86_value v, u64 val)
{
	if (v.kind == X86_WORD_BEHIND)
		return unknown;
	if (v.kind == X86_SUM || v.kind == X86_NUMBER)
		v.offset = (u64)v.offset + val;
	else
		v.plus = (u64)v.plus + val;
	return v;
}

static bool is_followed(struct x86_value v)
{
	return v.kind == X86_SUM || v.kind == X86_WORD_AT;
}

/* Whatever SP becomes, what is pushed from then on can be popped again. */
static void set(struct x86_path *p, int reg, struct x86_value v)
{
	if (reg == X86_SP && !is_followed(v)) {
		p->last_base += p->last_base < UINT8_MAX;
		v = (struct x86_value){ .kind = X86_SUM, .reg = p->last_base };
	}
	if (reg != X86_OTHER)
		p->regs[reg] = v;
}

static void forget(struct x86_path *p, u32 regs)
{
	for (; regs; regs &= regs - 1)
		set(p, __builtin_ctz(regs), unknown);
}

static int find_store(const struct x86_path *p, struct x86_value slot)
{
	int i = p->nr_stores;

	while (i--) {
		const struct x86_value *at = &p->stores[i].slot;

		if (at->offset == slot.offset && at->reg == slot.reg && at->kind == slot.kind &&
		    at->plus == slot.plus)
			break;
	}
	return i;
}

static struct x86_value load(const struct x86_path *p, struct x86_value slot)
{
	int i = find_store(p, slot);

	if (i >= 0)
		return p->stores[i].value;
	if (slot.kind == X86_WORD_AT) {
		slot.kind = X86_WORD_BEHIND;
		return slot;
	}
	if (slot.kind != X86_SUM || slot.reg >= X86_NR_REGS)
		return unknown;
	return (struct x86_value){ .kind = X86_WORD_AT, .reg = slot.reg, .offset = slot.offset };
}

/* Can @v be what the caller needs back? */
static bool matters(const struct x86_path *p, struct x86_value v)
{
	return is_followed(v) && (v.reg == X86_SP || x86_path__is_callee_saved(p, v.reg));
}

static void store(struct x86_path *p, struct x86_value slot, struct x86_value value)
{
	int i = find_store(p, slot);

	if (!is_followed(slot))
		return;
	if (i < 0 && p->nr_stores < X86_MAX_STORES)
		i = p->nr_stores++;

	/* A prologue's come first. */
	for (int n = X86_MAX_STORES - 1; i < 0; n--) {
		if (!matters(p, p->stores[n].value))
			i = n;
		else if (!n)
			i = X86_MAX_STORES - 1;
	}
	p->stores[i] = (struct x86_store){ slot, value };
}

static void push(struct x86_path *p, struct x86_value value)
{
	p->regs[X86_SP] = plus(p->regs[X86_SP], -word(p));
	store(p, p->regs[X86_SP], value);
}

struct x86_value x86_path__top(const struct x86_path *p)
{
	return load(p, p->regs[X86_SP]);
}

struct x86_value x86_path__pop(struct x86_path *p)
{
	struct x86_value value = x86_path__top(p);
	int i = find_store(p, p->regs[X86_SP]);

	if (i >= 0)
		p->stores[i] = p->stores[--p->nr_stores];
	value.is_popped = true;
	p->regs[X86_SP] = plus(p->regs[X86_SP], word(p));
	return value;
}

/* An instruction, on the path that has got to its end. */
struct operation {
	struct x86_path		*p;
	struct insn		details;
	struct x86_operands	ops;
};

/* The address of the memory operand, without its index. */
static struct x86_value base_address(struct operation *op)
{
	u8 prefix = op->details.prefixes.bytes[3];
	s64 offset = op->details.displacement.value;

	/* %fs, %gs, and addresses of half the size */
	if (!op->ops.in_memory || prefix == 0x64 || prefix == 0x65 || prefix == 0x67)
		return unknown;
	if (op->ops.has_base)
		return plus(op->p->regs[op->ops.base], offset);
	return number(insn_rip_relative(&op->details) ? op->p->addr + offset : (u32)offset);
}

static struct x86_value address(struct operation *op)
{
	return op->ops.scale ? unknown : base_address(op);
}

/* Read @size bytes from the operand that can be in memory. */
static struct x86_value get_rm(struct operation *op, int size)
{
	struct x86_value at = base_address(op);

	if (op->ops.scale == size && at.kind == X86_NUMBER)
		return (struct x86_value){ .kind = X86_ENTRY, .size = size, .offset = at.offset };
	if (size != word(op->p))
		return unknown;
	return op->ops.in_memory ? load(op->p, address(op)) : op->p->regs[op->ops.rm];
}

static void set_rm(struct operation *op, struct x86_value v)
{
	if (op->ops.in_memory)
		store(op->p, address(op), v);
	else
		set(op->p, op->ops.rm, v);
}

/* Return false unless it pushes or pops. */
static bool use_stack(struct operation *op, const struct x86_insn *insn)
{
	u8 extension = X86_MODRM_REG(op->details.modrm.bytes[0]);
	struct x86_path *p = op->p;

	switch (insn->map << 8 | insn->opcode) {
	case 0x50 ... 0x57:
		push(p, p->regs[op->ops.reg]);
		return true;
	case 0x58 ... 0x5f:
		set(p, op->ops.reg, x86_path__pop(p));
		return true;
	case 0x68: case 0x6a:
		push(p, number(op->details.immediate.value));
		return true;
	case 0x06: case 0x0e: case 0x16: case 0x1e: case 0x9c: case 0x1a0: case 0x1a8:
		push(p, unknown);
		return true;
	case 0x07: case 0x17: case 0x1f: case 0x9d: case 0x1a1: case 0x1a9:
		x86_path__pop(p);
		return true;
	case 0x60: case 0x61: case 0xc8:	/* pusha, popa, enter */
		forget(p, GENMASK(X86_DI, X86_AX));
		return true;
	case 0xc9:				/* leave */
		set(p, X86_SP, p->regs[X86_BP]);
		set(p, X86_BP, x86_path__pop(p));
		return true;
	case X86_MAP_APX << 8 | 0x8f:		/* pop2 */
		set(p, op->ops.third, x86_path__pop(p));
		fallthrough;
	case 0x8f:
		set_rm(op, x86_path__pop(p));
		return true;
	case X86_MAP_APX << 8 | 0xff:		/* push2 */
	case 0xff:
		if (extension == 6 && insn->map)
			push(p, p->regs[op->ops.third]);
		if (extension == 6)
			push(p, get_rm(op, word(p)));
		return extension == 6;
	default:
		return false;
	}
}

static struct x86_value add(struct x86_value a, struct x86_value b)
{
	if (a.kind == X86_ENTRY && b.kind == X86_NUMBER)
		return plus(a, b.offset);
	return a.kind == X86_NUMBER && b.kind == X86_ENTRY ? plus(b, a.offset) : unknown;
}

/* Return false unless it moves or adds an address. */
static bool compute(struct operation *op, u8 opcode)
{
	u8 extension = X86_MODRM_REG(op->details.modrm.bytes[0]), size = op->details.opnd_bytes;
	s64 immediate = op->details.immediate.value;
	struct x86_path *p = op->p;
	struct x86_value reg = p->regs[op->ops.reg];

	if (opcode == 0x8b || opcode == 0x63) {
		set(p, op->ops.reg, get_rm(op, opcode == 0x63 ? 4 : size));
		return true;
	}
	if ((opcode & ~7) == 0xb8 && size >= 4) {
		set(p, op->ops.reg,
		    number((u64)op->details.immediate2.value << 32 | (u32)immediate));
		return true;
	}
	if (size != word(p))
		return false;

	switch (opcode) {
	case 0x89:
		set_rm(op, reg);
		return true;
	case 0x8d:
		set(p, op->ops.reg, address(op));
		return true;
	case 0x87:
		set(p, op->ops.reg, get_rm(op, size));
		set_rm(op, reg);
		return true;
	case 0x90 ... 0x97:
		set(p, op->ops.reg, p->regs[X86_AX]);
		set(p, X86_AX, reg);
		return true;
	case 0x01: case 0x03:
		set(p, opcode & 2 ? op->ops.reg : op->ops.rm, add(reg, get_rm(op, size)));
		return true;
	case 0x81: case 0x83:
		if (extension != 0 && extension != 5)
			return false;
		set(p, op->ops.rm, plus(p->regs[op->ops.rm], extension ? -immediate : immediate));
		return true;
	default:
		return false;
	}
}

static void note_comparison(const struct operation *op, u8 opcode)
{
	u32 immediate = op->details.immediate.value;
	struct x86_path *p = op->p;

	if ((opcode & ~2) == 0x39 && op->details.opnd_bytes == word(p) &&
	    (op->ops.reg == X86_SP || op->ops.rm == X86_SP))
		p->like_sp = op->ops.reg == X86_SP ? op->ops.rm : op->ops.reg;

	if (((opcode & ~1) == 0x3c ||
	     ((opcode & ~3) == 0x80 && X86_MODRM_REG(op->details.modrm.bytes[0]) == 7)) &&
	    immediate < MAX_CASES)
		p->limit = immediate + 1;
}

/* A function has been called, whose address may be 0, and has returned. */
void x86_path__call(struct x86_path *p, u64 callee)
{
	struct x86_value sp = p->regs[X86_SP];
	int odd = sp.offset / word(p) & 1;

	p->doubts++;
	p->nr_cases = 0;
	for (int reg = 0; reg < X86_NR_REGS; reg++) {
		if (reg != X86_SP && !x86_path__is_callee_saved(p, reg))
			p->regs[reg] = unknown;
	}

	if (sp.kind != X86_SUM || sp.reg != X86_SP)
		return;
	if (p->calls[odd].nr < X86_MAX_CALLEES)
		p->calls[odd].callees[p->calls[odd].nr] = callee;
	p->calls[odd].nr++;
}

/* Execute the next instruction and go on behind it, whatever its kind. */
bool x86_path__step(struct x86_path *p, struct x86_insn *insn)
{
	struct operation op = { .p = p };

	if (!unwind_x86__decode(p->file, p->addr, insn, &op.details))
		return false;

	p->addr = insn->next;
	if (insn->flow == X86_FLOW_BRANCH)
		return true;

	p->like_sp = X86_OTHER;
	p->limit = 0;
	unwind_x86__operands(insn, &op.details, &op.ops);

	if (insn->flow == X86_FLOW_NEXT) {
		if (!insn->map)
			note_comparison(&op, insn->opcode);
		if (!use_stack(&op, insn) && (insn->map || !compute(&op, insn->opcode)))
			forget(p, unwind_x86__written(insn, &op.details, &op.ops));
	} else if (insn->flow == X86_FLOW_JUMP) {
		p->target = insn->target ? number(insn->target) : get_rm(&op, word(p));
	} else if (insn->flow == X86_FLOW_RETURN) {
		p->target = x86_path__pop(p);
	} else if (insn->flow == X86_FLOW_SYSCALL) {
		forget(p, BIT(X86_AX) | BIT(X86_CX) | BIT(X86_R11));
	} else if (insn->flow == X86_FLOW_CALL && insn->target == insn->next) {
		/* This is how code learns its own address. */
		push(p, unknown);
	} else if (insn->flow == X86_FLOW_CALL) {
		x86_path__call(p, insn->target);
	}
	return true;
}

/* Go on up to @goal without taking a branch. Return whether that is possible. */
bool x86_path__run_to(struct x86_path *p, u64 goal)
{
	struct x86_insn insn;

	while (p->addr < goal && x86_path__step(p, &insn)) {
		if (insn.flow == X86_FLOW_JUMP || insn.flow == X86_FLOW_RETURN ||
		    insn.flow == X86_FLOW_STOP)
			return false;
	}
	return p->addr == goal;
}

/* Does @branch end a loop that moves SP? */
static bool ends_moving_loop(const struct x86_path *p, const struct x86_insn *branch)
{
	struct x86_path lap;

	if (branch->next - branch->target > MAX_LOOP_SIZE)
		return false;

	x86_path__init(&lap, p->file, branch->target);
	return x86_path__run_to(&lap, branch->next) && !lap.doubts &&
	       !x86_value__is(lap.regs[X86_SP], X86_SP, 0);
}

/* @insn is the branch that @p has just stepped over. Go on in one of its two ways. */
void x86_path__branch(struct x86_path *p, const struct x86_insn *insn, bool taken)
{
	/* The loop instructions have no condition. Each other one is next to its opposite. */
	int failed = insn->opcode >= 0xe0 ? 0 : (insn->opcode & 0xf) ^ taken;

	if (taken)
		p->addr = insn->target;

	if (failed == IF_NOT_EQUAL && p->like_sp != X86_OTHER)
		set(p, X86_SP, p->regs[p->like_sp]);
	else if (!taken && ends_moving_loop(p, insn))
		set(p, X86_SP, unknown);

	if (failed == IF_ABOVE || failed == IF_NOT_BELOW)
		p->nr_cases = p->limit - (p->limit && failed == IF_NOT_BELOW);
}
