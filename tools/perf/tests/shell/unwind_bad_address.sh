#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: no frame outside executable memory

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64

# liar() claims that its argument is its return address, and its code does not show otherwise.
cat >liar.c <<'EOF'
asm(".text; .globl liar; .type liar, @function; liar:"
    ".cfi_startproc; mov $8, %eax; sub %rax, %rsp; mov %rdi, (%rsp); mov $60, %edi;"
    "call work; mov $8, %eax; add %rax, %rsp; ret;"
    ".cfi_endproc; .size liar, . - liar");

void liar(void *address);

char data[64] = "not code";

int main(void)
{
	char stack[64];

	liar(data + 8);
	liar(stack + 8);
	liar((void *)0x1234);
	return 0;
}
EOF
build liar.c work.c -o prog
record ./prog
check "data as return address" '^spin ' "$WORK;liar"

finish
