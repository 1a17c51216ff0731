#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: CFI that the instructions contradict

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"

# Where the CFI looks for the return address of shifty(), first() has left that of its own call.
cat >shifty.c <<'EOF'
__attribute__((noinline)) void idle(void)
{
	asm volatile("");
}

void (*volatile callee)(void) = idle;

__attribute__((noinline)) void first(void)
{
	CALL_IDLE();
}

__attribute__((noinline)) void shifty(void)
{
	long count = 1000000;

	asm volatile("sub $16, %%rsp; 1: dec %0; jnz 1b; add $16, %%rsp" : "+r"(count));
}

int main(void)
{
	for (int i = 0; i < 200; i++) {
		first();
		shifty();
	}
	return 0;
}
EOF

for call in idle callee; do
	build -fomit-frame-pointer -DCALL_IDLE="$call" shifty.c -o prog
	record ./prog
	styles=libdw check "behind a call of $call" '^shifty ' "shifty;$MAIN"
done

finish
