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
