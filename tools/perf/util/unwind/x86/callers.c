// SPDX-License-Identifier: GPL-2.0
/* Find the calls that can lead to a function, for when its return address is lost. */
#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include <linux/hash.h>
#include <linux/kernel.h>
#include <linux/unaligned.h>

#include "../../../../arch/x86/include/asm/insn.h"
#include "unwind/x86/x86.h"

#define MAX_TARGETS		32
/* Larger functions are not searched for indirect calls. */
#define MAX_FUNCTION_SIZE	8192

/* A call or jump that names @target, or the GOT slot there. @site is its last byte. */
struct reference {
	u32	target;
	u32	site;
	u32	next;
	bool	is_call;
};

/*
 * The code is searched for opcodes, not decoded, which is many times faster. A
 * match by chance has to name the very start of a function to do any harm.
 */
struct index {
	/* The first is not used, so that 0 can end a list. */
	struct reference	*refs;
	u32			nr;
	u32			*buckets;
	unsigned int		bits;
	bool			failed;
	/* See unwind_x86__escapes(). */
	bool			has_escapes, lacks_escapes;
};

void unwind_x86__delete_index(struct unwind_file *file)
{
	struct index *index = file->arch_data;

	free(index->refs);
	free(index->buckets);
	free(index);
}

static void add(struct index *index, bool is_call, u64 site, u64 target)
{
	u32 *bucket = &index->buckets[hash_32(target, index->bits)];

	/* Double the room at each power of two. */
	if (!(index->nr & (index->nr - 1))) {
		void *more = reallocarray(index->refs, index->nr, 2 * sizeof(*index->refs));

		if (!more) {
			index->failed = true;
			return;
		}
		index->refs = more;
	}
	index->refs[index->nr] = (struct reference){ target, site, *bucket, is_call };
	*bucket = index->nr++;
}

/* Index the instructions that start with @opcode and end with a 32-bit offset. */
static void add_opcode(struct unwind_file *file, const struct unwind_segment *segment,
		       const u8 *start, u8 opcode)
{
	const u8 *end = start + segment->size - 6;

	for (const u8 *p = start; (p = memchr(p, opcode, end - p)); p++) {
		bool is_call = opcode == 0xe8 || (opcode == 0xff && p[1] == 0x15);
		int length = opcode == 0xe8 || opcode == 0xe9 ? 5 : 6;
		u64 next = segment->addr + (p - start) + length;
		u64 target = next + (s32)get_unaligned_le32(p + length - 4);

		if (opcode == 0xff ? p[1] == 0x15 || p[1] == 0x25 :
		    (opcode != 0x0f || p[1] >> 4 == 8) && unwind_file__is_code(file, target))
			add(file->arch_data, is_call, next - 1, target);
	}
}

static void make_index(struct unwind_file *file)
{
	struct index *index = calloc(1, sizeof(*index));

	if (!index)
		return;

	file->arch_data = index;
	index->nr = 1;
	for (index->bits = 8; index->bits < 20 && file->size >> index->bits > 256;)
		index->bits++;
	index->buckets = calloc(1 << index->bits, sizeof(*index->buckets));
	index->failed = !index->buckets;

	for (size_t i = 0; i < file->nr_segments && !index->failed; i++) {
		const struct unwind_segment *segment = &file->segments[i];
		const u8 *code = unwind_file__at_offset(file, segment->offset, segment->size);

		/* Without .eh_frame_hdr, .text is listed again. */
		if (!code || !(segment->flags & PF_X) || segment->size < 6 ||
		    unwind_file__segment(file, segment->addr) != segment)
			continue;

		add_opcode(file, segment, code, 0xe8);
		add_opcode(file, segment, code, 0xe9);
		add_opcode(file, segment, code, 0x0f);
		add_opcode(file, segment, code, 0xff);
	}
}

static struct index *find_index(struct unwind_file *file)
{
	struct index *index;

	unwind_file__once(file, &file->has_arch_data, make_index);
	index = file->arch_data;
	return index && !index->failed ? index : NULL;
}

/* The number that a lea, mov or push would load, if one started at @code. Otherwise 0. */
static u64 loaded_number(const struct unwind_file *file, const u8 *code, u64 addr)
{
	struct x86_insn insn;
	struct insn details;

	if (code[0] == 0x8d && (code[1] & 0xc7) == 0x05)
		return addr + 6 + (s32)get_unaligned_le32(code + 2);
	if ((code[0] & 0xf8) == 0xb8 || code[0] == 0x68)
		return get_unaligned_le32(code + 1);
	if (code[0] == 0xc7 && !X86_MODRM_REG(code[1]) &&
	    unwind_x86__decode(file, addr, &insn, &details))
		return (u32)details.immediate.value;
	return 0;
}

/* Note each function whose address seems to be in the data, or to be loaded by the code. */
static void find_escapes(struct unwind_file *file)
{
	struct index *index = file->arch_data;

	for (size_t n = 0; n < file->nr_segments; n++) {
		const struct unwind_segment segment = file->segments[n];
		const u8 *data = unwind_file__at_offset(file, segment.offset, segment.size);
		u64 stride = segment.flags & PF_X ? 1 : file->arch->word_size, start, end;

		for (u64 i = -segment.addr % stride; data && i + 6 <= segment.size; i += stride) {
			u64 target = stride > 1 ? get_unaligned_le32(data + i) :
						  loaded_number(file, data + i, segment.addr + i);

			if (target && unwind_file__is_code(file, target) &&
			    unwind_file__function(file, target, &start, &end) && start == target &&
			    !unwind_memo__add(&file->facts, target, UNWIND_FACT_ESCAPES, true))
				index->lacks_escapes = true;
		}
	}
}

/*
 * Can the function at @code be called by pointer, or from another file? An exported
 * function has its address in .dynsym, which is loaded like other data.
 */
bool unwind_x86__escapes(const struct unwind_code *code)
{
	struct index *index = code->file ? find_index(code->file) : NULL;
	unsigned long unused;
	u64 start, end;

	if (!index || !unwind_file__function(code->file, code->addr, &start, &end))
		return true;

	unwind_file__once(code->file, &index->has_escapes, find_escapes);
	return index->lacks_escapes ||
	       unwind_memo__find(&code->file->facts, start, UNWIND_FACT_ESCAPES, &unused);
}

/* The entry code passes the address of main() to the C library, within so many bytes. */
#define ENTRY_CODE_SIZE	48

bool unwind_x86__is_main(const struct unwind_code *code)
{
	struct unwind_file *file = code->file;
	u64 start = file && file->entry ? unwind_code__function(code) : 0;

	if (!start)
		return false;

	for (u64 addr = file->entry; addr < file->entry + ENTRY_CODE_SIZE; addr++) {
		const u8 *bytes = unwind_file__at(file, addr, 6);

		if (bytes && loaded_number(file, bytes, addr) == start)
			return true;
	}
	return false;
}

#define MAX_PROLOGUE	1024

/* Does some direct call lead to code that runs straight on to @addr? This needs no CFI. */
bool unwind_x86__is_called(struct unwind_file *file, u64 addr)
{
	struct index *index = find_index(file);

	for (u64 start = addr; index && addr - start < MAX_PROLOGUE; start--) {
		u32 i = index->buckets[hash_32(start, index->bits)];
		struct x86_insn insn;
		u64 at = start;

		while (i && (index->refs[i].target != (u32)start || !index->refs[i].is_call))
			i = index->refs[i].next;

		while (i && at < addr && unwind_x86__decode(file, at, &insn, NULL) &&
		       insn.flow != X86_FLOW_RETURN && insn.flow != X86_FLOW_JUMP &&
		       insn.flow != X86_FLOW_STOP)
			at = insn.next;
		if (i && at == addr)
			return true;
	}
	return !index;
}

/* Another address in the same mapping as @frame. */
static struct unwind_frame frame_at(const struct unwind_frame *frame, u64 addr)
{
	struct unwind_frame other = { .ip = frame->ip - frame->code.addr + addr, .is_call = true };

	other.code = frame->code;
	other.code.addr = addr;
	return other;
}

static bool is_listed(const struct unwind_frame *list, int nr, const struct unwind_frame *frame)
{
	for (int i = 0; i < nr; i++) {
		if (list[i].ip == frame->ip)
			return true;
	}
	return false;
}

/* The addresses and GOT slots by which a function can be entered. */
struct targets {
	struct unwind_frame	list[MAX_TARGETS];
	int			nr;
	bool			too_many;
};

static void add_target(struct targets *targets, const struct unwind_frame *near, u64 addr)
{
	struct unwind_frame target = frame_at(near, addr);

	if (is_listed(targets->list, targets->nr, &target))
		return;

	if (targets->nr < MAX_TARGETS)
		targets->list[targets->nr++] = target;
	else
		targets->too_many = true;
}

static void add_site(struct x86_callers *callers, const struct unwind_frame *near, u64 addr)
{
	if (callers->nr < X86_MAX_CALLERS)
		callers->sites[callers->nr++] = frame_at(near, addr);
	else
		callers->too_many = true;
}

static void add_references(const struct unwind_frame *target, struct targets *targets,
			   struct x86_callers *callers)
{
	struct unwind_file *file = target->code.file;
	struct index *index = find_index(file);
	u32 i = index ? index->buckets[hash_32(target->code.addr, index->bits)] : 0;

	for (; i && !callers->too_many; i = index->refs[i].next) {
		const struct reference *ref = &index->refs[i];
		u64 site = target->code.addr + (s32)(ref->site - ref->target);
		u64 start, end;

		if (ref->target != (u32)target->code.addr)
			continue;

		if (ref->is_call)
			add_site(callers, target, site);
		else if (unwind_file__in_plt(file, site))
			/* Stubs have 8 or 16 bytes, and the jump ends within the first 12. */
			add_target(targets, target,
				   unwind_x86__stub_slot(file, site & ~15ULL) == target->code.addr ?
				   site & ~15ULL : site & ~7ULL);
		else if (unwind_file__function(file, site, &start, &end))
			add_target(targets, target, start);
	}
}

/* Jumps of two bytes are too easy to find by chance for the index, but cannot be far. */
static void add_short_jumps(const struct unwind_frame *target, struct targets *targets)
{
	struct unwind_file *file = target->code.file;
	u64 start, end;

	for (int offset = -128; offset < 128; offset++) {
		u64 site = target->code.addr - offset - 2;
		const u8 *code = unwind_file__at(file, site, 2);

		if (code && code[1] == (u8)offset && (code[0] == 0xeb || code[0] >> 4 == 7) &&
		    unwind_file__function(file, site, &start, &end))
			add_target(targets, target, start);
	}
}

/* Add the slots through which the file of @importer gets to @target. */
static void add_imports(const struct unwind_frame *target, const struct unwind_frame *importer,
			struct targets *targets)
{
	const struct unwind_symbol *export, *import;
	size_t nr_exports, nr;

	nr_exports = unwind_file__at_address(target->code.file, UNWIND_EXPORT, target->code.addr,
					     &export);
	for (; nr_exports--; export++) {
		nr = unwind_file__named(importer->code.file, UNWIND_IMPORT, export->name, &import);
		for (; nr--; import++)
			add_target(targets, importer, import->addr);
	}
}

/* Is there a PLT stub at @addr for a function that @provider chooses at run time? */
static bool is_ifunc_of(struct unwind_file *file, u64 addr, struct unwind_file *provider)
{
	const struct unwind_symbol *symbol;
	size_t nr;

	if (!provider || !unwind_file__in_plt(file, addr))
		return false;

	if (!unwind_file__at_address(file, UNWIND_IMPORT, unwind_x86__stub_slot(file, addr),
				     &symbol))
		return file == provider;

	nr = unwind_file__named(provider, UNWIND_EXPORT, symbol->name, &symbol);
	while (nr && !symbol[nr - 1].ifunc)
		nr--;
	return nr;
}

/* Add the calls that may lead to @callee from the function that @hint has called. */
static void add_calls_below(const struct unwind_frame *hint, const struct unwind_frame *callee,
			    const struct targets *targets, struct x86_callers *callers)
{
	struct unwind_file *file = hint->code.file;
	struct x86_insn insn;
	u64 addr, end;

	if (!unwind_x86__call_before(file, hint->code.addr + 1, &insn, &addr) || !insn.target ||
	    unwind_file__in_plt(file, insn.target) ||
	    !unwind_file__function(file, insn.target, &addr, &end) ||
	    end - addr > MAX_FUNCTION_SIZE)
		return;

	for (; addr < end && unwind_x86__decode(file, addr, &insn, NULL); addr = insn.next) {
		struct unwind_frame site = frame_at(hint, insn.next - 1);
		struct unwind_frame target = frame_at(hint, insn.target);

		if (insn.flow != X86_FLOW_CALL || is_listed(callers->sites, callers->nr, &site))
			continue;

		if (!insn.target || is_listed(targets->list, targets->nr, &target) ||
		    is_ifunc_of(file, insn.target, callee->code.file))
			add_site(callers, hint, site.code.addr);
	}
}

/*
 * List the calls of @callee's function. @hints are in the other files to search.
 * Those that are calls also point out functions to search for indirect calls.
 */
void unwind_x86__callers(const struct unwind_frame *callee, const struct unwind_frame *hints,
			 int nr_hints, struct x86_callers *callers)
{
	struct unwind_file *file = callee->code.file;
	struct targets targets = {};
	u64 start, end;

	callers->nr = 0;
	callers->too_many = false;

	if (file && unwind_file__in_plt(file, callee->code.addr)) {
		/* A sample is in a stub for one or two instructions. */
		start = callee->code.addr;
		add_target(&targets, callee, start);
		if (start % 8)
			add_target(&targets, callee, start & ~7ULL);
	} else if (file && unwind_file__function(file, callee->code.addr, &start, &end)) {
		add_target(&targets, callee, start);
	}

	for (int i = 0; i < targets.nr; i++) {
		add_references(&targets.list[i], &targets, callers);
		add_short_jumps(&targets.list[i], &targets);
		add_imports(&targets.list[i], &targets.list[i], &targets);
		for (int j = 0; j < nr_hints; j++) {
			if (hints[j].code.file &&
			    (!j || hints[j].code.file != hints[j - 1].code.file))
				add_imports(&targets.list[i], &hints[j], &targets);
		}
	}

	/* Some of many are no use, and the hints may still find the one that matters. */
	callers->too_many |= targets.too_many;
	if (callers->too_many)
		callers->nr = 0;

	for (int j = 0; j < nr_hints; j++) {
		if (hints[j].is_call && hints[j].code.file)
			add_calls_below(&hints[j], callee, &targets, callers);
	}
}

/*
 * Add @site to the answers in @choice, which starts out as zeroes. Return false if
 * they now differ in more than which call of a function it is.
 */
bool unwind_x86__choose(struct unwind_frame *choice, const struct unwind_frame *site)
{
	u64 start, end;

	if (!choice->ip) {
		*choice = *site;
		return true;
	}

	choice->is_vague = true;
	return choice->code.file == site->code.file &&
	       unwind_file__function(site->code.file, site->code.addr, &start, &end) &&
	       choice->code.addr - start < end - start;
}
