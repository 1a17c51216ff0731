/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_LIVE_H
#define __PERF_UNWIND_LIVE_H

/* What the commands call, by the file that it is in. */

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>
#include <linux/types.h>

struct evlist;
struct evsel;
struct fdarray;
struct machine;
struct mmap;
struct perf_sample;
struct record_opts;
struct unwind_store;
union perf_event;

/* request.c */
typedef int mmap_push_t(struct mmap *map, void *to, void *buf, size_t size);

struct evsel *evlist__add_waits(struct evlist *evlist);
void evsel__config_waits(struct evsel *evsel, const struct record_opts *opts);
int evlist__request_notes(struct evlist *evlist, const struct record_opts *opts);
void evlist__drop_useless_notes(struct evlist *evlist);
int perf_mmap__push_with_notes(struct mmap *map, struct evlist *evlist, void *to,
			       mmap_push_t *push);

/* in-place.c */
int evlist__unwind_in_place(struct evlist *evlist, const struct record_opts *opts,
			    struct machine *machine);
int sample__observe_live(struct perf_sample *sample, struct machine *machine);

/* stream.c */
typedef int unwind_stream_take_t(void *arg, union perf_event *event);

int unwind_stream__setup(struct record_opts *opts, const char *call_graph);
int unwind_stream__config(struct evlist *evlist, struct record_opts *opts, const char *call_graph);
struct unwind_stream *unwind_stream__new(struct evlist *evlist, struct record_opts *opts,
					 struct machine *machine, pid_t ignored_pid,
					 unwind_stream_take_t *take, void *arg);
void unwind_stream__delete(struct unwind_stream *stream);
int unwind_stream__read(struct unwind_stream *stream, bool must_end);

/* times.c */
enum unwind_stage {
	UNWIND_STAGE_OTHER,
	UNWIND_STAGE_POLL,	/* the first reader, apart from copying and writing */
	UNWIND_STAGE_DRAIN,
	UNWIND_STAGE_ORDER,	/* all that the one worker does, apart from jobs */
	UNWIND_STAGE_UNWIND,
	UNWIND_STAGE_WRITE,
	UNWIND_NR_STAGES,
};

/* NULL, or an array of nanoseconds. Set it before there are threads. */
extern _Atomic u64 *unwind_stage_times;

enum unwind_stage unwind_stage__enter(enum unwind_stage stage);

/* buffers.c */
void unwind_buffers__choose(struct evlist *evlist, struct record_opts *opts, bool choose_dump);
void unwind_buffers__wake_early(struct evlist *evlist, const struct record_opts *opts);

/*
 * live.c unwinds while recording. The threads that drain the ring buffers are its readers,
 * numbered from 0. They hand over each event, and the first gets them back in the order of
 * time, with chains in place of dumps. Only it calls a function that takes no reader.
 */

struct unwind_live_opts {
	struct evlist		*parser;	/* a copy of the events to parse with, or NULL */
	struct unwind_store	*store;
	const char		*output;	/* the path of the recording, or NULL */
	unsigned int		max_threads;	/* for each stage, or 0 for one on each CPU */
	int			nr_readers;
	/* The event from evlist__add_waits(), or NULL. */
	struct evsel		*waits;
	bool			sees_all_waits;	/* of each thread that it is told about */
	bool			keeps_switches;	/* the user has asked for those too */
	pid_t			ignored_pid;	/* a process whose samples to drop, or 0 */
	/* Write whole events. Return a negative number if that fails. */
	int			(*write)(void *arg, void *events, size_t size);
	void			*arg;
};

struct unwind_live *unwind_live__new(struct evlist *evlist, const struct unwind_live_opts *opts);
void unwind_live__delete(struct unwind_live *live);

int unwind_live__tell(struct unwind_live *live, const union perf_event *event);
int unwind_live__drain(struct unwind_live *live, int reader, struct mmap *map);
int unwind_live__poll(struct unwind_live *live, int reader, struct fdarray *fds);
int unwind_live__end_pass(struct unwind_live *live, int reader, bool is_last);
int unwind_live__round(struct unwind_live *live, bool wait);
u64 unwind_live__backlog(struct unwind_live *live);

#endif /* __PERF_UNWIND_LIVE_H */
