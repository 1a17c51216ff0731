// SPDX-License-Identifier: GPL-2.0
/* What the threads of a process share: its runtimes, and the code that those have generated. */
#include "unwind/sample/state.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include <internal/lib.h>
#include <linux/bits.h>
#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "map.h"
#include "maps.h"
#include "thread.h"
#include "unwind/table/memory.h"

#define PAGEMAP_PRESENT	BIT_ULL(63)

/* In the mask of runtimes, this says that they have been looked for. */
#define RUNTIMES_KNOWN	BIT(31)

/* What one of perf's threads has read of a process. */
struct process_memory {
	struct process_memory	*next;
	pthread_t		reader;
	/* The thread of the last sample, which may have gone by now, and its leader. */
	pid_t			tid, pid;
	struct unwind_memory	memory;
};

struct unwind_process {
	_Atomic unsigned int runtimes;
	struct process_memory *_Atomic memories;
};

void unwind_process__delete(struct unwind_process *process)
{
	while (process && process->memories) {
		struct process_memory *first = process->memories;

		process->memories = first->next;
		unwind_memory__exit(&first->memory);
		free(first);
	}
	free(process);
}

static bool has_code_of_file(struct map *map)
{
	return map__prot(map) & PROT_EXEC && map__mapping_type(map) == MAPPING_TYPE__DSO;
}

/* @process, which may be NULL, has got @map. */
void unwind_process__add_map(struct unwind_process *process, struct map *map)
{
	if (process && has_code_of_file(map))
		process->runtimes = 0;
}

struct unwind_process *thread__findnew_process(struct thread *thread)
{
	struct maps *maps = thread__maps(thread);

	if (!maps__unwind(maps))
		maps__set_unwind(maps, zalloc(sizeof(struct unwind_process)));
	return maps__unwind(maps);
}

struct runtimes {
	struct thread	*thread;
	unsigned int	mask;
};

static int add_runtimes(struct map *map, void *arg)
{
	struct runtimes *found = arg;
	struct unwind_file *file;

	if (!has_code_of_file(map))
		return 0;

	thread__pin_file(found->thread, map);
	file = map__unwind_file(map);
	if (file)
		found->mask |= unwind_file__runtimes(file);
	return 0;
}

/* Return a mask of enum unwind_runtime. That takes all of its files, so ask only if need be. */
unsigned int thread__runtimes(struct thread *thread)
{
	struct unwind_process *process = thread__findnew_process(thread);
	struct runtimes found = { thread, RUNTIMES_KNOWN };

	if (process && !process->runtimes) {
		maps__for_each_map(thread__maps(thread), add_runtimes, &found);
		process->runtimes = found.mask;
	}
	return process ? process->runtimes & ~RUNTIMES_KNOWN : 0;
}

struct exporters {
	const char		*name;
	struct unwind_file	*file;
	int			nr;
};

static int add_exporter(struct map *map, void *arg)
{
	struct unwind_file *file = has_code_of_file(map) ? map__unwind_file(map) : NULL;
	const struct unwind_symbol *symbol;
	struct exporters *found = arg;

	if (IS_BUILTIN(HAVE_DWARF_UNWIND_SUPPORT) && file && file != found->file &&
	    unwind_file__named(file, UNWIND_EXPORT, found->name, &symbol)) {
		found->file = file;
		found->nr++;
	}
	return 0;
}

/* The file of the process that exports @name, unless there are several. */
struct unwind_file *thread__find_exporter(struct thread *thread, const char *name)
{
	struct exporters found = { .name = name };

	maps__for_each_map(thread__maps(thread), add_exporter, &found);
	return found.nr == 1 ? found.file : NULL;
}

/* Reading any other page could make the program grow, or wait for its userfaultfd. */
static bool is_present(pid_t tid, u64 addr)
{
	char path[64];
	u64 entry = 0;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/pagemap", tid);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;

	if (pread(fd, &entry, sizeof(entry), addr / page_size * sizeof(entry)) != sizeof(entry))
		entry = 0;
	close(fd);
	return entry & PAGEMAP_PRESENT;
}

static size_t read_task(pid_t tid, u64 addr, void *bytes, size_t size, bool again)
{
	struct iovec ours = { bytes, size }, theirs = { (void *)(uintptr_t)addr, size };
	ssize_t done = 0;

	if (again || is_present(tid, addr))
		done = process_vm_readv(tid, &ours, 1, &theirs, 1, 0);
	return max_t(ssize_t, done, 0);
}

static size_t read_memory(struct unwind_memory *memory, u64 addr, void *bytes, size_t size,
			  bool again)
{
	struct process_memory *own = container_of(memory, struct process_memory, memory);
	size_t done = read_task(own->tid, addr, bytes, size, again);

	if (!done && own->pid != own->tid)
		done = read_task(own->pid, addr, bytes, size, again);
	return done;
}

static struct process_memory *findnew_own_memory(struct unwind_process *process)
{
	struct process_memory *own;

	for (own = process->memories; own; own = own->next) {
		if (pthread_equal(own->reader, pthread_self()))
			return own;
	}

	own = zalloc(sizeof(*own));
	if (!own)
		return NULL;

	own->reader = pthread_self();
	own->memory.read = read_memory;
	while (!atomic_compare_exchange_weak(&process->memories, &own->next, own))
		;
	return own;
}

/*
 * The memory of @thread, which is running now, for a sample that is not after @wall_time.
 * Only the calling thread may use it.
 */
struct unwind_file *thread__unwind_memory(struct thread *thread, const struct unwind_arch *arch,
					  u64 wall_time)
{
	struct unwind_process *process = thread__findnew_process(thread);
	struct process_memory *own = process && wall_time ? findnew_own_memory(process) : NULL;
	struct timespec now;

	if (!own)
		return NULL;

	own->tid = thread__tid(thread);
	own->pid = thread__pid(thread);
	clock_gettime(CLOCK_REALTIME, &now);
	unwind_memory__begin(&own->memory, arch, wall_time,
			     now.tv_sec * NSEC_PER_SEC + now.tv_nsec);
	return &own->memory.file;
}
