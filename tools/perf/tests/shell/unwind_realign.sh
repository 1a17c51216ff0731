#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: the epilogue of a function that realigns its stack

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"
styles="libdw default"

# This is GCC's code and CFI, with a loop in the body and one after "leave".
cat >realign.c <<'EOF'
asm(".text; .globl realign; .type realign, @function; realign: .cfi_startproc;"
    "lea 8(%rsp), %r10; .cfi_def_cfa %r10, 0; and $-64, %rsp; push -8(%r10);"
    "push %rbp; mov %rsp, %rbp; .cfi_escape 0x10, 6, 2, 0x76, 0;"
    "push %r10; .cfi_escape 0x0f, 3, 0x76, 0x78, 6;"
    "mov %rdi, %rax; 1: dec %rax; jnz 1b;"
    "mov -8(%rbp), %r10; .cfi_def_cfa %r10, 0; leave;"
    "2: dec %rdi; jnz 2b;"
    "lea -8(%r10), %rsp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc; .size realign, . - realign");

void realign(long count);

__attribute__((noinline)) void inner(void)
{
	realign(150000000);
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
build -fno-omit-frame-pointer realign.c -o prog
record ./prog
check "before and after leave" '^realign ' "realign;inner;outer;$MAIN"

finish
