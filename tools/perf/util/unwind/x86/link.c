// SPDX-License-Identifier: GPL-2.0
/*
 * Check a return address against the frame below it: can the call before that
 * address lead to that function? It may do so through a PLT stub and through any
 * number of tail calls. "No" cuts a chain, so it is only said when it is certain.
 */
#include <string.h>

#include <linux/kernel.h>

#include "unwind/x86/x86.h"

/* The most functions to follow jumps through, and the most bytes to decode. */
#define MAX_FUNCTIONS	32
#define MAX_BYTES	(256 * 1024)

struct search {
	const struct unwind_code	*callee;
	struct unwind_task		*task;		/* to look in other files, or NULL */
	/* The callee is a "cold" part of a function, which is entered with a frame set up. */
	bool				is_cold;
	bool				is_resolver;
	u64				budget;
	int				nr;
	struct {
		struct unwind_file	*file;
		u64			start;
	} seen[MAX_FUNCTIONS];
};

static enum unwind_link reaches(struct search *s, struct unwind_code from);

/* The GOT slot that the PLT stub at @addr jumps through, or 0. */
u64 unwind_x86__stub_slot(const struct unwind_file *file, u64 addr)
{
	struct x86_insn insn;

	for (int i = 0; i < 3 && unwind_x86__decode(file, addr, &insn, NULL); i++) {
		if (insn.flow != X86_FLOW_NEXT)
			return insn.slot;
		addr = insn.next;
	}
	return 0;
}

static enum unwind_link export_reaches(struct search *s, const char *name)
{
	struct unwind_code from = *s->callee;
	enum unwind_link best = UNWIND_LINK_NO;
	const struct unwind_symbol *symbol;
	size_t nr = unwind_file__named(from.file, UNWIND_EXPORT, name, &symbol);

	if (!nr && s->task) {
		from = (struct unwind_code){ .file = s->task->find_exporter(s->task, name) };
		if (from.file && from.file->arch == s->callee->file->arch)
			nr = unwind_file__named(from.file, UNWIND_EXPORT, name, &symbol);
	}

	/* It is in a third file then, which can jump anywhere. */
	if (!nr)
		return UNWIND_LINK_MAYBE;

	for (; nr--; symbol++) {
		enum unwind_link link = UNWIND_LINK_MAYBE;

		from.addr = symbol->addr;
		if (!symbol->ifunc)
			link = reaches(s, from);
		best = max(best, link);
	}
	return best;
}

/* Follow @insn, which is a call or a jump in the file of @from. */
static enum unwind_link follow(struct search *s, struct unwind_code from,
			       const struct x86_insn *insn)
{
	const struct unwind_symbol *import;
	u64 slot = insn->slot;

	from.addr = insn->target;
	if (from.addr && !unwind_file__in_plt(from.file, from.addr))
		return reaches(s, from);

	if (from.addr && from.file == s->callee->file &&
	    unwind_file__in_plt(from.file, s->callee->addr))
		return s->callee->addr - from.addr < 16 ? UNWIND_LINK_YES : UNWIND_LINK_MAYBE;

	/* Any stub can lead there, even that of a function which the loader itself exports. */
	if (from.addr && s->is_resolver)
		return UNWIND_LINK_MAYBE;

	if (from.addr)
		slot = unwind_x86__stub_slot(from.file, from.addr);
	if (!slot || !s->callee->file ||
	    !unwind_file__at_address(from.file, UNWIND_IMPORT, slot, &import))
		return UNWIND_LINK_MAYBE;

	return export_reaches(s, import->name);
}

/* Is there more on the stack at @code than a return address, for certain? */
bool unwind_x86__has_frame(const struct unwind_code *code)
{
	const struct unwind_rule *rule = unwind_code__cfi(code);
	const struct unwind_arch *arch = code->file->arch;

	return rule && !rule->cfa.nr_ops &&
	       (rule->cfa.base == arch->fp ||
		(rule->cfa.base == arch->sp && rule->cfa.offset > arch->word_size));
}

/* Has the function started with "push %rbp; mov %rsp, %rbp", before it got to @code? */
bool unwind_x86__has_set_fp(const struct unwind_code *code)
{
	bool is_wide = code->file->arch->word_size == X86_WORD;
	const char *setup = is_wide ? "\x55\x48\x89\xe5" : "\x55\x89\xe5";
	u64 start = unwind_code__function(code), size = strlen(setup);
	const u8 *bytes = unwind_file__at(code->file, start, 4);

	/* endbr */
	if (bytes && !memcmp(bytes, "\xf3\x0f\x1e", 3))
		start += 4;

	bytes = unwind_file__at(code->file, start, size);
	return bytes && code->addr >= start + size && !memcmp(bytes, setup, size);
}

/* Can the function at @from turn into the callee without a call? */
static enum unwind_link reaches(struct search *s, struct unwind_code from)
{
	enum unwind_link best = UNWIND_LINK_NO;
	struct x86_insn insn = {};
	bool falls = true, has_popped = false;
	u64 start, end;

	if (!unwind_file__function(from.file, from.addr, &start, &end))
		return UNWIND_LINK_MAYBE;
	if (from.file == s->callee->file && s->callee->addr - start < end - start)
		return UNWIND_LINK_YES;

	for (int i = 0; i < s->nr; i++) {
		if (s->seen[i].file == from.file && s->seen[i].start == start)
			return UNWIND_LINK_NO;
	}
	if (s->nr == MAX_FUNCTIONS || end - start > s->budget)
		return UNWIND_LINK_MAYBE;
	s->seen[s->nr].file = from.file;
	s->seen[s->nr++].start = start;
	s->budget -= end - start;

	for (from.addr = start; from.addr < end && best != UNWIND_LINK_YES; from.addr = insn.next) {
		enum unwind_link link = UNWIND_LINK_NO;
		bool inside;

		if (!unwind_x86__decode(from.file, from.addr, &insn, NULL))
			return UNWIND_LINK_MAYBE;

		inside = insn.target - start < end - start;
		if (insn.flow == X86_FLOW_CALL) {
			/* A retpoline makes its jump with a call into itself. */
			if (inside && insn.target != start)
				link = UNWIND_LINK_MAYBE;
		} else if (insn.flow == X86_FLOW_JUMP && !insn.target) {
			/* With a frame on the stack it is a switch statement, not a tail call. */
			if (s->is_cold || has_popped || !unwind_x86__has_frame(&from))
				link = follow(s, from, &insn);
		} else if (insn.target && !inside) {
			link = follow(s, from, &insn);
		}
		best = max(best, link);

		/* The CFI may not have the epilogue. */
		has_popped = insn.is_pop || (has_popped && insn.flow == X86_FLOW_NEXT);
		if (!insn.is_padding)
			falls = insn.flow == X86_FLOW_NEXT || insn.flow == X86_FLOW_BRANCH;
	}

	/* Assembly code may run on into the next function. */
	return falls && best == UNWIND_LINK_NO ? reaches(s, from) : best;
}

/* The loader's code for lazy binding starts with the two words that the PLT has pushed. */
static bool is_resolver(const struct unwind_code *entry)
{
	const struct unwind_rule *rule = unwind_code__cfi(entry);
	const struct unwind_arch *arch = entry->file->arch;

	return rule->cfa.base == arch->sp && rule->cfa.offset == 3 * arch->word_size;
}

static void search__init(struct search *s, const struct unwind_code *callee)
{
	struct unwind_code entry = *callee;
	u64 end;

	s->callee = callee;
	s->task = NULL;
	s->budget = MAX_BYTES;
	s->nr = 0;
	s->is_cold = entry.file &&
		     unwind_file__function(entry.file, callee->addr, &entry.addr, &end) &&
		     unwind_x86__has_frame(&entry);
	s->is_resolver = s->is_cold && is_resolver(&entry);
}

/* With @task, also follow a call into a third file. That opens all of the task's. */
enum unwind_link unwind_x86__link_in(struct unwind_task *task, const struct unwind_code *caller,
				     const struct unwind_code *callee)
{
	struct x86_insn call;
	unsigned long link;
	struct search s;
	u64 start, key;
	bool is_kept;

	if (!unwind_x86__call_before(caller->file, caller->addr + 1, &call, &start))
		return UNWIND_LINK_NO;

	/* Many calls have one target, and it can take much decoding to see where that jumps. */
	key = callee->file ? (u64)callee->file->id << 32 | (u32)callee->addr : 0;
	is_kept = !task && call.target && !caller->file->memory;
	if (is_kept && unwind_memo__find(&caller->file->links, ~call.target, key, &link))
		return link;

	search__init(&s, callee);
	s.task = task;
	link = follow(&s, *caller, &call);
	if (is_kept)
		unwind_memo__add(&caller->file->links, ~call.target, key, link);
	return link;
}

enum unwind_link unwind_x86__link(const struct unwind_code *caller,
				  const struct unwind_code *callee)
{
	return unwind_x86__link_in(/*task=*/NULL, caller, callee);
}

/* Does a call of the function that the file of @callee exports as @name lead there? */
enum unwind_link unwind_x86__link_export(const char *name, const struct unwind_code *callee)
{
	struct search s;

	search__init(&s, callee);
	return export_reaches(&s, name);
}
