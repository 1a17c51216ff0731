// SPDX-License-Identifier: GPL-2.0
/* Keep a profiled program's file in the cache, and let nobody do more with it there. */
#include "task-file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <internal/lib.h>
#include <linux/kernel.h>
#include <linux/string.h>

#define COPY_SIZE	(64 << 10)

/* Can everyone read it under @name? */
static bool is_public_file(const struct task_file *file, const char *name)
{
	char *path = realpath(name, NULL), *slash;
	struct stat st;
	bool is_public;

	is_public = path && !stat(path, &st) && task_file__is(file, &st) &&
		    (st.st_mode & 0044) == 0044;
	while (is_public && (slash = strrchr(path, '/')) != path) {
		*slash = '\0';
		is_public = !stat(path, &st) && (st.st_mode & 0011) == 0011;
	}
	free(path);
	return is_public;
}

/* Copy from @fd, or else from the image. Holes stay holes. */
static bool copy_contents(const struct task_file *file, int fd, int out)
{
	off_t size = file->st.st_size, at = 0;
	u8 *buffer = malloc(COPY_SIZE);
	bool ok = buffer && !ftruncate(out, size);

	while (ok && at < size) {
		off_t data = fd < 0 ? at : lseek(fd, at, SEEK_DATA);
		ssize_t more;

		if (data < 0 && errno == ENXIO)
			break;
		at = min(max(at, data), size);
		more = min_t(off_t, size - at, COPY_SIZE);

		if (fd < 0)
			memcpy(buffer, file->image + at, more);
		else
			ok = preadn(fd, buffer, more, at) == more;
		if (ok && memchr_inv(buffer, 0, more))
			ok = pwrite(out, buffer, more, at) == more;
		at += more;
	}
	free(buffer);
	return ok;
}

static bool save_copy(struct task_file *file, mode_t mode, char *temp)
{
	const struct timespec times[] = { file->st.st_atim, file->st.st_mtim };
	int out = mkostemp(temp, O_CLOEXEC);
	struct task_file *whole;
	bool ok;

	if (out < 0)
		return false;

	/* The file itself has more than an image that is held. */
	whole = file->fd < 0 ? task_file__open(file->path) : task_file__get(file);
	ok = whole && task_file__is(file, &whole->st) && copy_contents(file, whole->fd, out) &&
	     !task_file__is_written_over(whole);
	task_file__put(whole);

	if (!ok && file->image)
		ok = !ftruncate(out, 0) && copy_contents(file, -1, out) &&
		     !task_file__has_changed(file);

	ok = ok && !fchmod(out, mode) && !futimens(out, times);
	ok = !close(out) && ok;
	if (!ok)
		unlink(temp);
	return ok;
}

static bool save_link(struct task_file *file, const char *temp)
{
	char path[32];
	struct stat st;

	scnprintf(path, sizeof(path), "/proc/self/fd/%d", file->fd);
	if (linkat(AT_FDCWD, file->fd < 0 ? file->path : path, AT_FDCWD, temp, AT_SYMLINK_FOLLOW))
		return false;

	if (!lstat(temp, &st) && task_file__is(file, &st) && !(st.st_mode & (S_ISUID | S_ISGID)))
		return true;
	unlink(temp);
	return false;
}

/* Is what is at @path no worse? A file that has been stripped has the same code, and less else. */
static bool is_as_good(struct task_file *file, const char *path)
{
	struct task_file *old = task_file__open(path);
	bool is_as_good = old && !(old->st.st_mode & (S_ISUID | S_ISGID));

	if (is_as_good && (old->st.st_size != file->st.st_size ||
			   task_file__written_at(old) != task_file__written_at(file)))
		is_as_good = !task_file__has_code(file) ||
			     (old->st.st_size >= file->st.st_size && task_file__has_code(old) &&
			      !task_file__has_other_code(file, old));
	task_file__put(old);
	return is_as_good;
}

/*
 * A link changes the time that says since when a file has had its name. So that time is kept
 * in an empty file beside it.
 */
static void save_time(const struct task_file *file, const char *to)
{
	const struct timespec times[] = { file->st.st_ctim, file->st.st_ctim };
	char path[PATH_MAX];

	scnprintf(path, sizeof(path), "%s.since", to);
	mknod(path, S_IFREG | 0644, 0);
	utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW);
}

/* @file has been saved where it is. Since when had the original been like it? */
u64 task_file__saved_since(const struct task_file *file)
{
	struct task_file time = {};
	char path[PATH_MAX];

	scnprintf(path, sizeof(path), "%s.since", file->path);
	stat(path, &time.st);
	return max(task_file__written_at(file), task_file__written_at(&time));
}

/*
 * Put the file that has the name @name at @to, as a link if possible, in place of a worse
 * version. It is never set-uid or set-gid there. Unless everyone can read the original, the
 * directory of @to is closed to others. Return 0 or a negative error.
 */
int task_file__save(struct task_file *file, const char *name, const char *to)
{
	bool is_public = is_public_file(file, name);
	int length = strrchr(to, '/') - to;
	char temp[PATH_MAX + 32];
	struct stat st;
	bool may_link;

	scnprintf(temp, sizeof(temp), "%.*s", length, to);
	may_link = is_public || (!stat(temp, &st) && st.st_uid == geteuid() && !chmod(temp, 0700));

	if (is_as_good(file, to))
		return 0;

	scnprintf(temp + length, sizeof(temp) - length, "/.%d", getpid());
	if (!may_link || (file->st.st_mode & (S_ISUID | S_ISGID)) || !save_link(file, temp)) {
		strcpy(temp + length, "/.XXXXXX");
		if (!save_copy(file, (file->st.st_mode | 0600) & (is_public ? 0755 : 0700), temp))
			return -errno ?: -EIO;
	}

	if (rename(temp, to)) {
		unlink(temp);
		return -EIO;
	}
	save_time(file, to);
	return 0;
}

/* Put a copy at @to. A link would change the time that says since when it has been the same. */
int task_file__copy(struct task_file *file, const char *to)
{
	char temp[PATH_MAX + 32];

	scnprintf(temp, sizeof(temp), "%.*s/.XXXXXX", (int)(strrchr(to, '/') - to), to);
	if (!save_copy(file, (file->st.st_mode | 0600) & 0755, temp) || rename(temp, to))
		return -errno ?: -EIO;
	return 0;
}
