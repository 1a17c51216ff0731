/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_PARTS_H
#define __PERF_UNWIND_PARTS_H

/* What the files of this folder offer each other. */

#include <time.h>
#include <linux/list.h>

#include "mutex.h"
#include "unwind/live/live.h"

struct perf_event_attr;
struct perf_record_mmap2;
struct perf_sample;

/* drain.c */
/* @event may be in the ring buffer, which is read-only. Return a negative number to stop. */
typedef int mmap_event_t(void *arg, union perf_event *event, u64 wall_time);

u64 drain__now(clockid_t clock);
void drain__be_prompt(void);
void *drain__map_dummy(const struct perf_event_attr *like, size_t size);
void drain__compare_clocks(const struct perf_event_attr *like);
int mmap__drain(struct mmap *map, struct evlist *evlist, mmap_event_t *take, void *arg);

/* watch.c */
struct unwind_watch *unwind_watch__new(struct evlist *recorded);
void unwind_watch__delete(struct unwind_watch *watch);
struct task_file *unwind_watch__take(struct unwind_watch *watch,
				     const struct perf_record_mmap2 *event, u64 wall_time);
void unwind_watch__forget(struct unwind_watch *watch, u64 before);

/* holes.c */
#define UNWIND_HOLE_BITS	8

/* The places in stacks that have lately been seen to. It starts as zeroes. */
struct unwind_holes {
	struct unwind_hole {
		u64	key, time;
	} seen[1 << UNWIND_HOLE_BITS];
};

void unwind_holes__fill(struct unwind_holes *holes, const struct perf_sample *sample);

/* mirror.c */
/* How an event has got to the unwinder. */
struct unwind_arrival {
	u64	wall_time;	/* a time of day that is not before it, or 0 */
	bool	is_written;	/* perf has made it up and written it already */
	bool	is_cut;		/* there was no room for all of its dump to wait */
};

struct unwind_mirror *unwind_mirror__new(struct evlist *evlist, struct unwind_store *store);
void unwind_mirror__delete(struct unwind_mirror *mirror);
int unwind_mirror__process(struct unwind_mirror *mirror, union perf_event *event,
			   const struct unwind_arrival *arrival, union perf_event *out);
void unwind_mirror__end_round(struct unwind_mirror *mirror, u64 wall_time);

/* backlog.c */
#define UNWIND_BATCH_SIZE	(256 << 10)

struct unwind_backlog {
	_Atomic size_t	nr_in_memory;
	_Atomic size_t	in_file;	/* bytes */
	/* Where to make the file, or NULL. */
	const char	*directory;
	u64		max_in_memory;
	int		fd;
	u64		file_end;
	/* Fresh memory takes longer to get than to fill, so buffers are used again. */
	void		*spare;
	struct mutex	lock;	/* for @spare */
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
bool unwind_backlog__fills_memory(struct unwind_backlog *backlog);

struct unwind_batch *unwind_batch__new(struct unwind_backlog *backlog, void **buffer, size_t size,
				       bool force_memory);
int unwind_batch__load(struct unwind_backlog *backlog, struct unwind_batch *batch);
void unwind_batch__delete(struct unwind_backlog *backlog, struct unwind_batch *batch);

#endif /* __PERF_UNWIND_PARTS_H */
