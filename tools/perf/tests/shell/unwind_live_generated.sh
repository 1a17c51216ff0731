#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: perf record --unwind reads generated code

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"

cat >jit.c <<'EOF'
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void work(int ms);

/* Make code that spoils the frame pointer, and calls work(). It ends behind a far jump. */
static void (*generate(unsigned char *at, unsigned char size))(int, void (*)(int))
{
	unsigned char *end = at + 64;
	const unsigned char start[] = {
		0x55, 0x31, 0xed, 0x48, 0x83, 0xec, size, 0xff, 0xd6, 0xff, 0x25, 0, 0, 0, 0,
	}, finish[] = { 0x48, 0x83, 0xc4, size, 0x5d, 0xc3 };

	memcpy(at, start, sizeof(start));
	memcpy(at + sizeof(start), &end, sizeof(end));
	memcpy(end, finish, sizeof(finish));
	return (void *)at;
}

/* It calls the code that way too, and leaves old return addresses behind for the next version. */
__attribute__((noinline)) void run(void (*code)(int, void (*)(int)), int ms)
{
	code(ms, work);
}

int main(int argc, char **argv)
{
	void *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (int i = 0; i < atoi(argv[1]); i++)
		run(generate(page, 16 * (i % 3)), atoi(argv[2]));

	/* Stay until the last samples are unwound. */
	usleep(500000);
	return 0;
}
EOF
build jit.c work.c -o prog

record_live() {
	perf record -q --unwind -e cpu-clock:u -c 1000000 --no-bpf-event -o perf.data "$@"
	chains default
}

record_live ./prog 1 100
expect "without frame pointers" '^spin ' "$WORK;\[unknown\];run;$MAIN"

record_live --unwind-keep=broken --call-graph dwarf,512 ./prog 1 100
expect "a chain that ends later" '^spin ' "$WORK;\[unknown\];run;.*"

finish
