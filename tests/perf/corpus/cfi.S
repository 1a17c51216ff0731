/* SPDX-License-Identifier: GPL-2.0 */
/* link: -static -Wl,--eh-frame-hdr */
.include "macros.inc"

.globl _start
bare _start
	xor %ebp, %ebp
	call main
_start.ret:
	hlt
caller main, leaf

func leaf
	save %rbx
leaf.body:
	nop
	restore %rbx
leaf.return:
	ret
end
callers leaf

/* Only %rbx finds this frame, so that its callee has to get that right. */
.macro by_rbx name, target
func \name
	save %rbx
	mov %rsp, %rbx
	.cfi_def_cfa_register %rbx
	sub %rdi, %rsp
\name\().call:
	call \target
\name\().ret:
	hlt
end
root \name\()_root, \name
.endm
by_rbx dynamic, leaf

func red_zone
	mov %rbx, -8(%rsp)
	.cfi_offset %rbx, -16
	xor %ebx, %ebx
red_zone.body:
	mov -8(%rsp), %rbx
	ret
end
by_rbx red_zone_caller, red_zone

func in_register
	pop %rdi
	.cfi_def_cfa_offset 0
	.cfi_register %rip, %rdi
in_register.body:
	jmp *%rdi
end
callers in_register

/* The CFA is the word at %rbp - 8, and %rbp is saved where it points. */
func realigned
	.cfi_escape 0x0f, 3, 0x76, 0x78, 0x06
	.cfi_escape 0x10, 6, 2, 0x76, 0
	hlt
end
callers realigned

/* The expression for the CFA jumps to itself. */
func endless
	.cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff
	hlt
end

/* The call is its last instruction, and the next function has another frame. */
func dying
	save %rbx
	call leaf
dying.ret:
end
	.cfi_startproc
	ret
end
callers dying

/* The interrupted SP and IP are the second and third word of this signal frame. */
	.balign 16, 0xcc
	.cfi_startproc simple
	.cfi_signal_frame
	.cfi_escape 0x0f, 3, 0x77, 8, 0x06
	.cfi_escape 0x10, 16, 2, 0x77, 16
	nop
sigreturn:
	mov $15, %rax
	syscall
sigreturn.behind:
end

bare clone
	mov $56, %eax
	syscall
clone.behind:
	test %rax, %rax
	jl 1f
	jz 1f
	ret
1:	hlt
callers clone

/* libgcc saves %rax in the functions that deliver an exception. */
func raise
	save %rax
raise.body:
	hlt
end
callers raise

/* makecontext() plants the address of such code as a return address. */
	.fill 16, 1, 0xcc
bare planted
	hlt
root by_pointer, *%rax

.section .init, "ax"
bare _init
	ret
.text
callers _init
