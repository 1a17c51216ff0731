/* SPDX-License-Identifier: GPL-2.0 */
/* link: -static -e text */
/* Functions with the tables that Go 1.20 would give them. */

/* Each makes a frame of 16 bytes with its first instruction, which has four. */
.macro function symbol, name, callee, flags=0, table=sizes
.text
\symbol:
	sub $16, %rsp
\symbol\().body:
	call \callee
\symbol\().ret:
	hlt
.section .rodata
.subsection 1
1:	.asciz "\name"
.subsection 2
	.long \symbol - text, 2f - functions
.subsection 3
2:	.long \symbol - text, 1b - names, 0, 0, \table - values
	.fill 21, 1, 0
	.byte \flags, 0, 0
.endm

.section .go.buildinfo, "aw"
	.quad 0

.data
	.balign 8
	.quad header, names
	.fill 20, 8, 0
	.quad text

.section .rodata
header:	.quad 0xfffffff1, 9, 0, 0, names - header, 0, 0, values - header, functions - header
values:	.byte 0
sizes:	.byte 2, 4, 32, 6, 0
empty:	.byte 2, 10, 0
.subsection 1
names:
.subsection 2
functions:

.text
.globl text
text:	jmp goexit
function leaf, main.leaf, leaf
function work, main.work, leaf
function goexit, runtime.goexit, work, 1
function mcall, runtime.mcall, leaf, 2
function systemstack, runtime.systemstack, leaf, 2
function frameless, runtime.asmcgocall, leaf, 2, empty
function morestack, runtime.morestack, leaf, 2
function sigtramp, runtime.sigtramp, leaf, 1
function preempt, runtime.asyncPreempt, leaf
.text
text.end:
.section .rodata
.subsection 2
	.long text.end - text, 0
