// SPDX-License-Identifier: GPL-2.0
/*
 * While a recording is made, a build may delete a file, replace it or write over it, and
 * a container takes its files with it. Get hold of each, and see that it gets to the cache.
 */
#include <gelf.h>
#include <stdlib.h>
#include <time.h>

#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/time64.h>

#include "build-id.h"
#include "dso.h"
#include "map.h"
#include "maps.h"
#include "task-file.h"
#include "thread.h"
#include "unwind/sample/state.h"
#include "vdso.h"

/* A file that was written less than so many seconds ago may well be written over again. */
#define YOUNG_SECONDS	(24 * 60 * 60)

/* Is this a section that neither the unwinder nor the symbols need? */
static bool is_dispensable(Elf *elf, const GElf_Shdr *shdr)
{
	const char *name = NULL;
	size_t names;

	if (!elf_getshdrstrndx(elf, &names))
		name = elf_strptr(elf, names, shdr->sh_name);

	return name && (strstarts(name, ".debug_") || strstarts(name, ".zdebug_")) &&
	       !strstr(name, "debug_frame");
}

static bool hold_needed_parts(struct task_file *file, Elf *elf)
{
	struct task_file_range *ranges;
	size_t nr = 0, sections;
	Elf_Scn *scn = NULL;
	GElf_Ehdr ehdr;
	GElf_Phdr phdr;
	GElf_Shdr shdr;
	bool held;

	if (!gelf_getehdr(elf, &ehdr) || elf_getshdrnum(elf, &sections))
		return false;

	ranges = calloc(3 + ehdr.e_phnum + sections, sizeof(*ranges));
	if (!ranges)
		return false;

	ranges[nr++] = (struct task_file_range){ 0, ehdr.e_ehsize };
	ranges[nr++] = (struct task_file_range){ ehdr.e_phoff, ehdr.e_phnum * ehdr.e_phentsize };
	ranges[nr++] = (struct task_file_range){ ehdr.e_shoff, sections * ehdr.e_shentsize };

	for (int i = 0; i < ehdr.e_phnum && gelf_getphdr(elf, i, &phdr); i++) {
		if (phdr.p_type == PT_LOAD && phdr.p_filesz)
			ranges[nr++] = (struct task_file_range){ phdr.p_offset, phdr.p_filesz };
	}
	while ((scn = elf_nextscn(elf, scn)) && gelf_getshdr(scn, &shdr)) {
		if (!(shdr.sh_flags & SHF_ALLOC) && shdr.sh_type != SHT_NOBITS &&
		    !is_dispensable(elf, &shdr))
			ranges[nr++] = (struct task_file_range){ shdr.sh_offset, shdr.sh_size };
	}

	held = task_file__hold(file, ranges, nr);
	free(ranges);
	return held;
}

/* Have the headers say what is not in the image, for that may become the copy in the cache. */
static void mark_missing_sections(Elf *elf)
{
	Elf_Scn *scn = NULL;
	GElf_Shdr shdr;

	while (elf && (scn = elf_nextscn(elf, scn)) && gelf_getshdr(scn, &shdr)) {
		if (is_dispensable(elf, &shdr)) {
			shdr.sh_type = SHT_NOBITS;
			shdr.sh_name = 0;
			gelf_update_shdr(scn, &shdr);
		}
	}
}

/* Would an open file be all that keeps its file system from being unmounted? */
static bool may_be_unmounted(const struct task_file *file)
{
	static const char * const busy[] = { "/", "/usr", "." };
	struct stat st;

	for (size_t i = 0; i < ARRAY_SIZE(busy); i++) {
		if (!stat(busy[i], &st) && st.st_dev == file->st.st_dev)
			return false;
	}
	return true;
}

/*
 * A task has just mapped @file. Return whether it is ELF. Its last samples are unwound after
 * the task has gone, so keep what they need if the file is likely to be taken away by then.
 */
bool unwind_elf__prepare(struct task_file *file)
{
	time_t age = time(NULL) - task_file__written_at(file) / NSEC_PER_SEC;
	Elf *elf = task_file__elf(file);
	bool let_go, held;

	if (!elf)
		return false;

	let_go = may_be_unmounted(file);
	held = (let_go || age < YOUNG_SECONDS) && hold_needed_parts(file, elf);
	elf_end(elf);

	if (held) {
		elf = task_file__elf(file);
		mark_missing_sections(elf);
		elf_end(elf);
	}
	if (held && let_go)
		task_file__close(file);
	task_file__spare_descriptor(file);
	return true;
}

static bool is_file_of_dso(struct task_file *file, const void *dso)
{
	const struct dso_id *id = dso__id_const(dso);

	if (dso__has_build_id(dso))
		return dso__has_build_id_of(dso, file);
	return id->mmap2_valid && task_file__has_inode(file, id->ino, id->ino_generation);
}

/* @mapped was opened when a task mapped @dso. */
void dso__set_mapped_file(struct dso *dso, struct task_file *mapped)
{
	struct dso_file *file = dso__findnew_file(dso);

	if (file && !file->mapped)
		file->mapped = task_file__get(mapped);
}

static void pin_file(struct thread *thread, struct map *map)
{
	struct dso *dso = map__dso(map);
	struct task_mapping mapping = {
		thread__pid(thread), map__start(map), map__end(map), dso__long_name(dso)
	};
	struct dso_file *known = dso__data(dso)->unwind_file;
	struct task_file *file = known ? known->mapped : NULL;
	bool is_certain;

	is_certain = file && (!dso__has_build_id(dso) || dso__has_build_id_of(dso, file));
	file = is_certain ? task_file__get(file) :
			    task_file__open_mapped(&mapping, is_file_of_dso, dso);
	known = file ? dso__set_unwind_file(dso, file, is_certain) : NULL;

	/* perf report will want its symbols. */
	if (known && dso__has_build_id(dso))
		build_id_cache__add_as(dso__bid(dso), file, mapping.name);
	if (file && !is_certain)
		task_file__spare_descriptor(file);
	if (known)
		known->is_chosen = true;
	task_file__put(file);
}

/* If @thread is running now, give @map the file that it has, wherever that is by now. */
void thread__pin_file(struct thread *thread, struct map *map)
{
	struct dso *dso = map__dso(map);

	if (dso__chosen_file(dso) || !machine__is_recording(maps__machine(thread__maps(thread))) ||
	    map__mapping_type(map) != MAPPING_TYPE__DSO || dso__is_vdso(dso))
		return;

	unwind__lock_dsos();
	if (!dso__chosen_file(dso))
		pin_file(thread, map);
	unwind__unlock_dsos();
}

/* @dso is about to go. If its file has been written over, so has a link in the cache. */
void dso__unpin_file(struct dso *dso)
{
	struct dso_file *used = dso__data(dso)->unwind_file;
	struct task_file *file = used ? used->mapped : NULL;

	if (file && used->source == file && file->held && dso__has_build_id(dso) &&
	    task_file__is_written_over(file))
		build_id_cache__add_as(dso__bid(dso), file, dso__long_name(dso));
	task_file__put(file);
}
