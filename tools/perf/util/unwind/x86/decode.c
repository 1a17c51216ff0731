// SPDX-License-Identifier: GPL-2.0
/* Tell where x86 instructions go, with the kernel's decoder. */
#include "unwind/x86/x86.h"

#include <elf.h>
#include <string.h>

#include <linux/kernel.h>

#include "../../../../arch/x86/include/asm/insn.h"

/* The decoder has the escape bytes in the opcode, unless a prefix stands for them. */
static void read_opcode(struct insn *insn, struct x86_insn *out)
{
	const u8 *bytes = insn->opcode.bytes;

	out->opcode = bytes[insn->opcode.nbytes - 1];
	if (insn->vex_prefix.nbytes)
		out->map = insn_vex_m_bits(insn) ?: UINT8_MAX;
	else if (insn_is_rex2(insn))
		out->map = !!insn_rex2_m_bit(insn);
	else
		out->map = insn->opcode.nbytes < 3 ? insn->opcode.nbytes - 1 :
						     2 + (bytes[1] != 0x38);
}

static enum x86_flow flow_of(struct insn *insn, const struct x86_insn *known)
{
	u8 extension = X86_MODRM_REG(insn->modrm.value);

	if (insn->vex_prefix.nbytes || known->map > 1)
		return X86_FLOW_NEXT;

	if (known->map) {
		switch (known->opcode) {
		case 0x80 ... 0x8f:
			return X86_FLOW_BRANCH;
		case 0x05:	/* syscall */
		case 0x34:	/* sysenter */
			return X86_FLOW_SYSCALL;
		case 0x0b:	/* ud2 */
		case 0xb9:	/* ud1 */
		case 0xff:	/* ud0 */
			return X86_FLOW_STOP;
		default:
			return X86_FLOW_NEXT;
		}
	}

	switch (known->opcode) {
	case 0xa1:		/* jmpabs */
		return insn_is_rex2(insn) ? X86_FLOW_JUMP : X86_FLOW_NEXT;
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
		return X86_FLOW_BRANCH;
	case 0xe9:
	case 0xeb:
		return X86_FLOW_JUMP;
	case 0xe8:
		return X86_FLOW_CALL;
	case 0xc2:
	case 0xc3:
		return X86_FLOW_RETURN;
	case 0xcd:		/* int */
		return X86_FLOW_SYSCALL;
	case 0x9a:		/* lcall */
	case 0xca ... 0xcc:	/* lret, int3 */
	case 0xcf:		/* iret */
	case 0xea:		/* ljmp */
	case 0xf4:		/* hlt */
		return X86_FLOW_STOP;
	case 0xff:
		if (extension == 2)
			return X86_FLOW_CALL;
		if (extension == 4)
			return X86_FLOW_JUMP;
		return extension == 3 || extension == 5 ? X86_FLOW_STOP : X86_FLOW_NEXT;
	default:
		return X86_FLOW_NEXT;
	}
}

/* Decode the instruction at @addr. @file and @details may be NULL. */
bool unwind_x86__decode(const struct unwind_file *file, u64 addr, struct x86_insn *out,
			struct insn *details)
{
	struct insn own, *insn = details ?: &own;
	u64 size = MAX_INSN_SIZE;
	const u8 *code;
	u8 opcode;

	if (!file || (file->e_machine != EM_X86_64 && file->e_machine != EM_386))
		return false;

	code = unwind_file__bytes(file, addr, &size);
	if (!code ||
	    insn_decode(insn, code, size, file->e_machine == EM_386 ? INSN_MODE_32 : INSN_MODE_64))
		return false;

	*out = (struct x86_insn){ .next = addr + insn->length };
	read_opcode(insn, out);
	out->flow = flow_of(insn, out);
	opcode = out->opcode;

	if (out->flow == X86_FLOW_NEXT && !insn->vex_prefix.nbytes) {
		out->is_padding = out->map < 2 && opcode == (out->map ? 0x1f : 0x90);
		out->is_push = !out->map &&
			       ((opcode & ~7) == 0x50 || (opcode & ~2) == 0x68 ||
				(opcode == 0xff && X86_MODRM_REG(insn->modrm.value) == 6));
		out->is_pop = !out->map && ((opcode & ~7) == 0x58 || opcode == 0xc9);
	} else if (out->flow != X86_FLOW_NEXT && out->flow <= X86_FLOW_CALL) {
		if (opcode != 0xff && opcode != 0xa1)
			out->target = out->next + insn->immediate.value;
		else if (insn_rip_relative(insn))
			out->slot = out->next + insn->displacement.value;
	}
	return true;
}

/* The same for an instruction that has been sampled, and is likely to be again. */
bool unwind_x86__decode_sampled(const struct unwind_code *code, struct x86_insn *out)
{
	unsigned long known;

	if (code->file && unwind_memo__find(&code->file->insns, code->addr, 0, &known)) {
		*out = *(const struct x86_insn *)known;
		return true;
	}
	if (!unwind_x86__decode(code->file, code->addr, out, NULL))
		return false;

	if (!code->file->memory)
		unwind_memo__add_copy(&code->file->insns, code->addr, 0, out, sizeof(*out));
	return true;
}

/*
 * Code cannot be decoded backwards with certainty, so try the forms that are hardest
 * to match by chance first. Prefixes are not counted.
 */
static bool find_call(const struct unwind_file *file, u64 addr, bool any_target,
		      struct x86_insn *call, u64 *start)
{
	static const u8 lengths[] = { 5, 6, 7, 4, 3, 2 };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		const u8 *code = unwind_file__at(file, addr - lengths[i], 1);

		*start = addr - lengths[i];
		if (code && (*code == 0xe8 || *code == 0xff) &&
		    unwind_x86__decode(file, *start, call, NULL) &&
		    call->flow == X86_FLOW_CALL && call->next == addr &&
		    (any_target || !call->target || unwind_file__is_code(file, call->target)))
			return true;
	}
	return false;
}

/* Find the call that ends at @addr, and where it starts. */
bool unwind_x86__call_before(const struct unwind_file *file, u64 addr, struct x86_insn *call,
			     u64 *start)
{
	return find_call(file, addr, /*any_target=*/false, call, start);
}

/* This also takes a direct call that leaves the file, as those in generated code do. */
bool unwind_x86__follows_call(const struct unwind_file *file, u64 addr)
{
	return find_call(file, addr, /*any_target=*/true, &(struct x86_insn){}, &(u64){ 0 });
}

bool __unwind_x86__code_is(const struct unwind_file *file, u64 addr, const char *bytes,
			   size_t size)
{
	const u8 *code = unwind_file__at(file, addr, size);

	return code && !memcmp(code, bytes, size);
}
