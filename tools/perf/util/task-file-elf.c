// SPDX-License-Identifier: GPL-2.0
/* The code in a profiled program's file. Stripping the file does not change that. */
#include "task-file.h"

#include <gelf.h>
#include <string.h>

#include <linux/kernel.h>

#include "blake2s.h"

/* Return NULL if @file is not ELF. The result must not outlive it. */
Elf *task_file__elf(struct task_file *file)
{
	u8 *image = task_file__starts_with(file, ELFMAG, SELFMAG) ? task_file__image(file) : NULL;
	Elf *elf = image ? elf_memory((char *)image, file->st.st_size) : NULL;

	if (elf && elf_kind(elf) != ELF_K_ELF) {
		elf_end(elf);
		return NULL;
	}
	return elf;
}

/* The executable segment @nr, without the file's header. It is empty if it is not all there. */
static struct task_file_range find_code(struct task_file *file, int nr)
{
	struct task_file_range code = {};
	Elf *elf = task_file__elf(file);
	u64 size = file->st.st_size;
	GElf_Phdr phdr;

	for (int i = 0; elf && nr >= 0 && gelf_getphdr(elf, i, &phdr); i++) {
		if (phdr.p_type != PT_LOAD || !(phdr.p_flags & PF_X) || nr--)
			continue;

		if (phdr.p_offset <= size && phdr.p_filesz <= size - phdr.p_offset) {
			u64 header = phdr.p_offset ? 0 : sizeof(Elf64_Ehdr);

			header = min(header, phdr.p_filesz);
			code.offset = phdr.p_offset + header;
			code.size = phdr.p_filesz - header;
		}
	}
	elf_end(elf);
	return code;
}

/* A separate debug file has none. */
bool task_file__has_code(struct task_file *file)
{
	Elf *elf = task_file__elf(file);
	bool has_text = true;
	Elf_Scn *scn = NULL;
	GElf_Shdr shdr;

	while (elf && (scn = elf_nextscn(elf, scn)) && gelf_getshdr(scn, &shdr))
		has_text &= !(shdr.sh_flags & SHF_EXECINSTR) || shdr.sh_type != SHT_NOBITS;
	elf_end(elf);
	return has_text && find_code(file, 0).size;
}

/* Do both have code, and not the same? */
bool task_file__has_other_code(struct task_file *a, struct task_file *b)
{
	if (task_file__is(a, &b->st) || !task_file__has_code(a) || !task_file__has_code(b))
		return false;

	for (int nr = 0;; nr++) {
		struct task_file_range x = find_code(a, nr), y = find_code(b, nr);

		if (x.size != y.size || memcmp(a->image + x.offset, b->image + y.offset, x.size))
			return true;
		if (!x.size)
			return false;
	}
}

void task_file__digest_code(struct task_file *file, u8 digest[TASK_FILE_DIGEST_SIZE])
{
	struct task_file_range code;
	struct blake2s_ctx hash;

	blake2s_init(&hash, TASK_FILE_DIGEST_SIZE);
	for (int nr = 0; (code = find_code(file, nr)).size; nr++)
		blake2s_update(&hash, file->image + code.offset, code.size);
	blake2s_final(&hash, digest);
}
