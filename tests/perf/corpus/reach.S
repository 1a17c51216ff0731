/* SPDX-License-Identifier: GPL-2.0 */
/* link: -static -e vector_root */
#include "macros.inc"

/* The sample has no vector registers. */
func vector
	movq %rbx, %xmm0
	.cfi_register %rbx, %xmm0
vector.body:
	hlt
end
.globl vector_root
callers vector

func by_rbx
	.cfi_def_cfa %rbx, 16
	call vector
by_rbx.ret:
	hlt
end

/* DWARF's number for %xmm0 is the one that the unwinder has for the CFA. */
func by_xmm0
	.cfi_escape 0x10, 16, 2, 0x81, 0x78
	hlt
end
callers by_xmm0
