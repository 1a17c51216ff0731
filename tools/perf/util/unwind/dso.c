// SPDX-License-Identifier: GPL-2.0
/* Find the file that a DSO stood for when it was recorded. */
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "build-id.h"
#include "compress.h"
#include "debug.h"
#include "debuginfod.h"
#include "dso.h"
#include "file.h"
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

	elf = unwind_elf__open(fd);
	close(fd);
	return elf;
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

static Elf *if_debug_frame(Elf *elf)
{
	if (elf && !unwind_elf__section(elf, ".debug_frame").size &&
	    !unwind_elf__section(elf, ".zdebug_frame").size) {
		elf_end(elf);
		return NULL;
	}
	return elf;
}

static Elf *open_with_debug_frame(struct dso *dso, const char *path)
{
	if (!path || !is_regular_file(path) || !is_recorded(dso, path))
		return NULL;

	return if_debug_frame(open_elf(path));
}

/* MiniDebugInfo is an ELF file of its own, compressed and put into a section. */
static Elf *open_mini_debug_info(const struct unwind_file *file)
{
	struct unwind_segment section = unwind_elf__section(file->elf, ".gnu_debugdata");
	const u8 *data = unwind_file__at_offset(file, section.offset, section.size);
	FILE *in = data && section.size ? fmemopen((void *)data, section.size, "r") : NULL;
	FILE *out = in ? tmpfile() : NULL;
	Elf *elf = NULL;

	if (out && !lzma_decompress_stream_to_file(in, fileno(out)))
		elf = unwind_elf__open(fileno(out));
	if (out)
		fclose(out);
	if (in)
		fclose(in);
	return elf;
}

/* Open whichever has a .debug_frame: the file itself, or that of its symbols. */
static Elf *open_debug_frame(void *map)
{
	struct dso *dso = map__dso(map);
	struct unwind_file *file = dso__data(dso)->unwind_file;
	Elf *elf = NULL;

	/* This finds the separate debug file, if there is one. */
	map__load(map);

	mutex_lock(dso__lock(dso));
	/* The build-id cache is outside the mount namespace, the rest inside. */
	for (int inside = 0; inside < 2 && !elf; inside++) {
		struct nscookie nsc;

		nsinfo__mountns_enter(inside ? dso__nsinfo(dso) : NULL, &nsc);
		elf = open_with_debug_frame(dso, file->path) ?:
		      open_with_debug_frame(dso, dso__symsrc_filename(dso));
		nsinfo__mountns_exit(&nsc);
	}
	mutex_unlock(dso__lock(dso));

	if (!elf)
		elf = if_debug_frame(open_mini_debug_info(file));
	return elf;
}

/* Use the file at @path if it is the recorded one. */
static bool try_path(struct unwind_file *file, struct dso *dso, const char *path)
{
	Elf *elf;

	/* Don't hang up on device files like /dev/dri/renderD128. */
	if (!is_regular_file(path))
		return false;

	elf = open_elf(path);
	if (elf && is_debug_only(elf)) {
		file->problem = "was only found as debug information";
	} else if (!elf || unwind_elf__is_truncated(elf)) {
		file->problem = "is truncated or not readable as ELF";
	} else if (!is_recorded(dso, path)) {
		file->problem = "has changed since it was recorded (build-id mismatch)";
	} else {
		file->path = strdup(path);
		if (file->path) {
			file->problem = NULL;
			file->open_debug_frame = open_debug_frame;
			unwind_file__init(file, elf);
			return true;
		}
	}
	elf_end(elf);
	return false;
}

static void find_file(struct unwind_file *file, struct dso *dso)
{
	char path[PATH_MAX];
	struct nscookie nsc;

	file->problem = "was not found";
	if (dso__build_id_filename(dso, path, sizeof(path), /*is_debug=*/false) &&
	    try_path(file, dso, path))
		return;

	/* This is perf's own temporary copy, which is not under --symfs. */
	if (dso__is_vdso(dso) && try_path(file, dso, dso__long_name(dso)))
		return;

	__symbol__join_symfs(path, sizeof(path), dso__long_name(dso));
	nsinfo__mountns_enter(dso__nsinfo(dso), &nsc);
	if (!try_path(file, dso, path) && dso__nsinfo(dso)) {
		char *in_chroot = dso__filename_with_chroot(dso, path);

		if (in_chroot)
			try_path(file, dso, in_chroot);
		free(in_chroot);
	}
	nsinfo__mountns_exit(&nsc);

	if (!file->elf) {
		char *fetched = dso__debuginfod_fetch(dso, /*debug_info=*/false);

		if (fetched)
			try_path(file, dso, fetched);
		free(fetched);
	}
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
		/* A failure is kept too, so that the search is made once. */
		file = zalloc(sizeof(*file));
		if (file)
			find_file(file, dso);
		dso__data(dso)->unwind_file = file;
	}
	mutex_unlock(dso__lock(dso));

	return file && file->elf ? file : NULL;
}

/* Make @fd the file of @dso, which has none yet. Return whether it can be used. */
bool dso__set_unwind_file(struct dso *dso, int fd)
{
	struct unwind_file *file = zalloc(sizeof(*file));
	Elf *elf = file ? unwind_elf__open(fd) : NULL;

	if (!elf || unwind_elf__is_truncated(elf)) {
		elf_end(elf);
		free(file);
		return false;
	}

	file->path = strdup(dso__long_name(dso));
	file->open_debug_frame = open_debug_frame;
	unwind_file__init(file, elf);
	dso__data(dso)->unwind_file = file;
	return true;
}

/* If the file of @map was looked for in vain, say so, once. */
void map__warn_no_unwind_file(struct map *map)
{
	struct dso *dso = map ? map__dso(map) : NULL;
	struct unwind_file *file = dso ? dso__data(dso)->unwind_file : NULL;

	if (!file || !file->problem)
		return;

	/* Without a build-id it need not be ELF: JITs map plain files, too. */
	if (dso__has_build_id(dso))
		pr_warning("%s %s, call chains stop there.\n", dso__long_name(dso), file->problem);
	else
		pr_debug("unwind: %s %s\n", dso__long_name(dso), file->problem);
	file->problem = NULL;
}
