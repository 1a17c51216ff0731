// SPDX-License-Identifier: GPL-2.0
/* Find the calls that can lead to a function, for when its return address is lost. */
#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include <linux/hash.h>
#include <linux/kernel.h>
#include <linux/unaligned.h>
#include <linux/zalloc.h>

#include "file.h"
#include "x86.h"

#define MAX_TARGETS		32
/* Larger functions are not searched for indirect calls. */
#define MAX_FUNCTION_SIZE	8192

enum reference_kind { REF_CALL, REF_JUMP, REF_ADDRESS };

/* An instruction that names @target, or the GOT slot there. @site is its last byte. */
struct reference {
	u32	target;
	u32	site;
	u32	next;
	u8	kind;
};

/*
 * The code is searched for opcodes, not decoded, which is many times faster. A
 * match by chance has to name the very start of a function to do any harm.
 */
struct unwind_x86_index {
	/* The first is not used, so that 0 can end a list. */
	struct reference	*refs;
	u32			nr;
	u32			*buckets;
	unsigned int		bits;
	bool			has_addresses;
	bool			failed;
};

void unwind_x86_index__delete(struct unwind_x86_index *index)
{
	if (index) {
		free(index->refs);
		free(index->buckets);
	}
	free(index);
}

static bool is_code(const struct unwind_file *file, u64 addr)
{
	const struct unwind_segment *segment = unwind_file__segment(file, addr);

	return segment && (segment->flags & PF_X);
}

static void add(struct unwind_x86_index *index, enum reference_kind kind, u64 site, u64 target)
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
	index->refs[index->nr] = (struct reference){ target, site, *bucket, kind };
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

		if (opcode == 0xff ? p[1] != 0x15 && p[1] != 0x25 :
				     (opcode == 0x0f && p[1] >> 4 != 8) || !is_code(file, target))
			continue;

		add(file->index, is_call ? REF_CALL : REF_JUMP, next - 1, target);
	}
}

static struct unwind_x86_index *find_index(struct unwind_file *file)
{
	struct unwind_x86_index *index = file->index;

	if (!index) {
		index = zalloc(sizeof(*index));
		if (!index)
			return NULL;

		file->index = index;
		index->nr = 1;
		for (index->bits = 8; index->bits < 20 && file->size >> index->bits > 256;)
			index->bits++;
		index->buckets = calloc(1 << index->bits, sizeof(*index->buckets));
		index->failed = !index->buckets;

		for (size_t i = 0; i < file->nr_segments && !index->failed; i++) {
			const struct unwind_segment *segment = &file->segments[i];
			const u8 *code;

			code = unwind_file__at_offset(file, segment->offset, segment->size);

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
	return index->failed ? NULL : index;
}

/* Where is the 32-bit immediate of the mov or push at @code? 0 if it is neither. */
static int immediate_offset(const u8 *code)
{
	int mod = code[1] >> 6, base = code[1] & 7, offset = 2;

	if ((code[0] & 0xf8) == 0xb8 || code[0] == 0x68)
		return 1;
	if (code[0] != 0xc7 || (code[1] & 0x38))
		return 0;
	if (mod == 3)
		return offset;
	if (base == 4)
		base = code[offset++] & 7;
	return offset + (mod == 1 ? 1 : mod == 2 || base == 5 ? 4 : 0);
}

/* Index what may be the address of a function: in data, a lea, a mov or a push. */
static void add_addresses(struct unwind_file *file, const struct unwind_segment *segment)
{
	const u8 *data = unwind_file__at_offset(file, segment->offset, segment->size);

	for (u64 i = 0; data && i + 6 <= segment->size; i++) {
		u64 target, start, end;

		if (!(segment->flags & PF_X)) {
			if ((segment->addr + i) % file->arch->word_size)
				continue;
			target = get_unaligned_le32(data + i);
		} else if (data[i] == 0x8d && (data[i + 1] & 0xc7) == 0x05) {
			target = segment->addr + i + 6 + (s32)get_unaligned_le32(data + i + 2);
		} else if (immediate_offset(data + i) &&
			   i + immediate_offset(data + i) + 4 <= segment->size) {
			target = get_unaligned_le32(data + i + immediate_offset(data + i));
		} else {
			continue;
		}

		if (is_code(file, target) && unwind_file__function(file, target, &start, &end) &&
		    start == target)
			add(file->index, REF_ADDRESS, 0, target);
	}
}

/* Can the function at @code be called by pointer, or from another file? */
bool unwind_x86__escapes(const struct unwind_code *code)
{
	struct unwind_x86_index *index = code->file ? find_index(code->file) : NULL;
	u64 start, end;

	if (!index || !unwind_file__function(code->file, code->addr, &start, &end))
		return true;

	/* An exported function has its address in .dynsym, which is loaded too. */
	for (size_t i = 0; !index->has_addresses && i < code->file->nr_segments; i++)
		add_addresses(code->file, &code->file->segments[i]);
	index->has_addresses = true;

	for (u32 i = index->buckets[hash_32(start, index->bits)]; i; i = index->refs[i].next) {
		if (index->refs[i].target == (u32)start && index->refs[i].kind == REF_ADDRESS)
			return true;
	}
	return index->failed;
}

#define MAX_PROLOGUE	1024

/* Does some direct call lead to code that runs straight on to @addr? This needs no CFI. */
bool unwind_x86__is_called(struct unwind_file *file, u64 addr)
{
	struct unwind_x86_index *index = find_index(file);

	for (u64 start = addr; index && addr - start < MAX_PROLOGUE; start--) {
		u32 i = index->buckets[hash_32(start, index->bits)];
		struct x86_insn insn;
		u64 at = start;

		while (i && (index->refs[i].target != (u32)start ||
			     index->refs[i].kind != REF_CALL))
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

static bool has_frame(const struct unwind_frame *list, int nr, const struct unwind_frame *frame)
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

	if (has_frame(targets->list, targets->nr, &target))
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
	struct unwind_x86_index *index = find_index(file);
	u32 i = index ? index->buckets[hash_32(target->code.addr, index->bits)] : 0;

	for (; i && !callers->too_many; i = index->refs[i].next) {
		const struct reference *ref = &index->refs[i];
		u64 site = target->code.addr + (s32)(ref->site - ref->target);
		u64 start, end;

		if (ref->target != (u32)target->code.addr || ref->kind == REF_ADDRESS)
			continue;

		if (ref->kind == REF_CALL)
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
	size_t nr_exports, nr_imports;

	unwind_file__read_symbols(target->code.file);
	export = unwind_symbols__at(&target->code.file->exports, target->code.addr, &nr_exports);

	for (; nr_exports--; export++) {
		unwind_file__read_symbols(importer->code.file);
		import = unwind_symbols__named(&importer->code.file->imports, export->name,
					       &nr_imports);
		for (; nr_imports--; import++)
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

	unwind_file__read_symbols(file);
	unwind_file__read_symbols(provider);
	symbol = unwind_symbols__at(&file->imports, unwind_x86__stub_slot(file, addr), &nr);
	if (!symbol)
		return file == provider;

	symbol = unwind_symbols__named(&provider->exports, symbol->name, &nr);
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

		if (insn.flow != X86_FLOW_CALL || has_frame(callers->sites, callers->nr, &site))
			continue;

		if (!insn.target || has_frame(targets->list, targets->nr, &target) ||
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
	callers->nr_direct = 0;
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
	callers->nr_direct = callers->nr;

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
