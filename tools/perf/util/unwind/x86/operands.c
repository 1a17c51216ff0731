// SPDX-License-Identifier: GPL-2.0
/* Tell which general registers an instruction names, and which it writes. */
#include <linux/bits.h>
#include <linux/kernel.h>

#include "../../../../arch/x86/include/asm/insn.h"
#include "unwind/x86/path.h"

#define AX	BIT(X86_AX)
#define CX	BIT(X86_CX)
#define DX	BIT(X86_DX)

/* The prefix's upper bits of the register numbers, as REX2 has them. */
static u8 extension_bits(const struct insn *details)
{
	const u8 *vex = details->vex_prefix.bytes;

	if (!details->x86_64)
		return 0;

	switch (details->vex_prefix.nbytes) {
	case 2:
		return ~vex[1] >> 5 & 4;
	case 3:
		return ~vex[1] >> 5 & 7;
	case 4:
		return (~vex[1] >> 5 & 7) | (vex[1] & 0x10 ? 0 : 0x40) | (vex[1] & 8 ? 0x10 : 0);
	default:
		return details->rex_prefix.nbytes == 2 ? details->rex_prefix.bytes[1] :
							 details->rex_prefix.bytes[0] & 0xf;
	}
}

static u8 number(u8 low, bool plus_8, bool plus_16)
{
	return plus_16 ? X86_OTHER : low + 8 * plus_8;
}

void unwind_x86__operands(const struct x86_insn *insn, const struct insn *details,
			  struct x86_operands *ops)
{
	u8 rex = extension_bits(details), modrm = details->modrm.bytes[0];
	u8 sib = details->sib.bytes[0], rm = X86_MODRM_RM(modrm);
	const u8 *vex = details->vex_prefix.bytes;

	*ops = (struct x86_operands){ .rm = X86_OTHER, .third = X86_OTHER };
	if (!details->modrm.nbytes) {
		ops->reg = number(insn->opcode & 7, X86_REX_B(rex), X86_REX2_B(rex));
		return;
	}

	ops->reg = number(X86_MODRM_REG(modrm), X86_REX_R(rex), X86_REX2_R(rex));
	if (details->vex_prefix.nbytes)
		ops->third = number(X86_VEX_V(~vex[2]), false,
				    details->vex_prefix.nbytes == 4 && !(vex[3] & 8));
	if (X86_MODRM_MOD(modrm) == 3) {
		ops->rm = number(rm, X86_REX_B(rex), X86_REX2_B(rex));
		return;
	}

	if (details->sib.nbytes) {
		rm = X86_SIB_BASE(sib);
		ops->index = number(X86_SIB_INDEX(sib), X86_REX_X(rex), X86_REX2_X(rex));
		ops->scale = ops->index == X86_SP ? 0 : 1 << X86_SIB_SCALE(sib);
	}
	ops->in_memory = true;
	ops->has_base = X86_MODRM_MOD(modrm) || rm != X86_BP;
	ops->base = number(rm, X86_REX_B(rex), X86_REX2_B(rex));
}

/* Without a REX prefix, the bytes 4 to 7 are the second ones of the first four registers. */
static u32 byte_of(const struct insn *details, u8 reg)
{
	return BIT(reg >= X86_SP && reg <= X86_DI && !details->rex_prefix.nbytes ? reg - 4 : reg);
}

static u32 written_in_map_0(u8 opcode, const struct insn *details, const struct x86_operands *ops)
{
	u32 reg = opcode & 1 ? BIT(ops->reg) : byte_of(details, ops->reg);
	u32 rm = opcode & 1 ? BIT(ops->rm) : byte_of(details, ops->rm);
	u8 extension = X86_MODRM_REG(details->modrm.bytes[0]);

	switch (opcode) {
	case 0x00 ... 0x37:	/* arithmetic, without cmp */
		return opcode & 4 ? AX : opcode & 2 ? reg : rm;
	case 0x40 ... 0x4f: case 0x63: case 0x69: case 0x6b: case 0x8d: case 0xb8 ... 0xbf:
		return BIT(ops->reg);
	case 0x8a: case 0x8b:
		return reg;
	case 0xb0 ... 0xb7:
		return byte_of(details, ops->reg);
	case 0x80 ... 0x83:
		return extension == 7 ? 0 : rm;
	case 0x86: case 0x87:
		return reg | rm;
	case 0x8c:
		return BIT(ops->rm);
	case 0x88: case 0x89: case 0xc0: case 0xc1: case 0xc6: case 0xc7: case 0xd0 ... 0xd3:
		return rm;
	case 0x90 ... 0x97:
		return ops->reg == X86_AX ? 0 : AX | BIT(ops->reg);
	case 0x98: case 0x9f ... 0xa1: case 0xd7: case 0xdf:
		return AX;
	case 0x99:
		return DX;
	case 0xa4 ... 0xa7: case 0xaa ... 0xaf:	/* strings */
		return AX | CX | BIT(X86_SI) | BIT(X86_DI);
	case 0xf6: case 0xf7:
		return extension < 2 ? 0 : extension < 4 ? rm : AX | DX;
	case 0xfe: case 0xff:
		return extension < 2 ? rm : 0;
	default:
		return 0;
	}
}

static u32 written_in_map_1(u8 opcode, const struct insn *details, const struct x86_operands *ops)
{
	u8 extension = X86_MODRM_REG(details->modrm.bytes[0]);
	bool is_vex = details->vex_prefix.nbytes;
	bool has_f3 = is_vex ? X86_VEX_P(details->vex_prefix.bytes[2]) == 2 :
			       details->prefixes.bytes[3] == 0xf3;

	switch (opcode) {
	case 0x2c: case 0x2d: case 0x50: case 0xc5: case 0xd7:	/* from a vector register */
		return BIT(ops->reg);
	case 0x7e:
		return has_f3 ? 0 : BIT(ops->rm);
	case 0x78: case 0x79: case 0x93:
		return is_vex ? BIT(ops->reg) : 0;
	case 0x40 ... 0x4f: case 0xaf: case 0xb6 ... 0xb8: case 0xbc ... 0xbf: case 0xc8 ... 0xcf:
		return is_vex ? 0 : BIT(ops->reg);
	case 0x90 ... 0x92: case 0x94 ... 0x9f:
		return is_vex ? 0 : byte_of(details, ops->rm);
	case 0xa4: case 0xa5: case 0xab ... 0xad: case 0xb3: case 0xbb:
		return BIT(ops->rm);
	case 0xba:
		return extension == 4 ? 0 : BIT(ops->rm);
	case 0x1e: case 0xae:	/* rdssp, rdfsbase */
		return has_f3 && extension < 2 ? BIT(ops->rm) : 0;
	case 0xb0: case 0xb1: case 0xc7:
		return AX | DX | BIT(ops->rm);
	case 0xc0: case 0xc1:
		return BIT(ops->reg) | BIT(ops->rm);
	case 0x01: case 0x31: case 0x33:
		return AX | CX | DX;
	case 0xa2:
		return AX | CX | DX | BIT(X86_BX);
	default:
		return 0;
	}
}

/* Return a mask of the registers that may change, apart from SP by a push or a pop. */
u32 unwind_x86__written(const struct x86_insn *insn, const struct insn *details,
			const struct x86_operands *ops)
{
	u8 opcode = insn->opcode;

	switch (insn->map) {
	case 0:
		return written_in_map_0(opcode, details, ops);
	case 1:
		return written_in_map_1(opcode, details, ops);
	case 2:
		if (opcode == 0xf3)
			return BIT(ops->third);
		return opcode < 0xf0 ? 0 : BIT(ops->reg) | (opcode == 0xf6 ? BIT(ops->third) : 0);
	case 3:
		if (opcode >= 0x14 && opcode <= 0x17)
			return BIT(ops->rm);
		return opcode == 0xf0 ? BIT(ops->reg) : (opcode & 0xfc) == 0x60 ? CX : 0;
	case X86_MAP_APX:
		/* With a new destination, the other operands stay as they are. */
		if (details->vex_prefix.bytes[3] & 0x10)
			return BIT(ops->third);
		return AX | DX | BIT(ops->rm) |
		       (opcode < 0x80 || opcode == 0x88 || opcode == 0xaf ||
			(opcode >= 0xf0 && opcode <= 0xf5) ? BIT(ops->reg) : 0);
	default:
		return 0;
	}
}
