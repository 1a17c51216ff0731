#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: the better of two unwinders wins

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

have libdw && have libunwind || skip "needs both unwinders"
need_x86_64
styles="libdw,libunwind libunwind,libdw"

# Both unwinders get as far as outer(), whose CFI is only in .debug_frame.
# Many builds of libunwind cannot read that.
cat >outer.c <<'EOF'
void work(int ms);

void outer(void)
{
	work(60);
}
EOF
echo 'void outer(void); int main(void) { outer(); return 0; }' >caller.c
build -g -fno-asynchronous-unwind-tables -fomit-frame-pointer -c outer.c
build caller.c outer.o work.c -o prog
record ./prog
check ".debug_frame" '^spin ' "$WORK;outer;$MAIN"

# The chain is the same whichever goes first, and it is there once.
build -fPIC -shared work.c -o libwork.so
build main.c ./libwork.so -o prog
record ./prog
check "both succeed" '^spin ' "$WORK;$MAIN"

finish
