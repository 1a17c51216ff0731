#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a .debug_frame that is compressed with zstd

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"
perf check feature -q zstd || skip "needs zstd"

# Only its CFI says how large this frame is. The rest makes the section worth compressing.
cat >opaque.s <<'EOF'
	.cfi_sections .debug_frame
	.globl main
	.type main, @function
main:	.cfi_startproc
	mov $8, %eax; sub %rax, %rsp
	.cfi_adjust_cfa_offset 8
	mov $60, %edi; call work
	mov $8, %eax; add %rax, %rsp
	.cfi_adjust_cfa_offset -8
	xor %eax, %eax; ret
	.cfi_endproc
	.size main, . - main
	.rept 64
	.cfi_startproc; ret; .cfi_endproc
	.endr
	.section .note.GNU-stack
EOF
build -g opaque.s work.c -o plain
objcopy --compress-debug-sections=zstd plain prog || skip "objcopy has no zstd"

record ./prog
styles=libdw check "zstd" '^spin ' "$WORK;$MAIN"

finish
