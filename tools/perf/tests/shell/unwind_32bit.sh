#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: 32-bit tasks among 64-bit ones

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "libunwind rarely comes with support for both"
can_build -m32 || skip "cannot build and run 32-bit programs"
styles="libdw default"

cat >relay.c <<'EOF'
#include <unistd.h>

void work(int ms);

int main(int argc, char **argv)
{
	work(40);
	return argc > 1 ? execv(argv[1], argv + 1) : 0;
}
EOF
build -m32 relay.c work.c -o prog32
build -m64 relay.c work.c -o prog64

record ./prog32
check "32-bit" '^spin ' "$WORK;$MAIN"

record sh -c './prog32 ./prog64 ./prog32 & ./prog64 ./prog32; wait'
check "both, with exec from one to the other" '^spin ' "$WORK;$MAIN"

finish
