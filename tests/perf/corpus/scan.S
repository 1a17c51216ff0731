/* SPDX-License-Identifier: GPL-2.0 */
/* link: -static -Wl,--eh-frame-hdr */
/* Code without CFI, and a C library that starts as musl does. */
.include "macros.inc"

.globl _start
bare _start
	jmp start_main
bare start_main
	call *%rax
start_main.ret:
	mov %eax, %edi
	call exit
bare exit
	syscall
	jmp exit

bare plain
	push %rbx
plain.pushed:
	sub $16, %rsp
plain.body:
	je 1f
	call exit
1:	call inner
plain.ret:
	add $16, %rsp
plain.pop:
	pop %rbx
	ret
callers plain

bare inner
	ret

bare framed
	push %rbp
	mov %rsp, %rbp
	sub %rdi, %rsp
framed.body:
	leave
	ret
callers framed

/* The return behind the call is that of another function. */
bare dying
	push %rax
dying.call:
	call exit
	ret
callers dying

/* No return can be found. */
bare looping
	push %rbp
looping.pushed:
	mov %rsp, %rbp
looping.body:
	jmp looping.body
callers looping

func jumper
	jmp looping
end
callers jumper

bare endless
	push %rbp
	sub $16, %rsp
	xor %ebp, %ebp
1:	call inner
endless.ret:
	jmp 1b
callers endless

/* It is entered with one word pushed. The first case loops, and the second returns. */
bare switching
	lea 3f(%rip), %rdx
	movslq (%rdx,%rdi,4), %rax
	add %rdx, %rax
	jmp *%rax
1:	jmp switching
2:	pop %rbx
	ret
3:	.long 1b - 3b, 2b - 3b
callers switching

/* Neither its start nor its end can be found. */
bare opaque
	hlt
callers opaque

bare restore
	mov $15, %rax
	syscall
	hlt

/* The assembler is too old for these. */
bare apx
	.byte 0xd5, 0x08, 0x53				/* pushp %rbx */
	.byte 0x62, 0xf4, 0x54, 0x18, 0xff, 0xf3	/* push2 of %rbp, and then %rbx */
apx.body:
	.byte 0xd5, 0x98, 0xc3, 0x00			/* movnti %rax, (%r16) */
	.byte 0xd5, 0x90, 0xe8, 0x00			/* psubsb (%r16), %mm0 */
	.byte 0xd5, 0x90, 0x57, 0x00			/* xorps (%r16), %xmm0 */
	.byte 0xd5, 0x18, 0x83, 0xc4, 0x08		/* add $8, %r20 */
	.byte 0x62, 0xf4, 0x64, 0x18, 0x8f, 0xc5	/* pop2 of %rbx, and then %rbp */
	.byte 0xd5, 0x08, 0x5b				/* popp %rbx */
	ret
callers apx

func apx_framed
	.cfi_def_cfa %rbp, 16
	call apx
apx_framed.ret:
	hlt
end
root apx_framed_root, apx_framed

/* It has aligned its stack, and keeps the old SP in its frame. */
bare keeps_sp
	push %rbx
	mov %rsp, %rax
	and $-32, %rsp
	sub $32, %rsp
	mov %rax, 8(%rsp)
keeps_sp.body:
	mov 8(%rsp), %rsp
	pop %rbx
	ret
callers keeps_sp
