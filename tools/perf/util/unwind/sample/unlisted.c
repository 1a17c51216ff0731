// SPDX-License-Identifier: GPL-2.0
/*
 * Make symbols for the functions that no symbol table lists, from the tables that stripping
 * leaves. They are made as they are met, and kept apart from the DSO's other symbols, which
 * are also sorted by name and must not change any more.
 */
#include "unwind/sample/unlisted.h"

#include <elf.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "dso.h"
#include "map.h"
#include "symbol.h"
#include "unwind/sample/dso-file.h"
#include "unwind/table/rule.h"

struct dso_unlisted {
	struct dso_file		*file;		/* or NULL */
	struct rb_root_cached	symbols;
};

static bool is_enabled = true, makes_up_names = true;

void unlisted_symbols__enable(bool enable)
{
	is_enabled = enable;
}

/* A name that is made of an address stands for another function in the next build. */
void unlisted_symbols__only_real_names(void)
{
	makes_up_names = false;
}

void dso_unlisted__delete(struct dso_unlisted *unlisted)
{
	if (!unlisted)
		return;

	symbols__delete(&unlisted->symbols);
	dso_file__delete(unlisted->file);
	free(unlisted);
}

static struct symbol *find_overlap(struct rb_root_cached *symbols, u64 start, u64 end)
{
	struct rb_node *node = symbols->rb_root.rb_node;

	while (node) {
		struct symbol *sym = rb_entry(node, struct symbol, rb_node);

		if (sym->start >= end)
			node = node->rb_left;
		else if (sym->start < start && sym->end <= start)
			node = node->rb_right;
		else
			return sym;
	}
	return NULL;
}

static struct symbol *make_symbol(struct dso *dso, struct dso_unlisted *unlisted, u64 offset)
{
	struct unwind_file *file = &unlisted->file->table;
	char made_up[NAME_MAX + 32];
	u64 addr, start, end;
	struct symbol *sym;
	const char *name;

	if (!unwind_file__addr(file, offset, &addr) || !unwind_file__is_code(file, addr))
		return NULL;

	name = unwind_go__function(file->go, addr, &start, &end);
	if (!name) {
		if (!makes_up_names || !unwind_file__plain_function(file, addr, &start, &end))
			return NULL;
		scnprintf(made_up, sizeof(made_up), "%s+%#" PRIx64, dso__short_name(dso), start);
		name = made_up;
	}

	/* If a symbol has a part of the range, that is not one function. */
	offset -= addr - start;
	if (unwind_file__segment(file, start) != unwind_file__segment(file, addr) ||
	    find_overlap(dso__symbols(dso), offset, offset + end - start) ||
	    find_overlap(&unlisted->symbols, offset, offset + end - start))
		return NULL;

	sym = symbol__new(offset, end - start, STB_LOCAL, STT_FUNC, name);
	if (sym && dso_file__has_changed(unlisted->file)) {
		symbol__delete(sym);
		return NULL;
	}
	if (!sym)
		return NULL;

	/* Without any symbol table, nothing has told yet what address objdump has for an offset. */
	if (!dso__adjust_symbols(dso)) {
		dso__set_text_offset(dso, start - offset);
		dso__set_adjust_symbols(dso, true);
	}
	symbols__insert(&unlisted->symbols, sym);
	return sym;
}

/* The DSO of @map has been loaded, and has no symbol for @addr. */
struct symbol *map__find_unlisted_symbol(struct map *map, u64 addr)
{
	struct dso *dso = map__dso(map);
	struct dso_unlisted *unlisted;
	struct symbol *sym = NULL;

	if (!is_enabled || dso__kernel(dso) || !dso__machine(dso) ||
	    map__mapping_type(map) != MAPPING_TYPE__DSO)
		return NULL;

	mutex_lock(dso__lock(dso));
	unlisted = dso__data(dso)->unlisted;
	if (!unlisted) {
		unlisted = zalloc(sizeof(*unlisted));
		if (unlisted)
			unlisted->file = dso_file__new(dso);
		dso__data(dso)->unlisted = unlisted;
	}

	if (unlisted && unlisted->file && !unlisted->file->problem)
		sym = find_overlap(&unlisted->symbols, addr, addr + 1) ?:
		      make_symbol(dso, unlisted, addr);
	mutex_unlock(dso__lock(dso));
	return sym;
}
