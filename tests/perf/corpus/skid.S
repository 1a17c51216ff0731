/* SPDX-License-Identifier: GPL-2.0 */
/* link: -pie -Wl,--eh-frame-hdr -e entry library */
.include "macros.inc"

/* The entry point names main(), which the start-up code then calls by pointer. */
.globl entry
func entry
	.cfi_undefined %rip
	lea main(%rip), %rdi
	call start_up
entry.ret:
	hlt
end
caller start_up, *%rdi

func main
	call again
main.first:
	call again
main.second:
	ret
end
func again
	nop
	ret
end

func callback
	nop
	ret
end
.data
	.balign 8
	.quad callback
.text

/* These keep frame pointers, and make the calls or jumps that they are given. */
.macro framed name, first, second=nop
func \name
	save %rbp
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	\first
\name\().ret:
	\second
	hlt
end
.endm
.macro with_outer name, first, second=nop
framed \name, "\first", "\second"
framed \name\()_outer, "call \name"
.endm

func bottom
	nop
	ret
end
caller no_frame, bottom

with_outer plain, "call bottom"
with_outer repeating, "call bottom", "call bottom"
with_outer either_way, "call bottom", "call no_frame"
with_outer only_hidden, "call no_frame"
with_outer importing, "call service@PLT"
with_outer importing_more, "call service@PLT", "call other_service@PLT"
framed pointer_outer, "call *%rax"

func jumper
	jmp plain
end
framed jumper_outer, "call jumper"

func jumps_to_no_frame
	jmp no_frame
end
with_outer by_tail_call, "call bottom", "call jumps_to_no_frame"

/* It sets the frame pointer, but its CFI stays with SP. */
func by_hand
	save %rbp
	mov %rsp, %rbp
by_hand.body:
	hlt
end
with_outer calls_by_hand, "call by_hand"

func lone
	nop
	ret
end
caller lone_caller, lone
