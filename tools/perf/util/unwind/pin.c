// SPDX-License-Identifier: GPL-2.0
/*
 * While a recording is made, a build may delete a file, replace it or write over it, and
 * a container takes its files with it. Get hold of each when it is first needed.
 */
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/kernel.h>
#include <linux/string.h>

#include "build-id.h"
#include "copyfile.h"
#include "dso.h"
#include "file.h"
#include "machine.h"
#include "map.h"
#include "maps.h"
#include "path.h"
#include "symbol.h"
#include "thread.h"
#include "vdso.h"

struct fd_path {
	char name[32];
};

static struct fd_path fd_path(int fd)
{
	struct fd_path path;

	scnprintf(path.name, sizeof(path.name), "/proc/self/fd/%d", fd);
	return path;
}

static bool is_mapped_file(const struct dso *dso, int fd)
{
	const struct dso_id *id = dso__id_const(dso);
	struct build_id bid = { .size = 0, };
	struct stat st;

	if (!dso__has_build_id(dso))
		return id->mmap2_valid && !fstat(fd, &st) && st.st_ino == id->ino;

	return filename__read_build_id(fd_path(fd).name, &bid) > 0 &&
	       dso__build_id_equal(dso, &bid);
}

static int open_mapped_file(struct map *map, pid_t pid)
{
	const char *name = dso__long_name(map__dso(map));
	char paths[4][PATH_MAX];

	scnprintf(paths[0], PATH_MAX, "%s", name);
	scnprintf(paths[1], PATH_MAX, "/proc/%d/root%s", pid, name);
	scnprintf(paths[2], PATH_MAX, "/proc/%d/exe", pid);
	scnprintf(paths[3], PATH_MAX, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid,
		  map__start(map), map__end(map));

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		int fd = is_regular_file(paths[i]) ? open(paths[i], O_RDONLY | O_CLOEXEC) : -1;

		if (fd < 0)
			continue;
		if (is_mapped_file(map__dso(map), fd))
			return fd;
		close(fd);
	}
	return -1;
}

/* Package managers never write over a file: they rename another to its name. */
static bool is_installed(const char *name)
{
	return strstarts(name, "/lib") || strstarts(name, "/bin/") || strstarts(name, "/sbin/") ||
	       (strstarts(name, "/usr/") && !strstarts(name, "/usr/local/") &&
		!strstarts(name, "/usr/src/"));
}

/* Return a descriptor of a copy that has no name, or -1. */
static int copy_file(int fd)
{
	FILE *file = tmpfile();
	struct stat st;
	int copy = -1;

	if (file && !fstat(fd, &st) && !copyfile_offset(fd, 0, fileno(file), 0, st.st_size))
		copy = dup(fileno(file));
	if (file)
		fclose(file);
	return copy;
}

/* If @thread is running now, open the file of @map in a way that outlasts changes to it. */
void thread__pin_file(struct thread *thread, struct map *map)
{
	struct dso *dso = map__dso(map);
	const char *name = dso__long_name(dso);
	int fd, copy;

	if (!maps__machine(thread__maps(thread))->is_recording || dso__data(dso)->unwind_file ||
	    map__mapping_type(map) != MAPPING_TYPE__DSO || dso__is_vdso(dso))
		return;

	fd = open_mapped_file(map, thread__pid(thread));
	if (fd < 0)
		return;

	copy = is_installed(name) ? -1 : copy_file(fd);
	if (copy >= 0) {
		close(fd);
		fd = copy;
	}

	/* perf report will want its symbols. The cache takes a link if it can. */
	if (dso__set_unwind_file(dso, fd) && dso__has_build_id(dso))
		build_id_cache__add_as(dso__bid(dso), fd_path(fd).name, name);
	close(fd);
}
