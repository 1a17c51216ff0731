// SPDX-License-Identifier: GPL-2.0
/* Mirror the tasks and maps of a recording while it is made, in a machine of our own. */
#include "unwind/live/parts.h"

#include <errno.h>
#include <stdlib.h>

#include <dwarf-regs.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "dso.h"
#include "env.h"
#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "machine.h"
#include "map.h"
#include "sample.h"
#include "strbuf.h"
#include "task-file.h"
#include "thread.h"
#include "unwind/sample/state.h"
#include "unwind/sample/entry.h"

/* Short processes map the same files again and again, so keep a file for a while. */
#define SPARE_DSOS	512
#define SPARE_TIME	NSEC_PER_SEC

struct unwind_mirror {
	struct evlist		*evlist;
	struct unwind_store	*store;
	struct unwind_watch	*watch;
	struct unwind_holes	holes;
	struct evsel		*wait_event;
	struct unwind_waits	*waits;
	struct perf_env		env;
	struct machine		*machine;
	unsigned int		dsos_in_use;
	u64			pruned_at;
};

/* The kernel's maps take a while to make, and only precise samples need them. */
static struct machine *new_machine(struct evlist *evlist, struct perf_env *env)
{
	struct machine *machine;
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel) {
		if (evsel->core.attr.precise_ip && !evsel->core.attr.exclude_callchain_kernel)
			return machine__new_host(env);
	}

	machine = malloc(sizeof(*machine));
	if (!machine || machine__init(machine, "", HOST_KERNEL_ID)) {
		free(machine);
		return NULL;
	}
	machine->env = env;
	return machine;
}

struct unwind_mirror *unwind_mirror__new(struct evlist *evlist, const struct unwind_live_opts *opts)
{
	struct unwind_mirror *mirror = zalloc(sizeof(*mirror));

	if (!mirror)
		return NULL;

	mirror->evlist = opts->parser;
	mirror->store = opts->store;
	mirror->wait_event = opts->waits;
	mutex_init(&mirror->holes.lock);
	perf_env__init(&mirror->env);
	mirror->machine = new_machine(evlist, &mirror->env);
	if (opts->waits)
		mirror->waits = unwind_waits__new(mirror->machine, opts);
	if (!mirror->machine || !findnew_unwind(mirror->machine) ||
	    (opts->waits && !mirror->waits)) {
		unwind_mirror__delete(mirror);
		return NULL;
	}
	mirror->machine->single_address_space = EM_HOST != EM_S390 && EM_HOST != EM_SPARCV9;
	mirror->machine->comm_exec = evlist__first(evlist)->core.attr.comm_exec;
	mirror->machine->unwind->is_recording = true;
	mirror->watch = unwind_watch__new(evlist);
	return mirror;
}

void unwind_mirror__delete(struct unwind_mirror *mirror)
{
	if (!mirror)
		return;

	unwind_waits__delete(mirror->waits);
	machine__delete(mirror->machine);
	unwind_watch__delete(mirror->watch);
	perf_env__exit(&mirror->env);
	mutex_destroy(&mirror->holes.lock);
	free(mirror);
}

/*
 * If the file of @event was opened when it was mapped, add a map of that. Each version of a
 * file gets a DSO of its own, whatever its inode and build-id.
 */
static bool add_watched_map(struct unwind_mirror *mirror, struct perf_record_mmap2 *event,
			    u64 wall_time)
{
	struct task_file *file = unwind_watch__take(mirror->watch, event, wall_time);
	struct dso_id id = { .maj = UINT32_MAX, .ino = (uintptr_t)file, .mmap2_valid = true };
	struct thread *thread = NULL;
	struct map *map = NULL;

	if (event->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID)
		build_id__init(&id.build_id, event->build_id, event->build_id_size);

	if (file)
		thread = machine__findnew_thread(mirror->machine, event->pid, event->tid);
	if (thread)
		map = map__new(mirror->machine, event->start, event->len, event->pgoff, &id,
			       event->prot, event->flags, event->filename, thread);

	if (map) {
		dso__set_mapped_file(map__dso(map), file);
		thread__insert_map(thread, map);
	}

	map__put(map);
	thread__put(thread);
	task_file__put(file);
	return map;
}

static void prune(struct unwind_mirror *mirror)
{
	dsos__prune(&mirror->machine->dsos);
	mirror->dsos_in_use = mirror->machine->dsos.cnt;
}

/* Take the next event of a process, which is not a sample. None may be being unwound. */
void unwind_mirror__change(struct unwind_mirror *mirror, struct unwind_item *item)
{
	union perf_event *event = unwind_item__event(item);
	struct machine *machine = mirror->machine;
	struct perf_sample sample;

	perf_sample__init(&sample, /*all=*/true);
	sample.time = item->time;
	sample.cpumode = event->header.misc & PERF_RECORD_MISC_CPUMODE_MASK;

	switch (event->header.type) {
	case PERF_RECORD_MMAP2:
		if (!item->is_written && add_watched_map(mirror, &event->mmap2, item->wall_time))
			break;
		fallthrough;
	case PERF_RECORD_MMAP:
		/* The machine has made the kernel's maps itself. */
		if (sample.cpumode == PERF_RECORD_MISC_USER)
			machine__process_event(machine, event, &sample);
		break;
	case PERF_RECORD_COMM:
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		machine__process_event(machine, event, &sample);
		break;
	default:
		break;
	}

	if (machine->dsos.cnt > 2 * mirror->dsos_in_use + SPARE_DSOS)
		prune(mirror);
	perf_sample__exit(&sample);
}

/* Take the next event of a process, which is a sample. Unless this fails, it is in @sample. */
int unwind_mirror__observe(struct unwind_mirror *mirror, struct unwind_item *item,
			   struct perf_sample *sample)
{
	int ret = evlist__parse_sample(mirror->evlist, unwind_item__event(item), sample);

	if (!ret && sample->unwind) {
		sample->unwind->notes.wall_time = item->wall_time;
		sample->unwind->notes.is_cut = item->is_cut;
	}

	ret = ret ? -EBADMSG : sample__prepare_to_store(sample, mirror->machine);
	if (ret)
		perf_sample__exit(sample);
	return ret;
}

/* Any thread may then call this. Return like sample__store_chain(). */
int unwind_mirror__unwind(struct unwind_mirror *mirror, struct perf_sample *sample,
			  struct unwind_item *item, union perf_event *out)
{
	int ret = sample__store_chain(sample, mirror->store, unwind_item__event(item), out);

	unwind_holes__fill(&mirror->holes, sample);
	item->begins_wait = sample->evsel == mirror->wait_event;
	item->has_user_frames = sample__unwound(sample)->nr_frames;
	return ret;
}

/* Take the next event in the order of time, as it is now. Append to @out what is to be written. */
int unwind_mirror__write(struct unwind_mirror *mirror, const struct unwind_item *item,
			 const union perf_event *event, struct strbuf *out)
{
	int ret = mirror->waits ? unwind_waits__take(mirror->waits, item, event, out) : 0;

	return ret || item->is_written ? min(ret, 0) : strbuf_add(out, event, event->header.size);
}

/* Let go of the files that no task has. They keep their space, and their file system, in use. */
void unwind_mirror__end_round(struct unwind_mirror *mirror, u64 wall_time)
{
	if (wall_time - mirror->pruned_at < SPARE_TIME)
		return;

	prune(mirror);
	unwind_watch__forget(mirror->watch, mirror->pruned_at);
	mirror->pruned_at = wall_time;
}
