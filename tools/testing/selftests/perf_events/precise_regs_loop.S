/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Loops in which the IP determines all other registers and the contents of
 * the stack, and nearly every instruction changes some of them. Each comes
 * with a table of what its instructions do.
 */
#include <asm/unistd.h>

#include "precise_regs_loop.h"

#define MADV_DONTNEED	4
#define FLAG_CF		0x001
#define FLAGS_EQUAL	0x044
#define FLAGS_ALWAYS	0x202

	/* The bits of sample_regs_user. */
	.set .Lbit, 0
	.irp reg, rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, rip, flags, cs, ss, ds, es, fs, gs, \
		  r8, r9, r10, r11, r12, r13, r14, r15
	.set .Lbit_\reg, .Lbit
	.set .Lbit, .Lbit + 1
	.endr

	.set .Lserial, 0x2000

/* Describe the next instruction. */
.macro STEP effect, reg=rax, value=0
.Lstep\@:
	.pushsection .data
	.quad .Lstep\@
	.long \effect, .Lbit_\reg
	.quad \value
	.popsection
.endm

.macro SET reg, value
	STEP STEP_SET, \reg, \value
	mov $(\value), %\reg
.endm

.macro SET_ALL
	.irp reg, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
	SET \reg, (0x1000 + .Lbit_\reg)
	.endr
.endm

.macro SYSTEM_CALL site, number
	SET rax, \number
	/* SYSCALL sets these two, except with FRED. Make that no difference. */
	SET r11, (FLAGS_ALWAYS | .Lflags)
	STEP STEP_SET, rcx, .Lreturn\@
	lea .Lreturn\@(%rip), %rcx
	STEP STEP_SYSCALL, rax, \site
	syscall
.Lreturn\@:
	SET rax, (0x100 + \site)
.endm

/* Frames of different depths overwrite each other. Each has a word for each of @regs. */
.macro FRAME site, number, regs:vararg
	.set .Ldepth, 1
	.irp reg, \regs
	STEP STEP_PUSH, rax, .Lserial
	push $.Lserial
	.set .Lserial, .Lserial + 1
	.set .Ldepth, .Ldepth + 1
	.endr

	.set .Lflags, .Lflags ^ FLAG_CF
	STEP STEP_SET, flags, .Lflags
	cmc

	.if \number
	/* Be long enough for some PMIs to stay in user mode. */
	SET_ALL
	SET_ALL
	.endif
	.if \number == __NR_madvise
	/* Drop the page, and fault it in again. */
	STEP STEP_SET_PAGE, rdi
	mov (8 * .Ldepth + 8)(%rsp), %rdi
	SET rsi, FAULT_SIZE
	SET rdx, MADV_DONTNEED
	SYSTEM_CALL \site, \number
	STEP STEP_SET, rax, 0
	mov (%rdi), %rax
	.elseif \number
	SYSTEM_CALL \site, \number
	.endif

	.irp reg, \regs
	STEP STEP_POP, \reg
	pop %\reg
	.endr
.endm

/* Define a struct loop. @number is the system call to make, if any. */
.macro DEFINE_LOOP name, number
	.data
	.balign 8
	.globl \name
\name:
	.quad run_\name

	.text
	.type run_\name, @function
run_\name:
	.irp reg, rbx, rbp, r12, r13, r14, r15
	push %\reg
	.endr
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	mov $(XMM_MARK + \n), %eax
	movq %rax, %xmm\n
	punpcklqdq %xmm\n, %xmm\n
	.endr
	xchg %rsi, %rsp
	push %rsi
	push %rdx
	push %rdi
	push $STACK_MARK
	.irp reg, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
	mov $(0x1000 + .Lbit_\reg), %\reg
	.endr

	.set .Lflags, FLAGS_EQUAL
1:	STEP STEP_SET, flags, .Lflags
	cmp %rsp, %rsp
	STEP STEP_NOTHING
	jnz 1b				/* may fuse, and is never taken */
	FRAME 1, \number, rcx, rdx, rbx
	FRAME 2, \number, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13
	FRAME 3, \number, r14, r15, rax, rcx, rdx, rbx
	SET_ALL
	STEP STEP_FORGET, flags
	decq 8(%rsp)
	STEP STEP_NOTHING
	jnz 1b
	STEP STEP_END

	mov (8 * LOOP_FRAME)(%rsp), %rsp
	.irp reg, r15, r14, r13, r12, rbp, rbx
	pop %\reg
	.endr
	ret
	.size run_\name, . - run_\name
.endm

	DEFINE_LOOP plain_loop, 0
	DEFINE_LOOP syscall_loop, __NR_getppid
	DEFINE_LOOP fault_loop, __NR_madvise

	.section .note.GNU-stack, "", @progbits
