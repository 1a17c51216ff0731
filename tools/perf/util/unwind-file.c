// SPDX-License-Identifier: GPL-2.0
#include "unwind-file.h"

#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "build-id.h"
#include "debug.h"
#include "dso.h"
#include "map.h"
#include "namespaces.h"
#include "path.h"
#include "symbol.h"
#include "vdso.h"

static Elf *open_elf(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	Elf *elf;

	if (fd < 0)
		return NULL;

	/* A recording can have more files than a process has descriptors. */
	elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (elf && (elf_kind(elf) != ELF_K_ELF || elf_cntl(elf, ELF_C_FDREAD))) {
		elf_end(elf);
		elf = NULL;
	}
	close(fd);
	return elf;
}

static bool is_truncated(Elf *elf)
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

static struct unwind_segment find_section(Elf *elf, const char *name)
{
	GElf_Ehdr ehdr;
	GElf_Shdr shdr;

	if (!gelf_getehdr(elf, &ehdr) || !elf_section_by_name(elf, &ehdr, &shdr, name, NULL) ||
	    shdr.sh_type == SHT_NOBITS)
		return (struct unwind_segment){};

	return (struct unwind_segment){ shdr.sh_addr, shdr.sh_offset, shdr.sh_size };
}

/* Libraries may have an entry point too, but no interface for debuggers. */
static bool is_loader(Elf *elf)
{
	Elf_Data *symbols;
	GElf_Ehdr ehdr;
	GElf_Shdr shdr;
	GElf_Sym sym;

	if (!gelf_getehdr(elf, &ehdr))
		return false;

	symbols = elf_getdata(elf_section_by_name(elf, &ehdr, &shdr, ".dynsym", NULL), NULL);
	for (int i = 0; symbols && gelf_getsym(symbols, i, &sym); i++) {
		const char *name = elf_strptr(elf, shdr.sh_link, sym.st_name);

		if (name && sym.st_shndx != SHN_UNDEF && !strcmp(name, "_dl_debug_state"))
			return true;
	}
	return false;
}

static void unwind_file__read_headers(struct unwind_file *file)
{
	static const char * const jit_sections[] = { ".text", ".eh_frame", ".eh_frame_hdr" };
	static const char * const plt_sections[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };
	GElf_Ehdr ehdr;
	GElf_Phdr phdr;
	size_t nr;

	if (!gelf_getehdr(file->elf, &ehdr) || elf_getphdrnum(file->elf, &nr))
		return;
	file->e_machine = ehdr.e_machine;
	if (ehdr.e_entry && is_loader(file->elf))
		file->loader_entry = ehdr.e_entry;

	file->segments = calloc(nr + ARRAY_SIZE(jit_sections), sizeof(*file->segments));
	if (!file->segments)
		return;

	for (size_t i = 0; i < nr && gelf_getphdr(file->elf, i, &phdr); i++) {
		struct unwind_segment segment = { phdr.p_vaddr, phdr.p_offset, phdr.p_filesz };

		if (phdr.p_type == PT_LOAD)
			file->segments[file->nr_segments++] = segment;
		else if (phdr.p_type == PT_GNU_EH_FRAME)
			file->eh_frame_hdr = segment;
	}

	file->eh_frame = find_section(file->elf, ".eh_frame");
	for (size_t i = 0; i < ARRAY_SIZE(plt_sections); i++)
		file->plt[i] = find_section(file->elf, plt_sections[i]);
	file->init = find_section(file->elf, ".init").addr;
	file->fini = find_section(file->elf, ".fini").addr;

	/* "perf inject --jit" writes a program header for the code, or none at all. */
	if (!file->eh_frame_hdr.size) {
		for (size_t i = 0; i < ARRAY_SIZE(jit_sections); i++)
			file->segments[file->nr_segments++] = find_section(file->elf,
									   jit_sections[i]);
		file->eh_frame_hdr = find_section(file->elf, ".eh_frame_hdr");
	}
}

static bool is_recorded(struct dso *dso, const char *path)
{
	struct build_id bid = { .size = 0, };

	return !dso__has_build_id(dso) ||
	       (filename__read_build_id(path, &bid) > 0 && dso__build_id_equal(dso, &bid));
}

/* A separate debug file has the build-id too, but neither code nor .eh_frame. */
static bool is_debug_only(Elf *elf)
{
	GElf_Ehdr ehdr;
	GElf_Shdr shdr;

	return gelf_getehdr(elf, &ehdr) && elf_section_by_name(elf, &ehdr, &shdr, ".text", NULL) &&
	       shdr.sh_type == SHT_NOBITS;
}

/* Use the file at @path if it is the recorded one, or set @problem. */
static bool unwind_file__try(struct unwind_file *file, struct dso *dso, const char *path,
			     const char **problem)
{
	Elf *elf;

	/* Don't hang up on device files like /dev/dri/renderD128. */
	if (!is_regular_file(path))
		return false;

	elf = open_elf(path);
	if (elf && is_debug_only(elf)) {
		*problem = "was only found as debug information";
	} else if (!elf || is_truncated(elf)) {
		*problem = "is truncated or not readable as ELF";
	} else if (!is_recorded(dso, path)) {
		*problem = "has changed since it was recorded (build-id mismatch)";
	} else {
		file->path = strdup(path);
		if (file->path) {
			file->elf = elf;
			file->image = (const u8 *)elf_rawfile(elf, &file->size);
			unwind_file__read_headers(file);
			return true;
		}
	}
	elf_end(elf);
	return false;
}

static void unwind_file__open(struct unwind_file *file, struct dso *dso)
{
	const char *problem = "was not found";
	char path[PATH_MAX];
	struct nscookie nsc;
	bool found;

	if (dso__build_id_filename(dso, path, sizeof(path), /*is_debug=*/false) &&
	    unwind_file__try(file, dso, path, &problem))
		return;

	/* This is perf's own temporary copy, which is not under --symfs. */
	if (dso__is_vdso(dso) && unwind_file__try(file, dso, dso__long_name(dso), &problem))
		return;

	__symbol__join_symfs(path, sizeof(path), dso__long_name(dso));
	nsinfo__mountns_enter(dso__nsinfo(dso), &nsc);
	found = unwind_file__try(file, dso, path, &problem);
	if (!found && dso__nsinfo(dso)) {
		char *in_chroot = dso__filename_with_chroot(dso, path);

		found = in_chroot && unwind_file__try(file, dso, in_chroot, &problem);
		free(in_chroot);
	}
	nsinfo__mountns_exit(&nsc);

	/* Without a build-id it need not be ELF: JITs map plain files, too. */
	if (!found && dso__has_build_id(dso))
		pr_warning("%s %s, call chains stop there.\n", dso__long_name(dso), problem);
	else if (!found)
		pr_debug("unwind: %s %s\n", dso__long_name(dso), problem);
}

/* The file that was mapped at @map when it was recorded, or NULL. */
struct unwind_file *map__unwind_file(struct map *map)
{
	struct dso *dso = map ? map__dso(map) : NULL;
	struct unwind_file *file;

	if (!dso || map__mapping_type(map) != MAPPING_TYPE__DSO)
		return NULL;

	mutex_lock(dso__lock(dso));
	file = dso__data(dso)->unwind_file;
	if (!file) {
		/* A failure is kept too, so that it is reported once. */
		file = zalloc(sizeof(*file));
		if (file)
			unwind_file__open(file, dso);
		dso__data(dso)->unwind_file = file;
	}
	mutex_unlock(dso__lock(dso));

	return file && file->elf ? file : NULL;
}

void unwind_file__delete(struct unwind_file *file)
{
	if (!file)
		return;

	unwind_cfi__delete(file->cfi);
	elf_end(file->elf);
	free(file->fde_table);
	free(file->segments);
	free(file->path);
	free(file);
}

static Elf *open_with_debug_frame(struct dso *dso, const char *path)
{
	Elf *elf = path && is_regular_file(path) && is_recorded(dso, path) ? open_elf(path) : NULL;

	if (elf && !find_section(elf, ".debug_frame").size &&
	    !find_section(elf, ".zdebug_frame").size) {
		elf_end(elf);
		return NULL;
	}
	return elf;
}

/* Open whichever has a .debug_frame: the unwind file, or the symbols' file. */
Elf *dso__open_debug_frame(struct dso *dso)
{
	Elf *elf = NULL;

	mutex_lock(dso__lock(dso));
	/* The build-id cache is outside the mount namespace, the rest inside. */
	for (int inside = 0; inside < 2 && !elf; inside++) {
		struct nscookie nsc;

		nsinfo__mountns_enter(inside ? dso__nsinfo(dso) : NULL, &nsc);
		elf = open_with_debug_frame(dso, dso__data(dso)->unwind_file->path) ?:
		      open_with_debug_frame(dso, dso__symsrc_filename(dso));
		nsinfo__mountns_exit(&nsc);
	}
	mutex_unlock(dso__lock(dso));
	return elf;
}

/*
 * The link-time address of @ip in @map. Segments may share a page of the file
 * and each may be shifted by a different amount, so it takes the segment that
 * holds the very byte: neither the start of @map nor other maps will do.
 */
bool unwind_file__addr(const struct unwind_file *file, struct map *map, u64 ip, u64 *addr)
{
	u64 offset = map__dso_map_ip(map, ip);

	for (size_t i = 0; i < file->nr_segments; i++) {
		const struct unwind_segment *segment = &file->segments[i];

		if (offset - segment->offset < segment->size) {
			*addr = offset - segment->offset + segment->addr;
			return true;
		}
	}
	return false;
}

const u8 *unwind_file__at_offset(const struct unwind_file *file, u64 offset, size_t size)
{
	return offset <= file->size && size <= file->size - offset ? file->image + offset : NULL;
}

/* The @size bytes that the file has for the link-time address @addr, or NULL. */
const u8 *unwind_file__at(const struct unwind_file *file, u64 addr, size_t size)
{
	for (size_t i = 0; i < file->nr_segments; i++) {
		const struct unwind_segment *segment = &file->segments[i];

		if (addr - segment->addr < segment->size)
			return unwind_file__at_offset(file, addr - segment->addr + segment->offset,
						      size);
	}
	return NULL;
}
