/* SPDX-License-Identifier: GPL-2.0 */
/* link: -static -Wl,--eh-frame-hdr -e main */
/* The stubs of several linkers, each with the first entry that it jumps to for lazy binding. */
.include "macros.inc"

.globl main
/* As in glibc, the CFI says only after the ENDBR that there is no caller. */
func main
	endbr64
	.cfi_undefined %rip
	call user
main.ret:
	hlt
end
caller user, *%rax

.section .plt, "ax"
bare first
	push got+8(%rip)
first.jump:
	jmp *got+16(%rip)
bare classic
	jmp *got+24(%rip)
classic.push:
	.byte 0x68, 0, 0, 0, 0
classic.jump:
	{disp32} jmp first

bare ibt
	endbr64
	.byte 0x68, 1, 0, 0, 0
ibt.jump:
	{disp32} bnd jmp first

bare mold_first
	endbr64
	push %r11
mold_first.push:
	push got+8(%rip)
	jmp *got+16(%rip)
bare mold
	endbr64
	mov $2, %r11d
mold.jump:
	jmp *got+24(%rip)

.data
got:	.fill 4, 8, 0
