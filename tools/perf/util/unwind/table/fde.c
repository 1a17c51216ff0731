// SPDX-License-Identifier: GPL-2.0
/* The sorted table of a file's FDEs: the linker's, or else one made here. */
#include <elf.h>
#include <stdlib.h>

#include <linux/kernel.h>
#include <linux/unaligned.h>

#include "unwind/table/file.h"

/* Pointer encodings. There is no <dwarf.h> unless perf is built with libdw. */
#define EH_PE_ABSPTR	0x00
#define EH_PE_UDATA4	0x03
#define EH_PE_UDATA8	0x04
#define EH_PE_SDATA4	0x0b
#define EH_PE_SDATA8	0x0c
#define EH_PE_FORMAT	0x0f
#define EH_PE_PCREL	0x10
#define EH_PE_DATAREL	0x30
#define EH_PE_BASE	0x70

/* An FDE has at least a length, a CIE pointer, a start and a size. */
#define FDE_MIN_SIZE	16

/* Reading beyond the end gives zeroes, and leaves @pos there. */
struct reader {
	const u8	*data;
	u64		size;
	u64		addr;
	u64		pos;
	bool		is_64;
};

static u64 read_uint(struct reader *r, unsigned int size)
{
	u64 pos = r->pos;

	r->pos += size;
	if (r->pos > r->size)
		return 0;
	if (size == sizeof(u64))
		return get_unaligned((const u64 *)(r->data + pos));
	return size == sizeof(u32) ? get_unaligned((const u32 *)(r->data + pos)) : r->data[pos];
}

static void skip_leb128(struct reader *r)
{
	while (read_uint(r, 1) & 0x80)
		;
}

static bool read_pointer(struct reader *r, u8 encoding, u64 *val)
{
	u64 here = r->addr + r->pos;

	switch (encoding & EH_PE_FORMAT) {
	case EH_PE_ABSPTR:
		*val = read_uint(r, r->is_64 ? sizeof(u64) : sizeof(u32));
		break;
	case EH_PE_UDATA4:
		*val = read_uint(r, sizeof(u32));
		break;
	case EH_PE_SDATA4:
		*val = (s32)read_uint(r, sizeof(u32));
		break;
	case EH_PE_UDATA8:
	case EH_PE_SDATA8:
		*val = read_uint(r, sizeof(u64));
		break;
	default:
		return false;
	}

	if ((encoding & EH_PE_BASE) == EH_PE_PCREL)
		*val += here;
	else if (encoding & EH_PE_BASE)
		return false;
	return r->pos <= r->size;
}

/* The encoding of the addresses in the FDEs of the CIE at @pos, or -1. */
static int fde_encoding(struct reader r, u64 pos)
{
	char augmentation[8], *letter = augmentation;
	u8 version;
	u64 unused;

	/* Skip the length and the id. */
	r.pos = pos + 8;
	version = read_uint(&r, 1);
	do {
		if (letter == augmentation + sizeof(augmentation))
			return -1;
		*letter = read_uint(&r, 1);
	} while (*letter++);

	if (augmentation[0] != 'z')
		return -1;

	skip_leb128(&r);	/* code alignment */
	skip_leb128(&r);	/* data alignment */
	if (version == 1)	/* return address column */
		r.pos++;
	else
		skip_leb128(&r);
	skip_leb128(&r);	/* augmentation length */

	for (letter = augmentation + 1; *letter == 'P' || *letter == 'L'; letter++) {
		u8 encoding = read_uint(&r, 1);

		if (*letter == 'P' && !read_pointer(&r, encoding, &unused))
			return -1;
	}
	return *letter == 'R' ? (int)read_uint(&r, 1) : -1;
}

static int fde_cmp(const void *a, const void *b)
{
	const struct unwind_fde *x = a, *y = b;

	return (x->start > y->start) - (x->start < y->start);
}

/* Do what the linker does when it is given --eh-frame-hdr. */
static void make_table(struct unwind_fdes *fdes, struct reader *r)
{
	/* libunwind reads whole words, so leave room behind the last entry. */
	struct unwind_fde *table = calloc(r->size / FDE_MIN_SIZE + 1, sizeof(*table));
	u64 length;

	if (!table)
		return;

	for (u64 pos = 0; pos + FDE_MIN_SIZE <= r->size; pos += 4 + length) {
		u64 cie, start;
		int encoding;

		r->pos = pos;
		length = read_uint(r, sizeof(u32));
		cie = read_uint(r, sizeof(u32));
		if (4 + length < FDE_MIN_SIZE || !cie || cie > pos + 4)
			continue;

		encoding = fde_encoding(*r, pos + 4 - cie);
		if (encoding >= 0 && read_pointer(r, encoding, &start))
			table[fdes->nr++] = (struct unwind_fde){ start - r->addr, pos };
	}
	qsort(table, fdes->nr, sizeof(*table), fde_cmp);
	fdes->table = table;
	fdes->allocated = true;
}

static void read_table(struct unwind_fdes *fdes, struct reader *r)
{
	u8 version = read_uint(r, 1);
	u8 section_encoding = read_uint(r, 1);
	u8 count_encoding = read_uint(r, 1);
	u64 unused, nr;

	if (version != 1 || read_uint(r, 1) != (EH_PE_DATAREL | EH_PE_SDATA4) ||
	    !read_pointer(r, section_encoding, &unused) || !read_pointer(r, count_encoding, &nr) ||
	    nr > (r->size - r->pos) / sizeof(*fdes->table) ||
	    (unsigned long)(r->data + r->pos) % sizeof(s32))
		return;

	fdes->table = (const void *)(r->data + r->pos);
	fdes->nr = nr;
}

static void read_fdes(struct unwind_file *file)
{
	const struct unwind_segment *from = file->eh_frame_hdr.size ? &file->eh_frame_hdr :
								      &file->eh_frame;
	struct reader r = { .size = from->size, .addr = from->addr };

	file->fdes.base = from->addr;
	r.data = unwind_file__at_offset(file, from->offset, from->size);
	r.is_64 = file->size > EI_CLASS && file->image[EI_CLASS] == ELFCLASS64;

	if (r.data && from == &file->eh_frame_hdr)
		read_table(&file->fdes, &r);
	else if (r.data)
		make_table(&file->fdes, &r);
}

/* The table is empty if the file has no .eh_frame that can be read. */
const struct unwind_fdes *unwind_file__fdes(struct unwind_file *file)
{
	unwind_file__once(file, &file->fdes.is_read, read_fdes);
	return &file->fdes;
}

/* Find the function, or the separate part of one, whose FDE covers @addr. */
bool unwind_file__function(struct unwind_file *file, u64 addr, u64 *start, u64 *end)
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
		return false;

	/* Toolchains give the start and the size in 32 bits each. Check the former. */
	*start = fdes->base + fdes->table[low].start;
	fde = unwind_file__at(file, fdes->base + fdes->table[low].fde, FDE_MIN_SIZE);
	if (!fde || (u32)(fdes->base + fdes->table[low].fde + 8 +
			  get_unaligned((const u32 *)(fde + 8))) != (u32)*start)
		return false;

	*end = *start + get_unaligned((const u32 *)(fde + 12));
	return addr < *end;
}
