// SPDX-License-Identifier: GPL-2.0
/*
 * libdw turns the CFI for an address into rules for the caller's registers.
 * Those depend on nothing but the file, so they are kept with it.
 */
#include "cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "file.h"
#include "go.h"
#include "hashmap.h"

#define EPILOGUE_MAX_ROWS	64

struct unwind_cfi {
	Dwarf_CFI	*eh_frame;
	/* Opened when .eh_frame first has no answer. */
	bool		debug_tried;
	Elf		*debug_elf;
	Dwarf		*debug;
	/* From an address to its cfi_row, or to NULL if it has no CFI. */
	struct hashmap	rows;
	/* The same for unwind_file__derived_row(). */
	struct hashmap	derived;
};

static size_t row_hash(long key, void *ctx __maybe_unused)
{
	return key;
}

static bool row_equal(long a, long b, void *ctx __maybe_unused)
{
	return a == b;
}

static struct unwind_cfi *unwind_file__cfi(struct unwind_file *file)
{
	if (file && !file->cfi) {
		file->cfi = zalloc(sizeof(*file->cfi));
		if (file->cfi) {
			file->cfi->eh_frame = dwarf_getcfi_elf(file->elf);
			hashmap__init(&file->cfi->rows, row_hash, row_equal, NULL);
			hashmap__init(&file->cfi->derived, row_hash, row_equal, NULL);
		}
	}
	return file ? file->cfi : NULL;
}

static void free_rows(struct hashmap *rows)
{
	struct hashmap_entry *entry;
	size_t bucket;

	hashmap__for_each_entry(rows, entry, bucket)
		free(entry->pvalue);
	hashmap__clear(rows);
}

void unwind_cfi__delete(struct unwind_cfi *cfi)
{
	if (!cfi)
		return;

	free_rows(&cfi->rows);
	free_rows(&cfi->derived);
	dwarf_cfi_end(cfi->eh_frame);
	dwarf_end(cfi->debug);
	elf_end(cfi->debug_elf);
	free(cfi);
}

static Dwarf_Frame *find_frame(const struct unwind_code *code)
{
	struct unwind_cfi *cfi = code->file->cfi;
	Dwarf_Frame *frame;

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

/* libdw keeps real expressions for as long as the CFI, but not the simple rules. */
static bool read_cfa_rule(Dwarf_Frame *frame, struct cfi_rule *rule)
{
	Dwarf_Op *ops;
	size_t nr;

	if (dwarf_frame_cfa(frame, &ops, &nr) || !nr)
		return false;

	if (nr > 1 || ops[0].atom != DW_OP_bregx) {
		*rule = (struct cfi_rule){ .nr_ops = nr, .ops = ops };
		return true;
	}
	*rule = (struct cfi_rule){ .base = ops[0].number, .offset = ops[0].number2 };
	return ops[0].number < UNWIND_NR_REGS;
}

enum rule_kind { RULE_INVALID, RULE_UNDEFINED, RULE_SAME, RULE_COMPUTED };

static enum rule_kind read_rule(Dwarf_Frame *frame, int reg, struct cfi_rule *rule)
{
	Dwarf_Op simple[3], *ops;
	size_t nr;

	if (dwarf_frame_register(frame, reg, simple, &ops, &nr))
		return RULE_INVALID;
	if (!nr)
		return ops ? RULE_UNDEFINED : RULE_SAME;

	*rule = (struct cfi_rule){ .reg = reg, .deref = ops[nr - 1].atom != DW_OP_stack_value };
	if (ops != simple) {
		rule->ops = ops;
		rule->nr_ops = nr;
	} else if (ops[0].atom == DW_OP_regx) {
		if (ops[0].number >= UNWIND_NR_REGS)
			return RULE_INVALID;
		rule->base = ops[0].number;
		rule->deref = false;
	} else {
		rule->base = UNWIND_REG_CFA;
		if (nr > 1 && ops[1].atom == DW_OP_plus_uconst)
			rule->offset = ops[1].number;
	}
	return RULE_COMPUTED;
}

static struct cfi_row *cfi_row__new(Dwarf_Frame *frame, int sp_reg)
{
	struct cfi_rule rules[UNWIND_NR_REGS];
	struct cfi_row head = {}, *row;
	int ra_reg = dwarf_frame_info(frame, NULL, NULL, &head.signal);

	if (ra_reg < 0 || ra_reg >= UNWIND_NR_REGS || !read_cfa_rule(frame, &head.cfa))
		return NULL;
	head.ra_reg = ra_reg;

	for (int reg = 0; reg < UNWIND_NR_REGS; reg++) {
		struct cfi_rule *rule = &rules[head.nr_rules];
		enum rule_kind kind = read_rule(frame, reg, rule);

		/*
		 * A register that the CFI does not mention is "undefined" unless
		 * libdw knows that it is callee-saved, which it does not know of
		 * %rbx. Let it keep its value, as libgcc does.
		 */
		if (kind == RULE_COMPUTED) {
			head.nr_rules++;
		} else if (kind == RULE_UNDEFINED && reg == sp_reg) {
			*rule = (struct cfi_rule){ .reg = reg, .base = UNWIND_REG_CFA };
			head.nr_rules++;
		} else if (kind == RULE_UNDEFINED && reg == ra_reg) {
			head.root = true;
		} else if (kind == RULE_INVALID) {
			return NULL;
		}
	}

	head.is_plain = !head.cfa.nr_ops;
	for (int i = 0; i < head.nr_rules; i++)
		head.is_plain &= !rules[i].nr_ops && rules[i].base == UNWIND_REG_CFA;

	row = malloc(sizeof(*row) + head.nr_rules * sizeof(*rules));
	if (row) {
		*row = head;
		memcpy(row->rules, rules, head.nr_rules * sizeof(*rules));
	}
	return row;
}

/* Is the save slot of @rule known to be below the stack pointer? */
static bool is_below_sp(const struct cfi_rule *cfa, const struct cfi_rule *rule, int sp_reg)
{
	return !cfa->nr_ops && cfa->base == sp_reg && (s64)((u64)cfa->offset + rule->offset) < 0;
}

/*
 * Compilers do not bother to cancel the rule for a register that an epilogue
 * has popped, so it goes on naming a slot that is now below SP. The register
 * itself has the value then. It does not if it was saved below SP to begin with,
 * in the red zone. To tell, follow the rule back to where it took effect.
 */
static bool was_popped(struct unwind_code code, const struct cfi_rule *rule, int sp_reg)
{
	for (int i = 0; i < EPILOGUE_MAX_ROWS; i++) {
		Dwarf_Frame *frame = find_frame(&code);
		struct cfi_rule cfa, then;
		Dwarf_Addr start = 0;
		bool same;

		same = frame && dwarf_frame_info(frame, &start, NULL, NULL) >= 0 &&
		       read_cfa_rule(frame, &cfa) &&
		       read_rule(frame, rule->reg, &then) == RULE_COMPUTED &&
		       !then.nr_ops && then.deref && then.offset == rule->offset;
		free(frame);

		if (!same)
			break;
		if (!is_below_sp(&cfa, rule, sp_reg))
			return true;
		code.addr = min_t(u64, start, code.addr) - 1;
	}
	return false;
}

static void mark_popped(struct cfi_row *row, const struct unwind_code *code, int sp_reg)
{
	for (int i = 0; i < row->nr_rules; i++) {
		struct cfi_rule *rule = &row->rules[i];

		if (!rule->deref || rule->nr_ops || rule->reg == row->ra_reg)
			continue;
		rule->popped = !is_below_sp(&row->cfa, rule, sp_reg) ||
			       was_popped(*code, rule, sp_reg);
	}
}

static struct cfi_row *read_row(const struct unwind_code *code)
{
	Dwarf_Frame *frame = code->file->arch ? find_frame(code) : NULL;
	struct cfi_row *row = frame ? cfi_row__new(frame, code->file->arch->sp) : NULL;

	if (row)
		mark_popped(row, code, code->file->arch->sp);
	free(frame);
	return row;
}

/* The rules at @code, or NULL if it has no CFI. They last as long as the file. */
const struct cfi_row *unwind_code__row(const struct unwind_code *code)
{
	struct unwind_cfi *cfi = unwind_file__cfi(code->file);
	struct cfi_row *row = NULL;

	if (!cfi || hashmap__find(&cfi->rows, code->addr, &row))
		return row;

	/* Its own table knows more than its .debug_frame, and need not be inflated. */
	if (unwind_go__covers(code->file->go, code->addr))
		return NULL;

	row = read_row(code);
	if (hashmap__add(&cfi->rows, code->addr, row))
		zfree(&row);
	return row;
}

/* Call @derive once for each key. */
const struct cfi_row *unwind_file__derived_row(struct unwind_file *file, u64 key,
					       cfi_derive_t *derive)
{
	struct unwind_cfi *cfi = unwind_file__cfi(file);
	struct cfi_row *row = NULL;

	if (!cfi || hashmap__find(&cfi->derived, key, &row))
		return row;

	row = derive(file, key);
	if (hashmap__add(&cfi->derived, key, row))
		zfree(&row);
	return row;
}

/* Does the CFI say that @code has no caller? This works for any architecture. */
bool unwind_code__is_outermost(const struct unwind_code *code)
{
	Dwarf_Frame *frame = unwind_file__cfi(code->file) ? find_frame(code) : NULL;
	struct cfi_rule unused;
	bool outermost;

	outermost = frame && read_rule(frame, dwarf_frame_info(frame, NULL, NULL, NULL),
				       &unused) == RULE_UNDEFINED;
	free(frame);
	return outermost;
}
