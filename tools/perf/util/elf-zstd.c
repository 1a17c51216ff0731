// SPDX-License-Identifier: GPL-2.0
/* libelf reads sections that zstd has compressed from version 0.189 on, if at all. */
#include "elf-zstd.h"

#include <gelf.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include <internal/lib.h>
#include <linux/kernel.h>

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

static bool is_zstd(Elf_Scn *scn, GElf_Shdr *shdr, GElf_Chdr *chdr)
{
	return gelf_getshdr(scn, shdr) && (shdr->sh_flags & SHF_COMPRESSED) &&
	       gelf_getchdr(scn, chdr) && chdr->ch_type == ELFCOMPRESS_ZSTD;
}

/* Append the contents of @scn to @out, and point its header there. */
static bool append_section(Elf *elf, Elf_Scn *scn, GElf_Shdr *shdr, const GElf_Chdr *chdr, int out)
{
	size_t skip = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT);
	Elf_Data *raw = elf_rawdata(scn, NULL);
	void *data = malloc(chdr->ch_size);
	bool ok;

	shdr->sh_offset = round_up(lseek(out, 0, SEEK_END), 16);
	shdr->sh_size = chdr->ch_size;
	shdr->sh_addralign = chdr->ch_addralign;
	shdr->sh_flags &= ~SHF_COMPRESSED;

	ok = data && raw && raw->d_size > skip &&
	     ZSTD_decompress(data, chdr->ch_size, raw->d_buf + skip,
			     raw->d_size - skip) == chdr->ch_size &&
	     lseek(out, shdr->sh_offset, SEEK_SET) >= 0 && writen(out, data, chdr->ch_size) >= 0;
	free(data);
	return ok;
}

static bool write_header(Elf *elf, Elf_Scn *scn, GElf_Shdr *shdr, int out)
{
	Elf64_Shdr bytes;
	Elf_Data in_memory = { .d_type = ELF_T_SHDR, .d_version = EV_CURRENT };
	Elf_Data in_file = { .d_buf = &bytes, .d_size = sizeof(bytes), .d_version = EV_CURRENT };
	GElf_Ehdr ehdr;

	if (!gelf_getehdr(elf, &ehdr) || !gelf_update_shdr(scn, shdr))
		return false;

	in_memory.d_size = gelf_fsize(elf, ELF_T_SHDR, 1, EV_CURRENT);
	in_memory.d_buf = gelf_getclass(elf) == ELFCLASS32 ? (void *)elf32_getshdr(scn) :
							     (void *)elf64_getshdr(scn);

	return gelf_xlatetof(elf, &in_file, &in_memory, ehdr.e_ident[EI_DATA]) &&
	       pwrite(out, &bytes, in_file.d_size,
		      ehdr.e_shoff + elf_ndxscn(scn) * in_file.d_size) == (ssize_t)in_file.d_size;
}

/*
 * Return @fd, unless it is an ELF file that libelf cannot read for that reason. Then
 * close it, and return a copy in memory whose sections are not compressed.
 */
int elf__decompress_zstd(int fd)
{
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
	Elf_Scn *scn = NULL;
	bool ok = true;
	GElf_Shdr shdr;
	GElf_Chdr chdr;
	int out = -1;

	while (ok && elf && (scn = elf_nextscn(elf, scn))) {
		if (!is_zstd(scn, &shdr, &chdr))
			continue;

		if (out < 0) {
			size_t size;
			char *image = elf_rawfile(elf, &size);

			if (elf_compress(scn, /*type=*/0, /*flags=*/0) > 0)
				break;

			out = memfd_create("perf-elf", MFD_CLOEXEC);
			ok = out >= 0 && image && writen(out, image, size) >= 0;
		}
		ok = ok && append_section(elf, scn, &shdr, &chdr, out) &&
		     write_header(elf, scn, &shdr, out);
	}
	elf_end(elf);

	if (out < 0)
		return fd;

	close(ok ? fd : out);
	return ok ? out : fd;
}

/* The same for a handle. */
Elf *elf__reopen_without_zstd(Elf *elf)
{
	size_t size;
	char *image = elf_rawfile(elf, &size);
	Elf_Scn *scn = NULL;
	GElf_Shdr shdr;
	GElf_Chdr chdr;
	Elf *copy;
	int fd;

	while ((scn = elf_nextscn(elf, scn)) && !is_zstd(scn, &shdr, &chdr))
		;
	fd = scn && image ? memfd_create("perf-elf", MFD_CLOEXEC) : -1;
	if (fd < 0)
		return elf;

	if (writen(fd, image, size) >= 0)
		fd = elf__decompress_zstd(fd);
	copy = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
	elf_cntl(copy, ELF_C_FDREAD);
	close(fd);

	elf_end(copy ? elf : NULL);
	return copy ?: elf;
}
