// SPDX-License-Identifier: GPL-2.0
/* Run generated code in a large, sparse file, as .NET does. Print the bytes that it then holds. */
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* A function with a frame, which counts its argument down. */
static const char countdown[] = "\x55\x48\x89\xe5\x48\x83\xef\x01\x75\xfa\x5d\xc3";

int main(void)
{
	int fd = memfd_create("code", 0), all = PROT_READ | PROT_WRITE | PROT_EXEC;
	void (*code)(long laps);
	struct stat st;

	if (ftruncate(fd, 512 << 20))
		return 1;
#ifdef ANONYMOUS
	code = mmap(NULL, 4096, all, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#else
	code = mmap(NULL, 4096, all, MAP_SHARED, fd, 0);
#endif
	memcpy(code, countdown, sizeof(countdown));
	while (clock() < CLOCKS_PER_SEC / 2)
		code(1000000);

	sleep(1);
	fstat(fd, &st);
	printf("%ld\n", st.st_blocks * 512L);
	return 0;
}
