// SPDX-License-Identifier: GPL-2.0
/* Look things up in a file whose headers have been read. Nothing in it is trusted. */
#include "unwind/table/file.h"

#include <elf.h>

#include <linux/kernel.h>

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

bool unwind_file__is_code(const struct unwind_file *file, u64 addr)
{
	const struct unwind_segment *segment = unwind_file__segment(file, addr);

	return segment && (segment->flags & PF_X);
}
