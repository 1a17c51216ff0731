// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel's copy of a stack stops at a page that was never touched. Reading such a page
 * from outside maps the shared page of zeroes there, which takes none of the task's memory.
 */
#include "unwind/live/parts.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <internal/lib.h>
#include <linux/bits.h>
#include <linux/hash.h>
#include <linux/kernel.h>
#include <linux/time64.h>

#include "dso.h"
#include "map.h"
#include "sample.h"
#include "unwind/sample/state.h"

/* In /proc/PID/pagemap: the page is present, or swapped out. */
#define IS_IN_USE	(BIT_ULL(63) | BIT_ULL(62))
/* The samples that are still waiting have the same hole, and there may be no permission. */
#define RETRY_TIME	NSEC_PER_SEC

static int open_proc(pid_t tid, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", tid, name);
	return open(path, O_RDONLY | O_CLOEXEC);
}

/* Read the missing pages from @start to @end, which share a page table. */
static void fill_in_table(int pagemap, int memory, u64 start, u64 end, u64 *entries)
{
	u64 nr = page_size / sizeof(u64), first = round_down(start / page_size, nr), any = 0;
	char unused;

	if (pread(pagemap, entries, page_size, first * sizeof(u64)) != page_size)
		return;

	/* If that table does not exist yet, the kernel may allocate a huge page instead. */
	for (u64 i = 0; i < nr; i++)
		any |= entries[i] & IS_IN_USE;

	for (u64 addr = start; any && addr < end; addr += page_size) {
		if (!(entries[addr / page_size - first] & IS_IN_USE) &&
		    pread(memory, &unused, 1, addr) != 1)
			break;
	}
}

static void fill(pid_t tid, u64 start, u64 end)
{
	int pagemap = open_proc(tid, "pagemap"), memory = open_proc(tid, "mem");
	u64 span = (u64)page_size / sizeof(u64) * page_size, next;
	u64 *entries = pagemap >= 0 && memory >= 0 ? malloc(page_size) : NULL;

	for (; entries && start < end; start = next) {
		next = min(end, round_down(start, span) + span);
		fill_in_table(pagemap, memory, start, next, entries);
	}

	free(entries);
	if (pagemap >= 0)
		close(pagemap);
	if (memory >= 0)
		close(memory);
}

static bool is_private_and_anonymous(struct map *map)
{
	const char *name = dso__long_name(map__dso(map));

	return !(map__flags(map) & (MAP_SHARED | MAP_HUGETLB)) &&
	       (!strcmp(name, "//anon") || !strcmp(name, "[stack]") || !strcmp(name, "[heap]"));
}

/* If the chain of @sample has ended at a hole in its stack, see that later ones get past. */
void unwind_holes__fill(struct unwind_holes *holes, const struct perf_sample *sample)
{
	const struct unwind_sample *us = sample->unwind;
	u64 reach = sample->user_stack.capacity, key, start;
	struct unwind_hole *seen;
	bool is_new;

	if (!us || us->result.reason != UNWIND_REASON_ABSENT_PAGE || !us->stack ||
	    !is_private_and_anonymous(us->stack))
		return;

	key = (us->sp + sample->user_stack.size) / page_size ^ (u64)sample->tid << 40;
	seen = &holes->seen[hash_64(key, UNWIND_HOLE_BITS)];
	mutex_lock(&holes->lock);
	is_new = seen->key != key || us->notes.wall_time >= seen->time + RETRY_TIME;
	if (is_new)
		*seen = (struct unwind_hole){ key, us->notes.wall_time };
	mutex_unlock(&holes->lock);
	if (!is_new)
		return;

	/* Its other samples are deeper in the stack, or less deep. */
	start = us->sp - min(reach, us->sp - map__start(us->stack));
	fill(sample->tid, start - start % page_size, min(us->sp + 2 * reach, map__end(us->stack)));
}
