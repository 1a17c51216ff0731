/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_TASK_FILE_H
#define __PERF_TASK_FILE_H

/*
 * The files of a profiled program belong to someone else, and perf often runs as root.
 * Any path may lead to a FIFO or a device, and any file may be huge and sparse, or be
 * deleted, cut short or written over while perf reads it. So get at them only here.
 */

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/stat.h>
#include <linux/compiler.h>
#include <linux/refcount.h>
#include <linux/types.h>

/* The most memory that task_file__hold() takes, for one file and for all. */
#define TASK_FILE_HOLD_ONE	(8UL << 20)
#define TASK_FILE_HOLD_ALL	(64UL << 20)

#define TASK_FILE_DIGEST_SIZE	16

/**
 * struct task_file - One version of a regular file.
 * @refcnt: The references to it.
 * @fd: Its descriptor, or -1 once it is closed.
 * @path: Where it was opened.
 * @st: What it was like then.
 * @image: See task_file__image().
 * @held: How much of @image is a copy in memory. If any is, the rest is zeroes.
 */
struct task_file {
	refcount_t	refcnt;
	int		fd;
	char		*path;
	struct stat	st;
	u8		*image;
	size_t		held;
};

struct task_file_range {
	u64	offset;
	u64	size;
};

/* Where a process has mapped the file that it knows as @name. */
struct task_mapping {
	pid_t		pid;
	u64		start;
	u64		end;
	const char	*name;
};

typedef bool task_file_match_t(struct task_file *file, const void *arg);

void task_file__survive_truncation(void);

int open_regular_file(const char *path);
FILE *fopen_regular_file(const char *path);
bool is_special_file(const char *path);

struct task_file *task_file__open(const char *path);
struct task_file *task_file__open_mapped(const struct task_mapping *mapping,
					 task_file_match_t *match, const void *arg);
struct task_file *task_file__get(struct task_file *file);
void task_file__put(struct task_file *file);
void task_file__close(struct task_file *file);
void task_file__spare_descriptor(struct task_file *file);

bool task_file__starts_with(const struct task_file *file, const void *magic, size_t size);
u8 *task_file__image(struct task_file *file);
bool task_file__hold(struct task_file *file, const struct task_file_range *ranges, size_t nr);

bool task_file__is(const struct task_file *file, const struct stat *st);
bool task_file__has_inode(const struct task_file *file, u64 ino, u64 generation);
bool task_file__is_written_over(const struct task_file *file);
bool task_file__has_changed(const struct task_file *file);
u64 task_file__written_at(const struct task_file *file);
u64 task_file__touched_at(const struct task_file *file);

#ifdef HAVE_LIBELF_SUPPORT
struct Elf *task_file__elf(struct task_file *file);
bool task_file__has_code(struct task_file *file);
bool task_file__has_other_code(struct task_file *a, struct task_file *b);
void task_file__digest_code(struct task_file *file, u8 digest[TASK_FILE_DIGEST_SIZE]);
#else
static inline bool task_file__has_code(struct task_file *file __maybe_unused)
{
	return false;
}

static inline bool task_file__has_other_code(struct task_file *a __maybe_unused,
					     struct task_file *b __maybe_unused)
{
	return false;
}
#endif

int task_file__save(struct task_file *file, const char *name, const char *to);
int task_file__copy(struct task_file *file, const char *to);
u64 task_file__saved_since(const struct task_file *file);

#endif /* __PERF_TASK_FILE_H */
