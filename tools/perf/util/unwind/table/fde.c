// SPDX-License-Identifier: GPL-2.0
/* The sorted table of a file's FDEs: the linker's, or else one made here. */
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/unaligned.h>

#include "unwind/table/file.h"

/* How toolchains start an FDE, in 32-bit words. A CIE has 0 in place of the pointer to one. */
enum { FDE_LENGTH, FDE_CIE, FDE_START, FDE_SIZE, FDE_MIN_SIZE = 16 };

/* In bytes: the letters that say what else a CIE has. 'S' marks a signal frame. */
enum { CIE_AUGMENTATION = 9, CIE_MAX_LETTERS = 7 };

/* How linkers start .eh_frame_hdr: a version, three encodings, a pointer and a count. */
#define HDR_START	"\x01\x1b\x03\x3b"
enum { HDR_COUNT = 2, HDR_SIZE = 12 };

static u32 word(const u8 *data, int index)
{
	return get_unaligned((const u32 *)data + index);
}

/* The code of the FDE that is at @addr. Its address is relative to where that is stored. */
static u64 fde_start(const u8 *fde, u64 addr)
{
	return addr + FDE_START * sizeof(u32) + (s32)word(fde, FDE_START);
}

static int fde_cmp(const void *a, const void *b)
{
	const struct unwind_fde *x = a, *y = b;

	return (x->start > y->start) - (x->start < y->start);
}

/* Do what the linker does when it is given --eh-frame-hdr. */
static void make_table(struct unwind_file *file, const u8 *data, u64 size)
{
	/* libunwind reads whole words, so leave room behind the last entry. */
	struct unwind_fde *table = calloc(size / FDE_MIN_SIZE + 1, sizeof(*table));
	struct unwind_fdes *fdes = &file->fdes;
	u64 length;

	if (!table)
		return;

	for (u64 pos = 0; pos + FDE_MIN_SIZE <= size; pos += length) {
		u64 start = fde_start(data + pos, fdes->base + pos);

		length = sizeof(u32) + (u64)word(data + pos, FDE_LENGTH);
		if (length >= FDE_MIN_SIZE && word(data + pos, FDE_CIE) &&
		    unwind_file__is_code(file, start))
			table[fdes->nr++] = (struct unwind_fde){ start - fdes->base, pos };
	}
	qsort(table, fdes->nr, sizeof(*table), fde_cmp);
	fdes->table = table;
	fdes->allocated = true;
}

static void read_fdes(struct unwind_file *file)
{
	struct unwind_segment from = file->eh_frame_hdr.size ? file->eh_frame_hdr : file->eh_frame;
	const u8 *data = unwind_file__at_offset(file, from.offset, from.size);

	file->fdes.base = from.addr;
	if (data && !file->eh_frame_hdr.size) {
		make_table(file, data, from.size);
	} else if (data && from.size >= HDR_SIZE && !((unsigned long)data % sizeof(u32)) &&
		   !memcmp(data, HDR_START, strlen(HDR_START)) &&
		   word(data, HDR_COUNT) <= (from.size - HDR_SIZE) / sizeof(struct unwind_fde)) {
		file->fdes.table = (const void *)(data + HDR_SIZE);
		file->fdes.nr = word(data, HDR_COUNT);
	}
}

/* The table is empty if the file has no .eh_frame that can be read. */
const struct unwind_fdes *unwind_file__fdes(struct unwind_file *file)
{
	unwind_file__once(file, &file->fdes.is_read, read_fdes);
	return &file->fdes;
}

/* Return the address of the CIE for the FDE that covers @addr, or 0. */
static u64 find_fde(struct unwind_file *file, u64 addr, u64 *start, u64 *end)
{
	const struct unwind_fdes *fdes = unwind_file__fdes(file);
	size_t low = 0, high = fdes->nr;
	const u8 *fde;

	while (low < high) {
		size_t mid = low + (high - low) / 2;

		if (fdes->base + fdes->table[mid].start <= addr)
			low = mid + 1;
		else
			high = mid;
	}
	if (!low--)
		return 0;

	*start = fdes->base + fdes->table[low].start;
	fde = unwind_file__at(file, fdes->base + fdes->table[low].fde, FDE_MIN_SIZE);
	if (!fde || (u32)fde_start(fde, fdes->base + fdes->table[low].fde) != (u32)*start)
		return 0;

	*end = *start + word(fde, FDE_SIZE);
	if (addr >= *end)
		return 0;
	return fdes->base + fdes->table[low].fde + FDE_CIE * sizeof(u32) - word(fde, FDE_CIE);
}

/* Find the function, or the separate part of one, whose FDE covers @addr. */
bool unwind_file__function(struct unwind_file *file, u64 addr, u64 *start, u64 *end)
{
	return find_fde(file, addr, start, end);
}

/*
 * The same, but only where a symbol would start at @start. One FDE covers all the stubs
 * of a PLT, and that of a signal trampoline starts a byte early.
 */
bool unwind_file__plain_function(struct unwind_file *file, u64 addr, u64 *start, u64 *end)
{
	u64 cie = find_fde(file, addr, start, end);
	const char *letters;

	if (!cie || unwind_file__in_plt(file, addr))
		return false;

	letters = (const char *)unwind_file__at(file, cie + CIE_AUGMENTATION, CIE_MAX_LETTERS);
	return letters && !memchr(letters, 'S', strnlen(letters, CIE_MAX_LETTERS));
}
