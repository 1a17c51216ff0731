// SPDX-License-Identifier: GPL-2.0
/*
 * Find the file that a DSO stood for when it was recorded.
 *
 * A build-id alone does not prove that: a file can have none, and a tool that rewrites code
 * can leave it as it is. What does is that the file has not changed since the sample.
 */
#include <gelf.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <time.h>

#include <linux/string.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "archived.h"
#include "build-id.h"
#include "compress.h"
#include "debug.h"
#include "debuginfod.h"
#include "dso.h"
#include "elf-zstd.h"
#include "env.h"
#include "machine.h"
#include "map.h"
#include "namespaces.h"
#include "symbol.h"
#include "symbol_conf.h"
#include "task-file.h"
#include "unwind/sample/state.h"
#include "unwind/x86/x86.h"
#include "vdso.h"

#define NOT_ELF		"is not readable as ELF"
#define HAS_CHANGED	"has changed since it was recorded"

bool dso__has_build_id_of(const struct dso *dso, struct task_file *file)
{
	struct build_id bid = { .size = 0, };
	Elf *elf = task_file__elf(file);
	bool equal = elf && elf__read_build_id(elf, &bid) > 0 && dso__build_id_equal(dso, &bid);

	elf_end(elf);
	return equal;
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

static Elf *open_separate(struct dso_file *file, struct dso *dso)
{
	const char *path = dso__symsrc_filename(dso);
	struct task_file *source = path ? task_file__open(path) : NULL;
	Elf *elf = NULL;

	if (source && dso__has_build_id(dso) ? dso__has_build_id_of(dso, source) :
					       source && strcmp(path, file->path))
		elf = if_debug_frame(task_file__elf(source));

	if (elf)
		file->debug_source = source;
	else
		task_file__put(source);
	return elf;
}

/* MiniDebugInfo is an ELF file of its own, compressed and put into a section. */
static Elf *open_mini_debug_info(const struct dso_file *file)
{
	struct unwind_segment section = unwind_elf__section(file->table.elf, ".gnu_debugdata");
	const u8 *data = unwind_file__at_offset(&file->table, section.offset, section.size);
	FILE *in = data && section.size ? fmemopen((void *)data, section.size, "r") : NULL;
	FILE *out = in ? tmpfile() : NULL;
	Elf *elf = NULL;

	if (out && !lzma_decompress_stream_to_file(in, fileno(out)))
		elf = elf_begin(fileno(out), ELF_C_READ_MMAP, NULL);
	if (elf && elf_cntl(elf, ELF_C_FDREAD)) {
		elf_end(elf);
		elf = NULL;
	}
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
	struct dso_file *file = dso__data(dso)->unwind_file;
	Elf *elf = if_debug_frame(task_file__elf(file->source));

	/* This finds the separate debug file, if there is one. */
	if (!elf) {
		unwind__lock_dsos();
		map__load(map);
		unwind__unlock_dsos();
	}

	mutex_lock(dso__lock(dso));
	/* The build-id cache is outside the mount namespace, the rest inside. */
	for (int inside = 0; inside < 2 && !elf; inside++) {
		struct nscookie nsc;

		nsinfo__mountns_enter(inside ? dso__nsinfo(dso) : NULL, &nsc);
		elf = open_separate(file, dso);
		nsinfo__mountns_exit(&nsc);
	}
	mutex_unlock(dso__lock(dso));

	if (!elf)
		elf = if_debug_frame(open_mini_debug_info(file));
	return elf ? elf__reopen_without_zstd(elf) : NULL;
}

enum place {
	/* Where the task found it. */
	PLACE_RECORDED,
	/* Where perf record puts the file that has this path. */
	PLACE_CACHED,
	/* Any other file that has the build-id, or that the user has pointed to. */
	PLACE_OTHER,
	/* perf has it from the task itself. */
	PLACE_CERTAIN,
};

/* Without a build-id in the recording, perf may have taken one from whatever file is there. */
bool dso__is_known_by_inode(struct dso *dso)
{
	const struct dso_id *id = dso__id_const(dso);

	return id->mmap2_valid && id->ino && !dso__header_build_id(dso);
}

/* Is @source where that inode's number means something? */
static bool is_on_recorded_device(const struct dso *dso, const struct task_file *source,
				  const char *host)
{
	const struct dso_id *id = dso__id_const(dso);
	struct utsname own;

	return source->st.st_dev == makedev(id->maj, id->min) &&
	       (!host || uname(&own) || !strcmp(host, own.nodename));
}

static struct unwind_validity judge_by_inode(struct dso *dso, struct task_file *source,
					     const struct unwind_origin *origin)
{
	const struct dso_id *id = dso__id_const(dso);
	struct unwind_validity valid = { .certain = UNWIND_NEVER };
	u64 since;

	if (task_file__has_inode(source, id->ino, id->ino_generation)) {
		valid.possible = task_file__written_at(source);
		valid.certain = task_file__touched_at(source);

		/* Some other clock has set that, such as a file server's. */
		if (valid.possible / NSEC_PER_SEC > (u64)time(NULL))
			valid.possible = 0;
	} else if (is_on_recorded_device(dso, source, origin->host)) {
		valid.possible = UNWIND_NEVER;
	}

	if (!origin->wall_time || origin->wall_time >= valid.possible)
		return valid;

	since = unwind_witness__since(source, id->ino, origin->wall_time);
	return since == UNWIND_NEVER ? valid : (struct unwind_validity){ since, since };
}

/* For which samples can @source be what ran? */
static struct unwind_validity judge(struct dso *dso, struct task_file *source, enum place place,
				    const struct unwind_origin *origin)
{
	struct unwind_validity valid = { .certain = UNWIND_NEVER };

	if (place == PLACE_RECORDED && dso__is_known_by_inode(dso))
		return judge_by_inode(dso, source, origin);

	if (place == PLACE_RECORDED)
		valid.certain = task_file__touched_at(source);
	else if (place == PLACE_CACHED)
		valid.certain = task_file__saved_since(source);
	else if (place == PLACE_CERTAIN)
		valid.certain = 0;
	return valid;
}

/* Return why @source cannot be the file of @dso, or NULL. */
static const char *find_problem(const struct dso *dso, struct task_file *source)
{
	Elf *elf = task_file__elf(source);
	const char *problem = NULL;

	if (elf && is_debug_only(elf))
		problem = "was only found as debug information";
	else if (!elf && !dso__has_build_id(dso))
		problem = NOT_ELF;
	else if (!elf || unwind_elf__is_truncated(elf))
		problem = "is truncated or not readable as ELF";
	else if (dso__has_build_id(dso) && !dso__has_build_id_of(dso, source))
		problem = HAS_CHANGED " (build-id mismatch)";
	elf_end(elf);
	return problem;
}

struct search {
	struct dso_file			*file;
	struct dso			*dso;
	const struct unwind_origin	*origin;
};

static bool search__is_over(const struct search *search)
{
	return search->file->source &&
	       dso_file__match(search->file, search->origin) == UNWIND_MATCH_CERTAIN;
}

/* Take @source if it is the first that can be the recorded file, or if it is certainly that. */
static void consider(struct search *search, struct task_file *source, enum place place)
{
	const char *problem = find_problem(search->dso, source);
	struct dso_file *file = search->file, other = {};

	file->exists = true;
	if (!problem)
		other.valid = judge(search->dso, source, place, search->origin);
	if (other.valid.possible == UNWIND_NEVER) {
		file->valid = file->source ? file->valid : other.valid;
		problem = HAS_CHANGED;
	}

	if (problem) {
		file->problem = problem;
		file->is_not_elf = !strcmp(problem, NOT_ELF);
	} else if (!file->source ||
		   dso_file__match(&other, search->origin) == UNWIND_MATCH_CERTAIN) {
		task_file__put(file->source);
		file->source = task_file__get(source);
		file->valid = other.valid;
	}
}

static bool try_path(struct search *search, const char *path, enum place place)
{
	struct task_file *source = path && !search__is_over(search) ? task_file__open(path) : NULL;

	if (source)
		consider(search, source, place);
	task_file__put(source);
	return source;
}

/* "perf archive" has judged the file where it was recorded, and passes that on. */
static bool try_archived(struct search *search)
{
	struct unwind_validity valid;
	char path[PATH_MAX];
	FILE *in = NULL;

	if (!dso__find_archived(search->dso, "", path, sizeof(path)))
		return false;

	try_path(search, path, PLACE_OTHER);
	if (dso__find_archived(search->dso, ".valid", path, sizeof(path)))
		in = fopen_regular_file(path);
	if (in && fscanf(in, "%" SCNu64 " %" SCNu64, &valid.possible, &valid.certain) == 2)
		search->file->valid = valid;
	if (in)
		fclose(in);
	return true;
}

static void find_file(struct search *search)
{
	struct dso *dso = search->dso;
	/* perf inject --jit writes its files after the code in them has run. */
	bool is_jitted = strstarts(dso__short_name(dso), "jitted-");
	enum place place = symbol_conf.has_symfs || is_jitted ? PLACE_OTHER : PLACE_RECORDED;
	char path[PATH_MAX], *other;
	struct nscookie nsc;

	search->file->problem = "was not found";
	if (try_archived(search))
		return;

	__symbol__join_symfs(path, sizeof(path), dso__long_name(dso));
	nsinfo__mountns_enter(dso__nsinfo(dso), &nsc);
	try_path(search, path, place);
	if (!search->file->source && dso__nsinfo(dso)) {
		other = dso__filename_with_chroot(dso, path);
		try_path(search, other, place);
		free(other);
	}
	nsinfo__mountns_exit(&nsc);

	if (dso__own_cache_filename(dso, path, sizeof(path), /*is_debug=*/false))
		try_path(search, path, PLACE_CACHED);
	if (!search->file->source)
		try_path(search, dso__linked_cache_filename(dso, path, sizeof(path)),
			 dso__is_vdso(dso) ? PLACE_CERTAIN : PLACE_OTHER);

	/* This is perf's own temporary copy, which is not under --symfs. */
	if (dso__is_vdso(dso))
		try_path(search, dso__long_name(dso), PLACE_CERTAIN);

	if (!search->file->source) {
		other = dso__debuginfod_fetch(dso, /*debug_info=*/false);
		try_path(search, other, PLACE_OTHER);
		free(other);
	}
}

struct dso_file *dso__findnew_file(struct dso *dso)
{
	if (!dso__data(dso)->unwind_file)
		__atomic_store_n(&dso__data(dso)->unwind_file, zalloc(sizeof(struct dso_file)),
				 __ATOMIC_RELEASE);
	return dso__data(dso)->unwind_file;
}

/* If the search is over, its outcome. Any thread may use that without a lock. */
struct dso_file *dso__chosen_file(struct dso *dso)
{
	struct dso_file *file = __atomic_load_n(&dso__data(dso)->unwind_file, __ATOMIC_ACQUIRE);

	return file && file->is_chosen ? file : NULL;
}

void dso_file__delete(struct dso_file *file)
{
	if (!file)
		return;

	if (file->table.elf)
		unwind_file__exit(&file->table);
	task_file__put(file->source);
	task_file__put(file->debug_source);
	free(file);
}

static void finish(struct dso_file *file)
{
	Elf *elf = file->source ? task_file__elf(file->source) : NULL;

	if (!elf)
		return;

	file->path = file->source->path;
	file->problem = NULL;
	file->table.open_debug_frame = open_debug_frame;
	unwind_file__init(&file->table, elf, unwind_x86__arch);
}

/* The file that was mapped at @map, or NULL. It is chosen for the first @origin that asks. */
struct dso_file *map__find_unwind_file(struct map *map, const struct unwind_origin *origin)
{
	struct dso *dso = map ? map__dso(map) : NULL;
	struct dso_file *file;

	if (!dso || map__mapping_type(map) != MAPPING_TYPE__DSO)
		return NULL;

	file = dso__chosen_file(dso);
	if (file)
		return file;

	unwind__lock_dsos();
	mutex_lock(dso__lock(dso));
	file = dso__findnew_file(dso);
	if (file && !file->is_chosen) {
		find_file(&(struct search){ file, dso, origin });
		finish(file);
		if (file->source)
			task_file__spare_descriptor(file->source);
		/* A failure is kept too, so that the search is made once. */
		file->is_chosen = true;
	}
	mutex_unlock(dso__lock(dso));
	unwind__unlock_dsos();
	return file;
}

/* The same for any sample, and only if it can be read. */
struct unwind_file *map__unwind_file(struct map *map)
{
	struct dso_file *file = map__find_unwind_file(map, &(struct unwind_origin){});

	if (!file || !file->table.elf || file->is_void)
		return NULL;
	return &file->table;
}

/*
 * Search for the file that @dso stood for when the recording ended, without deciding for its
 * samples. Unless the result has a problem, it has a table. The caller holds the DSO's lock.
 */
struct dso_file *dso_file__new(struct dso *dso)
{
	const struct machine *machine = dso__machine(dso);
	struct unwind_origin origin = {
		.wall_time	= machine->unwind ? machine->unwind->recorded_until : 0,
		.host		= machine->env ? machine->env->hostname : NULL,
	};
	struct dso_file *file = zalloc(sizeof(*file));

	if (!file)
		return NULL;

	find_file(&(struct search){ file, dso, &origin });
	finish(file);
	if (file->source && !dso_file__match(file, &origin))
		file->problem = HAS_CHANGED;
	if (file->source)
		task_file__spare_descriptor(file->source);
	return file;
}

/* Make @source the file of @dso, which has none yet, if it can be used. Return it then. */
struct dso_file *dso__set_unwind_file(struct dso *dso, struct task_file *source, bool is_certain)
{
	struct dso_file *file = dso__findnew_file(dso);

	if (!file)
		return NULL;

	consider(&(struct search){ file, dso, &(struct unwind_origin){} }, source,
		 is_certain ? PLACE_CERTAIN : PLACE_RECORDED);
	finish(file);
	if (file->table.elf)
		return file;

	task_file__put(file->source);
	memset(&file->table, 0, sizeof(*file) - offsetof(struct dso_file, table));
	return NULL;
}

/* A recording has ended. If @dso has been unwound and has no build-id, note what it was. */
void dso__add_witness(struct dso *dso)
{
	struct dso_file *file = dso__data(dso)->unwind_file;

	if (file && file->table.elf && dso__is_known_by_inode(dso) &&
	    file->valid.certain != UNWIND_NEVER)
		unwind_witness__add(file->source);
}

/* Ask this after @file has been used. If it is true, that result and the file are of no use. */
bool dso_file__has_changed(struct dso_file *file)
{
	if (!file->is_void && (task_file__has_changed(file->source) ||
			       (file->debug_source && task_file__has_changed(file->debug_source))))
		file->is_void = true;
	return file->is_void;
}

/* If a chain stops at @map for want of its file, say so, once. */
void map__warn_no_unwind_file(struct map *map, bool has_changed)
{
	struct dso *dso = map ? map__dso(map) : NULL;
	struct dso_file *file = dso ? dso__chosen_file(dso) : NULL;
	const char *problem;

	if (!file || (!file->problem && !has_changed) || atomic_exchange(&file->has_warned, true))
		return;

	/* Without a build-id it need not be ELF: JITs map plain files, too. */
	problem = file->problem ?: HAS_CHANGED;
	if (dso__has_build_id(dso) || has_changed)
		pr_warning("%s %s, call chains stop there.%s\n", dso__long_name(dso), problem,
			   dso__has_build_id(dso) ? "" : " If it is the same, pass --symfs /.");
	else
		pr_debug("unwind: %s %s\n", dso__long_name(dso), problem);
}
