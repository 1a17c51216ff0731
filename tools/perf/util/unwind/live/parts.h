/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_PARTS_H
#define __PERF_UNWIND_PARTS_H

/* What the files of this folder offer each other. */

#include <stdatomic.h>
#include <time.h>
#include <linux/list.h>

#include "mutex.h"
#include "unwind/live/live.h"

struct perf_event_attr;
struct perf_record_mmap2;
struct stack_dump;
struct strbuf;

/* drain.c */
/* @event may be in the ring buffer, which is read-only. Return a negative number to stop. */
typedef int mmap_event_t(void *arg, union perf_event *event, u64 wall_time);

u64 drain__now(clockid_t clock);
u64 drain__event_time(void);
void drain__be_prompt(void);
void *drain__map_dummy(const struct perf_event_attr *like, size_t size);
void drain__compare_clocks(const struct perf_event_attr *like);
int mmap__drain(struct mmap *map, struct evlist *evlist, mmap_event_t *take, void *arg);

/* pool.c */
#define UNWIND_MAX_THREADS	64

struct unwind_job {
	struct list_head	node;
	size_t			weight;		/* how much there is to do, in any unit */
};

struct unwind_pool {
	const char		*what;		/* a verb, for messages */
	void			(*begin)(void);	/* each helper calls this first */
	/* @number tells the threads apart. The owner's is 0. */
	void			(*run)(struct unwind_job *job, int number);
	size_t			weight_for_one;	/* so much is worth waking a helper for */
	int			max_helpers;

	/* It protects all that follows. */
	struct mutex		lock;
	struct cond		called, finished;
	struct list_head	jobs;		/* those that nobody has begun */
	size_t			weight;		/* of those */
	int			nr_unfinished;
	int			nr_helpers, nr_awake, last_number;
	int			nr_calls;	/* so many have yet to wake up */
	bool			must_stop;
	pthread_t		helpers[UNWIND_MAX_THREADS - 1];
};

int unwind_thread__start(pthread_t *thread, void *(*run)(void *arg), void *arg);
void unwind_pool__init(struct unwind_pool *pool);
void unwind_pool__exit(struct unwind_pool *pool);
void unwind_pool__add(struct unwind_pool *pool, struct unwind_job *job);
void unwind_pool__finish(struct unwind_pool *pool);

/* watch.c */
#define UNWIND_WATCH_PAGES	8

struct unwind_watch *unwind_watch__new(struct evlist *recorded);
void unwind_watch__delete(struct unwind_watch *watch);
struct task_file *unwind_watch__take(struct unwind_watch *watch,
				     const struct perf_record_mmap2 *event, u64 wall_time);
void unwind_watch__forget(struct unwind_watch *watch, u64 before);

/* holes.c */
#define UNWIND_HOLE_BITS	8

/* The places in stacks that have lately been seen to. It starts as zeroes, but for @lock. */
struct unwind_holes {
	struct mutex	lock;	/* for @seen */
	struct unwind_hole {
		u64	key, time;
	} seen[1 << UNWIND_HOLE_BITS];
};

void unwind_holes__fill(struct unwind_holes *holes, const struct perf_sample *sample);

/* mirror.c */
/* What precedes each event in a batch. */
struct unwind_item {
	u64	time;		/* by the events' clock */
	u64	wall_time;	/* a time of day that is not before it, or 0 */
	u32	pid, tid;
	bool	is_written;	/* perf has made it up and written it already */
	bool	is_cut;		/* there was no room for all of its dump to wait */
	/* These are known once it has been unwound. */
	bool	begins_wait, has_user_frames;
	u64	event[];
};

static inline union perf_event *unwind_item__event(struct unwind_item *item)
{
	return (union perf_event *)item->event;
}

struct unwind_mirror *unwind_mirror__new(struct evlist *evlist,
					 const struct unwind_live_opts *opts);
void unwind_mirror__delete(struct unwind_mirror *mirror);
void unwind_mirror__change(struct unwind_mirror *mirror, struct unwind_item *item);
int unwind_mirror__observe(struct unwind_mirror *mirror, struct unwind_item *item,
			   struct perf_sample *sample);
int unwind_mirror__unwind(struct unwind_mirror *mirror, struct perf_sample *sample,
			  struct unwind_item *item, union perf_event *out);
int unwind_mirror__write(struct unwind_mirror *mirror, const struct unwind_item *item,
			 const union perf_event *event, struct strbuf *out);
void unwind_mirror__end_round(struct unwind_mirror *mirror, u64 wall_time);

/* waits.c */
struct unwind_waits *unwind_waits__new(struct machine *machine,
				       const struct unwind_live_opts *opts);
void unwind_waits__delete(struct unwind_waits *waits);
int unwind_waits__take(struct unwind_waits *waits, const struct unwind_item *item,
		       const union perf_event *event, struct strbuf *out);

/* backlog.c */
#define UNWIND_BATCH_SIZE	(256 << 10)

struct unwind_backlog {
	_Atomic size_t	in_memory, in_file;	/* bytes */
	/* Where to make the file, or NULL. */
	const char	*directory;
	u64		max_in_memory;
	struct mutex	file_lock;	/* for adding to the file */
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

/* intake.c */
/* The types of events that neither the kernel nor a file has. */
enum unwind_mark {
	/* A whole pass follows before the round ends. */
	UNWIND_MARK_PASS = 1 << 16,
	/* Waits are recorded from here on, or no longer. */
	UNWIND_MARK_ENABLED,
	UNWIND_MARK_DISABLED,
};

/* The batches on their way from the ring buffers to the unwinder. */
struct unwind_queue {
	struct evlist		*evlist, *parser;
	struct unwind_backlog	backlog;
	char			*path;
	u32			ignored_pid;
	bool			dumps_stay_in_memory;
	atomic_bool		has_new_task;	/* whoever looks at this clears it */
	/* It protects all that follows. */
	struct mutex		lock;
	struct cond		changed;
	struct list_head	batches;
	bool			is_busy;	/* not all that was queued has been dealt with */
	bool			is_closed;
};

/* What a thread copies events into. It starts as zeroes, with @queue set. */
struct unwind_intake {
	struct unwind_queue	*queue;
	void			*buffer;	/* from malloc() */
	size_t			used;
	size_t			max_dump;
	struct mmap		*ring;
};

void unwind_queue__init(struct unwind_queue *queue, struct evlist *evlist,
			const struct unwind_live_opts *opts);
void unwind_queue__exit(struct unwind_queue *queue);
struct unwind_batch *unwind_queue__take(struct unwind_queue *queue, bool wait);
void unwind_queue__close(struct unwind_queue *queue);

int unwind_intake__add(struct unwind_intake *in, const union perf_event *event,
		       const struct stack_dump *dump, const struct unwind_item *head);
int unwind_intake__mark(struct unwind_intake *in, enum unwind_mark type, u64 time);
int unwind_intake__drain(struct unwind_intake *in, struct mmap *map);
int unwind_intake__hand_over(struct unwind_intake *in, u64 round_end, bool is_last);

/* passes.c */
struct unwind_passes *unwind_passes__new(struct unwind_queue *queue, int nr_own, int max_threads);
void unwind_passes__delete(struct unwind_passes *passes);
struct unwind_intake *unwind_passes__intake(struct unwind_passes *passes);
int unwind_passes__drain(struct unwind_passes *passes, int number, struct mmap *map);
int unwind_passes__end(struct unwind_passes *passes, int number, bool is_last);
bool unwind_passes__may_pause(struct unwind_passes *passes, int number);
bool unwind_passes__are_done(struct unwind_passes *passes);
int unwind_passes__end_round(struct unwind_passes *passes, u64 now, bool is_last);

/* order.c */
struct unwind_event_ref {
	u64			time;
	u64			number;		/* in the order in which they came */
	struct unwind_item	*item;
	struct unwind_batch	*batch;
	bool			is_mark;
};

/* The events that have come and not been unwound. It starts as zeroes, with @backlog set. */
struct unwind_order {
	struct unwind_backlog	*backlog;
	struct unwind_event_ref	*events;
	size_t			nr, room;
	size_t			size;		/* the bytes that have come since it was sorted */
	u64			next_number;
	u64			latest, due, due_next;
};

int unwind_order__add(struct unwind_order *order, struct unwind_batch *batch);
size_t unwind_order__sort(struct unwind_order *order);
void unwind_order__drop(struct unwind_order *order, size_t nr);
void unwind_order__exit(struct unwind_order *order);

/* waves.c */
#define UNWIND_MAX_RUN		4096UL

struct unwind_waves *unwind_waves__new(struct unwind_mirror *mirror, int max_threads,
				       void (*begin_thread)(void));
void unwind_waves__delete(struct unwind_waves *waves);
int unwind_waves__run(struct unwind_waves *waves, const struct unwind_event_ref *events, size_t nr,
		      struct strbuf *out);

#endif /* __PERF_UNWIND_PARTS_H */
