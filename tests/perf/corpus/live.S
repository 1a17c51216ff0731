/* SPDX-License-Identifier: GPL-2.0 */
/* link: -static */
/* Code as runtimes generate it. The samples read it as a process's memory. */
.include "macros.inc"

.globl _start
bare _start
	hlt

/* It keeps no frame pointer, and leaves the caller's alone. */
bare kernel
	push %rbx
	push %r12
	push %r13
kernel.body:
	dec %rdi
	jnz kernel.body
	pop %r13
	pop %r12
	pop %rbx
	ret

/* A block that goes on wherever the program does, unless it takes its side exit. */
bare block
	test %rax, %rax
	{disp32} jnz 1f
block.end:
	mov %rax, (%rbx)
	jmp *-8(%r13)
1:	add $24, %rsp
	ret

/* It picks a method, and has no frame. */
bare dispatch
	mov (%rdi), %rax
	jmp *8(%rax)

/* An interpreter, which pushes the address to go on at. Its caller's SP is in its frame. */
bare interpreter
	lea interpreter.resume(%rip), %rax
	push %rax
	jmp *%rbx
	.fill 8, 1, 0xcc
interpreter.resume:
	mov -16(%rbp), %rsp
	lea 3f(%rip), %rdx
	movslq (%rdx,%rbx,4), %rax
	add %rdx, %rax
	jmp *%rax
1:	jmp interpreter
2:	mov -8(%rbp), %rbx
	leave
	pop %r13
	mov %rbx, %rsp
	jmp *%r13
3:	.long 1b - 3b, 2b - 3b

bare compiled
	push %rbp
	sub $16, %rsp
	call *%rax
compiled.ret:
	add $16, %rsp
	pop %rbp
	ret

/* This stands in for the return address of the last frame that is on the stack. */
	.fill 8, 1, 0xcc
bare barrier
	mov (%r15), %rsp
	hlt

/* It drops its return address, and jumps to the handler that the runtime has found. */
bare thrower
	push %rbp
	sub $16, %rsp
	call *%rax
thrower.ret:
	add $16, %rsp
	pop %rbp
	pop %rdx
	jmp *%rax

/* It never returns, and has no frame pointer to save. */
	.fill 8, 1, 0xcc
bare forever
	sub $8, %rsp
1:	call *%rax
forever.ret:
	jmp 1b

/* The same as the thrower, but entered by a jump, so that no prologue leads here. */
	.fill 8, 1, 0xcc
bare deliverer
	push %rdx
	sub $8, %rsp
	mov %rbp, (%rsp)
	and $-16, %rsp
	call *%rax
deliverer.ret:
	mov (%rsp), %rbp
	add $8, %rsp
	pop %rdx
	mov (%r15), %rdx
	jmp *%rax

/* If its call fails, it leaves its caller's frame too. */
	.fill 8, 1, 0xcc
bare allocator
	nop
	sub $8, %rsp
	call *%rax
allocator.ret:
	test %rax, %rax
	jnz 1f
	add $40, %rsp
	ret
1:	add $8, %rsp
	ret
