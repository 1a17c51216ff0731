// SPDX-License-Identifier: GPL-2.0
/* Where the files are that "perf archive" brings besides those of the build-id cache. */
#include "archived.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/kernel.h>

#include "blake2s.h"
#include "build-id.h"
#include "data.h"
#include "dso.h"
#include "machine.h"
#include "symbol.h"

#define DIGEST_SIZE	16
/* The size, and that much of either end, have ids and times that no other recording has. */
#define DIGESTED	(256 << 10)

static void join_hex(char *bf, size_t size, const char *dir, const u8 *bytes, size_t nr)
{
	size_t length = scnprintf(bf, size, "%s/", dir);

	while (nr--)
		length += scnprintf(bf + length, size - length, "%02x", *bytes++);
}

static void join_digest(char *bf, size_t size, const char *dir, struct blake2s_ctx *hash)
{
	u8 digest[DIGEST_SIZE];

	blake2s_final(hash, digest);
	join_hex(bf, size, dir, digest, sizeof(digest));
}

/* Both machines must get the same digest, whatever their byte order. */
static void digest_number(struct blake2s_ctx *hash, u64 number)
{
	u64 bytes = cpu_to_le64(number);

	blake2s_update(hash, (const u8 *)&bytes, sizeof(bytes));
}

static bool digest_file(struct blake2s_ctx *hash, int fd, u8 *buffer)
{
	struct stat st;
	ssize_t size;

	if (fstat(fd, &st) || !S_ISREG(st.st_mode))
		return false;

	digest_number(hash, st.st_size);
	size = min_t(off_t, st.st_size, DIGESTED);
	for (int end = 0; end < 2; end++) {
		if (pread(fd, buffer, size, end ? st.st_size - size : 0) != size)
			return false;
		blake2s_update(hash, buffer, size);
	}
	return true;
}

/* The directory for @data below @top, or NULL if that is a pipe. The caller frees it. */
char *perf_data__archive_dir(struct perf_data *data, const char *top)
{
	char recordings[PATH_MAX], path[PATH_MAX];
	u8 *buffer = malloc(DIGESTED);
	struct blake2s_ctx hash;
	bool ok;

	blake2s_init(&hash, DIGEST_SIZE);
	ok = buffer && digest_file(&hash, perf_data__fd(data), buffer);
	free(buffer);
	if (!ok)
		return NULL;

	/* The files of a directory are listed in any order. */
	digest_number(&hash, data->is_dir ? perf_data__size(data) : 0);
	scnprintf(recordings, sizeof(recordings), "%s/" ARCHIVED_RECORDINGS, top);
	join_digest(path, sizeof(path), recordings, &hash);
	return strdup(path);
}

/* The same, if an archive of @data has been unpacked into the cache. */
char *perf_data__find_archive_dir(struct perf_data *data)
{
	char path[PATH_MAX], *dir;

	scnprintf(path, sizeof(path), "%s/" ARCHIVED_RECORDINGS, buildid_dir);
	if (symbol_conf.has_symfs || access(path, F_OK))
		return NULL;

	dir = perf_data__archive_dir(data, buildid_dir);
	if (dir && !access(dir, F_OK))
		return dir;
	free(dir);
	return NULL;
}

/* Has an archive brought this file for the whole recording? If not, @bf is of no use. */
bool machine__find_archived(const struct machine *machine, const char *name, char *bf, size_t size)
{
	if (!machine->archive_dir)
		return false;

	scnprintf(bf, size, "%s/%s", machine->archive_dir, name);
	return !access(bf, F_OK);
}

/* Name the directory for @dso in that of its @recording, unless it has no such @key. */
bool dso__archive_dir(const struct dso *dso, const char *recording, enum archived_key key,
		      char *bf, size_t size)
{
	const char *name = dso__long_name(dso);
	/* The anonymous mappings of a process differ, and have one perf map. */
	u64 ino = is_perf_pid_map_name(name) ? 0 : dso__id_const(dso)->ino;
	struct blake2s_ctx hash;

	if (key == ARCHIVED_BY_BUILD_ID ? !dso__has_build_id(dso) : !ino && dso__has_build_id(dso))
		return false;

	blake2s_init(&hash, DIGEST_SIZE);
	blake2s_update(&hash, (const u8 *)name, strlen(name) + 1);
	if (key == ARCHIVED_BY_BUILD_ID)
		blake2s_update(&hash, dso__bid(dso)->data, dso__bid(dso)->size);
	else
		digest_number(&hash, ino);
	join_digest(bf, size, recording, &hash);
	return true;
}

const char *dso__archived_name(const struct dso *dso)
{
	const char *slash = strrchr(dso__long_name(dso), '/');

	return slash ? slash + 1 : dso__long_name(dso);
}

/* Has an archive brought this file for @dso? If not, @bf is of no use. */
bool dso__find_archived(const struct dso *dso, const char *suffix, char *bf, size_t size)
{
	const struct machine *machine = dso__machine(dso);
	char dir[PATH_MAX];

	if (!machine || !machine->archive_dir)
		return false;

	for (int key = ARCHIVED_BY_INODE; key <= ARCHIVED_BY_BUILD_ID; key++) {
		if (!dso__archive_dir(dso, machine->archive_dir, key, dir, sizeof(dir)))
			continue;
		scnprintf(bf, size, "%s/%s%s", dir, dso__archived_name(dso), suffix);
		if (!access(bf, F_OK))
			return true;
	}
	return false;
}

/* Where to find the file that has the path of @dso. Return the length. */
int dso__join_path(const struct dso *dso, char *bf, size_t size)
{
	if (dso__find_archived(dso, "", bf, size))
		return strlen(bf);
	return __symbol__join_symfs(bf, size, dso__long_name(dso));
}

void archived_shared_path(const char *top, const void *id, size_t id_size, char *bf, size_t size)
{
	char dir[PATH_MAX];

	scnprintf(dir, sizeof(dir), "%s/" ARCHIVED_SHARED, top);
	join_hex(bf, size, dir, id, id_size);
}
