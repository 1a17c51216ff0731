// SPDX-License-Identifier: GPL-2.0
/*
 * Turn the sample that is taken when a thread leaves the CPU into one of its wait. It is held
 * until the thread is back, and then written with that time, and the length as its period.
 */
#include "unwind/live/parts.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <api/fs/fs.h>
#include <linux/bitops.h>
#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/zalloc.h>

#include "event.h"
#include "evsel.h"
#include "hashmap.h"
#include "machine.h"
#include "maps.h"
#include "sample.h"
#include "strbuf.h"
#include "synthetic-events.h"
#include "thread.h"
#include "thread_map.h"
#include "unwind/sample/recorded.h"
#include "unwind/sample/result.h"

/* A thread that comes back and goes again, or ends, unseen takes so many events with it. */
#define LOST_VISIT	2

/* A thread of a program. Those of the kernel are left out. */
struct task {
	u32		pid, tid;
	u64		since;		/* the start of its wait, or 0 */
	bool		is_doubted;	/* it may not be waiting at all, unless it comes back */
	struct strbuf	sample;		/* empty if the stack is not known */
};

struct unwind_waits {
	struct evsel	*evsel;
	struct machine	*machine;
	bool		sees_all, keeps_switches;
	bool		is_paused;
	u64		enabled_at;
	struct hashmap	tasks;
};

static size_t hash_tid(long tid, void *context __maybe_unused)
{
	return tid;
}

static bool equal_tid(long a, long b, void *context __maybe_unused)
{
	return a == b;
}

static struct task *find_task(struct unwind_waits *waits, u32 tid)
{
	struct task *task;

	return hashmap__find(&waits->tasks, tid, &task) ? task : NULL;
}

static struct task *findnew_task(struct unwind_waits *waits, u32 pid, u32 tid)
{
	struct task *task = find_task(waits, tid);

	if (!task) {
		task = zalloc(sizeof(*task));
		if (task && hashmap__add(&waits->tasks, tid, task))
			zfree(&task);
	}
	if (task) {
		task->pid = pid;
		task->tid = tid;
	}
	return task;
}

static void remove_task(struct unwind_waits *waits, u32 tid)
{
	struct task *task;

	if (hashmap__delete(&waits->tasks, tid, NULL, &task)) {
		strbuf_release(&task->sample);
		free(task);
	}
}

static int make_empty_sample(struct unwind_waits *waits, struct task *task)
{
	struct perf_event_attr attr = waits->evsel->core.attr;
	u64 raw[] = {
		0, unwind_note__header(UNWIND_NOTE_STORED, 1), UNWIND_REASON_UNSEEN | STORED_LIVE,
		unwind_note__header(UNWIND_NOTE_END, 2),
	};
	struct perf_sample sample = {
		.pid		= task->pid,
		.tid		= task->tid,
		.id		= waits->evsel->core.id[0],
		.stream_id	= waits->evsel->core.id[0],
		.cpu		= -1,
		.callchain	= &(struct ip_callchain){},
		.raw_data	= (u32 *)raw + 1,
		.raw_size	= sizeof(raw) - sizeof(u32),
	};
	union perf_event *event;
	size_t size;

	evsel__describe_rewritten(waits->evsel, &attr);
	size = perf_event__sample_event_size(&sample, attr.sample_type, attr.read_format,
					     attr.branch_sample_type);
	if (strbuf_grow(&task->sample, size))
		return -ENOMEM;

	event = memset(task->sample.buf, 0, size);
	event->header.type = PERF_RECORD_SAMPLE;
	event->header.misc = PERF_RECORD_MISC_USER;
	event->header.size = size;
	task->sample.len = size;
	return perf_event__synthesize_sample(event, attr.sample_type, attr.read_format,
					     attr.branch_sample_type, &sample);
}

/* If @task has been waiting until @now, append that to @out. */
static int end_wait(struct unwind_waits *waits, struct task *task, u64 now, struct strbuf *out)
{
	const u64 before_time = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID;
	const u64 before_period = before_time | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR |
				  PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
	u64 type = waits->evsel->core.attr.sample_type;
	bool has_waited = task->since && now > task->since;
	int ret = has_waited && !task->sample.len ? make_empty_sample(waits, task) : 0;

	if (has_waited && !ret) {
		struct perf_record_sample *event = (void *)task->sample.buf;

		event->array[hweight64(type & before_time)] = now;
		event->array[hweight64(type & before_period)] = now - task->since;
		ret = strbuf_add(out, event, task->sample.len);
	}
	task->since = 0;
	task->sample.len = 0;
	return ret;
}

static void begin_wait(struct task *task, u64 now, bool is_doubted)
{
	/* If it seems to be waiting already, any sample that is held is of that wait. */
	if (task->since)
		task->sample.len = 0;
	task->since = now;
	task->is_doubted = is_doubted;
}

static int add_thread(struct thread *thread, void *arg)
{
	struct unwind_waits *waits = arg;
	struct task *task;

	if (!thread__maps(thread) || !maps__nr_maps(thread__maps(thread)) ||
	    thread__exited(thread) || find_task(waits, thread__tid(thread)))
		return 0;

	task = findnew_task(waits, thread__pid(thread), thread__tid(thread));
	if (!task)
		return -ENOMEM;

	begin_wait(task, waits->enabled_at,
		   !waits->sees_all && !thread_map__has(waits->evsel->core.threads, task->tid));
	return 0;
}

/* Where the start of a wait was not seen, the end of the thread may not have been either. */
static bool is_alive(const struct task *task)
{
	char path[64], *stat = NULL, *name_end;
	bool alive;
	size_t size;

	snprintf(path, sizeof(path), "%u/task/%u/stat", task->pid, task->tid);
	name_end = procfs__read_str(path, &stat, &size) ? NULL : strrchr(stat, ')');
	alive = name_end && !strstarts(name_end, ") Z") && !strstarts(name_end, ") X");
	free(stat);
	return alive;
}

/* End all waits at @now, unless @out is NULL, and forget the tasks. */
static int pause_all(struct unwind_waits *waits, u64 now, struct strbuf *out)
{
	struct hashmap_entry *entry, *next;
	size_t bucket;
	int ret = 0;

	hashmap__for_each_entry_safe(&waits->tasks, entry, next, bucket) {
		struct task *task = entry->pvalue;

		if (out && !ret && task->since && !task->is_doubted &&
		    (task->sample.len || is_alive(task)))
			ret = end_wait(waits, task, now, out);
		remove_task(waits, task->tid);
	}
	waits->is_paused = true;
	return ret;
}

static void forget_stacks(struct unwind_waits *waits)
{
	struct hashmap_entry *entry;
	size_t bucket;

	hashmap__for_each_entry(&waits->tasks, entry, bucket)
		((struct task *)entry->pvalue)->sample.len = 0;
}

static int take_sample(struct unwind_waits *waits, const struct unwind_item *item,
		       const union perf_event *event)
{
	struct task *task = find_task(waits, item->tid);

	if (!item->begins_wait) {
		/* It was running after all, or it is just coming back. */
		if (task && task->since && !task->sample.len)
			task->is_doubted = true;
		return 0;
	}

	if (!task && item->has_user_frames)
		task = findnew_task(waits, item->pid, item->tid);
	if (!task)
		return item->has_user_frames ? -ENOMEM : 0;

	task->since = 0;
	task->sample.len = 0;
	return strbuf_add(&task->sample, event, event->header.size);
}

static int follow(struct unwind_waits *waits, const struct unwind_item *item,
		  const union perf_event *event, struct strbuf *out)
{
	struct task *task;

	switch (event->header.type) {
	case PERF_RECORD_SAMPLE:
		return take_sample(waits, item, event);
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		task = find_task(waits, item->tid);
		if (task && !(event->header.misc & PERF_RECORD_MISC_SWITCH_OUT))
			return end_wait(waits, task, item->time, out);
		if (task)
			begin_wait(task, item->time, /*is_doubted=*/false);
		return 0;
	case PERF_RECORD_FORK:
		if (!find_task(waits, event->fork.ptid))
			return 0;

		/* It waits for its first turn, and may not be recorded. */
		task = findnew_task(waits, event->fork.pid, event->fork.tid);
		if (task)
			begin_wait(task, item->time, /*is_doubted=*/true);
		return task ? 0 : -ENOMEM;
	case PERF_RECORD_COMM:
		if (!(event->header.misc & PERF_RECORD_MISC_COMM_EXEC))
			return 0;

		remove_task(waits, event->comm.tid);
		return findnew_task(waits, event->comm.pid, event->comm.tid) ? 0 : -ENOMEM;
	case PERF_RECORD_EXIT:
		remove_task(waits, event->fork.tid);
		return 0;
	case PERF_RECORD_LOST:
		if (event->lost.lost >= LOST_VISIT)
			forget_stacks(waits);
		return 0;
	default:
		return 0;
	}
}

/*
 * Take the next event in the order of time. @event is what has become of @item. Append to @out
 * any waits that it ends. Return 1 if it is not to be written itself, 0, or a negative error.
 */
int unwind_waits__take(struct unwind_waits *waits, const struct unwind_item *item,
		       const union perf_event *event, struct strbuf *out)
{
	u32 type = event->header.type;
	int ret = 0;

	if (type == UNWIND_MARK_DISABLED)
		return pause_all(waits, item->time, out);

	if (type == UNWIND_MARK_ENABLED) {
		waits->is_paused = false;
		waits->enabled_at = item->time;
		return machine__for_each_thread(waits->machine, add_thread, waits);
	}

	if (!waits->is_paused && !item->is_written)
		ret = follow(waits, item, event, out);
	if (type == PERF_RECORD_SWITCH || type == PERF_RECORD_SWITCH_CPU_WIDE)
		return ret ?: !waits->keeps_switches;
	return ret ?: item->begins_wait;
}

struct unwind_waits *unwind_waits__new(struct machine *machine, const struct unwind_live_opts *opts)
{
	struct unwind_waits *waits = zalloc(sizeof(*waits));

	if (!waits)
		return NULL;

	waits->evsel = opts->waits;
	waits->machine = machine;
	waits->is_paused = opts->waits->disabled;
	waits->sees_all = opts->sees_all_waits;
	waits->keeps_switches = opts->keeps_switches;
	hashmap__init(&waits->tasks, hash_tid, equal_tid, NULL);
	return waits;
}

void unwind_waits__delete(struct unwind_waits *waits)
{
	if (!waits)
		return;

	pause_all(waits, /*now=*/0, /*out=*/NULL);
	hashmap__clear(&waits->tasks);
	free(waits);
}
