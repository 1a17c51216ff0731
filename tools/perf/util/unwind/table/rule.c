// SPDX-License-Identifier: GPL-2.0
/* A file's table of rules, which is filled as addresses are asked for. */
#include <string.h>

#include <linux/kernel.h>
#include <linux/unaligned.h>

#include "unwind/table/arch.h"
#include "unwind/table/memory.h"

/* Ask the sources in the mask @from, until one has a rule. */
const struct unwind_rule *unwind_code__make_rule(const struct unwind_code *code, bool is_call,
						 unsigned int from)
{
	const struct unwind_rule *rule = NULL;
	const struct unwind_source *source;

	for (source = code->file->arch->sources; source->find && !rule; source++) {
		/* CFI is slow to read, so all masks share one entry for it. */
		if (source->from & from & UNWIND_FROM_CFI && from != UNWIND_FROM_CFI)
			rule = unwind_code__cfi(code);
		else if (source->from & from)
			rule = source->find(code, is_call);
	}
	return rule;
}

/* The rule at @code by the first source in the mask @from that has one, or NULL. */
const struct unwind_rule *unwind_code__rule(const struct unwind_code *code, bool is_call,
					    unsigned int from)
{
	struct unwind_file *file = code->file;
	const struct unwind_rule *rule;
	unsigned long known;

	if (!file || !file->arch)
		return NULL;
	if (file->memory)
		return unwind_memory__rule(code, is_call, from, &rule);
	if (unwind_memo__find(&file->rules, code->addr, from << 1 | is_call, &known))
		return (const void *)known;

	rule = unwind_code__make_rule(code, is_call, from);
	unwind_memo__add(&file->rules, code->addr, from << 1 | is_call, (unsigned long)rule);
	return rule;
}

/* If the code has been rewritten about the time of the sample, the rule from before. */
const struct unwind_rule *unwind_code__rival(const struct unwind_code *code, bool is_call,
					     unsigned int from)
{
	const struct unwind_rule *rival = NULL;

	if (code->file && code->file->memory)
		unwind_memory__rule(code, is_call, from, &rival);
	return rival;
}

/* Return a copy of @rule that lasts as long as @file. Most addresses can share theirs. */
const struct unwind_rule *unwind_file__keep_rule(struct unwind_file *file,
						 const struct unwind_rule *rule)
{
	size_t size = offsetof(struct unwind_rule, regs) + rule->nr_regs * sizeof(*rule->regs);
	unsigned long known;
	u64 hash = 0;

	for (size_t i = 0; i < size; i += sizeof(u32))
		hash = hash * 31 + get_unaligned((const u32 *)((const u8 *)rule + i));

	/* The second word of the key tells apart the rules that have one hash. */
	for (u64 n = 0;; n++) {
		const void *kept;

		if (unwind_memo__find(&file->distinct, hash, n, &known))
			kept = (const void *)known;
		else
			kept = unwind_memo__add_copy(&file->distinct, hash, n, rule, sizeof(*rule));
		if (!kept || !memcmp(kept, rule, size))
			return kept;
	}
}

/* Say that the caller's @reg is in the word at @base + @offset. */
void unwind_rule__load(struct unwind_rule *rule, u8 reg, u8 base, s64 offset)
{
	rule->is_plain &= base == UNWIND_REG_CFA;
	rule->regs[rule->nr_regs++] = (struct unwind_recipe){
		.reg = reg, .base = base, .offset = offset, .deref = true,
	};
}

/* Start the rule for a frame that has its return address at @base + @offset. */
void unwind_rule__init(struct unwind_rule *rule, const struct unwind_arch *arch,
		       enum unwind_from from, u8 base, s64 offset)
{
	*rule = (struct unwind_rule){
		.cfa = { .base = base, .offset = offset + arch->word_size },
		.from = from, .ra_reg = arch->ra, .is_plain = true,
		.nr_regs = 1, .regs = { { .reg = arch->sp, .base = UNWIND_REG_CFA } },
	};
	unwind_rule__load(rule, arch->ra, UNWIND_REG_CFA, -arch->word_size);
}

static const struct unwind_rule root = { .from = UNWIND_FROM_PATTERN, .root = true };

/* With an ENDBR at its start, glibc's CFI says only after it that there is no caller. */
const struct unwind_rule *unwind_source__first_instruction(const struct unwind_code *code,
							   bool is_call __maybe_unused)
{
	return code->file->entry && code->addr == code->file->entry ? &root : NULL;
}

/* The code that starts a program is the outermost frame, but may have no CFI to say so. */
const struct unwind_rule *unwind_source__entry(const struct unwind_code *code,
					       bool is_call __maybe_unused)
{
	return unwind_file__in_entry_code(code->file, code->addr) ? &root : NULL;
}

/*
 * A caller is looked up at the byte before its return address. Most signal trampolines
 * have a nop there for that reason, but the 32-bit x86 vDSO's do not.
 */
const struct unwind_rule *unwind_source__trampoline(const struct unwind_code *code, bool is_call)
{
	struct unwind_code start = *code;
	const struct unwind_rule *rule;

	start.addr++;
	rule = is_call ? unwind_code__cfi(&start) : NULL;
	return rule && rule->signal ? rule : NULL;
}
