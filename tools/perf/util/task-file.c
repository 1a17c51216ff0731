// SPDX-License-Identifier: GPL-2.0
#include "task-file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <internal/lib.h>
#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#ifndef FS_IOC_GETVERSION
#define FS_IOC_GETVERSION	_IOR('v', 1, long)
#endif

/* The events, the symbols and libdw need descriptors too. */
#define DESCRIPTOR_SHARE	8

static atomic_ulong nr_descriptors, nr_held;

static void fill_lost_page(int sig, siginfo_t *info, void *context __maybe_unused)
{
	void *page = (void *)((uintptr_t)info->si_addr & ~(uintptr_t)(page_size - 1));
	int saved_errno = errno;

	if (info->si_code != BUS_ADRERR ||
	    mmap(page, page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		 -1, 0) == MAP_FAILED) {
		signal(sig, SIG_DFL);
		raise(sig);
	}
	errno = saved_errno;
}

/*
 * libelf and libdw map files too. Have what is cut off any mapped file read as zeroes,
 * which they take for damage. A thread that reads files must not block SIGBUS.
 */
void task_file__survive_truncation(void)
{
	struct sigaction action = { .sa_sigaction = fill_lost_page, .sa_flags = SA_SIGINFO };

	sigaction(SIGBUS, &action, NULL);
}

/* Would it block or do harm to open @path? Ask this before a library is given a path. */
bool is_special_file(const char *path)
{
	struct stat st;

	return !stat(path, &st) && !S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode);
}

static int open_and_stat(const char *path, struct stat *st)
{
	int fd = -1;

	/* Opening a device can have effects. The flags are for one that turns up in between. */
	if (stat(path, st))
		return -1;
	if (S_ISREG(st->st_mode)) {
		fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
		if (fd < 0 || (!fstat(fd, st) && S_ISREG(st->st_mode)))
			return fd;
		close(fd);
	}
	errno = EINVAL;
	return -1;
}

/* Like open() and fopen() for reading, but anything else than a regular file is EINVAL. */
int open_regular_file(const char *path)
{
	struct stat st;

	return open_and_stat(path, &st);
}

FILE *fopen_regular_file(const char *path)
{
	int fd = open_regular_file(path);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

	if (!file && fd >= 0)
		close(fd);
	return file;
}

/* Without its descriptor, a file that is held no longer keeps its file system busy. */
void task_file__close(struct task_file *file)
{
	if (file->fd >= 0) {
		close(file->fd);
		nr_descriptors--;
	}
	file->fd = -1;
}

/* Return NULL and set errno if there is no regular file at @path. */
struct task_file *task_file__open(const char *path)
{
	struct task_file *file = zalloc(sizeof(*file));

	if (!file)
		return NULL;

	file->path = strdup(path);
	file->fd = file->path ? open_and_stat(path, &file->st) : -1;
	if (file->fd < 0) {
		free(file->path);
		free(file);
		return NULL;
	}
	nr_descriptors++;
	refcount_set(&file->refcnt, 1);
	return file;
}

/*
 * Open the first file that @match accepts. The process has the right one even after it
 * has been replaced, but without privileges that can only be had for its program.
 */
struct task_file *task_file__open_mapped(const struct task_mapping *mapping,
					 task_file_match_t *match, const void *arg)
{
	char paths[4][PATH_MAX], program[PATH_MAX] = "";

	scnprintf(paths[0], PATH_MAX, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, mapping->pid,
		  mapping->start, mapping->end);
	scnprintf(paths[1], PATH_MAX, "/proc/%d/exe", mapping->pid);
	scnprintf(paths[2], PATH_MAX, "/proc/%d/root%s", mapping->pid, mapping->name);
	scnprintf(paths[3], PATH_MAX, "%s", mapping->name);

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		struct task_file *file;

		if (i == 1 && (readlink(paths[i], program, sizeof(program) - 1) < 0 ||
			       !strstarts(program, mapping->name)))
			continue;

		file = task_file__open(paths[i]);
		if (file && match(file, arg)) {
			/* The others end with the process. */
			free(file->path);
			file->path = strdup(mapping->name);
			if (file->path)
				return file;
		}
		task_file__put(file);
	}
	return NULL;
}

struct task_file *task_file__get(struct task_file *file)
{
	if (file)
		refcount_inc(&file->refcnt);
	return file;
}

void task_file__put(struct task_file *file)
{
	if (!file || !refcount_dec_and_test(&file->refcnt))
		return;

	if (file->image)
		munmap(file->image, file->st.st_size);
	nr_held -= file->held;
	task_file__close(file);
	free(file->path);
	free(file);
}

/* This reads no more than @size bytes, and fills no hole in a file that is in memory. */
bool task_file__starts_with(const struct task_file *file, const void *magic, size_t size)
{
	char start[16];

	if (size > sizeof(start) || (u64)file->st.st_size < size)
		return false;
	if (file->image)
		return !memcmp(file->image, magic, size);
	return preadn(file->fd, start, size, 0) == (ssize_t)size && !memcmp(start, magic, size);
}

static u8 *map_private(const struct task_file *file, int fd)
{
	size_t size = file->st.st_size;
	void *image = MAP_FAILED;

	if ((off_t)size == file->st.st_size)
		image = mmap(NULL, size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
	return image == MAP_FAILED ? NULL : image;
}

/*
 * The contents, or NULL. A page is read when it is touched, so what was found there
 * counts only if task_file__has_changed() denies it afterwards.
 */
u8 *task_file__image(struct task_file *file)
{
	if (!file->image)
		file->image = map_private(file, file->fd);
	return file->image;
}

/* Call this for a file that stays in use. A recording can have more than there are descriptors. */
void task_file__spare_descriptor(struct task_file *file)
{
	struct rlimit limit;

	if (file->image && !getrlimit(RLIMIT_NOFILE, &limit) &&
	    nr_descriptors > limit.rlim_cur / DESCRIPTOR_SHARE)
		task_file__close(file);
}

/*
 * Make the image a copy of just @ranges, which no change to the file can reach. That moves
 * it. Return false, and leave it alone, if this would take too much memory.
 */
bool task_file__hold(struct task_file *file, const struct task_file_range *ranges, size_t nr)
{
	u64 size = file->st.st_size, total = 0;
	bool ok = file->fd >= 0 && !file->held;
	u8 *image;

	for (size_t i = 0; i < nr && ok; i++) {
		total += round_up(ranges[i].size, (u64)page_size);
		ok = ranges[i].offset <= size && ranges[i].size <= size - ranges[i].offset &&
		     total <= TASK_FILE_HOLD_ONE;
	}

	image = ok && nr_held + total <= TASK_FILE_HOLD_ALL ? map_private(file, -1) : NULL;
	if (!image)
		return false;

	for (size_t i = 0; i < nr && ok; i++)
		ok = preadn(file->fd, image + ranges[i].offset, ranges[i].size,
			    ranges[i].offset) == (ssize_t)ranges[i].size;

	if (!ok || task_file__has_changed(file)) {
		munmap(image, size);
		return false;
	}

	if (file->image)
		munmap(file->image, size);
	file->image = image;
	file->held = total;
	nr_held += total;
	return true;
}

static u64 to_ns(const struct timespec *time)
{
	return time->tv_sec < 0 ? 0 : time->tv_sec * NSEC_PER_SEC + time->tv_nsec;
}

static bool same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool same_contents(const struct stat *a, const struct stat *b)
{
	return a->st_size == b->st_size && to_ns(&a->st_mtim) == to_ns(&b->st_mtim);
}

/* Is @st of this very version? */
bool task_file__is(const struct task_file *file, const struct stat *st)
{
	return same_inode(&file->st, st) && same_contents(&file->st, st);
}

/* A file system may hand a deleted file's number out at once, with another generation. */
bool task_file__has_inode(const struct task_file *file, u64 ino, u64 generation)
{
	union { long room; u32 value; } own = {};

	return file->st.st_ino == ino &&
	       (!generation || ioctl(file->fd, FS_IOC_GETVERSION, &own) || !own.value ||
		own.value == (u32)generation);
}

bool task_file__is_written_over(const struct task_file *file)
{
	struct stat st;

	return !(file->fd < 0 ? stat(file->path, &st) : fstat(file->fd, &st)) &&
	       same_inode(&file->st, &st) && !same_contents(&file->st, &st);
}

/* Can the image show something else by now than the file had when it was opened? */
bool task_file__has_changed(const struct task_file *file)
{
	return !file->held && task_file__is_written_over(file);
}

/* When it was last written to, in ns since the epoch. Its owner can set that to any time. */
u64 task_file__written_at(const struct task_file *file)
{
	return min(to_ns(&file->st.st_mtim), task_file__touched_at(file));
}

/* When it was last changed in any way, such as by a new name. */
u64 task_file__touched_at(const struct task_file *file)
{
	return to_ns(&file->st.st_ctim);
}
