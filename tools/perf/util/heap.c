// SPDX-License-Identifier: GPL-2.0
/* For commands that build large trees of small objects, and keep them to the end. */
#include "heap.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <linux/compiler.h>
#include <linux/kernel.h>

#include "debug.h"

#define HUGE_PAGE	(2UL << 20)
/* Address space only: a page is allocated when it is first touched. */
#define HEAP_STEP	(256 << 20)

/* Have glibc grow its heap at once, so that there is a range to give the advice for. */
void heap__use_huge_pages(void)
{
#if defined(__GLIBC__) && defined(MADV_HUGEPAGE) && __SIZEOF_POINTER__ == 8
	char *start = sbrk(0), *end;
	struct rlimit space, data;
	void *block;

	/* Address space is not free if it is limited. */
	if (getrlimit(RLIMIT_AS, &space) || space.rlim_cur != RLIM_INFINITY ||
	    getrlimit(RLIMIT_DATA, &data) || data.rlim_cur != RLIM_INFINITY)
		return;

	mallopt(M_MMAP_THRESHOLD, 2 * HUGE_PAGE);
	mallopt(M_TRIM_THRESHOLD, 2 * HEAP_STEP);
	mallopt(M_TOP_PAD, HEAP_STEP);
	block = malloc(HUGE_PAGE / 2);
	OPTIMIZER_HIDE_VAR(block);
	mallopt(M_TOP_PAD, HUGE_PAGE);
	start += -(uintptr_t)start % HUGE_PAGE;
	end = sbrk(0);
	if (end > start)
		madvise(start, end - start, MADV_HUGEPAGE);
	free(block);
#endif
}

/* It takes time, and only helps whoever looks for leaks: with a sanitizer, or with -v. */
bool heap__must_free_at_exit(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(ADDRESS_SANITIZER) || defined(LEAK_SANITIZER)
	return true;
#else
	return verbose > 0;
#endif
}
