// SPDX-License-Identifier: GPL-2.0
/* Spend time in generated code that a perf map names, in the vDSO and in the kernel. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* push %rbp; mov %rsp,%rbp; 1: dec %edi; jnz 1b; pop %rbp; ret */
static const char loop[] = "\x55\x48\x89\xe5\xff\xcf\x75\xfc\x5d\xc3";

static inline void inlined(void (*code)(int laps))
{
	while (clock() < CLOCKS_PER_SEC / 5)
		code(1000);
}

int main(void)
{
	void (*code)(int laps) = mmap(NULL, sizeof(loop), PROT_READ | PROT_WRITE | PROT_EXEC,
				      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char name[32];
	FILE *map;

	snprintf(name, sizeof(name), "/tmp/perf-%d.map", getpid());
	map = fopen(name, "w");
	if (code == MAP_FAILED || !map)
		return 1;

	memcpy(code, loop, sizeof(loop));
	fprintf(map, "%lx %zx generated_loop\n", (unsigned long)code, sizeof(loop));
	fclose(map);
	puts(name);

	inlined(code);
	return 0;
}
