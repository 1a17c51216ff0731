/* SPDX-License-Identifier: GPL-2.0 */
/* link: -pie -Wl,--eh-frame-hdr -e leaf_root library */
.include "macros.inc"

.globl leaf_root
func leaf
	save %rbx
leaf.compare:
	cmp %eax, %ebx
leaf.branch:
	jne leaf.pop
leaf.syscall:
	syscall
leaf.behind:
	nop
leaf.pop:
	restore %rbx
leaf.return:
	ret
end
callers leaf

/* Two functions call this one, and the call of one of them is reached by a longer way. */
func shared
	nop
shared.return:
	ret
end
caller one, shared
caller two, shared
callers one
root two_root, two

func twice
	ret
end
func repeater
	call twice
repeater.first:
	call twice
repeater.second:
	ret
end
root repeater_root, repeater

/* Both callers of this function can be called by pointer. */
func ambiguous
	ret
end
caller left, ambiguous
caller right, ambiguous
root by_pointer, *%rax

/* Only one of the callers of this one can. */
func decidable
	ret
end
caller pointed_to, decidable
caller never_pointed_to, decidable

/* Nothing but one chain of calls leads to this function. */
func only
	nop
	ret
end
caller only_inner, only
callers only_inner

/* These keep frame pointers, but for the leaf. */
.macro framed name, target
func \name
	save %rbp
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
\name\().call:
	call \target
\name\().ret:
	hlt
end
.endm
func frameless
	nop
frameless.return:
	ret
end
framed inner, frameless
framed outer, inner

caller client, service@PLT
root client_root, client

.data
	.balign 8
	.quad left, right, pointed_to
