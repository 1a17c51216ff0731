// SPDX-License-Identifier: GPL-2.0
/*
 * Preload this to give a program a shadow stack although its C library cannot. A longjmp()
 * of that library would then kill the program, so perf does nothing of the kind.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/syscall.h>

#define SHSTK_ENABLE	0x5001

typedef int start_fn(void *, int, char **, void *, void *, void *, void *);

int __libc_start_main(void *main, int argc, char **argv, void *init, void *fini, void *loader_fini,
		      void *stack_end)
{
	start_fn *start = dlsym(RTLD_NEXT, "__libc_start_main");
	long ax = SYS_arch_prctl;

	asm volatile("syscall" : "+a" (ax) : "D" (SHSTK_ENABLE), "S" (1) : "rcx", "r11", "memory");
	if (!ax)
		start(main, argc, argv, init, fini, loader_fini, stack_end);
	abort();
}
