#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: text that is moved onto anonymous memory

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64

# This is how programs get huge pages for their text. mprotect() tells perf.
cat >remap.c <<'EOF'
#define _GNU_SOURCE
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern char _init[], etext[];
void work(int ms);

int main(int argc, char **argv)
{
	char *text = (char *)((unsigned long)_init & -4096);
	size_t size = (etext - text + 4095) & -4096;
	char *copy = mmap(0, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(copy, text, size);
	mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, text);
	mprotect(text, size, PROT_READ | PROT_EXEC);
	close(1);
	work(argc > 1 ? 5000 : 60);
	return 0;
}
EOF
build -Wl,-z,separate-code remap.c work.c -o prog
record ./prog
check "remapped while recording" '^spin ' "$WORK;$MAIN"

{ read -r pid; cat; } < <(sh -c 'echo $$; exec ./prog long')
attach "$pid" sleep 0.2
check "remapped before" '^spin ' "$WORK;$MAIN"
finish
