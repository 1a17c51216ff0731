/* SPDX-License-Identifier: GPL-2.0 */
/* link: -static -Wl,--eh-frame-hdr */
/* Code whose CFI is wrong, or that is entered by no call. */
.include "macros.inc"

.globl _start
bare _start
	hlt

func moved
	sub $16, %rsp
moved.body:
	add $16, %rsp
	ret
end
callers moved
caller moved_by_pointer, *%rax
root moved_by_pointer_root, moved_by_pointer

func other
	ret
end
callers other

func popped
	save %rbx
	pop %rbx
popped.return:
	ret
end
callers popped

/* No return can be found, and the CFI says that this is no function's start. */
func lost
	.cfi_def_cfa_offset 16
	hlt
end

/* A tail call by pointer, behind an epilogue that the CFI does not have. */
func forward
	save %rbx
	pop %rbx
	jmp *%rax
end
callers forward

func moved_and_calls
	sub $16, %rsp
moved_and_calls.body:
	add $8, %rsp
	call other
	add $8, %rsp
	ret
end
callers moved_and_calls
