// SPDX-License-Identifier: GPL-2.0
/* Make as many executable maps as the argument says, then start children that inherit them. */
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

int main(int argc, char **argv)
{
	char * const child[] = { "/bin/true", NULL };
	long maps = atol(argv[1]);
	char *area = mmap(NULL, maps << 13, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (long n = 0; n < maps; n++) {
		if (mprotect(area + (n << 13), 1, PROT_READ | PROT_EXEC))
			return 1;
	}
	for (int n = 0; n < 40; n++) {
		if (posix_spawn(NULL, *child, NULL, NULL, child, NULL) || wait(NULL) < 0)
			return 1;
	}
	return 0;
}
