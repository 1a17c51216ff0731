/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_TESTS_UNWIND_PROGRAM_H
#define __PERF_TESTS_UNWIND_PROGRAM_H

/* An x86-64 program and a stack that are made up in memory, for the unwinder's tests. */

#include <gelf.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/unaligned.h>
#include <linux/zalloc.h>

#include "debug.h"
#include "tests.h"
#include "unwind/x86/x86.h"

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
	struct unwind_chain	chain;
	struct unwind_cursor	c;
	/* The functions, and the addresses that their calls return to. */
	u64			leaf, middle, start, after_leaf, after_middle;
};

static inline struct unwind_value read_stack(struct unwind_task *task, u64 addr, unsigned int size)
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

static inline bool find_code(struct unwind_task *task, u64 ip, struct unwind_code *code)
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

static inline unsigned int runtimes(struct unwind_task *task)
{
	return container_of(task, struct program, task)->stack[STACK_WORDS - 1];
}

static inline void put32(struct program *p, u64 at, u32 val)
{
	put_unaligned_le32(val, p->image + at);
}

/* Add a function, with an FDE unless @cfi is NULL. Return its run-time address. */
static inline u64 __function(struct program *p, bool signal, struct array code, struct array cfi)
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
static inline u64 aim(struct program *p, u64 behind, u64 target)
{
	put32(p, behind - BIAS - 4, target - behind);
	return behind;
}

/* sub $8, %rsp; call @target; add $8, %rsp; ret */
static inline u64 caller_of(struct program *p, u64 target)
{
	u64 addr = function(p, BYTES("\x48\x83\xec\x08\xe8....\x48\x83\xc4\x08\xc3"),
			    BYTES("\x44\x0e\x10\x49\x0e\x08"));

	aim(p, addr + 9, target);
	return addr;
}

static inline void program__init(struct program *p)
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

static inline void program__exit(struct program *p)
{
	if (p->file)
		unwind_file__exit(p->file);
	zfree(&p->file);
	zfree(&p->copy);
}

/* Read the image as it is now, and start a cursor with SP at the bottom of the stack. */
static inline struct unwind_cursor *load(struct program *p)
{
	program__exit(p);
	p->copy = memdup(p->image, END);
	p->file = zalloc(sizeof(*p->file));
	if (!p->copy || !p->file)
		abort();
	unwind_file__init(p->file, elf_memory(p->copy, END), unwind_x86__arch);
	p->file->plt[0] = (struct unwind_segment){ .addr = PLT, .offset = PLT, .size = HDR - PLT };

	p->chain = (struct unwind_chain){ .frames = p->frames, .max = MAX_FRAMES };
	unwind_cursor__init(&p->c, unwind_x86__arch(EM_X86_64), &p->task, &p->chain);
	p->c.dump = STACK;
	p->c.regs[X86_DWARF_SP] = unwind_known(STACK);
	return &p->c;
}

static inline void set_stack(struct program *p, struct array words)
{
	memset(p->stack, 0, sizeof(p->stack));
	memcpy(p->stack, words.data, words.size);
}

/* Callers are given by their return addresses. */
static inline bool has_chain(struct program *p, enum unwind_end end, struct array words)
{
	const u64 *pcs = words.data;
	bool same = p->chain.end == end && p->chain.nr * sizeof(*pcs) == words.size;

	for (int i = 0; i < p->chain.nr; i++) {
		pr_debug2("frame %d: %#lx\n", i, (unsigned long)p->frames[i].ip);
		same = same && p->frames[i].ip + p->frames[i].is_call == pcs[i];
	}
	if (!same)
		pr_debug("%d frames, end %d\n", p->chain.nr, p->chain.end);
	return same;
}

#define EXPECT(p, end, ...) \
	TEST_ASSERT_VAL("wrong chain", has_chain(p, UNWIND_END_##end, WORDS(__VA_ARGS__)))

static inline int run(int (*check)(struct program *p))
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

void program__add_core(struct program *p);
void program__add_runtimes(struct program *p);

#endif /* __PERF_TESTS_UNWIND_PROGRAM_H */
