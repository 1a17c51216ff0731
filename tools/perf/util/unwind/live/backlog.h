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

/* Some events that were drained one after the other. */
struct unwind_batch {
	struct list_head	node;
	size_t			size;
	void			*data;		/* NULL while they are in the file */
	u64			offset;		/* where they are in the file */
	unsigned int		users;		/* how many of them are still needed */
	u64			round_end;	/* the time of day, if they end a round */
	bool			is_last;	/* nothing more is to be waited for */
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
