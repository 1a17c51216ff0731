// SPDX-License-Identifier: GPL-2.0
/* How to step on x86, and the code that has to be recognized by its instructions. */
#include "x86.h"

#include <elf.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/unaligned.h>

#include "file.h"
#include "go.h"

#define code_is(file, addr, bytes) __code_is(file, addr, bytes, sizeof(bytes) - 1)
#define code_was(file, addr, bytes) code_is(file, (addr) - (sizeof(bytes) - 1), bytes)

static bool __code_is(const struct unwind_file *file, u64 addr, const char *bytes, size_t size)
{
	const u8 *code = unwind_file__at(file, addr, size);

	return code && !memcmp(code, bytes, size);
}

/*
 * Is @addr right behind the system call of a signal trampoline? The call does
 * not return, so the trampoline and its FDE end there.
 */
bool unwind_x86__in_sigreturn(const struct unwind_file *file, u64 addr)
{
	/* mov $__NR_rt_sigreturn, %rax; syscall */
	if (file->e_machine == EM_X86_64)
		return code_was(file, addr, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05");

	/* mov $__NR_rt_sigreturn or $__NR_sigreturn, %eax; int $0x80 */
	return file->e_machine == EM_386 &&
	       (code_was(file, addr, "\xb8\xad\0\0\0\xcd\x80") ||
		code_was(file, addr, "\xb8\x77\0\0\0\xcd\x80"));
}

/* Is @addr at the start of a signal trampoline, or just before it? */
bool unwind_x86__is_trampoline(const struct unwind_file *file, u64 addr)
{
	/* The trampolines have seven to nine bytes. */
	for (int size = 7; size <= 10; size++) {
		if (unwind_x86__in_sigreturn(file, addr + size))
			return true;
	}
	return false;
}

/* The length of the "call *operand" at @code, without prefixes, or 0. */
static int indirect_call_length(const u8 *code)
{
	int mod = code[1] >> 6, base = code[1] & 7, length = 2;

	if (code[0] != 0xff || (code[1] & 0x38) != 0x10)
		return 0;
	if (mod == 3)
		return length;
	if (base == 4)
		base = code[length++] & 7;
	return length + (mod == 1 ? 1 : mod == 2 || base == 5 ? 4 : 0);
}

/* Is this x86 code, in which no call instruction ends at @addr? */
bool unwind_x86__no_call_before(const struct unwind_file *file, u64 addr)
{
	if ((file->e_machine != EM_X86_64 && file->e_machine != EM_386) ||
	    code_is(file, addr - 5, "\xe8"))
		return false;

	for (int length = 2; length <= 7; length++) {
		const u8 *code = unwind_file__at(file, addr - length, 3);

		if (code && indirect_call_length(code) == length)
			return false;
	}
	return true;
}

/* Is @addr at or behind the system call in glibc's clone() or clone3()? */
bool unwind_x86__in_clone(const struct unwind_file *file, u64 addr)
{
	const u8 *code = file->e_machine == EM_X86_64 ? unwind_file__at(file, addr, 1) : NULL;
	u64 start;

	/* syscall; test %rax, %rax; jl error; je child; ret */
	switch (code ? *code : 0) {
	case 0x0f:
		start = addr;
		break;
	case 0x48:
		start = addr - 2;
		break;
	case 0x7c:
		start = addr - 5;
		break;
	case 0x74:
		start = addr - 7;
		break;
	case 0xc3:
		start = addr - 9;
		break;
	default:
		return false;
	}

	/* Before it: mov $__NR_clone or $__NR_clone3, %eax */
	return code_is(file, start, "\x0f\x05\x48\x85\xc0\x7c") &&
	       code_is(file, start + 7, "\x74\x01\xc3") &&
	       (code_was(file, start, "\xb8\x38\0\0\0") ||
		code_was(file, start, "\xb8\xb3\x01\0\0"));
}

/* A new thread starts behind its creator's system call, but on an empty stack. */
static bool step_new_thread(struct unwind_cursor *c, struct unwind_value *pc)
{
	const struct unwind_code *code = unwind_cursor__code(c);

	*pc = unwind_lost(UNWIND_END_ROOT);
	return c->interrupted && code->file && c->regs[X86_DWARF_AX].known &&
	       !c->regs[X86_DWARF_AX].val && unwind_x86__in_clone(code->file, code->addr);
}

/* The length of a PLT instruction that neither pushes nor jumps, or 0. */
static int plain_length(const struct unwind_file *file, u64 addr)
{
	if (code_is(file, addr, "\xf3\x0f\x1e"))	/* endbr */
		return 4;
	if (code_is(file, addr, "\xf2"))		/* bnd prefix */
		return 1;
	if (code_is(file, addr, "\x41\xbb"))		/* mov $imm, %r11d */
		return 6;
	if (code_is(file, addr, "\xb9"))		/* mov $imm, %ecx */
		return 5;
	if (code_is(file, addr, "\x8d\x8b"))		/* lea disp(%ebx), %ecx */
		return 6;
	return 0;
}

/* The length of a push, or 0. */
static int push_length(const struct unwind_file *file, u64 addr)
{
	if (code_is(file, addr, "\x68"))		/* push $imm */
		return 5;
	if (code_is(file, addr, "\x41\x53"))		/* push %r11 */
		return 2;
	if (code_is(file, addr, "\x51"))		/* push %ecx */
		return 1;
	if (code_is(file, addr, "\xff\x31"))		/* push (%ecx) */
		return 2;
	if (code_is(file, addr, "\xff\x35") ||		/* push disp */
	    code_is(file, addr, "\xff\xb3"))		/* push disp(%ebx) */
		return 6;
	return 0;
}

static bool is_indirect_jump(const u8 *code)
{
	if (code[0] == 0xf2)
		code++;
	return code[0] == 0xff && (code[1] & 0x38) == 0x20;
}

static bool follows_push_from_got(const struct unwind_file *file, u64 addr)
{
	return (unwind_file__in_plt(file, addr - 6) && push_length(file, addr - 6) == 6) ||
	       code_was(file, addr, "\xff\x31");
}

/*
 * How many words has the PLT stub at @addr pushed on top of the return address?
 * Negative if this is not a stub, or not one that is understood.
 *
 * The layout differs with the linker and its options, but each stub ends with an
 * indirect jump: to the function, with nothing pushed, or to the lazy binding
 * resolver, with two words. So count the pushes that are still to come.
 */
int unwind_x86__stub_depth(const struct unwind_file *file, u64 addr)
{
	int pushes = 0;

	if (file->e_machine != EM_X86_64 && file->e_machine != EM_386)
		return -1;

	if (unwind_x86__in_clone(file, addr))
		return 0;

	/* _init() and _fini() have no CFI either, and nothing pushed on entry. */
	if (addr && (addr == file->init || addr == file->fini))
		return 0;

	for (int i = 0; i < 16 && unwind_file__in_plt(file, addr); i++) {
		const u8 *code = unwind_file__at(file, addr, 5);

		if (!code)
			break;

		if (push_length(file, addr)) {
			addr += push_length(file, addr);
			pushes++;
		} else if (code[0] == 0xe9) {
			addr += 5 + (s32)get_unaligned_le32(code + 1);
		} else if (is_indirect_jump(code)) {
			return pushes || follows_push_from_got(file, addr) ? 2 - pushes : 0;
		} else if (plain_length(file, addr)) {
			addr += plain_length(file, addr);
		} else {
			break;
		}
	}
	return -1;
}

static bool step_stub(struct unwind_cursor *c, struct unwind_value *pc)
{
	const struct unwind_code *code = unwind_cursor__code(c);
	int depth = -1;

	if (c->interrupted && code->file)
		depth = unwind_x86__stub_depth(code->file, code->addr);
	if (depth >= 0)
		*pc = unwind_cursor__pop(c, depth);
	return depth >= 0;
}

/*
 * No call has made this frame: its address was planted, as by makecontext(), or is
 * wrong. The registers are left over from some other frame, so do not guess by them.
 */
static bool step_stray(struct unwind_cursor *c, struct unwind_value *pc)
{
	const struct unwind_frame *frame = unwind_trace__last(c->trace);
	const struct unwind_code *code = &frame->code, *callee;

	if (!frame->is_call || !code->file || c->trace->nr < 2 ||
	    !unwind_x86__no_call_before(code->file, code->addr + 1))
		return false;

	callee = &frame[-1].code;
	*pc = unwind_lost(UNWIND_END_NO_CFI);
	return !unwind_x86__is_trampoline(code->file, code->addr) &&
	       !(callee->file && unwind_x86__is_trampoline(callee->file, callee->addr));
}

static unwind_step_t * const steps[] = {
	unwind_step__first_instruction,
	unwind_step__signal,
	step_new_thread,
	step_stub,
	unwind_step__cfi,
	unwind_step__go,
	unwind_step__entry,
	step_stray,
	/* The rest are guesses. */
	unwind_step__x86_start,
	unwind_step__x86_scan,
	unwind_step__x86_python,
	unwind_step__x86_frameless,
	unwind_step__x86_hotspot,
	unwind_step__frame_pointer,
	NULL,
};

const struct unwind_arch unwind_arch_x86_64 = {
	.e_machine	= EM_X86_64,
	.word_size	= 8,
	.sp		= X86_DWARF_SP,
	.fp		= X86_DWARF_BP,
	.steps		= steps,
	.in_sigreturn	= unwind_x86__in_sigreturn,
	.link		= unwind_x86__link,
};

const struct unwind_arch unwind_arch_i386 = {
	.e_machine	= EM_386,
	.word_size	= 4,
	.sp		= 4,
	.fp		= 5,
	.steps		= steps,
	.in_sigreturn	= unwind_x86__in_sigreturn,
	.link		= unwind_x86__link,
};
