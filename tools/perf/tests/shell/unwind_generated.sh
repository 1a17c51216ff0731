#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: generated code that keeps frame pointers

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"
styles=default

# The copy counts down before its push, behind it, in its body and behind its pop.
# It calls back into code with CFI, which calls it again.
cat >generated.c <<'EOF'
#include <string.h>
#include <sys/mman.h>

#define DELAY "mov $30000000, %eax; 1: dec %eax; jnz 1b;"

asm(".data; start:" DELAY "push %rbp;" DELAY "mov %rsp, %rbp; sub $32, %rsp;" DELAY
    "call *%rdi; leave;" DELAY "ret; end: .text");

extern char start[], end[];
void work(int ms);

static void (*copy)(void (*callee)(void));

void inner(void)
{
	work(30);
}

void outer(void)
{
	copy(inner);
}

int main(void)
{
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page, start, end - start);
	mprotect(page, 4096, PROT_READ | PROT_EXEC);
	copy = page;
	copy(outer);
	return 0;
}
EOF
build -fno-omit-frame-pointer generated.c work.c -o prog
record ./prog
COPY='\[unknown\]'
check "through it, twice" '^spin ' "$WORK;inner;$COPY;outer;$COPY;$MAIN"
# Until it has set the frame pointer, only the stack tells where its caller is. Right behind
# the push, that could as well be left over from an earlier call, so a gap stands in for it.
GAP='\[frames;'
expect "in it" "^$COPY " "$COPY;(($GAP)?(outer;$COPY;)?$MAIN|$GAP($COPY;$MAIN|${MAIN#main;}))"
[ "$(grep -c ';outer;' selected)" -gt $(($(wc -l <selected) / 3)) ] ||
	fail "outer() is skipped"
finish
