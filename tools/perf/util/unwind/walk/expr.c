// SPDX-License-Identifier: GPL-2.0
/* Evaluate recipes, which may be DWARF expressions. No expression may crash, or run for long. */
#include <dwarf.h>
#include <elfutils/libdw.h>

#include "unwind/walk/walk.h"

#define EXPR_MAX_DEPTH	64
#define EXPR_MAX_OPS	1024

static s64 to_signed(const struct unwind_cursor *c, u64 val)
{
	return c->arch->word_size == sizeof(u32) ? (s32)val : (s64)val;
}

static struct unwind_value eval_binary(const struct unwind_cursor *c, u8 atom, u64 a, u64 b)
{
	s64 sa = to_signed(c, a), sb = to_signed(c, b);

	switch (atom) {
	case DW_OP_and:
		return unwind_known(a & b);
	case DW_OP_or:
		return unwind_known(a | b);
	case DW_OP_xor:
		return unwind_known(a ^ b);
	case DW_OP_plus:
		return unwind_known(a + b);
	case DW_OP_minus:
		return unwind_known(a - b);
	case DW_OP_mul:
		return unwind_known(a * b);
	case DW_OP_shl:
		return unwind_known(b < 64 ? a << b : 0);
	case DW_OP_shr:
		return unwind_known(b < 64 ? a >> b : 0);
	case DW_OP_shra:
		return unwind_known(sa >> (b < 64 ? b : 63));
	case DW_OP_eq:
		return unwind_known(sa == sb);
	case DW_OP_ne:
		return unwind_known(sa != sb);
	case DW_OP_lt:
		return unwind_known(sa < sb);
	case DW_OP_le:
		return unwind_known(sa <= sb);
	case DW_OP_gt:
		return unwind_known(sa > sb);
	case DW_OP_ge:
		return unwind_known(sa >= sb);
	case DW_OP_mod:
		return b ? unwind_known(a % b) : unwind_lost(UNWIND_END_UNKNOWN);
	case DW_OP_div:
		if (sb == -1)
			return unwind_known(-a);
		return b ? unwind_known(sa / sb) : unwind_lost(UNWIND_END_UNKNOWN);
	default:
		return unwind_lost(UNWIND_END_UNKNOWN);
	}
}

static struct unwind_value eval_register(const struct unwind_cursor *c, u64 reg, u64 offset)
{
	return unwind_cursor__reg(c, reg < UNWIND_NR_REGS ? reg : UNWIND_REG_NONE, offset);
}

static struct unwind_value eval_deref(const struct unwind_cursor *c, const Dwarf_Op *op, u64 addr)
{
	u64 size = op->atom == DW_OP_deref ? c->arch->word_size : op->number;

	if (size != 1 && size != 2 && size != 4 && size != 8)
		return unwind_lost(UNWIND_END_UNKNOWN);

	return c->task->read_stack(c->task, addr, size);
}

/* The index of the operation that a branch leads to, or nr_ops for the end. */
static u32 branch_target(const struct unwind_recipe *recipe, const Dwarf_Op *op)
{
	u64 target = op->offset + 3 + (s16)op->number;
	const Dwarf_Op *ops = recipe->ops;
	u32 i = 0;

	while (i < recipe->nr_ops && ops[i].offset != target)
		i++;
	return i;
}

static struct unwind_value eval_expr(const struct unwind_cursor *c,
				     const struct unwind_recipe *recipe)
{
	/* Operands are read before the check for underflow, so leave room below. */
	u64 space[3 + EXPR_MAX_DEPTH] = {}, *stack = space + 3;
	int depth = 0, budget = EXPR_MAX_OPS;

	for (u32 i = 0; i < recipe->nr_ops;) {
		const Dwarf_Op *op = (const Dwarf_Op *)recipe->ops + i++;
		u64 top = stack[depth - 1], second = stack[depth - 2];
		struct unwind_value result;
		int pops = 0;

		if (!budget-- || depth == EXPR_MAX_DEPTH)
			return unwind_lost(UNWIND_END_UNKNOWN);

		switch (op->atom) {
		case DW_OP_nop:
		case DW_OP_stack_value:
			continue;
		case DW_OP_skip:
			i = branch_target(recipe, op);
			continue;
		case DW_OP_bra:
		case DW_OP_drop:
			if (!depth--)
				return unwind_lost(UNWIND_END_UNKNOWN);
			if (op->atom == DW_OP_bra && top)
				i = branch_target(recipe, op);
			continue;
		case DW_OP_lit0 ... DW_OP_lit31:
			result = unwind_known(op->atom - DW_OP_lit0);
			break;
		case DW_OP_const1u ... DW_OP_consts:
			result = unwind_known(op->number);
			break;
		case DW_OP_breg0 ... DW_OP_breg31:
			result = eval_register(c, op->atom - DW_OP_breg0, op->number);
			break;
		case DW_OP_bregx:
			result = eval_register(c, op->number, op->number2);
			break;
		case DW_OP_call_frame_cfa:
			result = c->regs[UNWIND_REG_CFA];
			break;
		case DW_OP_dup:
		case DW_OP_over:
		case DW_OP_pick: {
			u64 n = op->atom == DW_OP_pick ? op->number : op->atom == DW_OP_over;

			if (n >= (u64)depth)
				return unwind_lost(UNWIND_END_UNKNOWN);
			result = unwind_known(stack[depth - 1 - n]);
			break;
		}
		case DW_OP_swap:
		case DW_OP_rot:
			if (depth < (op->atom == DW_OP_rot ? 3 : 2))
				return unwind_lost(UNWIND_END_UNKNOWN);
			stack[depth - 1] = second;
			stack[depth - 2] = op->atom == DW_OP_rot ? stack[depth - 3] : top;
			if (op->atom == DW_OP_rot)
				stack[depth - 3] = top;
			continue;
		case DW_OP_deref:
		case DW_OP_deref_size:
			result = eval_deref(c, op, top);
			pops = 1;
			break;
		case DW_OP_plus_uconst:
			result = unwind_known(top + op->number);
			pops = 1;
			break;
		case DW_OP_abs:
			result = unwind_known(to_signed(c, top) < 0 ? -top : top);
			pops = 1;
			break;
		case DW_OP_neg:
		case DW_OP_not:
			result = unwind_known(op->atom == DW_OP_neg ? -top : ~top);
			pops = 1;
			break;
		default:
			result = eval_binary(c, op->atom, second, top);
			pops = 2;
			break;
		}

		if (depth < pops)
			return unwind_lost(UNWIND_END_UNKNOWN);
		if (!result.known)
			return result;
		depth -= pops;
		stack[depth++] = unwind_cursor__word(c, result.val);
	}
	return depth ? unwind_known(stack[depth - 1]) : unwind_lost(UNWIND_END_UNKNOWN);
}

/* Does @recipe name a slot relative to a frame pointer that is no longer this frame's? */
static bool slot_has_moved(const struct unwind_recipe *recipe, const struct unwind_rule *rule,
			   const struct unwind_cursor *c, u64 slot)
{
	struct unwind_value sp = c->regs[c->arch->sp], cfa = c->regs[UNWIND_REG_CFA];
	const Dwarf_Op *ops = recipe->ops;

	/* libdw starts each such expression by pushing the CFA. */
	if (recipe->nr_ops != 2 || !c->interrupted || rule->signal ||
	    recipe->reg == rule->ra_reg || recipe->reg == c->arch->sp ||
	    ops[1].atom < DW_OP_breg0 || ops[1].atom > DW_OP_breg31 ||
	    ops[1].atom == DW_OP_breg0 + c->arch->sp)
		return false;

	return sp.known && cfa.known && sp.val <= cfa.val && (slot < sp.val || slot >= cfa.val);
}

/* Evaluate @recipe, which is in @rule, for the frame at @c. */
struct unwind_value unwind_cursor__eval(const struct unwind_cursor *c,
					const struct unwind_rule *rule,
					const struct unwind_recipe *recipe)
{
	struct unwind_value v = recipe->nr_ops ? eval_expr(c, recipe) :
				unwind_cursor__reg(c, recipe->base, recipe->offset);

	if (!v.known || !recipe->deref)
		return v;
	if (recipe->popped && c->interrupted && v.val < c->dump)
		return c->regs[recipe->reg];
	if (slot_has_moved(recipe, rule, c, v.val))
		return c->regs[recipe->reg];

	return unwind_cursor__load(c, v);
}
