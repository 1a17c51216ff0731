/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_DSO_FILE_H
#define __PERF_UNWIND_DSO_FILE_H

#include <linux/kernel.h>

#include "unwind/table/file.h"

struct dso;
struct map;
struct task_file;
struct thread;

/* When and where a sample was taken, as far as that is known. The time is no earlier. */
struct unwind_origin {
	u64		wall_time;
	const char	*host;
};

#define UNWIND_NEVER	(~0ULL)

/* From which time of day on a file can have been the one that ran, and from which it was. */
struct unwind_validity {
	u64	possible;
	u64	certain;
};

enum unwind_match {
	UNWIND_MATCH_NONE,
	UNWIND_MATCH_POSSIBLE,
	UNWIND_MATCH_CERTAIN,
};

/* The file that a DSO stood for when it was recorded. */
struct dso_file {
	struct task_file	*mapped;	/* while recording, the file as it was mapped */
	_Atomic bool		is_chosen;	/* the search is over, and this is its outcome */
	struct unwind_file	table;		/* all zeroes if there is no file */
	const char		*path;
	const char		*problem;	/* why there is none */
	bool			exists;		/* there is some file, of whatever use */
	bool			is_not_elf;	/* that file is of another format */
	_Atomic bool		has_warned;	/* the user knows that chains stop here */
	_Atomic bool		is_void;	/* it has changed since it was chosen */
	struct task_file	*source;
	struct task_file	*debug_source;	/* another with its .debug_frame, or NULL */
	struct unwind_validity	valid;		/* for which samples @source is right */
};

static inline struct dso_file *dso_file__of(struct unwind_file *table)
{
	return container_of(table, struct dso_file, table);
}

static inline enum unwind_match dso_file__match(const struct dso_file *file,
						const struct unwind_origin *origin)
{
	u64 time = origin->wall_time ?: UNWIND_NEVER - 1;

	if (time < file->valid.possible || file->is_void)
		return UNWIND_MATCH_NONE;
	return time < file->valid.certain ? UNWIND_MATCH_POSSIBLE : UNWIND_MATCH_CERTAIN;
}

void unwind_witness__add(struct task_file *file);
u64 unwind_witness__since(struct task_file *file, u64 ino, u64 time);

#ifdef HAVE_DWARF_UNWIND_SUPPORT
struct dso_file *dso__findnew_file(struct dso *dso);
struct dso_file *dso__chosen_file(struct dso *dso);
struct dso_file *dso_file__new(struct dso *dso);
void dso_file__delete(struct dso_file *file);

struct dso_file *map__find_unwind_file(struct map *map, const struct unwind_origin *origin);
struct unwind_file *map__unwind_file(struct map *map);
bool dso_file__has_changed(struct dso_file *file);
void map__warn_no_unwind_file(struct map *map, bool has_changed);
void dso__add_witness(struct dso *dso);
bool dso__is_known_by_inode(struct dso *dso);
bool dso__has_build_id_of(const struct dso *dso, struct task_file *file);
struct dso_file *dso__set_unwind_file(struct dso *dso, struct task_file *source, bool is_certain);
bool unwind_elf__prepare(struct task_file *file);
void dso__set_mapped_file(struct dso *dso, struct task_file *mapped);
void thread__pin_file(struct thread *thread, struct map *map);
void dso__unpin_file(struct dso *dso);
struct map *thread__find_remapped_text(struct thread *thread, struct map *anon);
#else
static inline void dso_file__delete(struct dso_file *file __maybe_unused) {}
static inline void map__warn_no_unwind_file(struct map *map __maybe_unused,
					    bool has_changed __maybe_unused) {}
static inline void dso__set_mapped_file(struct dso *dso __maybe_unused,
					struct task_file *mapped __maybe_unused) {}
static inline void thread__pin_file(struct thread *thread __maybe_unused,
				    struct map *map __maybe_unused) {}
static inline void dso__add_witness(struct dso *dso __maybe_unused) {}
static inline void dso__unpin_file(struct dso *dso __maybe_unused) {}

static inline struct dso_file *dso_file__new(struct dso *dso __maybe_unused)
{
	return NULL;
}

static inline bool dso__is_known_by_inode(struct dso *dso __maybe_unused)
{
	return false;
}

static inline bool unwind_elf__prepare(struct task_file *file __maybe_unused)
{
	return false;
}

static inline bool dso_file__has_changed(struct dso_file *file __maybe_unused)
{
	return false;
}

static inline struct dso_file *
map__find_unwind_file(struct map *map __maybe_unused,
		      const struct unwind_origin *origin __maybe_unused)
{
	return NULL;
}

static inline struct unwind_file *map__unwind_file(struct map *map __maybe_unused)
{
	return NULL;
}

static inline struct map *thread__find_remapped_text(struct thread *thread __maybe_unused,
						     struct map *anon __maybe_unused)
{
	return NULL;
}
#endif

#endif /* __PERF_UNWIND_DSO_FILE_H */
