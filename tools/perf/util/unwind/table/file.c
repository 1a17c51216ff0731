// SPDX-License-Identifier: GPL-2.0
/* Look things up in a file whose headers have been read. Nothing in it is trusted. */
#include "unwind/table/file.h"

#include <elf.h>

#include <linux/kernel.h>

#include "unwind/table/arch.h"
#include "unwind/table/memory.h"

/* Give @file, which is all zeroes, its lock and its number. */
void unwind_file__setup(struct unwind_file *file)
{
	pthread_mutexattr_t recursive;
	static u32 last_id;

	pthread_mutexattr_init(&recursive);
	pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&file->lock, &recursive);
	file->id = __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED);
}

/* Undo that, and free what has been remembered about its addresses. */
void unwind_file__forget(struct unwind_file *file)
{
	if (file->arch_data)
		file->arch->exit_file(file);
	unwind_memo__exit(&file->rules, /*free_values=*/false);
	unwind_memo__exit(&file->distinct, /*free_values=*/true);
	unwind_memo__exit(&file->facts, /*free_values=*/false);
	unwind_memo__exit(&file->links, /*free_values=*/false);
	unwind_memo__exit(&file->skipped, /*free_values=*/false);
	unwind_memo__exit(&file->insns, /*free_values=*/true);
	pthread_mutex_destroy(&file->lock);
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

	if (file->memory) {
		u64 found = size;
		const u8 *bytes = unwind_memory__bytes(file->memory, addr, &found);

		return found == size ? bytes : NULL;
	}
	if (!segment)
		return NULL;

	return unwind_file__at_offset(file, addr - segment->addr + segment->offset, size);
}

/* The same, but lower @size if the segment ends before that. */
const u8 *unwind_file__bytes(const struct unwind_file *file, u64 addr, u64 *size)
{
	const struct unwind_segment *segment = unwind_file__segment(file, addr);

	if (file->memory)
		return unwind_memory__bytes(file->memory, addr, size);
	if (segment)
		*size = min(*size, segment->addr + segment->size - addr);
	return unwind_file__at(file, addr, *size);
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

	return file->memory || (segment && (segment->flags & PF_X));
}
