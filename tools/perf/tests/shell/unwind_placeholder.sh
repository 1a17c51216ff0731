#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a register that the kernel reports as -1

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64

# The frame of aligned() is based on %rbx, like that of glibc's lazy binding
# code. It puts there what the kernel would report.
cat >aligned.c <<'EOF'
asm(".text; .globl aligned; .type aligned, @function; aligned: .cfi_startproc;"
    "push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16;"
    "mov %rdi, %rbx; .cfi_def_cfa_register %rbx; mov $200000000, %eax;"
    "1: dec %rax; jnz 1b; pop %rbx; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc;"
    ".size aligned, . - aligned");

void aligned(long value);

int main(int argc, char **argv)
{
	aligned(argc > 1 ? 0 : -1);
	return 0;
}
EOF
build aligned.c -o prog

record ./prog
check_reason "-1" '^aligned ' 'register not recorded'
record ./prog zero
check_reason "any other wrong value" '^aligned ' 'unknown'

finish
