// SPDX-License-Identifier: GPL-2.0
/* Replace the stack dump of a sample by its call chain. */
#include "store.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/bitfield.h>
#include <linux/bitops.h>
#include <linux/kernel.h>
#include <subcmd/parse-options.h>

#include "chain.h"
#include "event.h"
#include "evsel.h"
#include "machine.h"
#include "maps.h"
#include "precise.h"
#include "remedy.h"
#include "rewrite.h"
#include "sample.h"
#include "scrub.h"
#include "stored.h"
#include "thread.h"

/* The largest dump holds no more frames than this, as each is 16 bytes or more. */
#define MAX_FRAMES	4096

int unwind__keep_option(const struct option *opt, const char *arg, int unset)
{
	enum unwind_keep *keep = opt->value;

	if (unset || !strcmp(arg, "none")) {
		*keep = UNWIND_KEEP_NONE;
	} else if (!strcmp(arg, "broken")) {
		*keep = UNWIND_KEEP_BROKEN;
	} else if (!strcmp(arg, "missing")) {
		*keep = UNWIND_KEEP_MISSING;
	} else {
		pr_err("--unwind-keep takes 'missing', 'broken' or 'none', not '%s'.\n", arg);
		return -1;
	}
	return 0;
}

bool evsel__can_store_chains(struct evsel *evsel)
{
	const u64 all = PERF_SAMPLE_TID | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
			PERF_SAMPLE_STACK_USER;
	const struct perf_event_attr *attr = &evsel->core.attr;

	return evsel__has_stored_chains(evsel) ||
	       ((attr->sample_type & all) == all && attr->exclude_callchain_user &&
		!evsel__has_branch_callstack(evsel));
}

/* Have no sample of @evsel written with a stack dump, and each with its chain if it can be. */
void evsel__store_chains(struct evsel *evsel, bool keep_regs)
{
	if (!evsel__has_callchain(evsel) || !evsel__has_dumps(evsel))
		return;

	evsel->rewrite |= REWRITE_NO_DUMP;
	if (!keep_regs && !evsel__has_stored_chains(evsel))
		evsel->rewrite |= REWRITE_NO_REGS;
	if (evsel__can_store_chains(evsel))
		evsel->rewrite |= REWRITE_FRAMES | REWRITE_NOTES;
}

static bool keeps_dump(const struct perf_sample *sample, enum unwind_keep keep)
{
	enum unwind_reason reason = sample->unwind.reason;

	if (!sample->user_stack.size || !sample->user_regs->regs || keep == UNWIND_KEEP_NONE)
		return false;

	return keep == UNWIND_KEEP_BROKEN ? reason != UNWIND_REASON_COMPLETE :
					    reason == UNWIND_REASON_NO_BINARY;
}

static u64 status_bits(const struct unwind_chain *chain)
{
	const struct machine *machine = maps__machine(thread__maps(chain->thread));
	const struct unwind_status *status = &chain->sample->unwind;
	enum unwind_end end = chain->trace.end;
	u64 pages = 0;

	if (status->reason == UNWIND_REASON_DUMP_FULL)
		pages = DIV_ROUND_UP(sample__stack_limit(chain->sample, chain->thread),
				     STORED_PAGE_SIZE);
	pages = min_t(u64, pages, UINT8_MAX);

	return FIELD_PREP(STORED_REASON, status->reason) |
	       FIELD_PREP(STORED_DONE, status->done) |
	       FIELD_PREP(STORED_REGS_SOURCE, machine->precise_regs_source) |
	       FIELD_PREP(STORED_STACK_PAGES, pages) |
	       (status->regs_lost ? STORED_REGS_LOST : 0) |
	       (status->in_generated ? STORED_GENERATED : 0) |
	       (status->nr_fp_chain ? STORED_HAD_FP_CHAIN : 0) |
	       (end == UNWIND_END_BAD_ADDRESS || end == UNWIND_END_MAX_STACK ? STORED_GOES_ON : 0);
}

static void note_stored(struct sample_edit *edit, const u64 *stored)
{
	size_t nr = STORED_WORDS;

	while (nr > 1 && !stored[nr - 1])
		nr--;
	sample_edit__note(edit, UNWIND_NOTE_STORED, stored, nr);
}

/* Write the sample with all that it takes to unwind it again, but none of the program's data. */
static int write_kept(const struct unwind_chain *chain, struct sample_edit *edit,
		      const union perf_event *event, union perf_event *out)
{
	const struct perf_sample *sample = chain->sample;
	const struct stack_dump *dump = &sample->user_stack;
	u64 regs[1 + 64] = { sample->user_regs->abi }, size, sizes;
	u64 *words = malloc(dump->size + sizeof(u64));
	struct unwind_note *note;
	size_t nr;
	int ret;

	if (!words)
		return -ENOMEM;

	sample_edit__note(edit, UNWIND_NOTE_FP_CHAIN, sample->unwind.fp_chain,
			  unwind_chain__scrub_fp_chain(chain));
	sample_edit__note(edit, UNWIND_NOTE_WALL_TIME, &sample->unwind.wall_time,
			  !!sample->unwind.wall_time);
	sample_edit__note(edit, UNWIND_NOTE_REGS, regs,
			  1 + unwind_chain__scrub_regs(chain, regs + 1));
	note = &edit->notes[edit->nr_notes++];
	*note = (struct unwind_note){ UNWIND_NOTE_DUMP, &sizes, words, 0 };

	/* Leave room for the context and the leaf. */
	nr = unwind_chain__scrub_dump(chain, words);
	note->nr = min(nr, max_t(size_t, sample_edit__room(edit, sample, event), 2) - 2);
	size = min_t(u64, dump->size, note->nr * sizeof(u64));
	sizes = size | (note->nr < nr ? size : dump->capacity) << 32;

	ret = sample_edit__write(edit, sample, event, out);
	free(words);
	return ret;
}

static int write_unwound(const struct unwind_chain *chain, const struct ip_callchain *unmoved,
			 u64 *stored, struct unwind_store *store, const union perf_event *event,
			 union perf_event *out)
{
	const struct perf_sample *sample = chain->sample;
	bool keep = keeps_dump(sample, store->keep);
	/* Whoever unwinds it again also moves it again. */
	const struct ip_callchain *kernel = keep ? unmoved : sample->callchain;
	u64 *frames = calloc(chain->trace.nr + 1, sizeof(*frames));
	struct sample_edit edit = {
		.ips = kernel->ips, .nr_ips = kernel->nr,
		.frames = frames, .nr_frames = chain->trace.nr,
	};
	int ret;

	if (!frames)
		return -ENOMEM;

	for (int i = 0; i < chain->trace.nr; i++)
		frames[i] = chain->trace.frames[i].ip;

	if (keep) {
		store->nr_kept++;
		ret = write_kept(chain, &edit, event, out);
	} else {
		stored[STORED_STATUS] |= status_bits(chain);
		stored[STORED_IP] = sample->unwind.ip;
		note_stored(&edit, stored);
		ret = sample_edit__write(&edit, sample, event, out);
	}
	free(frames);
	return ret;
}

static int unwind_and_write(struct perf_sample *sample, struct thread *thread,
			    struct unwind_store *store, const union perf_event *event,
			    union perf_event *out)
{
	struct ip_callchain *moved, *unmoved = sample->callchain;
	u64 stored[STORED_WORDS] = {};
	struct unwind_chain chain;
	u8 cpumode;
	int ret;

	if (sample__is_precise(sample) &&
	    sample__first_frame(sample, thread, &stored[STORED_FIRST_IP], &cpumode) &&
	    cpumode == PERF_RECORD_MISC_KERNEL)
		stored[STORED_STATUS] = STORED_FIRST_IN_KERNEL;

	moved = sample__move_callchain(sample, thread);
	sample->callchain = moved ?: unmoved;

	unwind_chain__init(&chain, thread, sample);
	ret = unwind_chain__fill(&chain, MAX_FRAMES) ?:
	      write_unwound(&chain, unmoved, stored, store, event, out);
	unwind_chain__exit(&chain);

	sample->callchain = unmoved;
	free(moved);
	return ret;
}

static struct thread *find_thread(const struct perf_sample *sample, struct machine *machine)
{
	if (sample->cpumode == PERF_RECORD_MISC_USER)
		return machine__findnew_thread(machine, sample->pid, sample->tid);

	/* Do not make a thread that has exited come back: nothing would remove it again. */
	if (sample->cpumode == PERF_RECORD_MISC_KERNEL)
		return machine__find_thread(machine, sample->pid, sample->tid);
	return NULL;
}

/*
 * Unwind @sample, which is parsed from @event. Return 1 if @out, which has room for any
 * event, is to be written in its place, 0 if it stays as it is, or a negative error.
 */
int sample__store_chain(struct perf_sample *sample, struct machine *machine,
			struct unwind_store *store, const union perf_event *event,
			union perf_event *out)
{
	struct ip_callchain *recorded = sample->callchain, *kernel = NULL;
	struct unwind_status *status = &sample->unwind;
	unsigned int rewrite = sample->evsel->rewrite;
	struct thread *thread = NULL;
	struct sample_edit edit = {};
	int ret;

	if (!rewrite)
		return 0;

	/* The kernel has been asked for its own user chain. */
	if (rewrite & REWRITE_FP_CHAIN) {
		kernel = ip_callchain__kernel_part(recorded);
		if (!kernel)
			return -ENOMEM;
		sample->callchain = kernel;
		status->fp_chain = recorded->ips + kernel->nr + 1;
		status->nr_fp_chain = recorded->nr - min(kernel->nr + 1, recorded->nr);
	}

	if (status->is_stored)
		note_stored(&edit, status->stored);
	else if (rewrite & REWRITE_FRAMES)
		thread = find_thread(sample, machine);

	edit.ips = sample->callchain->ips;
	edit.nr_ips = sample->callchain->nr;
	ret = thread ? unwind_and_write(sample, thread, store, event, out) :
		       sample_edit__write(&edit, sample, event, out);

	sample->callchain = recorded;
	free(kernel);
	thread__put(thread);
	return ret ?: 1;
}
