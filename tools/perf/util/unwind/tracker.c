// SPDX-License-Identifier: GPL-2.0
/* Follow the tasks and maps of a recording while it is made, in a machine of our own. */
#include "tracker.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <api/fs/fs.h>
#include <dwarf-regs.h>
#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "dso.h"
#include "env.h"
#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "machine.h"
#include "map.h"
#include "maps.h"
#include "precise.h"
#include "sample.h"
#include "store.h"
#include "task-file.h"
#include "thread.h"
#include "watch.h"

/* Short processes map the same files again and again, so keep a file for a while. */
#define SPARE_DSOS	512
#define SPARE_TIME	NSEC_PER_SEC

struct unwind_tracker {
	struct evlist		*evlist;
	struct unwind_store	*store;
	struct unwind_watch	*watch;
	struct perf_env		env;
	struct machine		*machine;
	unsigned int		dsos_in_use;
	u64			pruned_at;
};

/* A reader learns this from the header, which is not written yet. */
static void describe_pmu(struct unwind_tracker *tracker)
{
	struct evsel *evsel;
	char *name = NULL;
	size_t size;

	if (!sysfs__read_str("bus/event_source/devices/cpu/caps/pmu_name", &name, &size))
		name[strcspn(name, "\n")] = '\0';

	evlist__for_each_entry(tracker->evlist, evsel)
		evsel__set_record_size(evsel, perf_env__cpuid(&tracker->env), name);
	free(name);
}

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

struct unwind_tracker *unwind_tracker__new(struct evlist *evlist, struct unwind_store *store)
{
	struct unwind_tracker *tracker = zalloc(sizeof(*tracker));

	if (!tracker)
		return NULL;

	tracker->evlist = evlist;
	tracker->store = store;
	perf_env__init(&tracker->env);
	tracker->machine = new_machine(evlist, &tracker->env);
	if (!tracker->machine) {
		unwind_tracker__delete(tracker);
		return NULL;
	}
	tracker->machine->single_address_space = EM_HOST != EM_S390 && EM_HOST != EM_SPARCV9;
	tracker->machine->comm_exec = evlist__first(evlist)->core.attr.comm_exec;
	tracker->machine->is_recording = true;
	tracker->watch = unwind_watch__new(evlist);
	describe_pmu(tracker);
	return tracker;
}

void unwind_tracker__delete(struct unwind_tracker *tracker)
{
	if (!tracker)
		return;

	machine__delete(tracker->machine);
	unwind_watch__delete(tracker->watch);
	perf_env__exit(&tracker->env);
	free(tracker);
}

/*
 * If the file of @event was opened when it was mapped, add a map of that. Each version of a
 * file gets a DSO of its own, whatever its inode and build-id.
 */
static bool add_watched_map(struct unwind_tracker *tracker, struct perf_record_mmap2 *event,
			    u64 wall_time)
{
	struct task_file *file = unwind_watch__take(tracker->watch, event, wall_time);
	struct dso_id id = { .maj = UINT32_MAX, .ino = (uintptr_t)file, .mmap2_valid = true };
	struct thread *thread = NULL;
	struct map *map = NULL;

	if (event->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID)
		build_id__init(&id.build_id, event->build_id, event->build_id_size);

	if (file)
		thread = machine__findnew_thread(tracker->machine, event->pid, event->tid);
	if (thread)
		map = map__new(tracker->machine, event->start, event->len, event->pgoff, &id,
			       event->prot, event->flags, event->filename, thread);

	if (map && !dso__data(map__dso(map))->mapped_file)
		dso__data(map__dso(map))->mapped_file = task_file__get(file);
	if (map)
		thread__insert_map(thread, map);

	map__put(map);
	thread__put(thread);
	task_file__put(file);
	return map;
}

static void prune(struct unwind_tracker *tracker)
{
	dsos__prune(&tracker->machine->dsos);
	tracker->dsos_in_use = tracker->machine->dsos.cnt;
}

/* Take the next event, in the order of time. Return like sample__store_chain(). */
int unwind_tracker__process(struct unwind_tracker *tracker, union perf_event *event,
			    const struct unwind_arrival *arrival, union perf_event *out)
{
	struct machine *machine = tracker->machine;
	struct perf_sample sample;
	int ret = 0;

	perf_sample__init(&sample, /*all=*/true);
	if (!arrival->is_written && evlist__parse_sample(tracker->evlist, event, &sample)) {
		ret = event->header.type == PERF_RECORD_SAMPLE ? -EBADMSG : 0;
		goto out;
	}
	sample.cpumode = event->header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
	sample.unwind.wall_time = arrival->wall_time;
	sample.unwind.is_cut = arrival->is_cut;

	switch (event->header.type) {
	case PERF_RECORD_SAMPLE:
		ret = sample__store_chain(&sample, machine, tracker->store, event, out);
		break;
	case PERF_RECORD_MMAP2:
		if (!arrival->is_written &&
		    add_watched_map(tracker, &event->mmap2, arrival->wall_time))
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

	if (machine->dsos.cnt > 2 * tracker->dsos_in_use + SPARE_DSOS)
		prune(tracker);
out:
	perf_sample__exit(&sample);
	return ret;
}

/* Let go of the files that no task has. They keep their space, and their file system, in use. */
void unwind_tracker__end_round(struct unwind_tracker *tracker, u64 wall_time)
{
	if (wall_time - tracker->pruned_at < SPARE_TIME)
		return;

	prune(tracker);
	unwind_watch__forget(tracker->watch, tracker->pruned_at);
	tracker->pruned_at = wall_time;
}
