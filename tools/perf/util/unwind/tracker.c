// SPDX-License-Identifier: GPL-2.0
/* Follow the tasks and maps of a recording while it is made, in a machine of our own. */
#include "tracker.h"

#include <stdlib.h>
#include <string.h>

#include <api/fs/fs.h>
#include <dwarf-regs.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "env.h"
#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "machine.h"
#include "maps.h"
#include "precise.h"
#include "sample.h"
#include "thread.h"

/* Short processes map the same files again and again, so keep a good many. */
#define SPARE_DSOS	512

struct unwind_tracker {
	struct evlist	*evlist;
	struct perf_env	env;
	struct machine	*machine;
	unsigned int	dsos_in_use;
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

struct unwind_tracker *unwind_tracker__new(struct evlist *evlist)
{
	struct unwind_tracker *tracker = zalloc(sizeof(*tracker));

	if (!tracker)
		return NULL;

	tracker->evlist = evlist;
	perf_env__init(&tracker->env);
	tracker->machine = new_machine(evlist, &tracker->env);
	if (!tracker->machine) {
		unwind_tracker__delete(tracker);
		return NULL;
	}
	tracker->machine->single_address_space = EM_HOST != EM_S390 && EM_HOST != EM_SPARCV9;
	tracker->machine->comm_exec = evlist__first(evlist)->core.attr.comm_exec;
	tracker->machine->is_recording = true;
	describe_pmu(tracker);
	return tracker;
}

void unwind_tracker__delete(struct unwind_tracker *tracker)
{
	if (!tracker)
		return;

	machine__delete(tracker->machine);
	perf_env__exit(&tracker->env);
	free(tracker);
}

/* Take the next event, in the order of time. Return like sample__store_chain(). */
int unwind_tracker__process(struct unwind_tracker *tracker, union perf_event *event,
			    bool is_synthetic, enum unwind_keep keep, union perf_event *out)
{
	struct machine *machine = tracker->machine;
	struct perf_sample sample;
	int ret = 0;

	perf_sample__init(&sample, /*all=*/true);
	if (!is_synthetic && evlist__parse_sample(tracker->evlist, event, &sample))
		goto out;
	sample.cpumode = event->header.misc & PERF_RECORD_MISC_CPUMODE_MASK;

	switch (event->header.type) {
	case PERF_RECORD_SAMPLE:
		ret = sample__store_chain(&sample, machine, keep, event, out);
		break;
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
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

	if (machine->dsos.cnt > 2 * tracker->dsos_in_use + SPARE_DSOS) {
		dsos__prune(&machine->dsos);
		tracker->dsos_in_use = machine->dsos.cnt;
	}
out:
	perf_sample__exit(&sample);
	return ret;
}
