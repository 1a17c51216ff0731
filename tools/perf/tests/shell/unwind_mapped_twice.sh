#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a file that is mapped twice

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64

# Like V8, map the code of the program once more and run it from there. The
# copy is put right next to the original, within the extent of its file.
cat >twice.c <<'EOF'
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>

void middle(void);
void work(int ms);

static char room[1 << 20] __attribute__((aligned(4096)));
static long distance;

static int map_again(struct dl_phdr_info *info, size_t size, void *unused)
{
	for (const ElfW(Phdr) *p = info->dlpi_phdr; ; p++) {
		long skip = p->p_offset % 4096;

		if (p->p_type != PT_LOAD || !(p->p_flags & PF_X))
			continue;
		mmap(room, skip + p->p_filesz, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
		     open("/proc/self/exe", O_RDONLY), p->p_offset - skip);
		distance = (long)room + skip - (info->dlpi_addr + p->p_vaddr);
		return 1;
	}
}

int main(void)
{
	dl_iterate_phdr(map_again, 0);
	work(20);
	for (int i = 0; i < 1000; i++)
		((void (*)(void))((long)middle + distance))();
	work(20);
	return 0;
}
EOF
for mode in -pie -no-pie; do
	build -fPIE "$mode" twice.c work.c -o prog
	record ./prog
	check "mapped twice, $mode" '^spin ' "spin;middle;(work;)?$MAIN"
	expect "the second mapping, $mode" '^spin spin;middle;main' "spin;middle;$MAIN"
done

finish
