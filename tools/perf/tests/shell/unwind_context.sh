#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: no caller is guessed for the bottom of a makecontext() stack

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"
styles=default

# The coroutine starts with the frame pointer that main() had in getcontext().
# Its stack is in the frame of main(), so the dump holds what that points at.
cat >context.c <<'EOF'
#include <ucontext.h>

void work(int ms);

static ucontext_t outer, inner;

void body(void)
{
	work(60);
}

int main(void)
{
	char area[1 << 16];

	getcontext(&inner);
	inner.uc_stack = (stack_t){ .ss_sp = area, .ss_size = sizeof(area) };
	inner.uc_link = &outer;
	makecontext(&inner, body, 0);
	return swapcontext(&outer, &inner);
}
EOF
build -fno-omit-frame-pointer context.c work.c -o prog
record ./prog
check "makecontext" '^spin ' "$WORK;body;[^;]+"
check_reason "makecontext" '^spin ' 'another stack'
finish
