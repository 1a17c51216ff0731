// SPDX-License-Identifier: GPL-2.0
/* Fill in a struct unwind_file with libelf. */
#include <gelf.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>

#include "unwind/table/arch.h"

/* There is no symbol size to go by. A loader's entry code makes two calls, a program's one. */
#define LOADER_ENTRY_SIZE	128
#define PROGRAM_ENTRY_SIZE	24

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
	Elf_Scn *scn = NULL;
	GElf_Shdr shdr;
	size_t names;

	if (elf_getshdrstrndx(elf, &names) || !elf_rawdata(elf_getscn(elf, names), NULL))
		return (struct unwind_segment){};

	while ((scn = elf_nextscn(elf, scn)) && gelf_getshdr(scn, &shdr)) {
		if (shdr.sh_type != SHT_NOBITS &&
		    !strcmp(elf_strptr(elf, names, shdr.sh_name) ?: "", name))
			return (struct unwind_segment){ shdr.sh_addr, shdr.sh_offset, shdr.sh_size,
							shdr.sh_flags & SHF_EXECINSTR ? PF_X : 0 };
	}
	return (struct unwind_segment){};
}

/* Libraries may have an entry point too. A loader needs none of them, and serves debuggers. */
static bool is_loader(struct unwind_file *file)
{
	const struct unwind_symbol *unused;

	return !unwind_elf__section(file->elf, ".gnu.version_r").size &&
	       unwind_file__named(file, UNWIND_EXPORT, "_dl_debug_state", &unused);
}

/* Nothing else tells a static program that is position independent from a library. */
static bool has_pie_flag(Elf *elf, const GElf_Phdr *dynamic)
{
	Elf_Data *data = elf_getdata_rawchunk(elf, dynamic->p_offset, dynamic->p_filesz, ELF_T_DYN);
	GElf_Dyn entry;

	for (int i = 0; gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++) {
		if (entry.d_tag == DT_FLAGS_1)
			return entry.d_un.d_val & DF_1_PIE;
	}
	return false;
}

/* Make @file, which is all zeroes, stand for @elf. It takes over the reference. */
void unwind_file__init(struct unwind_file *file, Elf *elf,
		       const struct unwind_arch *(*find_arch)(u16 e_machine))
{
	static const char * const jit_sections[] = { ".text", ".eh_frame", ".eh_frame_hdr" };
	static const char * const plt_sections[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };
	bool is_pie = false;
	GElf_Ehdr ehdr;
	GElf_Phdr phdr;
	size_t nr;

	unwind_file__setup(file);
	file->elf = elf;
	file->image = (const u8 *)elf_rawfile(elf, &file->size);
	if (!gelf_getehdr(elf, &ehdr) || elf_getphdrnum(elf, &nr))
		return;
	file->e_machine = ehdr.e_machine;
	file->arch = find_arch(ehdr.e_machine);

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
		else if (phdr.p_type == PT_DYNAMIC)
			is_pie = has_pie_flag(elf, &phdr);
	}
	file->strings = unwind_elf__section(elf, ".rodata");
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

	file->is_loader = ehdr.e_entry && !file->is_interpreted && is_loader(file);
	if (file->is_loader || file->is_interpreted || is_pie || ehdr.e_type == ET_EXEC)
		file->entry = ehdr.e_entry;
	if (file->entry)
		file->entry_size = file->is_loader ? LOADER_ENTRY_SIZE : PROGRAM_ENTRY_SIZE;
	if (file->entry && file->arch && !file->is_loader)
		file->entry_size = file->arch->entry_size(file, PROGRAM_ENTRY_SIZE);

	if (unwind_elf__section(elf, ".go.buildinfo").size)
		file->go = unwind_go__new(file, unwind_elf__section(elf, ".rela.dyn"));
}

void unwind_file__exit(struct unwind_file *file)
{
	free(file->go);
	free(file->symbols);
	unwind_file__forget(file);
	if (IS_BUILTIN(HAVE_LIBDW_SUPPORT) && file->cfi)
		unwind_cfi__delete(file->cfi);
	if (file->fdes.allocated)
		free((void *)file->fdes.table);
	elf_end(file->elf);
	free(file->segments);
}
