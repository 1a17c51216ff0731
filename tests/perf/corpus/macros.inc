# SPDX-License-Identifier: GPL-2.0
# A function with CFI.
.macro func name
	.balign 16, 0xcc
\name:
	.cfi_startproc
.endm

.macro end
	.cfi_endproc
.endm

# A function without CFI.
.macro bare name
	.balign 16, 0xcc
\name:
.endm

.macro save reg
	push \reg
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset \reg, 0
.endm

# Like a compiler, this leaves the register's CFI as it is.
.macro restore reg
	pop \reg
	.cfi_adjust_cfa_offset -8
.endm

# A function with one spare word on its stack. Its call is at NAME.call and returns to NAME.ret.
.macro caller name, target
func \name
	sub $8, %rsp
	.cfi_adjust_cfa_offset 8
\name\().call:
	call \target
\name\().ret:
	add $8, %rsp
	.cfi_adjust_cfa_offset -8
	ret
end
.endm

# The same for an outermost function.
.macro root name, target
func \name
	.cfi_undefined %rip
	call \target
\name\().ret:
	hlt
end
.endm

# NAME_root calls NAME_caller, which calls NAME.
.macro callers name
caller \name\()_caller, \name
root \name\()_root, \name\()_caller
.endm
