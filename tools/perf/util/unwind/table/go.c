// SPDX-License-Identifier: GPL-2.0
/*
 * Make rules from the table that Go's runtime uses for tracebacks, which no stripping
 * removes. The layout is that of 64-bit programs of Go 1.18 and later.
 */
#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/unaligned.h>

#include "unwind/table/arch.h"

#define MAGIC_1_18	0xfffffff0
#define MAGIC_1_20	0xfffffff1
#define WORD		8
#define MAX_NAME	4096

/* In words: runtime.pcHeader, and runtime.moduledata. */
enum { HEADER_NR_FUNCTIONS = 1, HEADER_NAMES = 4, HEADER_VALUES = 7, HEADER_FUNCTIONS, HEADER_END };
enum { MODULE_HEADER, MODULE_NAMES, MODULE_TEXT = 22, MODULE_END };

/* In bytes: runtime._func. */
enum { FUNC_NAME = 4, FUNC_SP_TABLE = 16, FUNC_FLAGS_1_18 = 37, FUNC_FLAGS_1_20 = 41, FUNC_END };
enum { FLAG_TOP_FRAME = 1, FLAG_SP_WRITE = 2 };

struct unwind_go {
	const struct unwind_file	*file;
	u64				text, text_size;
	u64				names, values, functions;
	/* Pairs of offsets, from @text and from @functions. One more marks the end. */
	const u8			*index;
	u64				nr;
	unsigned int			flags_at;
};

struct go_function {
	u64		start, end;
	const u8	*info;
};

static u64 word(const u8 *data, int index)
{
	return get_unaligned_le64(data + index * WORD);
}

static bool read_module(struct unwind_go *go, const u8 *module)
{
	u64 addr = word(module, MODULE_HEADER), to_names = word(module, MODULE_NAMES) - addr;
	const u8 *header;
	u32 magic;

	if (to_names < HEADER_END * WORD || to_names > 4 * HEADER_END * WORD)
		return false;

	header = unwind_file__at(go->file, addr, HEADER_END * WORD);
	magic = header ? get_unaligned_le32(header) : 0;
	if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || word(header, HEADER_NAMES) != to_names)
		return false;

	go->flags_at = magic == MAGIC_1_18 ? FUNC_FLAGS_1_18 : FUNC_FLAGS_1_20;
	go->text = word(module, MODULE_TEXT);
	go->names = addr + to_names;
	go->values = addr + word(header, HEADER_VALUES);
	go->functions = addr + word(header, HEADER_FUNCTIONS);
	go->nr = (u32)word(header, HEADER_NR_FUNCTIONS);
	go->index = unwind_file__at(go->file, go->functions, (go->nr + 1) * WORD);
	if (go->index)
		go->text_size = get_unaligned_le32(go->index + go->nr * WORD);
	return go->index;
}

/* lld leaves a pointer of a position-independent program at 0, for a relocation to fill in. */
static void relocate(const struct unwind_file *file, struct unwind_segment relocs,
		     const struct unwind_segment *segment, u8 *data)
{
	const u8 *reloc = unwind_file__at_offset(file, relocs.offset, relocs.size);
	u64 nr = reloc ? relocs.size / sizeof(Elf64_Rela) : 0;

	for (; nr--; reloc += sizeof(Elf64_Rela)) {
		u64 offset = word(reloc, 0) - segment->addr;

		if (offset < segment->size && segment->size - offset >= WORD &&
		    !ELF64_R_SYM(word(reloc, 1)))
			put_unaligned_le64(word(reloc, 2), data + offset);
	}
}

static bool find_module(struct unwind_go *go, const struct unwind_segment *segment, const u8 *data)
{
	for (u64 at = -segment->addr % WORD; at + MODULE_END * WORD <= segment->size; at += WORD) {
		if (read_module(go, data + at))
			return true;
	}
	return false;
}

/*
 * The table has a section of its own in some files only, and does not always say
 * where the code starts. The runtime's description of the module points to both.
 */
struct unwind_go *unwind_go__new(const struct unwind_file *file, struct unwind_segment relocs)
{
	bool is_known = file->arch && file->arch->word_size == WORD, found = false;
	struct unwind_go *go = is_known ? calloc(1, sizeof(*go)) : NULL;

	for (size_t i = 0; go && !found && i < file->nr_segments; i++) {
		const struct unwind_segment *segment = &file->segments[i];
		const u8 *data = unwind_file__at_offset(file, segment->offset, segment->size);
		u8 *copy;

		if (!data || !(segment->flags & PF_W))
			continue;

		go->file = file;
		copy = relocs.size ? malloc(segment->size) : NULL;
		if (copy)
			relocate(file, relocs, segment, memcpy(copy, data, segment->size));
		found = find_module(go, segment, copy ?: data);
		free(copy);
	}
	if (found)
		return go;

	free(go);
	return NULL;
}

bool unwind_go__covers(const struct unwind_go *go, u64 addr)
{
	return go && addr - go->text < go->text_size;
}

static bool find_function(const struct unwind_go *go, u64 addr, struct go_function *function)
{
	u64 low = 0, high = unwind_go__covers(go, addr) ? go->nr : 0;

	while (low < high) {
		u64 mid = (low + high) / 2;

		if (get_unaligned_le32(go->index + mid * WORD) <= addr - go->text)
			low = mid + 1;
		else
			high = mid;
	}
	if (!low--)
		return false;

	function->start = go->text + get_unaligned_le32(go->index + low * WORD);
	function->end = go->text + get_unaligned_le32(go->index + (low + 1) * WORD);
	function->info = unwind_file__at(go->file, go->functions +
					 get_unaligned_le32(go->index + low * WORD + 4), FUNC_END);
	return function->info;
}

/* The name of the function at @addr, or NULL. The padding behind it counts as part of it. */
const char *unwind_go__function(const struct unwind_go *go, u64 addr, u64 *start, u64 *end)
{
	struct go_function function;
	u64 size = MAX_NAME;
	const char *name;

	/* C code that Go's own linker has put between its functions has no frame sizes. */
	if (!find_function(go, addr, &function) || addr >= function.end ||
	    !get_unaligned_le32(function.info + FUNC_SP_TABLE))
		return NULL;

	name = (const char *)unwind_file__bytes(go->file, go->names +
						get_unaligned_le32(function.info + FUNC_NAME),
						&size);
	*start = function.start;
	*end = function.end;
	return name && *name && memchr(name, 0, size) ? name : NULL;
}

static bool read_varint(const struct unwind_go *go, u64 *pos, u32 *val)
{
	*val = 0;
	for (int shift = 0; shift < 32; shift += 7) {
		const u8 *byte = unwind_file__at(go->file, (*pos)++, 1);

		if (!byte)
			break;
		*val |= (u32)(*byte & 0x7f) << shift;
		if (!(*byte & 0x80))
			return true;
	}
	return false;
}

/*
 * The bytes between SP and the return address at @addr, or a negative number. The table
 * has pairs: a change of that value, and for how many bytes of code it holds.
 */
static int frame_size(const struct unwind_go *go, const struct go_function *function, u64 addr)
{
	u32 offset = get_unaligned_le32(function->info + FUNC_SP_TABLE);
	u64 pos = go->values + offset, end = function->start;
	u32 size = -1, change, length;

	while (offset && read_varint(go, &pos, &change) && change &&
	       read_varint(go, &pos, &length) && length) {
		size += -(change & 1) ^ (change >> 1);
		end += length;
		if (addr < end)
			return size;
	}
	return -1;
}

static bool is_named(const struct unwind_go *go, const struct go_function *function,
		     const char *name)
{
	const u8 *actual = unwind_file__at(go->file, go->names +
					   get_unaligned_le32(function->info + FUNC_NAME),
					   strlen(name) + 1);

	return actual && !memcmp(actual, name, strlen(name) + 1);
}

static bool is_root(const struct unwind_go *go, const struct go_function *function, bool is_call)
{
	u8 flags = function->info[go->flags_at];

	/* The runtime's own traceback has other means to get past its signal handler. */
	if (flags & FLAG_TOP_FRAME)
		return !is_named(go, function, "runtime.sigtramp");

	/* This puts the goroutine aside, and starts the scheduler's stack afresh. */
	return (flags & FLAG_SP_WRITE) && is_call && is_named(go, function, "runtime.mcall");
}

const struct unwind_rule *unwind_source__go(const struct unwind_code *code, bool is_call)
{
	static const struct unwind_rule root = { .from = UNWIND_FROM_GO, .root = true };
	static const struct unwind_rule bottom = {
		.from = UNWIND_FROM_GO, .root = true, .switches_stack = true,
	};
	const struct unwind_arch *arch = code->file->arch;
	const struct unwind_go *go = code->file->go;
	struct go_function function;
	struct unwind_rule rule;
	int size;

	if (!find_function(go, code->addr, &function))
		return NULL;
	if (is_root(go, &function, is_call))
		return &root;

	/* The frames of the goroutine that it works for are on the stack that it moves. */
	if (is_call && is_named(go, &function, "runtime.morestack"))
		return &bottom;

	size = frame_size(go, &function, code->addr);
	if (size < 0 || size % WORD)
		return NULL;

	unwind_rule__init(&rule, arch, UNWIND_FROM_GO, arch->sp, size);
	rule.switches_stack = function.info[go->flags_at] & FLAG_SP_WRITE;
	/* A signal handler makes it look as if this was called wherever the goroutine was. */
	rule.signal = is_named(go, &function, "runtime.asyncPreempt");

	/* Each frame that is not empty has the caller's frame pointer at its top. */
	if (size)
		unwind_rule__load(&rule, arch->fp, UNWIND_REG_CFA, -2 * WORD);
	return unwind_file__keep_rule(code->file, &rule);
}
