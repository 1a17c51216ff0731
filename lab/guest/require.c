// SPDX-License-Identifier: GPL-2.0
/*
 * require FEATURES COMMAND...: run the command if the kernel uses these features of the CPU.
 * One that left them unused would pass any test of them. /proc/cpuinfo lists FRED either way.
 */
#include <err.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <sys/syscall.h>

#define MAP_SHADOW_STACK	453
#define LAB_FAILED		125

int main(int argc, char **argv)
{
	long ax = SYS_getpid, cx = 0;

	/* Only without FRED does SYSCALL put its return address into CX. */
	asm volatile("syscall" : "+a" (ax), "+c" (cx) : : "r11");
	if (strstr(argv[1], "fred") && cx)
		errx(LAB_FAILED, "the kernel does not use FRED");
	if (strstr(argv[1], "shstk") && syscall(MAP_SHADOW_STACK, NULL, 4096, 0) < 0)
		errx(LAB_FAILED, "the kernel does not use shadow stacks");

	execvp(argv[2], argv + 2);
	err(errno == ENOENT ? 127 : 126, "%s", argv[2]);
}
