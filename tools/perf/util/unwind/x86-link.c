// SPDX-License-Identifier: GPL-2.0
/*
 * Check a return address against the frame below it: can the call before that
 * address lead to that function? It may do so through a PLT stub and through any
 * number of tail calls. "No" cuts a chain, so it is only said when it is certain.
 */
#include <stdlib.h>

#include <linux/hash.h>
#include <linux/kernel.h>

#include "cfi.h"
#include "file.h"
#include "x86.h"

/* The most functions to follow jumps through, and the most bytes to decode. */
#define MAX_FUNCTIONS	32
#define MAX_BYTES	(256 * 1024)
#define CACHE_BITS	12

struct unwind_x86_link {
	u64			caller;
	u64			callee;
	struct unwind_file	*file;
	enum unwind_link	link;
};

struct search {
	const struct unwind_code	*callee;
	/* The callee can only be reached from a function that has set up a frame. */
	bool				is_cold;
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
	size_t nr;

	unwind_file__read_symbols(from.file);
	symbol = unwind_symbols__named(&from.file->exports, name, &nr);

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
	size_t nr;

	from.addr = insn->target;
	if (from.addr && !unwind_file__in_plt(from.file, from.addr))
		return reaches(s, from);

	if (from.addr && from.file == s->callee->file &&
	    unwind_file__in_plt(from.file, s->callee->addr))
		return s->callee->addr - from.addr < 16 ? UNWIND_LINK_YES : UNWIND_LINK_MAYBE;

	if (from.addr)
		slot = unwind_x86__stub_slot(from.file, from.addr);
	if (!slot || !s->callee->file)
		return UNWIND_LINK_MAYBE;

	unwind_file__read_symbols(from.file);
	import = unwind_symbols__at(&from.file->imports, slot, &nr);
	return import ? export_reaches(s, import->name) : UNWIND_LINK_MAYBE;
}

/* Is there more on the stack at @code than a return address, for certain? */
static bool has_frame(const struct unwind_code *code)
{
	const struct cfi_row *row = unwind_code__row(code);
	const struct unwind_arch *arch = code->file->arch;

	return row && !row->cfa.nr_ops &&
	       (row->cfa.base == arch->fp ||
		(row->cfa.base == arch->sp && row->cfa.offset > arch->word_size));
}

/* Can the function at @from turn into the callee without a call? */
static enum unwind_link reaches(struct search *s, struct unwind_code from)
{
	enum unwind_link best = UNWIND_LINK_NO;
	struct x86_insn insn = {};
	bool falls = true;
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
			if (s->is_cold || !has_frame(&from))
				link = follow(s, from, &insn);
		} else if (insn.target && !inside) {
			link = follow(s, from, &insn);
		}
		best = max(best, link);

		if (!insn.is_padding)
			falls = insn.flow == X86_FLOW_NEXT || insn.flow == X86_FLOW_BRANCH;
	}

	/* Assembly code may run on into the next function. */
	return falls && best == UNWIND_LINK_NO ? reaches(s, from) : best;
}

static void search__init(struct search *s, const struct unwind_code *callee)
{
	struct unwind_code entry = *callee;
	u64 end;

	s->callee = callee;
	s->budget = MAX_BYTES;
	s->nr = 0;
	s->is_cold = entry.file &&
		     unwind_file__function(entry.file, callee->addr, &entry.addr, &end) &&
		     has_frame(&entry);
}

static enum unwind_link find_link(const struct unwind_code *caller,
				  const struct unwind_code *callee)
{
	struct unwind_code entry = *callee;
	struct x86_insn call;
	struct search s;
	u64 start, end;

	/* Samples are all over a function, and one search answers for all of them. */
	if (entry.file && !unwind_file__in_plt(entry.file, entry.addr) &&
	    unwind_file__function(entry.file, callee->addr, &entry.addr, &end) &&
	    entry.addr < callee->addr)
		return unwind_x86__link(caller, &entry);

	if (!unwind_x86__call_before(caller->file, caller->addr + 1, &call, &start))
		return UNWIND_LINK_NO;

	search__init(&s, callee);
	return follow(&s, *caller, &call);
}

enum unwind_link unwind_x86__link(const struct unwind_code *caller,
				  const struct unwind_code *callee)
{
	struct unwind_file *file = caller->file;
	struct unwind_x86_link *entry;
	enum unwind_link link;

	if (!file)
		return UNWIND_LINK_MAYBE;

	/* A JIT's file holds one function, whose calls lead out of it. */
	if (caller->generated)
		return unwind_x86__no_call_before(file, caller->addr + 1) ? UNWIND_LINK_NO :
									    UNWIND_LINK_MAYBE;

	if (!file->links)
		file->links = calloc(1 << CACHE_BITS, sizeof(*file->links));
	if (!file->links)
		return UNWIND_LINK_MAYBE;

	entry = &file->links[hash_32(caller->addr * 31 + callee->addr, CACHE_BITS)];
	if (entry->caller == caller->addr && entry->callee == callee->addr &&
	    entry->file == callee->file)
		return entry->link;

	link = find_link(caller, callee);
	*entry = (struct unwind_x86_link){
		.caller = caller->addr, .callee = callee->addr, .file = callee->file, .link = link,
	};
	return link;
}

/* Does a call of the function that the file of @callee exports as @name lead there? */
enum unwind_link unwind_x86__link_export(const char *name, const struct unwind_code *callee)
{
	struct search s;

	search__init(&s, callee);
	return export_reaches(&s, name);
}
