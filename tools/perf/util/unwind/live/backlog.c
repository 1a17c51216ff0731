// SPDX-License-Identifier: GPL-2.0
/*
 * The events that wait for the unwinder. The ring buffers must not wait for it, so what does
 * not fit into a bounded amount of memory goes to a temporary file that has no name.
 * Any thread can make batches, and one loads and frees them.
 */
#include "unwind/live/parts.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <internal/lib.h>
#include <linux/kernel.h>
#include <linux/magic.h>
#include <linux/zalloc.h>

/* The recording itself may be on the same disk, and has to fit. */
#define DISK_RESERVE	(256ULL << 20)
/* A hole is only made of whole blocks. */
#define BLOCK_SIZE	4096

void unwind_backlog__init(struct unwind_backlog *backlog, const char *directory,
			  u64 max_in_memory)
{
	*backlog = (struct unwind_backlog){
		.directory = directory, .max_in_memory = max_in_memory, .fd = -1,
	};
	mutex_init(&backlog->lock);
	mutex_init(&backlog->file_lock);
}

/* Each spare buffer starts with a pointer to the next. */
static void *take_spare(struct unwind_backlog *backlog)
{
	void **buffer;

	mutex_lock(&backlog->lock);
	buffer = backlog->spare;
	if (buffer)
		backlog->spare = *buffer;
	mutex_unlock(&backlog->lock);
	return buffer;
}

void unwind_backlog__exit(struct unwind_backlog *backlog)
{
	while (backlog->spare)
		free(take_spare(backlog));
	if (backlog->fd >= 0)
		close(backlog->fd);
	mutex_destroy(&backlog->lock);
	mutex_destroy(&backlog->file_lock);
}

bool unwind_backlog__fills_memory(struct unwind_backlog *backlog)
{
	return backlog->in_memory >= backlog->max_in_memory;
}

/* Each thread ends its passes with a batch, and many small ones must not fill the memory. */
static size_t room_for(size_t size)
{
	return size < UNWIND_BATCH_SIZE / 4 ? size : UNWIND_BATCH_SIZE;
}

static void *get_buffer(struct unwind_backlog *backlog, size_t size, bool force)
{
	size_t room = room_for(size);
	void *buffer = NULL;

	if (force || !unwind_backlog__fills_memory(backlog))
		buffer = (room == UNWIND_BATCH_SIZE ? take_spare(backlog) : NULL) ?: malloc(room);

	backlog->in_memory += buffer ? room : 0;
	return buffer;
}

static bool open_file(struct unwind_backlog *backlog)
{
	const char * const directories[] = {
		backlog->directory, getenv("TMPDIR"), "/var/tmp", "/tmp"
	};

	for (size_t i = 0; i < ARRAY_SIZE(directories) && backlog->fd < 0; i++) {
		struct statfs disk;

		/* A file there would take memory after all. */
		if (directories[i] && !statfs(directories[i], &disk) &&
		    disk.f_type != TMPFS_MAGIC && disk.f_type != RAMFS_MAGIC)
			backlog->fd = open(directories[i], O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC,
					   0600);
	}
	return backlog->fd >= 0;
}

static bool has_room(const struct unwind_backlog *backlog, size_t size)
{
	struct rlimit limit;
	struct statvfs disk;

	return !getrlimit(RLIMIT_FSIZE, &limit) && backlog->file_end + size <= limit.rlim_cur &&
	       !fstatvfs(backlog->fd, &disk) && (u64)disk.f_bavail * disk.f_frsize > DISK_RESERVE;
}

static bool put_in_file(struct unwind_backlog *backlog, struct unwind_batch *batch,
			const void *data)
{
	bool is_put;

	mutex_lock(&backlog->file_lock);
	if (!backlog->in_file)
		backlog->file_end = 0;

	is_put = open_file(backlog) && has_room(backlog, batch->size) &&
		 pwrite(backlog->fd, data, batch->size, backlog->file_end) == (ssize_t)batch->size;
	if (is_put) {
		batch->offset = backlog->file_end;
		backlog->file_end += round_up(batch->size, BLOCK_SIZE);
		backlog->in_file += batch->size;
	}
	mutex_unlock(&backlog->file_lock);
	return is_put;
}

/*
 * Make a batch of the first @size bytes of @buffer, which is from malloc() and may be
 * exchanged for another. Return NULL if there is no room for them.
 */
struct unwind_batch *unwind_batch__new(struct unwind_backlog *backlog, void **buffer, size_t size,
				       bool force_memory)
{
	struct unwind_batch *batch = zalloc(sizeof(*batch));
	void *next;

	/* When there is nothing to do, give memory back bit by bit. */
	if (!size)
		free(take_spare(backlog));
	if (!batch || !size)
		return batch;

	batch->size = size;
	next = get_buffer(backlog, size, force_memory);
	if (next && room_for(size) < UNWIND_BATCH_SIZE) {
		batch->data = memcpy(next, *buffer, size);
	} else if (next) {
		batch->data = *buffer;
		*buffer = next;
	} else if (force_memory || !put_in_file(backlog, batch, *buffer)) {
		zfree(&batch);
	}
	return batch;
}

/* Get its data into memory. Return 0 or a negative error. */
int unwind_batch__load(struct unwind_backlog *backlog, struct unwind_batch *batch)
{
	if (batch->data || !batch->size)
		return 0;

	batch->data = get_buffer(backlog, batch->size, /*force=*/true);
	if (!batch->data)
		return -ENOMEM;

	if (preadn(backlog->fd, batch->data, batch->size, batch->offset) != (ssize_t)batch->size)
		return -EIO;

	fallocate(backlog->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, batch->offset,
		  round_up(batch->size, BLOCK_SIZE));
	backlog->in_file -= batch->size;
	return 0;
}

void unwind_batch__delete(struct unwind_backlog *backlog, struct unwind_batch *batch)
{
	if (batch->data)
		backlog->in_memory -= room_for(batch->size);

	if (batch->data && room_for(batch->size) == UNWIND_BATCH_SIZE) {
		mutex_lock(&backlog->lock);
		*(void **)batch->data = backlog->spare;
		backlog->spare = batch->data;
		mutex_unlock(&backlog->lock);
	} else {
		free(batch->data);
	}
	free(batch);
}
