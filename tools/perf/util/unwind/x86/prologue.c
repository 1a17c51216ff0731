// SPDX-License-Identifier: GPL-2.0
/* Make rules for code that never returns, by following its function from the start. */
#include <string.h>

#include <linux/kernel.h>

#include "unwind/x86/path.h"

#define MAX_INSNS		16384
#define MAX_FUNCTION_SIZE	32768
#define MAX_STARTS		3
#define FUNCTION_ALIGN		16
#define BLOCK_SIZE		256

static bool is_push(const u8 *bytes)
{
	return bytes[0] == 0x53 || bytes[0] == 0x55 ||
	       (bytes[0] == 0x41 && (bytes[1] & ~3) == 0x54);
}

static bool is_sub(const u8 *bytes)
{
	return bytes[0] == 0x48 && (bytes[1] & ~2) == 0x81 && bytes[2] == 0xec;
}

/* Does the code at @addr look like the first that a function does to the stack? */
static bool looks_like_start(const struct unwind_file *file, u64 addr)
{
	u8 copy[12] = {}, *bytes = copy + 1, *next, before;
	u64 size = sizeof(copy);
	const u8 *code = unwind_file__bytes(file, addr - 1, &size);

	if (!code)
		return false;

	memcpy(copy, code, size);
	before = copy[0];
	if (before == 0x41 || (before & ~7) == 0x50)
		return false;

	/* Behind padding, or behind the end of another function. */
	if (!(addr % FUNCTION_ALIGN) && (is_push(bytes) || is_sub(bytes)) &&
	    (before == 0xcc || before == 0x90 || before == 0xc3 || before == 0xf4 || !before))
		return true;

	/* push %rbp; and then mov %rsp, %rbp, or more of the frame */
	if (bytes[0] == 0x55)
		return is_push(bytes + 1) || is_sub(bytes + 1) ||
		       !memcmp(bytes + 1, "\x48\x89\xe5", 3) ||
		       !memcmp(bytes + 1, "\x48\x8b\xec", 3) || !memcmp(bytes + 1, "\x89\xe5", 2);

	/* sub $N, %rsp; mov %rbp, M(%rsp) */
	next = bytes + (bytes[1] == 0x83 ? 4 : 7);
	return is_sub(bytes) && !memcmp(next, "\x48\x89", 2) && (next[2] & 0x3f) == 0x2c;
}

/* Return the last such address before @addr and not before @first, or 0. */
static u64 find_start(const struct unwind_file *file, u64 addr, u64 first)
{
	const u8 *block = NULL;

	while (addr-- > first) {
		u8 byte;

		if (!block || addr % BLOCK_SIZE == BLOCK_SIZE - 1)
			block = unwind_file__at(file, round_down(addr, BLOCK_SIZE),
						addr % BLOCK_SIZE + 1);
		if (!block && !unwind_file__at(file, addr, 1))
			break;

		byte = block ? block[addr % BLOCK_SIZE] : 0x55;
		if ((byte == 0x55 || byte == 0x48 || !(addr % FUNCTION_ALIGN)) &&
		    looks_like_start(file, addr))
			return addr;
	}
	return 0;
}

/* Say where the caller's @reg is, on a path from the start of the function. */
static void add_register(struct unwind_rule *rule, const struct x86_path *p, int reg)
{
	struct x86_value sp = p->regs[X86_SP];

	for (int i = 0; i < p->nr_stores; i++) {
		struct x86_value slot = p->stores[i].slot;

		if (x86_value__is(p->stores[i].value, reg, 0) && slot.kind == X86_SUM &&
		    slot.reg == X86_SP && (sp.reg != X86_SP || slot.offset >= sp.offset)) {
			unwind_rule__load(rule, x86_path__dwarf_reg(p, reg), UNWIND_REG_CFA,
					  slot.offset - p->file->arch->word_size);
			return;
		}
	}
	if (!x86_value__is(p->regs[reg], reg, 0))
		unwind_rule__load(rule, x86_path__dwarf_reg(p, reg), UNWIND_REG_NONE, 0);
}

static const struct unwind_rule *make_rule(const struct unwind_code *code, const struct x86_path *p)
{
	const struct unwind_arch *arch = code->file->arch;
	struct x86_value sp = p->regs[X86_SP];
	struct unwind_rule rule;

	if (sp.kind == X86_SUM && sp.reg == X86_SP && sp.offset <= 0)
		unwind_rule__init(&rule, arch, UNWIND_FROM_PROLOGUE, arch->sp, -sp.offset);
	else if (x86_value__is(p->regs[X86_BP], X86_SP, -arch->word_size))
		unwind_rule__init(&rule, arch, UNWIND_FROM_PROLOGUE, arch->fp, arch->word_size);
	else
		return NULL;

	for (int reg = 0; reg < X86_NR_REGS; reg++) {
		if (x86_path__is_callee_saved(p, reg))
			add_register(&rule, p, reg);
	}
	return unwind_file__keep_rule(code->file, &rule);
}

/* Set @p to a path from @start to @goal, if there is one. */
static bool find_path(const struct unwind_code *code, u64 start, u64 goal, struct x86_path *p)
{
	struct x86_search s = { .code = *code, .goal = goal, .budget = MAX_INSNS };
	enum x86_stop stop;

	x86_path__init(p, code->file, start);
	x86_search__start(&s, p);
	do {
		stop = x86_search__next(&s, p);
	} while (stop && stop != X86_AT_GOAL);
	x86_search__exit(&s);
	return stop;
}

const struct unwind_rule *unwind_source__x86_prologue(const struct unwind_code *code, bool is_call)
{
	u64 goal = code->addr + is_call, first = goal - min_t(u64, goal, MAX_FUNCTION_SIZE), end;
	struct unwind_code start = *code;
	struct x86_path p;

	/* The cold part of a function has an FDE of its own, and starts with a frame. */
	if (unwind_file__function(code->file, code->addr, &start.addr, &end))
		return !unwind_x86__has_frame(&start) && find_path(code, start.addr, goal, &p) ?
		       make_rule(code, &p) : NULL;

	start.addr = goal;
	for (int i = 0; i < MAX_STARTS; i++) {
		start.addr = find_start(code->file, start.addr, first);
		if (!start.addr)
			break;
		if (find_path(code, start.addr, goal, &p))
			return make_rule(code, &p);
	}
	return NULL;
}
