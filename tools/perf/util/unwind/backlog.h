/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_BACKLOG_H
#define __PERF_UNWIND_BACKLOG_H

/*
 * The events that wait for the unwinder. The ring buffers must not wait for it, so what does
 * not fit into a bounded amount of memory goes to a temporary file that has no name.
 * One thread makes the batches, and another loads and frees them.
 */

#include <stdbool.h>
#include <stddef.h>
#include <linux/list.h>
#include <linux/types.h>

#include "mutex.h"

#define UNWIND_BATCH_SIZE	(256 << 10)

struct unwind_backlog {
	/* Where to make the file, or NULL. */
	const char	*directory;
	u64		max_in_memory;
	int		fd;
	u64		file_end;
	/* It protects all that follows. */
	struct mutex	lock;
	/* Fresh memory takes longer to get than to fill, so buffers are used again. */
	void		*spare;
	unsigned int	nr_in_memory;
	u64		in_file;
};

/**
 * struct unwind_batch - Some events that were drained one after the other.
 * @node: For the queue that it is in.
 * @size: Their size.
 * @data: A buffer of UNWIND_BATCH_SIZE that has them, or NULL while they are in the file.
 * @offset: Where they are in the file.
 * @users: How many of them are still needed.
 * @round_end: If all ring buffers had been drained after them, the time of day.
 * @is_last: Nothing more is to be waited for.
 */
struct unwind_batch {
	struct list_head	node;
	size_t			size;
	void			*data;
	u64			offset;
	unsigned int		users;
	u64			round_end;
	bool			is_last;
};

void unwind_backlog__init(struct unwind_backlog *backlog, const char *directory,
			  u64 max_in_memory);
void unwind_backlog__exit(struct unwind_backlog *backlog);
u64 unwind_backlog__size(struct unwind_backlog *backlog);
bool unwind_backlog__fills_memory(struct unwind_backlog *backlog);

struct unwind_batch *unwind_batch__new(struct unwind_backlog *backlog, void **buffer, size_t size,
				       bool force_memory);
int unwind_batch__load(struct unwind_backlog *backlog, struct unwind_batch *batch);
void unwind_batch__delete(struct unwind_backlog *backlog, struct unwind_batch *batch);

#endif /* __PERF_UNWIND_BACKLOG_H */
