// SPDX-License-Identifier: GPL-2.0
/* Ask the kernel for more than the user has, and write that as notes. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <dwarf-regs.h>
#include <linux/kernel.h>

#include "cgroup.h"
#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "mmap.h"
#include "off_cpu.h"
#include "parse-events.h"
#include "pmu.h"
#include "record.h"
#include "sample.h"
#include "unwind/live/parts.h"
#include "unwind/sample/recorded.h"
#include "unwind/sample/state.h"
#include "unwind/x86/x86.h"

/* Several of the largest events, and small enough to stay in the CPU's cache. */
#define BUFFER_SIZE	(4 * PERF_SAMPLE_MAX_SIZE)

/*
 * The kernel's own user call chain starts at the IP of the interrupt, which an unfixed
 * kernel reports nowhere else for a precise event. It cannot stay in the call chain,
 * because a perf that finds both that and a stack dump prints one after the other.
 */
static bool wants_fp_chain(struct evsel *evsel, const struct unwind_arch *arch)
{
	const struct perf_event_attr *attr = &evsel->core.attr;

	if (!arch || !attr->exclude_callchain_user ||
	    !(attr->sample_type & PERF_SAMPLE_CALLCHAIN) ||
	    !(attr->sample_type & PERF_SAMPLE_STACK_USER) ||
	    evsel__is_function_event(evsel) || evsel__is_bpf_output(evsel) ||
	    evsel__is_dummy_event(evsel))
		return false;

	/* The rest of that chain goes on where the dump ends, and on other stacks. */
	return arch->word_size == sizeof(u64) || attr->precise_ip || evsel->precise_max;
}

/*
 * In a prologue, an epilogue or a leaf, the frame pointer is the caller's, and the
 * return address is one of the top two words of the stack.
 */
#define STACK_TOP_WORDS	2

static bool wants_stack_top(struct evsel *evsel, const struct unwind_arch *arch)
{
	const u64 in_the_way = PERF_SAMPLE_RAW | PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_REGS_USER |
			       PERF_SAMPLE_STACK_USER | PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_AUX;
	const struct perf_event_attr *attr = &evsel->core.attr;
	struct perf_pmu *pmu = evsel__find_pmu(evsel);

	if (!arch || arch->word_size != sizeof(u64) || evsel->shstk_callchain)
		return false;

	/* Without a PMU, perf makes one up, and falls back to a software event. */
	return (attr->precise_ip || evsel->precise_max) &&
	       (attr->sample_type & PERF_SAMPLE_CALLCHAIN) && !(attr->sample_type & in_the_way) &&
	       !attr->exclude_callchain_user && !attr->exclude_user && !attr->aux_output &&
	       pmu && !perf_pmu__is_software(pmu) && perf_pmu__file_exists(pmu, "type");
}

/* Whoever records with -g does not expect the file to have the program's data. */
static void read_stack_top(const struct stack_dump *dump, u64 *top)
{
	for (size_t i = 0; i < STACK_TOP_WORDS; i++) {
		u64 word = (i + 1) * sizeof(u64) <= dump->size ? ((u64 *)dump->data)[i] : 0;

		top[i] = word >> 16 && !(word >> 47) ? word : 0;
	}
}

/* Add the event that samples each thread as it leaves the CPU. Return it, or NULL. */
struct evsel *evlist__add_waits(struct evlist *evlist)
{
	struct cgroup *cgroup = evlist__first(evlist)->cgrp;

	if (parse_event(evlist, "context-switches/period=1,name=" OFFCPU_EVENT "/"))
		return NULL;

	evlist__last(evlist)->cgrp = cgroup__get(cgroup);
	return evlist__last(evlist);
}

/* Call this for that event after evlist__config(). */
void evsel__config_waits(struct evsel *evsel, const struct record_opts *opts)
{
	struct perf_event_attr *attr = &evsel->core.attr;

	/* A switch is in the kernel, and there must be one record of it. */
	attr->exclude_callchain_kernel |= attr->exclude_kernel;
	attr->exclude_kernel = 0;
	attr->context_switch |= !opts->record_switch_events;

	/* The period is the length of the wait. */
	attr->freq = 0;
	attr->sample_period = 1;
	evsel__set_sample_bit(evsel, PERIOD);
	evsel->disabled = attr->disabled && !attr->enable_on_exec;
}

/*
 * Call this before the events are opened. Return 1 if any samples are to be rewritten,
 * otherwise 0, or -ENOMEM.
 */
int evlist__request_notes(struct evlist *evlist, const struct record_opts *opts)
{
	const struct unwind_arch *arch = unwind_x86__arch(EM_HOST);
	struct evsel *evsel;
	bool any = false;

	evlist__for_each_entry(evlist, evsel) {
		struct unwind_event *event = findnew_unwind(evsel);

		if (!event)
			return -ENOMEM;
		if (event->rewrite && !(event->rewrite & REWRITE_NOTES))
			continue;

		if (!opts->kernel_callchains && wants_fp_chain(evsel, arch)) {
			event->rewrite |= REWRITE_FP_CHAIN | REWRITE_NOTES;
			evsel->core.attr.exclude_callchain_user = 0;
		} else if (wants_stack_top(evsel, arch)) {
			event->rewrite |= REWRITE_STACK_TOP | REWRITE_NOTES | REWRITE_NO_DUMP;
			evsel__set_sample_bit(evsel, STACK_USER);
			evsel->core.attr.sample_stack_user = STACK_TOP_WORDS * sizeof(u64);
		}
		any |= event->rewrite;
	}
	if (any)
		drain__compare_clocks(&evlist__first(evlist)->core.attr);
	return any;
}

/* Once they are open, an event may have turned out not to be precise. */
void evlist__drop_useless_notes(struct evlist *evlist)
{
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel) {
		const struct perf_event_attr *attr = &evsel->core.attr;

		if ((evsel__rewrite(evsel) & REWRITE_STACK_TOP) &&
		    (!attr->precise_ip || attr->type == PERF_TYPE_SOFTWARE))
			evsel->unwind->rewrite = REWRITE_NO_DUMP;
	}
}

static int write_sample(struct evsel *evsel, union perf_event *event, u64 wall_time,
			union perf_event *out)
{
	struct sample_edit edit = {};
	struct perf_sample sample;
	u64 top[STACK_TOP_WORDS];
	int ret;

	ret = evsel__parse_sample(evsel, event, &sample);
	if (ret)
		return ret;

	edit.ips = sample.callchain->ips;
	edit.nr_ips = sample.callchain->nr;

	if (evsel__rewrite(evsel) & REWRITE_FP_CHAIN) {
		edit.nr_ips = ip_callchain__kernel_entries(sample.callchain);
		if (edit.nr_ips < sample.callchain->nr)
			sample_edit__note(&edit, UNWIND_NOTE_FP_CHAIN, edit.ips + edit.nr_ips + 1,
					  sample.callchain->nr - edit.nr_ips - 1);
		sample_edit__note(&edit, UNWIND_NOTE_WALL_TIME, &wall_time, 1);
	}
	if ((evsel__rewrite(evsel) & REWRITE_STACK_TOP) && sample.user_stack.capacity) {
		read_stack_top(&sample.user_stack, top);
		sample_edit__note(&edit, UNWIND_NOTE_STACK_TOP, top, STACK_TOP_WORDS);
	}

	ret = sample_edit__write(&edit, &sample, event, out);
	perf_sample__exit(&sample);
	return ret;
}

struct writer {
	struct evlist	*evlist;
	struct mmap	*map;
	mmap_push_t	*push;
	void		*to;
	size_t		used;
	u64		buffer[BUFFER_SIZE / sizeof(u64)];
};

static int flush(struct writer *w)
{
	/* It may be compressed or queued in a buffer that is as large as the ring. */
	size_t most = mmap__mmap_len(w->map) / 2, size = w->used;

	w->used = 0;
	for (size_t at = 0; at < size; at += most) {
		if (w->push(w->map, w->to, (char *)w->buffer + at, min(size - at, most)) < 0)
			return -1;
	}
	return 0;
}

static int write_event(void *arg, union perf_event *event, u64 wall_time)
{
	struct writer *w = arg;
	union perf_event *out = (void *)w->buffer + w->used;
	struct evsel *evsel = NULL;

	if (event->header.type == PERF_RECORD_SAMPLE)
		evsel = evlist__event2evsel(w->evlist, event);

	if (!evsel || !evsel__rewrite(evsel))
		memcpy(out, event, event->header.size);
	else if (write_sample(evsel, event, wall_time, out))
		return sample__left_out();

	w->used += out->header.size;
	return sizeof(w->buffer) - w->used < PERF_SAMPLE_MAX_SIZE ? flush(w) : 0;
}

/* Like perf_mmap__push(), for events that evlist__request_notes() has seen. */
int perf_mmap__push_with_notes(struct mmap *map, struct evlist *evlist, void *to,
			       mmap_push_t *push)
{
	struct writer *w = malloc(sizeof(*w));
	int ret;

	if (!w)
		return -ENOMEM;

	w->evlist = evlist;
	w->map = map;
	w->push = push;
	w->to = to;
	w->used = 0;

	/* Once its tasks have gone, emptying it frees the buffers that @push may use. */
	perf_mmap__get(&map->core);
	ret = mmap__drain(map, evlist, write_event, w) ?: flush(w);
	perf_mmap__put(&map->core);
	free(w);
	return ret;
}
