/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_FILE_H
#define __PERF_UNWIND_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/compiler.h>
#include <linux/types.h>

struct Elf;
struct dso;
struct map;
struct task_file;
struct thread;
struct unwind_arch;
struct unwind_cfi;
struct unwind_go;
struct unwind_x86_index;
struct unwind_x86_link;

/* A part of the file, and the address that it was linked for. */
struct unwind_segment {
	u64	addr;
	u64	offset;
	u64	size;
	/* PF_X and PF_W */
	u32	flags;
};

/* The start of each function and its FDE, sorted, as 32-bit offsets from @base. */
struct unwind_fdes {
	const struct unwind_fde {
		s32	start;
		s32	fde;
	}		*table;
	size_t		nr;
	u64		base;
	bool		tried;
	bool		allocated;
};

/* A function that the file exports, or the GOT slot of one that it imports. */
struct unwind_symbol {
	u64		addr;
	const char	*name;
	/* The code at @addr only chooses the implementation. */
	bool		ifunc;
};

struct unwind_symbols {
	struct unwind_symbol	*by_addr;
	struct unwind_symbol	*by_name;
	size_t			nr;
};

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

/**
 * struct unwind_file - An ELF file, as the unwinders see it.
 * @path: Where the file was found.
 * @problem: Why there is no file.
 * @has_warned: The user has been told that chains stop here.
 * @source: The file.
 * @debug_source: Another that has its .debug_frame, if one is in use.
 * @valid: For which samples @source is right.
 * @elf: libelf's view of it.
 * @image: Its contents.
 * @size: The size of @image.
 * @e_machine: The architecture of its code.
 * @arch: The same, if the core unwinds it.
 * @entry: Its entry point, if the kernel or a dynamic loader can start it.
 * @is_loader: It is a dynamic loader.
 * @is_interpreted: It needs a dynamic loader.
 * @segments: What is loaded from it.
 * @nr_segments: The size of @segments.
 * @eh_frame_hdr: The FDE search table and its header, empty if there is none.
 * @eh_frame: The .eh_frame section.
 * @fdes: See unwind_file__fdes().
 * @plt: The sections with PLT stubs.
 * @init: The address of .init, or 0.
 * @fini: The address of .fini, or 0.
 * @open_debug_frame: Opens a file with a .debug_frame, given the owner of some code.
 * @cfi: The CFI that has been read so far.
 * @has_symbols: The next two have been read.
 * @exports: The functions in its dynamic symbol table.
 * @imports: The GOT slots that have a name.
 * @links: What is known about where its calls lead.
 * @index: Its calls and jumps by target.
 * @go: The Go runtime's table of functions, if it has one.
 *
 * All processes that map the file share it. For that, all addresses in it are
 * link-time addresses.
 */
struct unwind_file {
	const char		*path;
	const char		*problem;
	bool			has_warned;
	struct task_file	*source;
	struct task_file	*debug_source;
	struct unwind_validity	valid;
	struct Elf		*elf;
	const u8		*image;
	size_t			size;
	u16			e_machine;
	const struct unwind_arch *arch;
	u64			entry;
	bool			is_loader;
	bool			is_interpreted;
	struct unwind_segment	*segments;
	size_t			nr_segments;
	struct unwind_segment	eh_frame_hdr;
	struct unwind_segment	eh_frame;
	struct unwind_fdes	fdes;
	struct unwind_segment	plt[4];
	u64			init;
	u64			fini;
	struct Elf		*(*open_debug_frame)(void *owner);
	struct unwind_cfi	*cfi;
	bool			has_symbols;
	struct unwind_symbols	exports;
	struct unwind_symbols	imports;
	struct unwind_x86_link	*links;
	struct unwind_x86_index	*index;
	struct unwind_go	*go;
};

enum unwind_match unwind_file__match(const struct unwind_file *file,
				     const struct unwind_origin *origin);
const u8 *unwind_file__at_offset(const struct unwind_file *file, u64 offset, u64 size);
const u8 *unwind_file__at(const struct unwind_file *file, u64 addr, u64 size);
const struct unwind_segment *unwind_file__segment(const struct unwind_file *file, u64 addr);
bool unwind_file__addr(const struct unwind_file *file, u64 offset, u64 *addr);
bool unwind_file__in_plt(const struct unwind_file *file, u64 addr);
bool unwind_file__in_entry_code(const struct unwind_file *file, u64 addr);

const struct unwind_fdes *unwind_file__fdes(struct unwind_file *file);
bool unwind_file__function(struct unwind_file *file, u64 addr, u64 *start, u64 *end);

int unwind_symbol__cmp_addr(const void *a, const void *b);
int unwind_symbol__cmp_name(const void *a, const void *b);
const struct unwind_symbol *unwind_symbols__at(const struct unwind_symbols *symbols, u64 addr,
					       size_t *nr);
const struct unwind_symbol *unwind_symbols__named(const struct unwind_symbols *symbols,
						  const char *name, size_t *nr);

#ifdef HAVE_DWARF_UNWIND_SUPPORT
bool unwind_elf__is_truncated(struct Elf *elf);
struct unwind_segment unwind_elf__section(struct Elf *elf, const char *name);
void unwind_file__init(struct unwind_file *file, struct Elf *elf);
void unwind_file__read_symbols(struct unwind_file *file);
void unwind_file__delete(struct unwind_file *file);

struct unwind_file *map__find_unwind_file(struct map *map, const struct unwind_origin *origin);
struct unwind_file *map__unwind_file(struct map *map);
bool unwind_file__has_changed(struct unwind_file *file);
void map__warn_no_unwind_file(struct map *map, bool has_changed);
void dso__add_witness(struct dso *dso);
bool dso__has_build_id_of(const struct dso *dso, struct task_file *file);
bool dso__set_unwind_file(struct dso *dso, struct task_file *source, bool is_certain);
bool unwind_elf__prepare(struct task_file *file);
void thread__pin_file(struct thread *thread, struct map *map);
void dso__unpin_file(struct dso *dso);
struct map *thread__find_remapped_text(struct thread *thread, struct map *anon);
#else
static inline void unwind_file__read_symbols(struct unwind_file *file __maybe_unused) {}
static inline void unwind_file__delete(struct unwind_file *file __maybe_unused) {}
static inline void map__warn_no_unwind_file(struct map *map __maybe_unused,
					    bool has_changed __maybe_unused) {}
static inline void thread__pin_file(struct thread *thread __maybe_unused,
				    struct map *map __maybe_unused) {}
static inline void dso__add_witness(struct dso *dso __maybe_unused) {}
static inline void dso__unpin_file(struct dso *dso __maybe_unused) {}

static inline bool unwind_elf__prepare(struct task_file *file __maybe_unused)
{
	return false;
}

static inline bool unwind_file__has_changed(struct unwind_file *file __maybe_unused)
{
	return false;
}

static inline struct unwind_file *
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

#endif /* __PERF_UNWIND_FILE_H */
