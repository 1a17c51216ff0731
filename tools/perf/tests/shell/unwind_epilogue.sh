#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a save slot below the stack pointer

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"
styles="libdw default"
have libunwind && styles="$styles libunwind,libdw"

# These functions count down while the CFI has %rbp in a slot below SP. popped()
# has restored it. red_zone() has not, and points it at an outer frame record.
cat >epilogue.c <<'EOF'
asm(".text; .globl popped; .type popped, @function; popped: .cfi_startproc;"
    "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16;"
    "mov %rsp, %rbp; .cfi_def_cfa_register %rbp;"
    "pop %rbp; .cfi_def_cfa %rsp, 8;"
    "1: dec %rdi; jnz 1b; ret; .cfi_endproc; .size popped, . - popped;"

    ".globl red_zone; .type red_zone, @function; red_zone: .cfi_startproc;"
    "mov %rbp, -8(%rsp); .cfi_offset %rbp, -16; mov (%rbp), %rbp;"
    "1: dec %rdi; jnz 1b; mov -8(%rsp), %rbp; ret; .cfi_endproc;"
    ".size red_zone, . - red_zone");

/* Halfway through an epilogue, below a caller whose CFA depends on %rbx. */
asm(".text; .type halfway, @function; halfway: .cfi_startproc;"
    "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16;"
    "mov %rsp, %rbp; .cfi_def_cfa_register %rbp;"
    "push %rbx; .cfi_offset %rbx, -24; pop %rbx;"
    "1: dec %rdi; jnz 1b; pop %rbp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc;"
    ".size halfway, . - halfway;"

    ".globl aligned; .type aligned, @function; aligned: .cfi_startproc;"
    "push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16;"
    "mov %rsp, %rbx; .cfi_def_cfa_register %rbx; and $-64, %rsp; call halfway;"
    "mov %rbx, %rsp; pop %rbx; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc;"
    ".size aligned, . - aligned");

void popped(long count), red_zone(long count), aligned(long count);

__attribute__((noinline)) void inner(void)
{
	popped(300000000);
	red_zone(300000000);
	aligned(300000000);
}

__attribute__((noinline)) void outer(void)
{
	inner();
}

int main(void)
{
	outer();
	return 0;
}
EOF
build -fno-omit-frame-pointer epilogue.c -o prog
record ./prog
check "after the pop" '^popped ' "popped;inner;outer;$MAIN"
check "between two pops" '^halfway ' "halfway;aligned;inner;outer;$MAIN"
check "red zone" '^red_zone ' "red_zone;inner"

finish
