// SPDX-License-Identifier: GPL-2.0
/* A file's dynamic symbols, which tell where a call from one file into another goes. */
#include "unwind/table/symbols.h"

#include <gelf.h>
#include <stdlib.h>
#include <string.h>

#include "unwind/table/arch.h"

/* @nr symbols sorted by address, and then the same ones sorted by name. */
struct unwind_symbols {
	size_t			nr;
	struct unwind_symbol	list[];
};

static int cmp_addr(const void *a, const void *b)
{
	const struct unwind_symbol *x = a, *y = b;

	return x->kind - y->kind ?: (x->addr > y->addr) - (x->addr < y->addr);
}

static int cmp_name(const void *a, const void *b)
{
	const struct unwind_symbol *x = a, *y = b;

	return x->kind - y->kind ?: strcmp(x->name, y->name);
}

static void add(struct unwind_file *file, u8 kind, const char *name, u64 addr, bool ifunc)
{
	struct unwind_symbol symbol = { addr, name, kind, ifunc };
	struct unwind_symbols *symbols = file->symbols;
	size_t nr = symbols ? symbols->nr : 0;

	if (!name || !*name)
		return;

	/* At each power of two, make room for both lists to double. */
	if (!(nr & (nr - 1)))
		symbols = realloc(symbols, sizeof(*symbols) + (4 * nr ?: 2) * sizeof(symbol));
	if (symbols) {
		symbols->list[nr] = symbol;
		symbols->nr = nr + 1;
		file->symbols = symbols;
	}
}

static void read_symbols(struct unwind_file *file)
{
	struct unwind_symbols *all;
	Elf *elf = file->elf;
	Elf_Scn *scn = NULL;
	GElf_Shdr shdr;
	GElf_Rela rela;
	size_t names;
	GElf_Sym sym;
	Elf_Data *dynsym = unwind_elf__dynsym(elf, &names);

	for (int i = 0; dynsym && gelf_getsym(dynsym, i, &sym); i++) {
		int type = GELF_ST_TYPE(sym.st_info);

		if (sym.st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_GNU_IFUNC))
			add(file, UNWIND_EXPORT, elf_strptr(elf, names, sym.st_name), sym.st_value,
			    type == STT_GNU_IFUNC);
	}

	while (dynsym && file->arch && (scn = elf_nextscn(elf, scn))) {
		const u32 *relocs = file->arch->got_relocs;
		Elf_Data *data;

		if (!gelf_getshdr(scn, &shdr) || shdr.sh_type != SHT_RELA ||
		    !(shdr.sh_flags & SHF_ALLOC))
			continue;

		data = elf_getdata(scn, NULL);
		for (int i = 0; gelf_getrela(data, i, &rela); i++) {
			u32 type = GELF_R_TYPE(rela.r_info);

			if ((type == relocs[0] || type == relocs[1]) &&
			    gelf_getsym(dynsym, GELF_R_SYM(rela.r_info), &sym))
				add(file, UNWIND_IMPORT, elf_strptr(elf, names, sym.st_name),
				    rela.r_offset, /*ifunc=*/false);
		}
	}

	all = file->symbols;
	if (all) {
		memcpy(all->list + all->nr, all->list, all->nr * sizeof(*all->list));
		qsort(all->list, all->nr, sizeof(*all->list), cmp_addr);
		qsort(all->list + all->nr, all->nr, sizeof(*all->list), cmp_name);
	}
}

/* Return how many symbols have @name, or if that is NULL, @addr. They start at @first. */
size_t unwind_file__symbols(struct unwind_file *file, enum unwind_symbol_kind kind,
			    const char *name, u64 addr, const struct unwind_symbol **first)
{
	int (*cmp)(const void *a, const void *b) = name ? cmp_name : cmp_addr;
	const struct unwind_symbol key = { addr, name, kind, false }, *list, *end;
	size_t nr;

	unwind_file__once(file, &file->has_symbols, read_symbols);
	nr = file->symbols ? file->symbols->nr : 0;
	list = nr ? file->symbols->list + (name ? nr : 0) : NULL;
	*first = nr ? bsearch(&key, list, nr, sizeof(*list), cmp) : NULL;
	if (!*first)
		return 0;

	for (end = *first + 1; end < list + nr && !cmp(&key, end);)
		end++;
	while (*first > list && !cmp(&key, *first - 1))
		--*first;
	return end - *first;
}
