/* SPDX-License-Identifier: GPL-2.0 */
/* The program of the stored recordings. It is assembly, so that any toolchain makes this code. */

.macro	function name
	.type	\name, @function
	.p2align 6
\name:	.cfi_startproc
.endm

.macro	end name
	ret
	.cfi_endproc
	.size	\name, . - \name
.endm

.macro	frame
	push	%rbp
	.cfi_def_cfa_offset 16
	.cfi_offset %rbp, -16
	mov	%rsp, %rbp
	.cfi_def_cfa_register %rbp
.endm

.macro	no_frame
	leave
	.cfi_def_cfa %rsp, 8
.endm

	.text
	.globl	_start
function _start
	.cfi_undefined %rip
	xor	%ebp, %ebp
	call	main
	mov	$60, %eax
	xor	%edi, %edi
	syscall
end _start

function main
	frame
	mov	$20000, %ebx
1:	call	small
	call	large
	call	large_without_pointer
	dec	%ebx
	jnz	1b
	no_frame
end main

function small
	frame
	call	leaf
	no_frame
end small

/* A dump of 512 bytes does not get past these two. The kernel's chain gets past the first. */
function large
	frame
	sub	$1024, %rsp
	call	leaf
	no_frame
end large

function large_without_pointer
	sub	$1024, %rsp
	.cfi_adjust_cfa_offset 1024
	call	leaf
	add	$1024, %rsp
	.cfi_adjust_cfa_offset -1024
end large_without_pointer

function leaf
	mov	$3, %ecx
1:	dec	%ecx
	jnz	1b
end leaf

	.section .note.GNU-stack, "", @progbits
