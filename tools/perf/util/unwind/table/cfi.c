// SPDX-License-Identifier: GPL-2.0
/* Make rules from .eh_frame and .debug_frame, with libdw. That needs the file's lock. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>

#include <linux/kernel.h>

#include "unwind/table/arch.h"

#define EPILOGUE_MAX_ROWS	64

struct unwind_cfi {
	Dwarf_CFI	*eh_frame;
	/* Opened when .eh_frame first has no answer. */
	bool		debug_tried;
	Elf		*debug_elf;
	Dwarf		*debug;
};

void unwind_cfi__delete(struct unwind_cfi *cfi)
{
	dwarf_cfi_end(cfi->eh_frame);
	dwarf_end(cfi->debug);
	elf_end(cfi->debug_elf);
	free(cfi);
}

static Dwarf_Frame *find_frame(const struct unwind_code *code)
{
	struct unwind_cfi *cfi = code->file->cfi;
	Dwarf_Frame *frame;

	if (!cfi) {
		cfi = calloc(1, sizeof(*cfi));
		if (!cfi)
			return NULL;
		cfi->eh_frame = dwarf_getcfi_elf(code->file->elf);
		code->file->cfi = cfi;
	}
	if (!dwarf_cfi_addrframe(cfi->eh_frame, code->addr, &frame))
		return frame;

	if (!cfi->debug_tried && code->file->open_debug_frame) {
		cfi->debug_tried = true;
		cfi->debug_elf = code->file->open_debug_frame(code->owner);
		if (cfi->debug_elf)
			cfi->debug = dwarf_begin_elf(cfi->debug_elf, DWARF_C_READ, NULL);
	}
	return dwarf_cfi_addrframe(dwarf_getcfi(cfi->debug), code->addr, &frame) ? NULL : frame;
}

/* libdw keeps real expressions for as long as the CFI, but not the simple ones. */
static bool read_cfa(Dwarf_Frame *frame, struct unwind_recipe *recipe)
{
	Dwarf_Op *ops;
	size_t nr;

	if (dwarf_frame_cfa(frame, &ops, &nr) || !nr)
		return false;

	if (nr > 1 || ops[0].atom != DW_OP_bregx) {
		*recipe = (struct unwind_recipe){ .nr_ops = nr, .ops = ops };
		return true;
	}
	*recipe = (struct unwind_recipe){ .base = ops[0].number, .offset = ops[0].number2 };
	return ops[0].number < UNWIND_NR_REGS;
}

enum reg_kind { REG_INVALID, REG_UNDEFINED, REG_SAME, REG_COMPUTED };

static enum reg_kind read_register(Dwarf_Frame *frame, int reg, struct unwind_recipe *recipe)
{
	Dwarf_Op simple[3], *ops;
	size_t nr;

	if (dwarf_frame_register(frame, reg, simple, &ops, &nr))
		return REG_INVALID;
	if (!nr)
		return ops ? REG_UNDEFINED : REG_SAME;

	*recipe = (struct unwind_recipe){ .reg = reg };
	recipe->deref = ops[nr - 1].atom != DW_OP_stack_value;
	if (ops != simple) {
		recipe->ops = ops;
		recipe->nr_ops = nr;
	} else if (ops[0].atom == DW_OP_regx) {
		/* A sample has no vector registers, but the value may never be needed. */
		recipe->base = ops[0].number < UNWIND_NR_REGS ? ops[0].number : UNWIND_REG_NONE;
		recipe->deref = false;
	} else {
		recipe->base = UNWIND_REG_CFA;
		if (nr > 1 && ops[1].atom == DW_OP_plus_uconst)
			recipe->offset = ops[1].number;
	}
	return REG_COMPUTED;
}

/* Is the save slot of @recipe known to be below the stack pointer? */
static bool is_below_sp(const struct unwind_recipe *cfa, const struct unwind_recipe *recipe, int sp)
{
	return !cfa->nr_ops && cfa->base == sp && (s64)((u64)cfa->offset + recipe->offset) < 0;
}

/*
 * Compilers do not bother to cancel the recipe for a register that an epilogue
 * has popped, so it goes on naming a slot that is now below SP. The register
 * itself has the value then. It does not if it was saved below SP to begin with,
 * in the red zone. To tell, follow the recipe back to where it took effect.
 */
static bool was_popped(struct unwind_code code, const struct unwind_recipe *recipe, int sp)
{
	for (int i = 0; i < EPILOGUE_MAX_ROWS; i++) {
		Dwarf_Frame *frame = find_frame(&code);
		struct unwind_recipe cfa, then;
		Dwarf_Addr start = 0;
		bool same;

		same = frame && dwarf_frame_info(frame, &start, NULL, NULL) >= 0 &&
		       read_cfa(frame, &cfa) &&
		       read_register(frame, recipe->reg, &then) == REG_COMPUTED &&
		       !then.nr_ops && then.deref && then.offset == recipe->offset;
		free(frame);

		if (!same)
			break;
		if (!is_below_sp(&cfa, recipe, sp))
			return true;
		code.addr = min_t(u64, start, code.addr) - 1;
	}
	return false;
}

static bool read_rule(const struct unwind_code *code, Dwarf_Frame *frame, struct unwind_rule *rule)
{
	int ra = dwarf_frame_info(frame, NULL, NULL, &rule->signal), sp = code->file->arch->sp;

	if (ra < 0 || ra >= UNWIND_NR_REGS || !read_cfa(frame, &rule->cfa))
		return false;
	rule->ra_reg = ra;
	rule->is_plain = !rule->cfa.nr_ops;

	for (int reg = 0; reg < UNWIND_NR_REGS; reg++) {
		struct unwind_recipe *recipe = &rule->regs[rule->nr_regs];
		enum reg_kind kind = read_register(frame, reg, recipe);

		if (kind == REG_INVALID)
			return false;

		/*
		 * A register that the CFI does not mention is "undefined" unless
		 * libdw knows that it is callee-saved, which it does not know of
		 * %rbx. Let it keep its value, as libgcc does.
		 */
		if (kind == REG_UNDEFINED && reg == sp) {
			*recipe = (struct unwind_recipe){ .reg = reg, .base = UNWIND_REG_CFA };
		} else if (kind != REG_COMPUTED) {
			rule->root |= kind == REG_UNDEFINED && reg == ra;
			continue;
		}

		if (recipe->deref && !recipe->nr_ops && reg != ra)
			recipe->popped = !is_below_sp(&rule->cfa, recipe, sp) ||
					 was_popped(*code, recipe, sp);
		rule->is_plain &= !recipe->nr_ops && recipe->base == UNWIND_REG_CFA;
		rule->nr_regs++;
	}
	return true;
}

const struct unwind_rule *unwind_source__cfi(const struct unwind_code *code,
					     bool is_call __maybe_unused)
{
	struct unwind_rule rule = { .from = UNWIND_FROM_CFI };
	Dwarf_Frame *frame;
	bool found;

	/* Go's own table knows more than its .debug_frame, and need not be inflated. */
	if (unwind_go__covers(code->file->go, code->addr))
		return NULL;

	pthread_mutex_lock(&code->file->lock);
	frame = find_frame(code);
	found = frame && read_rule(code, frame, &rule);
	pthread_mutex_unlock(&code->file->lock);
	free(frame);
	return found ? unwind_file__keep_rule(code->file, &rule) : NULL;
}

/* Does the CFI say that @code, which has a file, has no caller? It may be of any architecture. */
bool unwind_code__is_outermost(const struct unwind_code *code)
{
	struct unwind_recipe unused;
	Dwarf_Frame *frame;
	bool outermost;

	pthread_mutex_lock(&code->file->lock);
	frame = find_frame(code);
	outermost = frame && read_register(frame, dwarf_frame_info(frame, NULL, NULL, NULL),
					   &unused) == REG_UNDEFINED;
	pthread_mutex_unlock(&code->file->lock);
	free(frame);
	return outermost;
}
