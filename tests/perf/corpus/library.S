/* SPDX-License-Identifier: GPL-2.0 */
/* link: -shared -Wl,--eh-frame-hdr */
.include "macros.inc"

.macro export name
.globl \name
.type \name, @function
func \name
.endm

export service
	ret
end

export other_service
	ret
end

/* This file also stands for CPython, which calls its trampolines by pointer. */
export _PyEval_EvalFrameDefault
	ret
end
caller python_call, *%rax
root python_root, python_call

/* And for the loader, whose resolver starts with the two words that a PLT has pushed. */
func resolver
	.cfi_adjust_cfa_offset 16
	add $16, %rsp
	.cfi_adjust_cfa_offset -16
	jmp *%r11
end
