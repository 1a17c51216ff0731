// SPDX-License-Identifier: GPL-2.0
/* The DIEs that cover code, by address. */
#include "libdw-scope.h"

#include <errno.h>
#include <stdlib.h>

#include <linux/err.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "dwarf-aux.h"
#include "hashmap.h"

struct scope_range {
	Dwarf_Addr	start;
	Dwarf_Addr	end;
	/* The highest end of this and all earlier ranges. */
	Dwarf_Addr	max_end;
	/* Of DIEs that overlap, the first in the file wins. */
	size_t		order;
	Dwarf_Die	die;
};

/* The functions in a CU, or the inlined calls in a function, by address. */
struct scope {
	struct scope_range	*ranges;
	size_t			nr;
	size_t			allocated;
	bool			failed;
};

static int scope__add(Dwarf_Die *die, void *arg)
{
	struct scope *scope = arg;
	Dwarf_Addr base, start, end;
	ptrdiff_t offset = 0;

	while ((offset = dwarf_ranges(die, offset, &base, &start, &end)) > 0) {
		/* The linker has discarded this code, and left its size. */
		if (!start)
			continue;

		if (scope->nr == scope->allocated) {
			size_t allocated = scope->allocated * 2 ?: 4;
			void *ranges = reallocarray(scope->ranges, allocated,
						    sizeof(*scope->ranges));

			if (!ranges) {
				scope->failed = true;
				return DWARF_CB_ABORT;
			}
			scope->ranges = ranges;
			scope->allocated = allocated;
		}
		scope->ranges[scope->nr] = (struct scope_range){
			.start = start, .end = end, .order = scope->nr, .die = *die,
		};
		scope->nr++;
	}
	return DWARF_CB_OK;
}

static int scope__add_inlined(Dwarf_Die *die, void *arg)
{
	if (dwarf_tag(die) == DW_TAG_inlined_subroutine && scope__add(die, arg) != DWARF_CB_OK)
		return DIE_FIND_CB_END;
	return DIE_FIND_CB_CONTINUE;
}

static int scope_range__cmp(const void *a, const void *b)
{
	const struct scope_range *x = a, *y = b;

	return (x->start > y->start) - (x->start < y->start);
}

static void scope__delete(struct scope *scope)
{
	free(scope->ranges);
	free(scope);
}

static void scope__add_functions(struct scope *scope, void *cudie)
{
	dwarf_getfuncs(cudie, scope__add, scope, 0);
}

static void scope__add_calls(struct scope *scope, void *die)
{
	Dwarf_Die unused;

	die_find_child(die, scope__add_inlined, scope, &unused);
}

static void scope__add_units(struct scope *scope, void *dwarf)
{
	Dwarf_CU *cu = NULL;
	Dwarf_Die die;

	while (!dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &die, NULL) &&
	       scope__add(&die, scope) == DWARF_CB_OK)
		;
}

static size_t scope_hash(long key, void *ctx __maybe_unused)
{
	return key;
}

static bool scope_equal(long a, long b, void *ctx __maybe_unused)
{
	return a == b;
}

/* Find the scope that @key stands for, or have @fill make it. They are the module's user data. */
static struct scope *module_scope(Dwfl_Module *mod, void *key,
				  void (*fill)(struct scope *scope, void *arg), void *arg)
{
	Dwarf_Addr max_end = 0;
	struct scope *scope;
	void **scopes;

	dwfl_module_info(mod, &scopes, NULL, NULL, NULL, NULL, NULL, NULL);
	if (!*scopes) {
		struct hashmap *map = hashmap__new(scope_hash, scope_equal, NULL);

		if (IS_ERR(map))
			return NULL;
		*scopes = map;
	}

	if (hashmap__find(*scopes, key, &scope))
		return scope;

	scope = zalloc(sizeof(*scope));
	if (!scope)
		return NULL;

	fill(scope, arg);
	if (scope->failed || hashmap__add(*scopes, key, scope)) {
		scope__delete(scope);
		return NULL;
	}

	if (scope->nr)
		qsort(scope->ranges, scope->nr, sizeof(*scope->ranges), scope_range__cmp);
	for (size_t i = 0; i < scope->nr; i++) {
		max_end = max(max_end, scope->ranges[i].end);
		scope->ranges[i].max_end = max_end;
	}
	return scope;
}

static Dwarf_Die *scope__find(struct scope *scope, Dwarf_Addr addr)
{
	struct scope_range *best = NULL;
	size_t low = 0, high = scope->nr;

	while (low < high) {
		size_t mid = (low + high) / 2;

		if (scope->ranges[mid].start <= addr)
			low = mid + 1;
		else
			high = mid;
	}

	while (low-- && scope->ranges[low].max_end > addr) {
		struct scope_range *range = &scope->ranges[low];

		if (range->end > addr && (!best || range->order < best->order))
			best = range;
	}
	return best ? &best->die : NULL;
}

/* Like cu_walk_functions_at(), but read the DIEs of a scope once rather than for each address. */
int module_walk_functions_at(Dwfl_Module *mod, Dwarf_Die *cudie, Dwarf_Addr addr,
			     int (*callback)(Dwarf_Die *, void *), void *data)
{
	Dwarf_Die *die = cudie;

	do {
		struct scope *scope = module_scope(mod, die->addr, die == cudie ?
						   scope__add_functions : scope__add_calls, die);

		if (!scope)
			return -ENOMEM;
		die = scope__find(scope, addr);
	} while (die && !callback(die, data));

	return 0;
}

/* Like dwarf_addrdie(), which only knows the units that .debug_aranges lists. */
Dwarf_Die *module_find_unit(Dwfl_Module *mod, Dwarf_Addr addr, Dwarf_Die *mem)
{
	Dwarf_Addr bias;
	Dwarf *dwarf = dwfl_module_getdwarf(mod, &bias);
	struct scope *units;

	if (dwarf_addrdie(dwarf, addr, mem) && dwarf_haspc(mem, addr) > 0)
		return mem;

	units = module_scope(mod, dwarf, scope__add_units, dwarf);
	return units ? scope__find(units, addr) : NULL;
}

static int module_free_scopes(Dwfl_Module *mod __maybe_unused, void **userdata,
			      const char *name __maybe_unused, Dwarf_Addr start __maybe_unused,
			      void *arg __maybe_unused)
{
	struct hashmap *scopes = *userdata;
	struct hashmap_entry *entry;
	size_t bucket;

	if (scopes) {
		hashmap__for_each_entry(scopes, entry, bucket)
			scope__delete(entry->pvalue);
		hashmap__free(scopes);
	}
	return DWARF_CB_OK;
}

void dwfl_free_scopes(Dwfl *dwfl)
{
	dwfl_getmodules(dwfl, module_free_scopes, NULL, 0);
}
