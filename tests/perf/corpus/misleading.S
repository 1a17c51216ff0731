/* SPDX-License-Identifier: GPL-2.0 */
/* link: -shared -Wl,--eh-frame-hdr */
/* Sound code that is easy to misread. */
.include "macros.inc"

/* These call by pointer, so their return addresses fit any function. */
caller inner, *%rax
caller outer, *%rax
root start, outer

/* Another library can define this too, and jump from there to the next. */
.globl allocate
.type allocate, @function
func allocate
	ret
end
func allocate_zeroed
	ret
end
caller user, allocate@PLT

/* As with -fstack-clash-protection, but with pages of two words. */
.macro probes name
	lea -48(%rsp), %r11
.ifc \name, probing
	.cfi_def_cfa %r11, 56
.endif
1:	sub $16, %rsp
\name\().touch:
	orq $0, (%rsp)
	cmp %r11, %rsp
	jne 1b
	add $48, %rsp
	ret
.endm

func probing
	probes probing
end
bare bare_probing
	probes bare_probing

bare pushing
	push %rbp
	sub $16, %rsp
1:	push $0
	dec %edi
	jnz 1b
pushing.body:
	hlt

/* The return is that of an early exit, which has made no frame. */
func failing
	test %edi, %edi
	jz 1f
	push %rax
	.cfi_adjust_cfa_offset 8
failing.body:
	call *%rax
	.cfi_adjust_cfa_offset -8
1:	ret
end
caller failing_caller, failing

bare trapping
	jno 1f
	ud1 %eax, %eax
	ret
1:	pop %rbx
	ret

bare walking
	push %rbp
	sub $32, %rsp
	mov %rsp, %rbp
1:	add $8, %rbp
walking.body:
	jmp 1b

bare second
	push %rbx
	push %rbp
	sub $8, %rsp
second.body:
	hlt

bare parked
	vmovq %xmm0, %rsp
	ret

bare harmless
	movq %xmm4, %xmm0
	vmovq %xmm0, %r12
	.byte 0x62, 0xf4, 0xfc, 0x08, 0x44, 0xc1	/* cfcmove %rcx, %rax */
	mov %rsp, %rcx
	xchg %rcx, %rax
	mov %rax, %rsp
	pop %fs
	ret

bare huge
	add $0x7fffffff, %rsp
	ret

/* One table serves a function, and its cold part far away. */
.macro dispatch
	lea cases(%rip), %rdx
	movslq (%rdx,%rdi,4), %rax
	add %rdx, %rax
	jmp *%rax
.endm

bare hot
	dispatch
1:	pop %rbx
	ret
cases:	.long 1b - cases
	.fill 0x110000, 1, 0xcc
bare cold
	dispatch
