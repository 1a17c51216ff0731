// SPDX-License-Identifier: GPL-2.0
/* Write the result of unwinding into a sample, in place of its stack dump. load.c reads it. */
#include "unwind/sample/entry.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/bitfield.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>
#include <subcmd/parse-options.h>

#include "debug.h"
#include "event.h"
#include "evsel.h"
#include "machine.h"
#include "sample.h"
#include "thread.h"
#include "unwind/sample/recorded.h"
#include "unwind/sample/stages.h"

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

/* Have no sample of @evsel written with a stack dump, and each with its chain if it can be. */
int evsel__store_chains(struct evsel *evsel, bool keep_regs)
{
	struct unwind_event *event;

	if (!evsel__has_callchain(evsel) || !evsel__has_dumps(evsel))
		return 0;

	event = findnew_unwind(evsel);
	if (!event)
		return -ENOMEM;

	event->rewrite |= REWRITE_NO_DUMP;
	if (!keep_regs && !evsel__has_stored_chains(evsel))
		event->rewrite |= REWRITE_NO_REGS;
	if (evsel__has_only_dumps(evsel))
		event->rewrite |= REWRITE_FRAMES | REWRITE_NOTES;
	return 0;
}

static bool keeps_dump(const struct perf_sample *sample, enum unwind_reason reason,
		       enum unwind_keep keep)
{
	const struct unwind_sample *us = sample->unwind;

	if (!sample->user_stack.size || !sample->user_regs || !sample->user_regs->regs ||
	    keep == UNWIND_KEEP_NONE)
		return false;

	/* Without the generated code, unwinding it again would give less. */
	for (int i = 0; us->memory && i < us->chain.nr - 1; i++) {
		if (us->chain.frames[i].code.file == us->memory)
			return false;
	}

	return keep == UNWIND_KEEP_BROKEN ? reason != UNWIND_REASON_COMPLETE :
					    reason == UNWIND_REASON_NO_BINARY;
}

static u64 status_bits(const struct unwind_result *result)
{
	u64 pages = min_t(u64, DIV_ROUND_UP(result->stack_limit, STORED_PAGE_SIZE), UINT8_MAX);

	return FIELD_PREP(STORED_REASON, result->reason) |
	       FIELD_PREP(STORED_DONE, result->done) |
	       FIELD_PREP(STORED_REGS_SOURCE, result->regs_source) |
	       FIELD_PREP(STORED_STACK_PAGES, pages) |
	       (result->regs_lost ? STORED_REGS_LOST : 0) |
	       (result->in_generated ? STORED_GENERATED : 0) |
	       (result->first_in_kernel ? STORED_FIRST_IN_KERNEL : 0) |
	       (result->was_live ? STORED_LIVE : 0) |
	       (result->had_fp_chain ? STORED_HAD_FP_CHAIN : 0) |
	       (result->goes_on ? STORED_GOES_ON : 0);
}

static void note_stored(struct sample_edit *edit, const u64 *stored)
{
	size_t nr = STORED_WORDS;

	while (nr > 1 && !stored[nr - 1])
		nr--;
	sample_edit__note(edit, UNWIND_NOTE_STORED, stored, nr);
}

/* Write the sample with all that it takes to unwind it again, but none of the program's data. */
static int write_kept(const struct unwind_sample *us, struct sample_edit *edit,
		      const union perf_event *event, union perf_event *out)
{
	const struct perf_sample *sample = us->sample;
	const struct stack_dump *dump = &sample->user_stack;
	u64 regs[1 + 64] = { sample->user_regs->abi }, size, sizes;
	u64 *words = malloc(dump->size + sizeof(u64));
	struct unwind_note *note;
	size_t nr;
	int ret;

	if (!words)
		return -ENOMEM;

	sample_edit__note(edit, UNWIND_NOTE_FP_CHAIN, us->notes.fp_chain,
			  unwind_sample__scrub_fp_chain(us));
	sample_edit__note(edit, UNWIND_NOTE_WALL_TIME, &us->notes.wall_time, !!us->notes.wall_time);
	sample_edit__note(edit, UNWIND_NOTE_REGS, regs,
			  1 + unwind_sample__scrub_regs(us, regs + 1));
	note = &edit->notes[edit->nr_notes++];
	*note = (struct unwind_note){ UNWIND_NOTE_DUMP, &sizes, words, 0 };

	/* Leave room for the context and the leaf. */
	nr = unwind_sample__scrub_dump(us, words);
	note->nr = min(nr, max_t(size_t, sample_edit__room(edit, sample, event), 2) - 2);
	size = min_t(u64, dump->size, note->nr * sizeof(u64));
	sizes = size | (note->nr < nr ? size : dump->capacity) << 32;

	ret = sample_edit__write(edit, sample, event, out);
	free(words);
	return ret;
}

static int write_unwound(const struct perf_sample *sample, const struct unwind_result *result,
			 struct unwind_store *store, const union perf_event *event,
			 union perf_event *out)
{
	bool keep = keeps_dump(sample, result->reason, store->keep);
	/* Whoever unwinds it again has to start from the chain as it was recorded. */
	const struct ip_callchain *kernel = keep ? sample->callchain : sample__callchain(sample);
	const u64 stored[STORED_WORDS] = {
		[STORED_STATUS]		= status_bits(result),
		[STORED_IP]		= result->ip,
		[STORED_FIRST_IP]	= result->first_ip,
	};
	u64 *frames = calloc(result->nr_frames + 1, sizeof(*frames));
	struct sample_edit edit = {
		.ips = kernel->ips, .nr_ips = kernel->nr,
		.frames = frames, .nr_frames = result->nr_frames,
	};
	u64 gaps[UNWIND_MAX_FRAMES / 64];
	int ret, nr_gap_words = 0;

	if (!frames)
		return -ENOMEM;

	for (int i = 0; i < result->nr_frames; i++) {
		frames[i] = result->frames[i].ip;
		if (!result->frames[i].is_guessed)
			continue;
		while (nr_gap_words <= i / 64)
			gaps[nr_gap_words++] = 0;
		gaps[i / 64] |= BIT_ULL(i % 64);
	}

	if (keep) {
		store->nr_kept++;
		ret = write_kept(sample->unwind, &edit, event, out);
	} else {
		note_stored(&edit, stored);
		sample_edit__note(&edit, UNWIND_NOTE_GAPS, gaps, nr_gap_words);
		ret = sample_edit__write(&edit, sample, event, out);
	}
	free(frames);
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

/* The kernel has been asked for its own user chain. Make that a note. Return 0 or -ENOMEM. */
int sample__note_fp_chain(struct perf_sample *sample)
{
	struct unwind_notes *notes = &sample->unwind->notes;
	const struct ip_callchain *both = notes->chain_field;
	u64 first = min(ip_callchain__kernel_entries(both) + 1, both->nr);

	notes->fp_chain = both->ips + first;
	notes->nr_fp_chain = both->nr - first;
	return perf_sample__drop_user_chain(sample);
}

/* Call this for each sample that is to be stored, in order. Return 0 or -ENOMEM. */
int sample__prepare_to_store(struct perf_sample *sample, struct machine *machine)
{
	unsigned int rewrite = evsel__rewrite(sample->evsel);
	struct thread *thread;
	int ret;

	if ((rewrite & REWRITE_FP_CHAIN) && sample__note_fp_chain(sample))
		return -ENOMEM;
	if (!(rewrite & REWRITE_FRAMES) || sample->unwind->notes.is_stored)
		return 0;

	thread = find_thread(sample, machine);
	ret = thread ? sample__detach(sample, thread) : 0;
	thread__put(thread);
	return ret;
}

/*
 * Unwind @sample, which is parsed from @event and prepared. Return 1 if @out, which has room
 * for any event, is to be written in its place, 0 if it stays as it is, or a negative error.
 */
int sample__store_chain(struct perf_sample *sample, struct unwind_store *store,
			const union perf_event *event, union perf_event *out)
{
	unsigned int rewrite = evsel__rewrite(sample->evsel);
	struct unwind_sample *us = sample->unwind;
	const struct unwind_result *result;
	struct sample_edit edit = {};
	int ret;

	if (!rewrite)
		return 0;

	if (us->notes.is_stored) {
		note_stored(&edit, us->notes.stored);
		sample_edit__note(&edit, UNWIND_NOTE_GAPS, us->notes.gaps, us->notes.nr_gap_words);
	} else if (us->is_detached) {
		result = sample__unwind(sample, us->thread, UNWIND_MAX_FRAMES);
		ret = result ? write_unwound(sample, result, store, event, out) : -ENOMEM;

		/* There is room for the deepest chain, which the next sample can use. */
		zfree(&us->chain.frames);
		us->max_stack = 0;
		return ret ?: 1;
	}

	edit.ips = sample->callchain->ips;
	edit.nr_ips = sample->callchain->nr;
	return sample_edit__write(&edit, sample, event, out) ?: 1;
}
