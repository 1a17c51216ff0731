// SPDX-License-Identifier: GPL-2.0
/* Look things up in a file whose headers have been read. Nothing in it is trusted. */
#include "file.h"

#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/unaligned.h>

enum unwind_match unwind_file__match(const struct unwind_file *file,
				     const struct unwind_origin *origin)
{
	u64 time = origin->wall_time ?: UNWIND_NEVER - 1;

	if (time < file->valid.possible)
		return UNWIND_MATCH_NONE;
	return time < file->valid.certain ? UNWIND_MATCH_POSSIBLE : UNWIND_MATCH_CERTAIN;
}

const u8 *unwind_file__at_offset(const struct unwind_file *file, u64 offset, u64 size)
{
	return offset <= file->size && size <= file->size - offset ? file->image + offset : NULL;
}

const struct unwind_segment *unwind_file__segment(const struct unwind_file *file, u64 addr)
{
	for (size_t i = 0; i < file->nr_segments; i++) {
		if (addr - file->segments[i].addr < file->segments[i].size)
			return &file->segments[i];
	}
	return NULL;
}

/* The @size bytes that the file has for the link-time address @addr, or NULL. */
const u8 *unwind_file__at(const struct unwind_file *file, u64 addr, u64 size)
{
	const struct unwind_segment *segment = unwind_file__segment(file, addr);

	if (!segment)
		return NULL;

	return unwind_file__at_offset(file, addr - segment->addr + segment->offset, size);
}

/*
 * The link-time address of the byte at @offset. Segments may share a page of the
 * file and each may be shifted by a different amount, so it takes the segment that
 * holds the very byte: the start of a mapping will not do.
 */
bool unwind_file__addr(const struct unwind_file *file, u64 offset, u64 *addr)
{
	for (size_t i = 0; i < file->nr_segments; i++) {
		const struct unwind_segment *segment = &file->segments[i];

		if (offset - segment->offset < segment->size) {
			*addr = offset - segment->offset + segment->addr;
			return true;
		}
	}
	return false;
}

bool unwind_file__in_plt(const struct unwind_file *file, u64 addr)
{
	for (size_t i = 0; i < ARRAY_SIZE(file->plt); i++) {
		if (addr - file->plt[i].addr < file->plt[i].size)
			return true;
	}
	return false;
}

/* There is no symbol size to go by. A loader makes two calls, and a program one. */
#define LOADER_ENTRY_SIZE	128
#define PROGRAM_ENTRY_SIZE	24

/* On x86 it can be shorter, and then ends with its first call or jump. */
static u64 program_entry_size(const struct unwind_file *file)
{
	for (u64 size = 5; file->arch && size < PROGRAM_ENTRY_SIZE; size++) {
		u64 next = file->entry + size;
		const u8 *code = unwind_file__at(file, next - 5, 5);

		if (code && (code[0] == 0xe8 || code[0] == 0xe9) &&
		    unwind_file__at(file, next + (s32)get_unaligned_le32(code + 1), 1))
			return size;
	}
	return PROGRAM_ENTRY_SIZE;
}

bool unwind_file__in_entry_code(const struct unwind_file *file, u64 addr)
{
	u64 offset = addr - file->entry;

	return file->entry && offset < LOADER_ENTRY_SIZE &&
	       (file->is_loader || offset < program_entry_size(file));
}

int unwind_symbol__cmp_addr(const void *a, const void *b)
{
	const struct unwind_symbol *x = a, *y = b;

	return (x->addr > y->addr) - (x->addr < y->addr);
}

int unwind_symbol__cmp_name(const void *a, const void *b)
{
	const struct unwind_symbol *x = a, *y = b;

	return strcmp(x->name, y->name);
}

static const struct unwind_symbol *find_all(const struct unwind_symbol *key,
					    const struct unwind_symbol *table, size_t size,
					    int (*cmp)(const void *, const void *), size_t *nr)
{
	const struct unwind_symbol *first = NULL;

	if (size)
		first = bsearch(key, table, size, sizeof(*table), cmp);

	while (first && first > table && !cmp(key, first - 1))
		first--;
	for (*nr = 0; first && first + *nr < table + size && !cmp(key, first + *nr);)
		++*nr;
	return first;
}

/* These return the first of the @nr symbols that match. */
const struct unwind_symbol *unwind_symbols__at(const struct unwind_symbols *symbols, u64 addr,
					       size_t *nr)
{
	struct unwind_symbol key = { .addr = addr };

	return find_all(&key, symbols->by_addr, symbols->nr, unwind_symbol__cmp_addr, nr);
}

const struct unwind_symbol *unwind_symbols__named(const struct unwind_symbols *symbols,
						  const char *name, size_t *nr)
{
	struct unwind_symbol key = { .name = name };

	return find_all(&key, symbols->by_name, symbols->nr, unwind_symbol__cmp_name, nr);
}
