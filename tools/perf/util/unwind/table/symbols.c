// SPDX-License-Identifier: GPL-2.0
/* A file's dynamic symbols, which tell where a call from one file into another goes. */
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

/* Add the exports of the symbol table @scn, or the imports of the relocations there. */
static void add_section(struct unwind_file *file, Elf_Scn *scn, const GElf_Shdr *shdr)
{
	bool is_rela = shdr->sh_type == SHT_RELA;
	Elf_Scn *table = is_rela ? elf_getscn(file->elf, shdr->sh_link) : scn;
	Elf_Data *data = elf_getdata(scn, NULL), *symbols = elf_getdata(table, NULL);
	GElf_Shdr header = {};
	GElf_Rela rela;
	GElf_Sym sym;

	gelf_getshdr(table, &header);
	for (int i = 0; !is_rela && gelf_getsym(data, i, &sym); i++) {
		int type = GELF_ST_TYPE(sym.st_info);

		if (sym.st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_GNU_IFUNC))
			add(file, UNWIND_EXPORT, elf_strptr(file->elf, header.sh_link, sym.st_name),
			    sym.st_value, type == STT_GNU_IFUNC);
	}
	for (int i = 0; is_rela && file->arch && gelf_getrela(data, i, &rela); i++) {
		u32 type = GELF_R_TYPE(rela.r_info);

		if ((type == file->arch->got_relocs[0] || type == file->arch->got_relocs[1]) &&
		    gelf_getsym(symbols, GELF_R_SYM(rela.r_info), &sym))
			add(file, UNWIND_IMPORT, elf_strptr(file->elf, header.sh_link, sym.st_name),
			    rela.r_offset, /*ifunc=*/false);
	}
}

static void read_symbols(struct unwind_file *file)
{
	struct unwind_symbols *all;
	Elf_Scn *scn = NULL;
	GElf_Shdr shdr;

	while ((scn = elf_nextscn(file->elf, scn)) && gelf_getshdr(scn, &shdr)) {
		if (shdr.sh_flags & SHF_ALLOC &&
		    (shdr.sh_type == SHT_DYNSYM || shdr.sh_type == SHT_RELA))
			add_section(file, scn, &shdr);
	}

	all = file->symbols;
	if (all) {
		memcpy(all->list + all->nr, all->list, all->nr * sizeof(*all->list));
		qsort(all->list, all->nr, sizeof(*all->list), cmp_addr);
		qsort(all->list + all->nr, all->nr, sizeof(*all->list), cmp_name);
	}
}

/* Return how many symbols have @name, or if that is NULL, @addr. They start at @first. */
size_t __unwind_file__symbols(struct unwind_file *file, enum unwind_symbol_kind kind,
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
