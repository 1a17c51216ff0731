/* SPDX-License-Identifier: GPL-2.0 */
/* link: -m32 -static -Wl,--eh-frame-hdr,-Ttext-segment=0x400000 */
.include "macros.inc"

.globl _start
bare _start
	call main
_start.ret:
	hlt

func main
	call *%eax
main.ret:
	hlt
end

func leaf
	push %ebx
	.cfi_adjust_cfa_offset 4
leaf.body:
	hlt
end

bare framed
	push %ebp
	mov %esp, %ebp
framed.body:
	hlt

bare small
	push %ebx
	sub $8, %esp
small.body:
	call thunk
small.ret:
	add $8, %esp
	pop %ebx
	ret

bare thunk
	mov (%esp), %ebx
	ret

/* As in the vDSO, the CFI starts with the trampoline. SP and IP are its first two words. */
	.fill 16, 1, 0xcc
func sigreturn
	.cfi_signal_frame
	.cfi_escape 0x0f, 3, 0x74, 0, 0x06
	.cfi_escape 0x10, 8, 2, 0x74, 4
	mov $173, %eax
	int $0x80
sigreturn.behind:
end
	hlt

.section .plt, "ax"
bare first
	endbr32
	push %ecx
first.lea:
	lea 0x1000(%ebx), %ecx
	push (%ecx)
first.jump:
	jmp *4(%ecx)
