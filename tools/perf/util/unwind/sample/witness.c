// SPDX-License-Identifier: GPL-2.0
/*
 * A file without a build-id is known by its inode and its times. Those change if it is only
 * touched, or built again to the same code. So the cache notes which code an inode had when.
 */
#include "unwind/sample/dso-file.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>

#include <linux/kernel.h>
#include <linux/time64.h>

#include "build-id.h"
#include "task-file.h"
#include "util.h"

static void witness_path(struct task_file *file, u64 ino, char *path)
{
	int length = scnprintf(path, PATH_MAX, "%s/.inodes/%" PRIu64 "-", buildid_dir, ino);
	u8 digest[TASK_FILE_DIGEST_SIZE];

	task_file__digest_code(file, digest);
	for (size_t i = 0; i < sizeof(digest); i++)
		length += scnprintf(path + length, PATH_MAX - length, "%02x", digest[i]);
}

/* Note that @file has had its code from its last change until now. */
void unwind_witness__add(struct task_file *file)
{
	char path[PATH_MAX];
	struct timespec now;
	FILE *out;

	scnprintf(path, sizeof(path), "%s/.inodes", buildid_dir);
	if (mkdir_p(path, 0700))
		return;

	clock_gettime(CLOCK_REALTIME, &now);
	witness_path(file, file->st.st_ino, path);
	out = task_file__has_changed(file) ? NULL : fopen(path, "ae");
	if (out) {
		fprintf(out, "%" PRIu64 " %" PRIu64 "\n", task_file__touched_at(file),
			(u64)now.tv_sec * NSEC_PER_SEC + now.tv_nsec);
		fclose(out);
	}
}

/* If the inode @ino had the code of @file at @time, return since when. Otherwise UNWIND_NEVER. */
u64 unwind_witness__since(struct task_file *file, u64 ino, u64 time)
{
	u64 since = UNWIND_NEVER, from, until;
	char path[PATH_MAX];
	FILE *in;

	witness_path(file, ino, path);
	in = fopen_regular_file(path);
	while (in && fscanf(in, "%" SCNu64 " %" SCNu64, &from, &until) == 2) {
		if (from <= time && time <= until)
			since = from;
	}
	if (in)
		fclose(in);
	return since;
}
