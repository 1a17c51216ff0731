// SPDX-License-Identifier: GPL-2.0
/*
 * Work below a buffer on the stack, and say how many pages of it have become resident or
 * mapped meanwhile. The argument says what is special about that buffer.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define noipa __attribute__((noipa))
#define PAGE 4096UL
#define HUGE_PAGE (2UL << 20)
#define HOLE_PAGES 8

static const char *kind;
static char *stack;
static int pagemap;

static int is(const char *name)
{
	return !strcmp(kind, name);
}

static int present(const char *start, int pages)
{
	unsigned long entry;
	int nr = 0;

	for (int i = 0; i < pages; i++) {
		if (pread(pagemap, &entry, 8, ((unsigned long)start / PAGE + i) * 8) != 8)
			exit(1);
		nr += entry >> 63;
	}
	return nr;
}

/* Nobody answers these faults, so whoever waits for one never ends. */
static void catch_faults(void)
{
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register range = {
		{ (unsigned long)stack, 2 * HUGE_PAGE }, UFFDIO_REGISTER_MODE_MISSING
	};
	int fd = syscall(SYS_userfaultfd, 0);

	if (fd < 0)
		fd = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
	if (ioctl(fd, UFFDIO_API, &api) || ioctl(fd, UFFDIO_REGISTER, &range))
		exit(1);
}

static noipa void spin(void)
{
	while (clock() < CLOCKS_PER_SEC * 6 / 10) {
		for (volatile int i = 0; i < 1000000; i++)
			;
	}
}

static noipa void *sparse(void *unused)
{
	char buffer[(HOLE_PAGES + 1) * PAGE];
	char *hole = (char *)((unsigned long)buffer + PAGE - 1 & -PAGE);

	if (is("swapped")) {
		memset(hole, 1, HOLE_PAGES * PAGE);
		madvise(hole, HOLE_PAGES * PAGE, MADV_PAGEOUT);
	}
	if (is("userfault")) {
		for (char *page = stack + HUGE_PAGE; page < hole; page += PAGE)
			*(volatile char *)page = *(volatile char *)page;
		catch_faults();
	}
	if (present(hole, HOLE_PAGES))
		exit(1);
	spin();
	printf("%d in the hole, %d in the huge page\n", present(hole, HOLE_PAGES),
	       present(stack, HUGE_PAGE / PAGE));
	return unused;
}

int main(int argc, char **argv)
{
	char *room = mmap(NULL, 3 * HUGE_PAGE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	/* The stack ends so little above the first huge page that perf would like to read that. */
	size_t size = HUGE_PAGE + 16 * PAGE;
	pthread_attr_t attr;
	pthread_t thread;

	kind = argv[1];
	pagemap = open("/proc/self/pagemap", O_RDONLY);
	stack = (char *)((unsigned long)room + HUGE_PAGE - 1 & -HUGE_PAGE);
	madvise(room, 3 * HUGE_PAGE, MADV_NOHUGEPAGE);
	stack[size - 1] = 0;
	if (is("huge"))
		madvise(room, 3 * HUGE_PAGE, MADV_HUGEPAGE);
	if (is("forbidden"))
		prctl(PR_SET_DUMPABLE, 0);

	pthread_attr_init(&attr);
	pthread_attr_setstack(&attr, stack, size);
	pthread_create(&thread, &attr, sparse, NULL);
	return pthread_join(thread, NULL);
}
