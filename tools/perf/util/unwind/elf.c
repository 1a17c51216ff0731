// SPDX-License-Identifier: GPL-2.0
/* Fill in a struct unwind_file with libelf. */
#include <gelf.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>

#include "cfi.h"
#include "file.h"
#include "go.h"
#include "symbol.h"
#include "task-file.h"
#include "x86.h"

bool unwind_elf__is_truncated(Elf *elf)
{
	GElf_Ehdr ehdr;
	GElf_Phdr phdr;
	size_t size;

	if (!elf_rawfile(elf, &size) || !gelf_getehdr(elf, &ehdr) || ehdr.e_shoff > size ||
	    (u64)ehdr.e_shnum * ehdr.e_shentsize > size - ehdr.e_shoff)
		return true;

	for (int i = 0; i < ehdr.e_phnum; i++) {
		if (!gelf_getphdr(elf, i, &phdr))
			return true;
		if (phdr.p_type == PT_LOAD && phdr.p_filesz &&
		    (phdr.p_offset > size || phdr.p_filesz > size - phdr.p_offset))
			return true;
	}
	return false;
}

/* The result is empty if the section is not there, or has no contents. */
struct unwind_segment unwind_elf__section(Elf *elf, const char *name)
{
	GElf_Ehdr ehdr;
	GElf_Shdr shdr;

	if (!gelf_getehdr(elf, &ehdr) || !elf_section_by_name(elf, &ehdr, &shdr, name, NULL) ||
	    shdr.sh_type == SHT_NOBITS)
		return (struct unwind_segment){};

	return (struct unwind_segment){
		.addr	= shdr.sh_addr,
		.offset	= shdr.sh_offset,
		.size	= shdr.sh_size,
		.flags	= shdr.sh_flags & SHF_EXECINSTR ? PF_X : 0,
	};
}

static Elf_Data *dynamic_symbols(Elf *elf, GElf_Shdr *shdr)
{
	GElf_Ehdr ehdr;

	if (!gelf_getehdr(elf, &ehdr))
		return NULL;

	return elf_getdata(elf_section_by_name(elf, &ehdr, shdr, ".dynsym", NULL), NULL);
}

/* Libraries may have an entry point too, but no interface for debuggers. */
static bool is_loader(Elf *elf)
{
	GElf_Shdr shdr;
	Elf_Data *symbols = dynamic_symbols(elf, &shdr);
	GElf_Sym sym;

	for (int i = 0; symbols && gelf_getsym(symbols, i, &sym); i++) {
		const char *name = elf_strptr(elf, shdr.sh_link, sym.st_name);

		if (name && sym.st_shndx != SHN_UNDEF && !strcmp(name, "_dl_debug_state"))
			return true;
	}
	return false;
}

static void add_symbol(struct unwind_symbols *symbols, const char *name, u64 addr, bool ifunc)
{
	if (!name || !*name)
		return;

	/* Double the room at each power of two. */
	if (!(symbols->nr & (symbols->nr - 1))) {
		void *more = reallocarray(symbols->by_addr, symbols->nr * 2 ?: 1,
					  sizeof(*symbols->by_addr));

		if (!more)
			return;
		symbols->by_addr = more;
	}
	symbols->by_addr[symbols->nr++] = (struct unwind_symbol){ addr, name, ifunc };
}

static void sort_symbols(struct unwind_symbols *symbols)
{
	size_t size = sizeof(*symbols->by_addr);

	symbols->by_name = symbols->nr ? memdup(symbols->by_addr, symbols->nr * size) : NULL;
	if (!symbols->by_name) {
		symbols->nr = 0;
		return;
	}
	qsort(symbols->by_addr, symbols->nr, size, unwind_symbol__cmp_addr);
	qsort(symbols->by_name, symbols->nr, size, unwind_symbol__cmp_name);
}

void unwind_file__read_symbols(struct unwind_file *file)
{
	GElf_Shdr dynsym, shdr;
	Elf_Scn *scn = NULL;
	Elf_Data *symbols;
	GElf_Rela rela;
	GElf_Sym sym;

	if (file->has_symbols)
		return;
	file->has_symbols = true;

	symbols = dynamic_symbols(file->elf, &dynsym);
	for (int i = 0; symbols && gelf_getsym(symbols, i, &sym); i++) {
		int type = GELF_ST_TYPE(sym.st_info);

		if (sym.st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_GNU_IFUNC))
			add_symbol(&file->exports,
				   elf_strptr(file->elf, dynsym.sh_link, sym.st_name),
				   sym.st_value, type == STT_GNU_IFUNC);
	}

	while (symbols && file->e_machine == EM_X86_64 && (scn = elf_nextscn(file->elf, scn))) {
		if (!gelf_getshdr(scn, &shdr) || shdr.sh_type != SHT_RELA ||
		    !(shdr.sh_flags & SHF_ALLOC))
			continue;

		for (int i = 0; gelf_getrela(elf_getdata(scn, NULL), i, &rela); i++) {
			int type = GELF_R_TYPE(rela.r_info);

			if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
			    gelf_getsym(symbols, GELF_R_SYM(rela.r_info), &sym))
				add_symbol(&file->imports,
					   elf_strptr(file->elf, dynsym.sh_link, sym.st_name),
					   rela.r_offset, /*ifunc=*/false);
		}
	}

	sort_symbols(&file->exports);
	sort_symbols(&file->imports);
}

/* Make @file, which is all zeroes, stand for @elf. It takes over the reference. */
void unwind_file__init(struct unwind_file *file, Elf *elf)
{
	static const char * const jit_sections[] = { ".text", ".eh_frame", ".eh_frame_hdr" };
	static const char * const plt_sections[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };
	GElf_Ehdr ehdr;
	GElf_Phdr phdr;
	size_t nr;

	file->elf = elf;
	file->image = (const u8 *)elf_rawfile(elf, &file->size);
	if (!gelf_getehdr(elf, &ehdr) || elf_getphdrnum(elf, &nr))
		return;
	file->e_machine = ehdr.e_machine;
	file->arch = unwind_arch__find(ehdr.e_machine);

	file->segments = calloc(nr + ARRAY_SIZE(jit_sections), sizeof(*file->segments));
	if (!file->segments)
		return;

	for (size_t i = 0; i < nr && gelf_getphdr(elf, i, &phdr); i++) {
		struct unwind_segment segment = {
			phdr.p_vaddr, phdr.p_offset, phdr.p_filesz, phdr.p_flags
		};

		if (phdr.p_type == PT_LOAD)
			file->segments[file->nr_segments++] = segment;
		else if (phdr.p_type == PT_GNU_EH_FRAME)
			file->eh_frame_hdr = segment;
		else if (phdr.p_type == PT_INTERP)
			file->is_interpreted = true;
	}
	file->eh_frame = unwind_elf__section(elf, ".eh_frame");

	/* "perf inject --jit" writes a program header for the code, or none at all. */
	if (!file->eh_frame_hdr.size) {
		for (size_t i = 0; i < ARRAY_SIZE(jit_sections); i++)
			file->segments[file->nr_segments++] = unwind_elf__section(elf,
										  jit_sections[i]);
		file->eh_frame_hdr = unwind_elf__section(elf, ".eh_frame_hdr");
	}

	for (size_t i = 0; i < ARRAY_SIZE(plt_sections); i++)
		file->plt[i] = unwind_elf__section(elf, plt_sections[i]);
	file->init = unwind_elf__section(elf, ".init").addr;
	file->fini = unwind_elf__section(elf, ".fini").addr;

	file->is_loader = ehdr.e_entry && !file->is_interpreted && is_loader(elf);
	if (file->is_loader || file->is_interpreted || ehdr.e_type == ET_EXEC)
		file->entry = ehdr.e_entry;

	if (unwind_elf__section(elf, ".go.buildinfo").size)
		file->go = unwind_go__new(file);
}

void unwind_file__delete(struct unwind_file *file)
{
	if (!file)
		return;

	free(file->go);
	unwind_x86_index__delete(file->index);
	free(file->links);
	free(file->exports.by_addr);
	free(file->exports.by_name);
	free(file->imports.by_addr);
	free(file->imports.by_name);
	unwind_cfi__delete(file->cfi);
	if (file->fdes.allocated)
		free((void *)file->fdes.table);
	elf_end(file->elf);
	free(file->segments);
	task_file__put(file->source);
	task_file__put(file->debug_source);
	free(file);
}
