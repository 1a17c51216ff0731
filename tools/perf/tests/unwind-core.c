// SPDX-License-Identifier: GPL-2.0
/* The unwinder's core, on an x86-64 program and a stack that are made up in memory. */
#include <dwarf.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/unaligned.h>
#include <linux/zalloc.h>

#include "debug.h"
#include "evsel.h"
#include "sample.h"
#include "tests.h"
#include "unwind/cfi.h"
#include "unwind/file.h"
#include "unwind/go.h"
#include "unwind/notes.h"
#include "unwind/precise.h"
#include "unwind/x86.h"

/* Offsets in the file, which are its link-time addresses too. */
enum { TEXT = 0x100, PLT = 0x380, HDR = 0x400, EH_FRAME = 0x500, DATA = 0x900, END = 0xc00 };
/* Run-time addresses. */
enum { BIAS = 0x400000, GENERATED = 0x500000, STACK = 0x700000 };

#define STACK_WORDS	32
#define MAX_FRAMES	16

/* Bytes, or words. */
struct array {
	const void	*data;
	size_t		size;
};

#define ARRAY(data, size)	((struct array){ data, size })
#define BYTES(...)		ARRAY(__VA_ARGS__, sizeof(__VA_ARGS__) - 1)
#define WORD_LIST(...)		((const u64[]){ __VA_ARGS__ })
#define WORDS(...)		ARRAY(WORD_LIST(__VA_ARGS__), sizeof(WORD_LIST(__VA_ARGS__)))
#define NO_CFI			ARRAY(NULL, 0)

struct program {
	struct unwind_task	task;
	u8			image[END];
	u64			text_end, eh_frame_end;
	u32			nr_fdes;
	/* The file has its own copy of the image, of just that size. */
	struct unwind_file	*file;
	char			*copy;
	u64			stack[STACK_WORDS];
	struct unwind_frame	frames[MAX_FRAMES];
	struct unwind_trace	trace;
	struct unwind_cursor	c;
	/* The functions, and the addresses that their calls return to. */
	u64			leaf, middle, start, after_leaf, after_middle;
};

static struct unwind_value read_stack(struct unwind_task *task, u64 addr, unsigned int size)
{
	struct program *p = container_of(task, struct program, task);
	struct unwind_value v = { .val = addr, .why = UNWIND_END_ABOVE_DUMP };

	if (addr < STACK) {
		v.why = UNWIND_END_BELOW_DUMP;
	} else if (addr - STACK <= sizeof(p->stack) - size) {
		v = unwind_known(0);
		memcpy(&v.val, (u8 *)p->stack + (addr - STACK), size);
	}
	return v;
}

static bool find_code(struct unwind_task *task, u64 ip, struct unwind_code *code)
{
	struct program *p = container_of(task, struct program, task);

	*code = (struct unwind_code){ .generated = ip - GENERATED < END };
	if (ip >= BIAS + TEXT && ip < BIAS + HDR) {
		code->file = p->file->e_machine == p->c.arch->e_machine ? p->file : NULL;
		code->addr = ip - BIAS;
		return true;
	}
	return code->generated;
}

static unsigned int runtimes(struct unwind_task *task)
{
	return container_of(task, struct program, task)->stack[STACK_WORDS - 1];
}

static void put32(struct program *p, u64 at, u32 val)
{
	put_unaligned_le32(val, p->image + at);
}

/* Add a function, with an FDE unless @cfi is NULL. Return its run-time address. */
static u64 __function(struct program *p, bool signal, struct array code, struct array cfi)
{
	/* The CFA is %rsp + 8, and the return address is below it. */
	static const char cies[2][20] = {
		"\0\0\0\0\1zR\0\1\x78\x10\1\x1b\x0c\x07\x08\x90\1",
		"\0\0\0\0\1zRS\0\1\x78\x10\1\x1b\x0c\x07\x08\x90\1",
	};
	u64 addr = p->text_end, cie = p->eh_frame_end, fde = cie + 4 + sizeof(cies[0]);
	u32 length = round_up(13 + cfi.size, 4);

	memcpy(p->image + addr, code.data, code.size);
	p->text_end = round_up(addr + code.size + 1, 16);
	if (!cfi.data)
		return BIAS + addr;

	put32(p, cie, sizeof(cies[0]));
	memcpy(p->image + cie + 4, cies[signal], sizeof(cies[0]));
	put32(p, fde, length);
	put32(p, fde + 4, fde + 4 - cie);
	put32(p, fde + 8, addr - (fde + 8));
	put32(p, fde + 12, code.size);
	memcpy(p->image + fde + 17, cfi.data, cfi.size);
	p->eh_frame_end = fde + 4 + length;

	put32(p, HDR + 12 + 8 * p->nr_fdes, addr - HDR);
	put32(p, HDR + 16 + 8 * p->nr_fdes, fde - HDR);
	put32(p, HDR + 8, ++p->nr_fdes);
	return BIAS + addr;
}

#define function(p, ...)	__function(p, /*signal=*/false, __VA_ARGS__)

/* Make the call or jump that ends at @behind go to @target. */
static u64 aim(struct program *p, u64 behind, u64 target)
{
	put32(p, behind - BIAS - 4, target - behind);
	return behind;
}

/* sub $8, %rsp; call @target; add $8, %rsp; ret */
static u64 caller_of(struct program *p, u64 target)
{
	u64 addr = function(p, BYTES("\x48\x83\xec\x08\xe8....\x48\x83\xc4\x08\xc3"),
			    BYTES("\x44\x0e\x10\x49\x0e\x08"));

	aim(p, addr + 9, target);
	return addr;
}

static void program__init(struct program *p)
{
	Elf64_Ehdr ehdr = {
		.e_ident = { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_DYN, .e_machine = EM_X86_64, .e_version = EV_CURRENT,
		.e_phoff = sizeof(ehdr), .e_phentsize = sizeof(Elf64_Phdr), .e_phnum = 3,
	};
	const Elf64_Phdr phdrs[] = {
		{ PT_LOAD, PF_R | PF_X, 0, 0, 0, DATA, DATA, 1 },
		{ PT_LOAD, PF_R | PF_W, DATA, DATA, DATA, END - DATA, END - DATA, 1 },
		{ PT_GNU_EH_FRAME, PF_R, HDR, HDR, HDR, EH_FRAME - HDR, EH_FRAME - HDR, 1 },
	};

	*p = (struct program){ .text_end = TEXT + 16, .eh_frame_end = EH_FRAME };
	p->task.read_stack = read_stack;
	p->task.find_code = find_code;
	p->task.runtimes = runtimes;
	memcpy(p->image, &ehdr, sizeof(ehdr));
	memcpy(p->image + sizeof(ehdr), phdrs, sizeof(phdrs));
	memset(p->image + TEXT, 0xcc, HDR - TEXT);
	put32(p, HDR, 0x3b031b01);
	put32(p, HDR + 4, EH_FRAME - (HDR + 4));

	/* push %rbx; nop; pop %rbx; ret */
	p->leaf = function(p, BYTES("\x53\x90\x5b\xc3"), BYTES("\x41\x0e\x10\x83\x02\x42\x0e\x08"));
	p->middle = caller_of(p, p->leaf);
	p->after_leaf = p->middle + 9;
	/* call middle; hlt. The return address is undefined. */
	p->start = function(p, BYTES("\xe8....\xf4"), BYTES("\x07\x10"));
	p->after_middle = aim(p, p->start + 5, p->middle);
}

static void program__exit(struct program *p)
{
	unwind_file__delete(p->file);
	p->file = NULL;
	zfree(&p->copy);
}

/* Read the image as it is now, and start a cursor with SP at the bottom of the stack. */
static struct unwind_cursor *load(struct program *p)
{
	program__exit(p);
	p->copy = memdup(p->image, END);
	p->file = zalloc(sizeof(*p->file));
	if (!p->copy || !p->file)
		abort();
	unwind_file__init(p->file, elf_memory(p->copy, END));
	p->file->plt[0] = (struct unwind_segment){ .addr = PLT, .offset = PLT, .size = HDR - PLT };

	p->trace = (struct unwind_trace){ .frames = p->frames, .max = MAX_FRAMES };
	unwind_cursor__init(&p->c, &unwind_arch_x86_64, &p->task, &p->trace);
	p->c.dump = STACK;
	p->c.regs[X86_DWARF_SP] = unwind_known(STACK);
	return &p->c;
}

static void set_stack(struct program *p, struct array words)
{
	memset(p->stack, 0, sizeof(p->stack));
	memcpy(p->stack, words.data, words.size);
}

/* Callers are given by their return addresses. */
static bool has_chain(struct program *p, enum unwind_end end, struct array words)
{
	const u64 *pcs = words.data;
	bool same = p->trace.end == end && p->trace.nr * sizeof(*pcs) == words.size;

	for (int i = 0; i < p->trace.nr; i++) {
		pr_debug2("frame %d: %#lx\n", i, (unsigned long)p->frames[i].ip);
		same = same && p->frames[i].ip + p->frames[i].is_call == pcs[i];
	}
	if (!same)
		pr_debug("%d frames, end %d\n", p->trace.nr, p->trace.end);
	return same;
}

#define EXPECT(p, end, ...) \
	TEST_ASSERT_VAL("wrong chain", has_chain(p, UNWIND_END_##end, WORDS(__VA_ARGS__)))

static int check_cfi(struct program *p)
{
	set_stack(p, WORDS(0x1234, p->after_leaf, 0, p->after_middle));
	unwind_cursor__walk(load(p), p->leaf + 1);
	EXPECT(p, ROOT, p->leaf + 1, p->after_leaf, p->after_middle);
	TEST_ASSERT_VAL("%rbx is restored", p->c.regs[3].known && p->c.regs[3].val == 0x1234);
	TEST_ASSERT_EQUAL("guesses", p->trace.nr_guessed, 0);
	return TEST_OK;
}

static int check_ends(struct program *p)
{
	/* The CFA is %r12 + 8. */
	u64 by_r12 = function(p, BYTES("\x90"), BYTES("\x0c\x0c\x08"));
	u64 bare = function(p, BYTES("\xeb\xfe"), NO_CFI);

	set_stack(p, WORDS(p->after_leaf, 0, 0x1234));
	unwind_cursor__walk(load(p), p->leaf);
	EXPECT(p, BAD_ADDRESS, p->leaf, p->after_leaf);

	load(p)->trace->max = 1;
	unwind_cursor__walk(&p->c, p->leaf);
	EXPECT(p, MAX_STACK, p->leaf);

	load(p)->regs[X86_DWARF_SP].val += sizeof(p->stack);
	unwind_cursor__walk(&p->c, p->leaf);
	EXPECT(p, ABOVE_DUMP, p->leaf);
	TEST_ASSERT_VAL("the address", p->trace.missed == STACK + sizeof(p->stack));

	load(p)->regs[12] = unwind_known(STACK - 8);
	unwind_cursor__walk(&p->c, by_r12);
	EXPECT(p, BELOW_DUMP, by_r12);

	unwind_cursor__walk(load(p), by_r12);
	EXPECT(p, NO_REGISTER, by_r12);
	unwind_cursor__walk(load(p), bare);
	EXPECT(p, NO_CFI, bare);
	unwind_cursor__walk(load(p), GENERATED);
	EXPECT(p, NO_FILE, GENERATED);
	return TEST_OK;
}

static int check_frame_pointer(struct program *p)
{
	u64 bare = function(p, BYTES("\xeb\xfe"), NO_CFI), caller = caller_of(p, bare);

	aim(p, p->after_middle, caller);
	set_stack(p, WORDS(0, 0, 0, caller + 9, 0, p->after_middle));
	load(p)->regs[X86_DWARF_BP] = unwind_known(STACK + 16);
	unwind_cursor__walk(&p->c, bare);
	EXPECT(p, ROOT, bare, caller + 9, p->after_middle);
	TEST_ASSERT_EQUAL("guesses", p->trace.nr_guessed, 2);

	/* The stack grows one way. */
	load(p)->regs[X86_DWARF_BP] = unwind_known(STACK + 16);
	p->c.regs[X86_DWARF_SP] = unwind_known(STACK + 32);
	unwind_cursor__walk(&p->c, bare);
	EXPECT(p, NO_CFI, bare);

	/* The address follows no call, and then a call of something else. */
	for (int i = 0; i < 2; i++) {
		set_stack(p, WORDS(0, i ? p->after_leaf : caller + 13, 0, p->after_middle));
		load(p)->regs[X86_DWARF_BP] = unwind_known(STACK);
		unwind_cursor__walk(&p->c, bare);
		EXPECT(p, NO_CFI, bare);
	}
	return TEST_OK;
}

static int check_signal(struct program *p)
{
	/* The CFA is %rsp + 16. The interrupted IP is at the start of its function. */
	u64 trampoline = __function(p, /*signal=*/true, BYTES("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"),
				    BYTES("\x0e\x10"));

	set_stack(p, WORDS(trampoline, 0, p->middle, p->after_middle));
	unwind_cursor__walk(load(p), p->leaf);
	EXPECT(p, ROOT, p->leaf, trampoline, p->middle, p->after_middle);
	TEST_ASSERT_VAL("no call", !p->frames[1].is_call && !p->frames[2].is_call);

	set_stack(p, WORDS(0, p->middle, p->after_middle));
	unwind_cursor__walk(load(p), trampoline + 9);
	EXPECT(p, ROOT, trampoline + 9, p->middle, p->after_middle);
	return TEST_OK;
}

static int check_stub(struct program *p)
{
	/* push GOT+8; jmp *GOT+16; nop. Then jmp *slot; push $0; jmp to the first. */
	static const char plt[] = "\xff\x35....\xff\x25....\x0f\x1f\x40\0"
				  "\xff\x25....\x68\0\0\0\0\xe9\xe0\xff\xff\xff";
	static const struct { int offset, depth; } stops[] = {
		{ 16, 0 }, { 22, 0 }, { 27, 1 }, { 0, 1 }, { 6, 2 },
	};

	memcpy(p->image + PLT, plt, sizeof(plt));
	for (size_t i = 0; i < ARRAY_SIZE(stops); i++) {
		set_stack(p, WORDS(0));
		p->stack[stops[i].depth] = p->after_middle;
		unwind_cursor__walk(load(p), BIAS + PLT + stops[i].offset);
		EXPECT(p, ROOT, BIAS + PLT + stops[i].offset, p->after_middle);
	}
	return TEST_OK;
}

static int check_expressions(struct program *p)
{
	static const struct {
		u8	ops[12];
		bool	known;
		s64	val;
	} cases[] = {
		{ { DW_OP_lit7, DW_OP_lit2, DW_OP_minus }, true, 5 },
		{ { DW_OP_lit7, DW_OP_neg, DW_OP_lit2, DW_OP_div }, true, -3 },
		{ { DW_OP_lit8, DW_OP_neg, DW_OP_lit1, DW_OP_shra }, true, -4 },
		{ { DW_OP_lit1, DW_OP_const1u, 200, DW_OP_shl }, true, 0 },
		{ { DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot, DW_OP_minus }, true, -1 },
		{ { DW_OP_lit1, DW_OP_lit2, DW_OP_over }, true, 1 },
		{ { DW_OP_lit1, DW_OP_neg, DW_OP_lit0, DW_OP_lt }, true, 1 },
		{ { DW_OP_lit4, DW_OP_lit1, DW_OP_bra, 1, 0, DW_OP_lit9 }, true, 4 },
		{ { DW_OP_breg7, 8, DW_OP_deref }, true, 0x1122 },
		{ { DW_OP_breg7, 8, DW_OP_deref_size, 1 }, true, 0x22 },
		{ { DW_OP_breg7, 8, DW_OP_deref_size, 3 }, false, 0 },
		{ { DW_OP_lit1, DW_OP_lit0, DW_OP_mod }, false, 0 },
		{ { DW_OP_lit1, DW_OP_plus }, false, 0 },
		{ { DW_OP_skip, 0xfd, 0xff }, false, 0 },
		{ { DW_OP_lit1, DW_OP_skip, 0xfc, 0xff }, false, 0 },
	};

	set_stack(p, WORDS(0, 0x1122));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char cfi[2 + sizeof(cases[i].ops)] = { DW_CFA_def_cfa_expression, sizeof(cfi) - 2 };
		size_t size = sizeof(cases[i].ops);
		struct unwind_value v = {};
		const struct cfi_row *row;
		struct unwind_code code;

		/* An operand may be 0, but none of these ends with that. */
		while (!cases[i].ops[size - 1])
			size--;
		memset(cfi + 2, DW_OP_nop, sizeof(cfi) - 2);
		memcpy(cfi + 2, cases[i].ops, size);

		code.addr = function(p, BYTES("\x90"), ARRAY(cfi, sizeof(cfi))) - BIAS;
		load(p);
		code.file = p->file;
		row = unwind_code__row(&code);
		if (row)
			v = cfi_rule__eval(&row->cfa, row, &p->c);

		pr_debug("expression %zu\n", i);
		TEST_ASSERT_EQUAL("known", v.known, cases[i].known);
		TEST_ASSERT_VAL("value", !v.known || v.val == (u64)cases[i].val);
	}
	return TEST_OK;
}

static enum unwind_link link_of(struct program *p, u64 return_address, u64 callee)
{
	struct unwind_code from, to;

	load(p);
	find_code(&p->task, return_address - 1, &from);
	find_code(&p->task, callee, &to);
	return unwind_x86__link(&from, &to);
}

static int check_links(struct program *p)
{
	u64 jump = function(p, BYTES("\xe9...."), BYTES("")), via_jump = caller_of(p, jump);
	u64 by_pointer = function(p, BYTES("\xff\xd0\xc3"), BYTES(""));

	aim(p, jump + 5, p->leaf);
	TEST_ASSERT_EQUAL("call", link_of(p, p->after_leaf, p->leaf + 2), UNWIND_LINK_YES);
	TEST_ASSERT_EQUAL("other call", link_of(p, p->after_middle, p->leaf), UNWIND_LINK_NO);
	TEST_ASSERT_EQUAL("no call", link_of(p, p->middle + 13, p->leaf), UNWIND_LINK_NO);
	TEST_ASSERT_EQUAL("tail call", link_of(p, via_jump + 9, p->leaf), UNWIND_LINK_YES);
	TEST_ASSERT_EQUAL("other tail call", link_of(p, via_jump + 9, p->middle), UNWIND_LINK_NO);
	TEST_ASSERT_EQUAL("pointer", link_of(p, by_pointer + 2, p->leaf), UNWIND_LINK_MAYBE);
	return TEST_OK;
}

/* Unwind a sample from an unfixed kernel. The stack is as of after the instruction. */
static unsigned int repair(struct program *p, u64 sampled, u64 interrupted, u32 late_ones)
{
	struct unwind_skid skid = { .far = late_ones };
	struct unwind_instants at = {
		.sampled = sampled, .interrupted = interrupted, .exact = true, .stale = true,
		.can_judge_skid = interrupted, .skid = &skid,
	};

	return unwind_x86__walk_precise(load(p), &at);
}

static int check_repair(struct program *p)
{
	const int mended = UNWIND_REPAIRED | UNWIND_AT_SAMPLE;

	set_stack(p, WORDS(0, p->after_leaf, 0, p->after_middle));
	TEST_ASSERT_EQUAL("push", (int)repair(p, p->leaf, 0, 0), mended);
	EXPECT(p, ROOT, p->leaf, p->after_leaf, p->after_middle);
	TEST_ASSERT_EQUAL("nop", (int)repair(p, p->leaf + 1, 0, 0), UNWIND_AT_SAMPLE);
	EXPECT(p, ROOT, p->leaf + 1, p->after_leaf, p->after_middle);

	set_stack(p, WORDS(p->after_leaf, 0, p->after_middle));
	TEST_ASSERT_EQUAL("call", (int)repair(p, p->middle + 4, 0, 0), mended);
	EXPECT(p, ROOT, p->middle + 4, p->after_middle);

	set_stack(p, WORDS(0, p->after_middle));
	TEST_ASSERT_EQUAL("return", (int)repair(p, p->leaf + 3, p->after_leaf, 0), mended);
	EXPECT(p, ROOT, p->leaf + 3, p->after_leaf, p->after_middle);

	/* This stack is of a later instant, and would give a chain that skips a frame. */
	repair(p, p->leaf + 1, 0, 0);
	EXPECT(p, STALE, p->leaf + 1);
	return TEST_OK;
}

static int check_lost_return(struct program *p)
{
	u64 other = caller_of(p, p->leaf);
	u64 by_pointer = function(p, BYTES("\xff\xd0\xf4"), BYTES("\x07\x10"));
	u64 outer = caller_of(p, other);

	set_stack(p, WORDS(0, p->after_middle));
	repair(p, p->leaf + 3, 0, 0);
	EXPECT(p, ROOT, p->leaf + 3, p->after_leaf, p->after_middle);

	/* Only one of the two callers has its address in a pointer, and then both. */
	set_stack(p, WORDS(0, by_pointer + 2));
	put32(p, DATA, other - BIAS);
	repair(p, p->leaf + 3, 0, 0);
	EXPECT(p, ROOT, p->leaf + 3, other + 9, by_pointer + 2);
	put32(p, DATA + 8, p->middle - BIAS);
	repair(p, p->leaf + 3, 0, 0);
	EXPECT(p, STALE, p->leaf + 3);

	/* After a long skid, the return address may be that of a later call. */
	aim(p, p->after_middle, outer);
	set_stack(p, WORDS(0, other + 9, 0, outer + 9, 0, p->after_middle));
	repair(p, p->leaf + 1, p->start, /*late_ones=*/0);
	EXPECT(p, ROOT, p->leaf + 1, other + 9, outer + 9, p->after_middle);
	repair(p, p->leaf + 1, p->start, /*late_ones=*/100);
	EXPECT(p, STALE, p->leaf + 1);
	return TEST_OK;
}

static int check_scan(struct program *p)
{
	/* push %rbx; sub $16, %rsp; je 1f; call abort; 1: add $16, %rsp; pop %rbx; ret */
	u64 bare = function(p, BYTES("\x53\x48\x83\xec\x10\x74\x05\xe8\0\0\0\1"
				     "\x48\x83\xc4\x10\x5b\xc3"), NO_CFI);
	/* push %rax; call abort. Some other function follows. */
	u64 dying = function(p, BYTES("\x50\xe8\0\0\0\1\xc3"), NO_CFI);
	static const struct { int offset, depth; } stops[] = {
		{ 0, 0 }, { 1, 1 }, { 5, 3 }, { 12, 3 }, { 16, 1 }, { 17, 0 },
	};

	aim(p, p->after_middle, bare);
	for (size_t i = 0; i < ARRAY_SIZE(stops); i++) {
		set_stack(p, WORDS(0));
		p->stack[stops[i].depth] = p->after_middle;
		unwind_cursor__walk(load(p), bare + stops[i].offset);
		EXPECT(p, ROOT, bare + stops[i].offset, p->after_middle);
	}

	set_stack(p, WORDS(p->after_middle));
	unwind_cursor__walk(load(p), dying + 1);
	EXPECT(p, NO_CFI, dying + 1);
	return TEST_OK;
}

/* Describe a root and a function with a frame of 16 bytes, as Go 1.20 does. */
static u64 add_go(struct program *p)
{
	enum { MODULE = DATA, HEADER = DATA + 0x100, FUNCTIONS = 0x60, ROOT = 0x20, OTHER = 0x50 };
	u64 text = function(p, BYTES("\x90\x90\x90\x90\x90\x90\x90\x90"), NO_CFI);

	put32(p, MODULE, HEADER);
	put32(p, MODULE + 8, HEADER + 0x48);
	put32(p, MODULE + 22 * 8, text - BIAS);
	put32(p, HEADER, 0xfffffff1);
	put32(p, HEADER + 8, 2);
	put32(p, HEADER + 4 * 8, 0x48);
	put32(p, HEADER + 7 * 8, 0x50);
	put32(p, HEADER + 8 * 8, FUNCTIONS);
	/* From -1 to 0 for one byte, and to 16 for three. */
	memcpy(p->image + HEADER + 0x51, "\x02\x01\x20\x03", 4);
	put32(p, HEADER + FUNCTIONS + 4, ROOT);
	put32(p, HEADER + FUNCTIONS + 8, 4);
	put32(p, HEADER + FUNCTIONS + 12, OTHER);
	put32(p, HEADER + FUNCTIONS + 16, 8);
	p->image[HEADER + FUNCTIONS + ROOT + 41] = 1;
	put32(p, HEADER + FUNCTIONS + OTHER + 16, 1);
	return text;
}

static int check_go(struct program *p)
{
	u64 text = add_go(p);

	set_stack(p, WORDS(text + 7, 0, 0, text + 1));
	load(p);
	p->file->go = unwind_go__new(p->file);
	unwind_cursor__walk(&p->c, text + 4);
	EXPECT(p, ROOT, text + 4, text + 7, text + 1);
	return TEST_OK;
}

#define FUZZ_ROUNDS	4000
#define FUZZ_WALKS	8

static u64 fuzz_word(struct program *p, unsigned short *seed)
{
	switch (nrand48(seed) % 8) {
	case 0:
		return (u64)jrand48(seed) << 32 ^ jrand48(seed);
	case 1:
		return GENERATED + nrand48(seed) % 8;
	case 2:
	case 3:
		return STACK + nrand48(seed) % (STACK_WORDS + 2) * 8 - 8;
	case 4:
		return nrand48(seed) % 2 ? p->after_leaf : p->after_middle;
	case 5:
		return BIAS + PLT + nrand48(seed) % 32;
	default:
		return BIAS + TEXT + nrand48(seed) % (p->text_end - TEXT);
	}
}

/* Returns the end of the chain, or -1 if the chain is impossible. */
static int fuzz_walk(struct program *p, unsigned short *seed)
{
	const struct unwind_arch *arch = p->file->arch ?: &unwind_arch_x86_64;
	u64 ip = fuzz_word(p, seed);
	struct unwind_code code;
	struct unwind_skid skid = { .far = nrand48(seed) % 4 };
	u32 bits = nrand48(seed);
	struct unwind_instants at = {
		.sampled = ip, .interrupted = bits & 1 ? fuzz_word(p, seed) : 0, .exact = bits & 6,
		.in_kernel = !(bits & 0x38), .stale = bits & 0x40, .regs_are_late = bits & 0x80,
		.can_judge_skid = bits & 0x100, .skid = &skid,
	};

	for (int i = 0; i < STACK_WORDS; i++)
		p->stack[i] = fuzz_word(p, seed);

	p->trace = (struct unwind_trace){ .max = 1 + nrand48(seed) % MAX_FRAMES };
	p->trace.frames = p->frames + MAX_FRAMES - p->trace.max;
	unwind_cursor__init(&p->c, arch, &p->task, &p->trace);
	p->c.dump = STACK;
	for (int reg = 0; reg < UNWIND_NR_REGS; reg++) {
		if (nrand48(seed) % 8)
			p->c.regs[reg] = unwind_known(reg == arch->sp ? STACK : fuzz_word(p, seed));
	}

	if (bits & 0x200)
		unwind_x86__walk_precise(&p->c, &at);
	if (!p->trace.nr)
		unwind_cursor__walk(&p->c, ip);

	for (int i = 1; i < p->trace.nr; i++) {
		if (!find_code(&p->task, p->trace.frames[i].ip, &code))
			return -1;
	}
	if (p->trace.nr > p->trace.max || p->trace.nr_guessed > p->trace.nr)
		return -1;
	return p->trace.end;
}

/* The notes are behind the last field, or in the raw data. */
static bool fuzz_notes(unsigned short *seed)
{
	struct evsel evsel = { .core.attr.sample_stack_user = 8 };
	struct perf_sample sample = { .evsel = &evsel };
	size_t nr = nrand48(seed) % 8;
	u64 *words = calloc(nr + 1, sizeof(*words)), *end = words + 1 + nr;
	bool in_raw = nrand48(seed) % 2, inside;

	if (!words)
		return false;

	for (size_t i = 1; i <= nr; i++)
		words[i] = unwind_note__header(nrand48(seed) % 5, nrand48(seed) % 4);
	if (in_raw) {
		end[-1] = unwind_note__header(UNWIND_NOTE_END, nrand48(seed) % 8);
		sample.raw_data = (u32 *)words + 1;
		sample.raw_size = (char *)end - (char *)sample.raw_data;
	}

	perf_sample__parse_notes(&sample, in_raw ? end : words + 1, end, /*swapped=*/false);
	inside = !sample.unwind.fp_chain || (sample.unwind.fp_chain > words &&
		 sample.unwind.fp_chain + sample.unwind.nr_fp_chain <= end);
	free(words);
	return inside;
}

/* Damage the file, and unwind made-up samples. This is most useful under a sanitizer. */
static int check_fuzz(struct program *p)
{
	static const u8 bytes[] = {
		0x00, 0x0f, 0x10, 0x2f, 0x48, 0x55, 0x5d, 0x74, 0x77, 0x83, 0x89, 0x8b, 0x8d, 0x94,
		0xc3, 0xc4, 0xc9, 0xe5, 0xe8, 0xe9, 0xeb, 0xec, 0xff,
	};
	unsigned short seed[3] = { 1, 2, 3 };
	unsigned int ends = 0;
	u8 clean[END];

	check_stub(p);
	check_signal(p);
	check_expressions(p);
	check_scan(p);
	add_go(p);
	memcpy(clean, p->image, END);

	for (int round = 0; round < FUZZ_ROUNDS; round++) {
		int from = round % 8 ? TEXT : 0;

		memcpy(p->image, clean, END);
		if (round % 16 == 1)
			p->image[offsetof(Elf64_Ehdr, e_machine)] = EM_386;
		for (int i = 1 << round % 9; i; i--)
			p->image[from + nrand48(seed) % (END - from)] = nrand48(seed) % 2 ?
				bytes[nrand48(seed) % sizeof(bytes)] : nrand48(seed);

		load(p);
		p->file->go = round % 2 ? unwind_go__new(p->file) : NULL;
		if (round % 3 == 1) {
			p->file->eh_frame_hdr.size = 0;
			p->file->eh_frame = (struct unwind_segment){
				.addr = EH_FRAME, .offset = EH_FRAME, .size = END - EH_FRAME,
			};
		}
		unwind_file__fdes(p->file);

		for (int i = 0; i < FUZZ_WALKS; i++) {
			int end = fuzz_walk(p, seed);

			TEST_ASSERT_VAL("impossible chain", end >= 0);
			ends |= 1 << end;
		}
		TEST_ASSERT_VAL("notes", fuzz_notes(seed));
	}

	for (int end = 0; end <= UNWIND_END_ABOVE_DUMP; end++)
		TEST_ASSERT_VAL("the samples are too tame", ends & 1 << end);
	return TEST_OK;
}

static int run(int (*check)(struct program *p))
{
	struct program *p;
	int ret;

	/* The image is written in the host's byte order. */
	if (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
		return TEST_SKIP;

	p = malloc(sizeof(*p));
	if (!p)
		return TEST_FAIL;

	program__init(p);
	ret = check(p);
	program__exit(p);
	free(p);
	return ret;
}

#define DEFINE_CASE(name)								\
static int test__##name(struct test_suite *test __maybe_unused, int subtest __maybe_unused) \
{											\
	return run(check_##name);							\
}

DEFINE_CASE(cfi)
DEFINE_CASE(ends)
DEFINE_CASE(frame_pointer)
DEFINE_CASE(signal)
DEFINE_CASE(stub)
DEFINE_CASE(expressions)
DEFINE_CASE(links)
DEFINE_CASE(repair)
DEFINE_CASE(lost_return)
DEFINE_CASE(scan)
DEFINE_CASE(go)
DEFINE_CASE(fuzz)

static struct test_case unwind_core_tests[] = {
	TEST_CASE("Step by CFI", cfi),
	TEST_CASE("Each end of a chain", ends),
	TEST_CASE("Step by the frame pointer", frame_pointer),
	TEST_CASE("Step out of a signal frame", signal),
	TEST_CASE("Step out of a PLT stub", stub),
	TEST_CASE("DWARF expressions", expressions),
	TEST_CASE("Where a call can lead", links),
	TEST_CASE("Undo the sampled instruction", repair),
	TEST_CASE("Find a lost return address", lost_return),
	TEST_CASE("Step by the code itself", scan),
	TEST_CASE("Step by Go's table", go),
	TEST_CASE("Damaged files and samples", fuzz),
	{ .name = NULL, }
};

struct test_suite suite__unwind_core = {
	.desc = "Unwinder core",
	.test_cases = unwind_core_tests,
};
