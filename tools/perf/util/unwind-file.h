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
struct unwind_cfi;

/* A part of the file, and the address that it was linked for. */
struct unwind_segment {
	u64	addr;
	u64	offset;
	u64	size;
};

/* An entry of an FDE search table, relative to the start of .eh_frame. */
struct unwind_fde {
	s32	start;
	s32	fde;
};

/**
 * struct unwind_file - The ELF file behind a DSO, as the unwinders see it.
 * @path: Where the file was found.
 * @elf: The file. It is mapped and holds no descriptor.
 * @image: Its contents.
 * @size: The size of @image.
 * @e_machine: The architecture of its code.
 * @loader_entry: Its entry point if it is a dynamic loader, else 0.
 * @segments: What is loaded from it.
 * @nr_segments: The size of @segments.
 * @eh_frame_hdr: The FDE search table and its header, empty if there is none.
 * @eh_frame: The .eh_frame section.
 * @fde_table: The search table made for libunwind if the file has none.
 * @nr_fdes: The size of @fde_table.
 * @plt: The sections with PLT stubs.
 * @init: The address of .init, or 0.
 * @fini: The address of .fini, or 0.
 * @cfi: What the libdw unwinder has read from it so far.
 *
 * It belongs to the DSO, so all processes that map the file share it. For
 * that, all addresses in it are link-time addresses.
 */
struct unwind_file {
	char			*path;
	struct Elf		*elf;
	const u8		*image;
	size_t			size;
	u16			e_machine;
	u64			loader_entry;
	struct unwind_segment	*segments;
	size_t			nr_segments;
	struct unwind_segment	eh_frame_hdr;
	struct unwind_segment	eh_frame;
	struct unwind_fde	*fde_table;
	size_t			nr_fdes;
	struct unwind_segment	plt[4];
	u64			init;
	u64			fini;
	struct unwind_cfi	*cfi;
};

#ifdef HAVE_DWARF_UNWIND_SUPPORT
struct unwind_file *map__unwind_file(struct map *map);
void unwind_file__delete(struct unwind_file *file);
struct Elf *dso__open_debug_frame(struct dso *dso);
bool unwind_file__addr(const struct unwind_file *file, struct map *map, u64 ip, u64 *addr);
const u8 *unwind_file__at_offset(const struct unwind_file *file, u64 offset, size_t size);
const u8 *unwind_file__at(const struct unwind_file *file, u64 addr, size_t size);
#else
static inline struct unwind_file *map__unwind_file(struct map *map __maybe_unused)
{
	return NULL;
}

static inline bool unwind_file__addr(const struct unwind_file *file __maybe_unused,
				     struct map *map __maybe_unused, u64 ip __maybe_unused,
				     u64 *addr __maybe_unused)
{
	return false;
}

static inline void unwind_file__delete(struct unwind_file *file __maybe_unused) {}
#endif

#ifdef HAVE_LIBDW_SUPPORT
void unwind_cfi__delete(struct unwind_cfi *cfi);
#else
static inline void unwind_cfi__delete(struct unwind_cfi *cfi __maybe_unused) {}
#endif

#endif /* __PERF_UNWIND_FILE_H */
