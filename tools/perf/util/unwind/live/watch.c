// SPDX-License-Identifier: GPL-2.0
/*
 * A build runs a program for a millisecond and deletes it, long before its samples are
 * unwound. So a thread waits for nothing but code being mapped, and opens each file at once.
 */
#include "unwind/live/parts.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include <linux/list.h>
#include <linux/time64.h>
#include <linux/zalloc.h>
#include <perf/cpumap.h>
#include <perf/evlist.h>
#include <perf/mmap.h>
#include <perf/threadmap.h>

#include "debug.h"
#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "mmap.h"
#include "mutex.h"
#include "task-file.h"
#include "unwind/sample/dso-file.h"

/* Beyond these limits, a file is opened when its first sample is unwound. */
#define MAX_EVENTS	1024
#define SPARE_DESCRIPTORS 32
#define MAX_FILES	4096
#define MAX_SIGHTINGS	65536
/* The time of day of a recorded event is known this well, at worst. */
#define SLACK		NSEC_PER_SEC

struct open_file {
	struct list_head	node;
	u32			maj, min;
	struct task_file	*file;
};

/* A mapping that the unwinder has not got to yet. */
struct sighting {
	struct list_head	node;
	u64			time;
	u32			tid;
	u64			start, len;
	struct task_file	*file;
};

struct unwind_watch {
	_Atomic bool		must_stop;
	struct evlist		*evlist;
	pthread_t		thread;
	bool			has_thread;
	int			stop_fd;
	/* It protects the ring buffers, and all that follows. */
	struct mutex		lock;
	struct list_head	files;
	unsigned int		nr_files;
	struct list_head	sightings;
	unsigned int		nr_sightings;
};

struct wanted {
	const struct perf_record_mmap2	*event;
	u64				time;
};

static bool is_as_mapped(struct task_file *file, const void *arg)
{
	const struct wanted *wanted = arg;

	return task_file__has_inode(file, wanted->event->ino, wanted->event->ino_generation) &&
	       task_file__written_at(file) <= wanted->time;
}

static struct task_file *find_file(struct unwind_watch *watch,
				   const struct perf_record_mmap2 *event, u64 time)
{
	struct task_mapping mapping = {
		event->pid, event->start, event->start + event->len, event->filename
	};
	struct wanted wanted = { event, time };
	struct task_file *file;
	struct open_file *open;

	/* The number of an inode is not used again while it is open. */
	list_for_each_entry(open, &watch->files, node) {
		if (open->file->fd >= 0 && open->maj == event->maj && open->min == event->min &&
		    is_as_mapped(open->file, &wanted) && !task_file__is_written_over(open->file))
			return open->file;
	}

	if (watch->nr_files == MAX_FILES)
		return NULL;

	file = task_file__open_mapped(&mapping, is_as_mapped, &wanted);
	list_for_each_entry(open, &watch->files, node) {
		if (file && task_file__is(open->file, &file->st) &&
		    task_file__touched_at(open->file) == task_file__touched_at(file)) {
			task_file__put(file);
			return open->file;
		}
	}

	open = file && unwind_elf__prepare(file) ? malloc(sizeof(*open)) : NULL;
	if (!open) {
		task_file__put(file);
		return NULL;
	}

	*open = (struct open_file){ .maj = event->maj, .min = event->min, .file = file };
	list_add(&open->node, &watch->files);
	watch->nr_files++;
	return file;
}

static void add_sighting(struct unwind_watch *watch, const struct perf_record_mmap2 *event)
{
	u64 time = ((const u64 *)((const char *)event + event->header.size))[-1];
	struct sighting *sighting;
	struct task_file *file;

	if (!event->ino || watch->nr_sightings == MAX_SIGHTINGS)
		return;

	file = find_file(watch, event, time);
	sighting = file ? malloc(sizeof(*sighting)) : NULL;
	if (!sighting)
		return;

	*sighting = (struct sighting){
		.time = time, .tid = event->tid, .start = event->start, .len = event->len,
		.file = task_file__get(file),
	};
	list_add_tail(&sighting->node, &watch->sightings);
	watch->nr_sightings++;
}

static void read_rings(struct unwind_watch *watch)
{
	for (int i = 0; i < evlist__core(watch->evlist)->nr_mmaps; i++) {
		struct perf_mmap *map = &evlist__mmap(watch->evlist)[i].core;
		union perf_event *event;

		if (perf_mmap__read_init(map))
			continue;

		while ((event = perf_mmap__read_event(map))) {
			if (event->header.type == PERF_RECORD_MMAP2)
				add_sighting(watch, &event->mmap2);
			perf_mmap__consume(map);
		}
		perf_mmap__read_done(map);
	}
}

static void *work(void *arg)
{
	struct unwind_watch *watch = arg;

	drain__be_prompt();
	while (!watch->must_stop) {
		evlist__poll(watch->evlist, -1);

		mutex_lock(&watch->lock);
		read_rings(watch);
		evlist__filter_pollfd(watch->evlist, POLLERR | POLLHUP);
		mutex_unlock(&watch->lock);
	}
	return NULL;
}

static struct task_file *remove_sighting(struct unwind_watch *watch, struct sighting *sighting)
{
	struct task_file *file = sighting->file;

	list_del(&sighting->node);
	watch->nr_sightings--;
	free(sighting);
	return file;
}

/* Return a reference to the file that the recorded @event has mapped, or NULL. */
struct task_file *unwind_watch__take(struct unwind_watch *watch,
				     const struct perf_record_mmap2 *event, u64 wall_time)
{
	struct task_file *file = NULL;
	struct sighting *sighting;

	if (!watch || !(event->prot & PROT_EXEC))
		return NULL;

	mutex_lock(&watch->lock);
	read_rings(watch);
	list_for_each_entry(sighting, &watch->sightings, node) {
		if (sighting->time > wall_time + SLACK)
			break;
		if (sighting->tid == event->tid && sighting->start == event->start &&
		    sighting->len == event->len && sighting->time + SLACK > wall_time) {
			file = remove_sighting(watch, sighting);
			break;
		}
	}
	mutex_unlock(&watch->lock);
	return file;
}

/* No event from @before that time of day is still to come. Close the files that nobody has. */
void unwind_watch__forget(struct unwind_watch *watch, u64 before)
{
	struct sighting *sighting, *next_sighting;
	struct open_file *open, *next_open;

	if (!watch)
		return;

	mutex_lock(&watch->lock);
	list_for_each_entry_safe(sighting, next_sighting, &watch->sightings, node) {
		if (sighting->time + SLACK < before)
			task_file__put(remove_sighting(watch, sighting));
	}
	list_for_each_entry_safe(open, next_open, &watch->files, node) {
		if (refcount_read(&open->file->refcnt) > 1)
			continue;
		task_file__put(open->file);
		list_del(&open->node);
		watch->nr_files--;
		free(open);
	}
	mutex_unlock(&watch->lock);
}

/* Follow the same tasks as @tracking. Without build-ids, the kernel says which inode it is. */
static int open_events(struct evlist *evlist, const struct evsel *tracking, int last_fd)
{
	struct perf_event_attr attr = {
		.size		= sizeof(attr),
		.type		= PERF_TYPE_SOFTWARE,
		.config		= PERF_COUNT_SW_DUMMY,
		.sample_period	= 1,
		.sample_type	= PERF_SAMPLE_TIME,
		.inherit	= tracking->core.attr.inherit,
		.exclude_kernel	= 1,
		.exclude_hv	= 1,
		.mmap		= 1,
		.mmap2		= 1,
		.sample_id_all	= 1,
		.use_clockid	= 1,
		.clockid	= CLOCK_REALTIME,
		.watermark	= 1,
		.wakeup_watermark = 1,
	};
	struct perf_thread_map *threads = tracking->core.threads;
	struct perf_cpu_map *cpus = tracking->core.cpus;
	u64 nr = (u64)perf_cpu_map__nr(cpus) * perf_thread_map__nr(threads);
	struct rlimit limit;
	struct evsel *evsel;

	if (!tracking->core.fd || nr > MAX_EVENTS || getrlimit(RLIMIT_NOFILE, &limit) ||
	    last_fd + nr + SPARE_DESCRIPTORS > limit.rlim_cur)
		return -EMFILE;

	evsel = evsel__new(&attr);
	if (!evsel)
		return -ENOMEM;

	evlist__add(evlist, evsel);
	perf_evlist__set_maps(evlist__core(evlist), cpus, threads);
	return evlist__open(evlist) ?: evlist__do_mmap(evlist, UNWIND_WATCH_PAGES);
}

/* Nobody else may have any of its files by now. */
void unwind_watch__delete(struct unwind_watch *watch)
{
	if (!watch)
		return;

	watch->must_stop = true;
	if (watch->has_thread && !eventfd_write(watch->stop_fd, 1))
		pthread_join(watch->thread, NULL);

	unwind_watch__forget(watch, UINT64_MAX);
	if (watch->evlist) {
		evlist__do_munmap(watch->evlist);
		evlist__close(watch->evlist);
		evlist__put(watch->evlist);
	}
	if (watch->stop_fd >= 0)
		close(watch->stop_fd);
	mutex_destroy(&watch->lock);
	free(watch);
}

/* Watch the tasks of @recorded, which is open. The other functions do without, given NULL. */
struct unwind_watch *unwind_watch__new(struct evlist *recorded)
{
	struct unwind_watch *watch = zalloc(sizeof(*watch));

	if (!watch)
		return NULL;

	mutex_init(&watch->lock);
	INIT_LIST_HEAD(&watch->files);
	INIT_LIST_HEAD(&watch->sightings);
	watch->evlist = evlist__new();
	watch->stop_fd = eventfd(0, EFD_CLOEXEC);

	watch->has_thread =
		watch->evlist && watch->stop_fd >= 0 &&
		!open_events(watch->evlist, evlist__get_tracking_event(recorded), watch->stop_fd) &&
		evlist__add_wakeup_eventfd(watch->evlist, watch->stop_fd) >= 0 &&
		!unwind_thread__start(&watch->thread, work, watch);
	if (watch->has_thread)
		return watch;

	pr_debug("unwind: files are opened only when they are needed\n");
	unwind_watch__delete(watch);
	return NULL;
}
