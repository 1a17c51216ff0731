// SPDX-License-Identifier: GPL-2.0
/* Write a sample as evsel__describe_rewritten() says. All other fields stay as they are. */
#include "unwind/sample/recorded.h"

#include <errno.h>
#include <string.h>

#include <linux/kernel.h>

#include "debug.h"
#include "event.h"
#include "evsel.h"
#include "sample.h"
#include "unwind/sample/state.h"

#define MAX_WORDS	(UINT16_MAX / sizeof(u64))

/* Where the fields that can change start and end. One that is not there is empty. */
struct layout {
	const u64	*chain, *raw, *raw_end, *notes_end;
	const u64	*regs, *dump, *dump_end, *end;
};

static struct layout find_layout(const struct perf_sample *sample, const union perf_event *event)
{
	const struct unwind_notes *notes = &sample->unwind->notes;
	const struct ip_callchain *chain = notes->chain_field;
	u64 type = sample->evsel->core.attr.sample_type;
	struct layout at = { .chain = &chain->nr, .end = notes->fields_end };

	at.raw = chain->ips + chain->nr;
	at.raw_end = sample->raw_data ? sample->raw_data + sample->raw_size : (void *)at.raw;
	at.notes_end = at.raw_end + notes->size / sizeof(u64);

	if (!(type & PERF_SAMPLE_STACK_USER)) {
		at.dump_end = at.end;
		at.dump = at.end;
	} else {
		at.dump = (const void *)event + sample->user_stack.offset;
		at.dump_end = at.dump + 1 + (*at.dump ? *at.dump / sizeof(u64) + 1 : 0);
	}

	at.regs = at.dump;
	if ((evsel__rewrite(sample->evsel) & REWRITE_NO_REGS) && (type & PERF_SAMPLE_REGS_USER))
		at.regs = (sample->user_regs->regs ?: at.dump) - 1;
	return at;
}

/* The words that cannot be left out. That is all but the frames and the contents of the dump. */
static size_t fixed_words(const struct sample_edit *edit, const struct layout *at,
			  unsigned int rewrite, const union perf_event *event)
{
	size_t nr = (at->chain - (const u64 *)event) + 1 + edit->nr_ips + (at->raw_end - at->raw) +
		    (at->regs - at->notes_end) + (at->end - at->dump_end);

	if (!(rewrite & REWRITE_NO_DUMP))
		nr += min_t(size_t, (at->dump_end - at->dump), 2);
	if (rewrite & REWRITE_NOTES)
		nr += (at->raw == at->raw_end) + 1;
	for (size_t i = 0; i < edit->nr_notes; i++)
		nr += 1 + !!edit->notes[i].head + edit->notes[i].nr;
	return nr;
}

/* How many more words there is room for, apart from the frames and a dump's own field. */
size_t sample_edit__room(const struct sample_edit *edit, const struct perf_sample *sample,
			 const union perf_event *event)
{
	struct layout at = find_layout(sample, event);
	size_t fixed = fixed_words(edit, &at, evsel__rewrite(sample->evsel), event);

	return MAX_WORDS - min(fixed, MAX_WORDS);
}

static u64 *put(u64 *to, const u64 *words, size_t nr)
{
	return nr ? mempcpy(to, words, nr * sizeof(u64)) : to;
}

static u64 *put_raw(u64 *to, const struct sample_edit *edit, const struct layout *at)
{
	u64 *field = to, *notes;
	u32 size;

	*to = 0;
	notes = max(put(to, at->raw, at->raw_end - at->raw), to + 1);

	to = notes;
	for (size_t i = 0; i < edit->nr_notes; i++) {
		const struct unwind_note *note = &edit->notes[i];

		*to++ = unwind_note__header(note->kind, !!note->head + note->nr);
		to = put(put(to, note->head, !!note->head), note->words, note->nr);
	}
	*to = unwind_note__header(UNWIND_NOTE_END, to - notes);
	to++;

	size = (to - field) * sizeof(u64) - sizeof(size);
	memcpy(field, &size, sizeof(size));
	return to;
}

static u64 *put_dump(u64 *to, const struct layout *at, size_t room)
{
	size_t nr = at->dump < at->dump_end ? min_t(size_t, *at->dump / sizeof(u64), room) : 0;

	if (at->dump < at->dump_end)
		*to++ = nr * sizeof(u64);
	if (nr) {
		to = put(to, at->dump + 1, nr);
		*to++ = min_t(u64, at->dump_end[-1], nr * sizeof(u64));
	}
	return to;
}

/*
 * Write @event, which has a call chain and is parsed in @sample, to @out. That has room for
 * any event. Return 0, or -E2BIG if it cannot be written.
 */
int sample_edit__write(const struct sample_edit *edit, const struct perf_sample *sample,
		       const union perf_event *event, union perf_event *out)
{
	unsigned int rewrite = evsel__rewrite(sample->evsel);
	struct layout at = find_layout(sample, event);
	size_t fixed = fixed_words(edit, &at, rewrite, event), nr_frames;
	u64 *to = (u64 *)out;

	if (fixed > MAX_WORDS || ((uintptr_t)at.raw_end - (uintptr_t)event) % sizeof(u64) ||
	    at.dump_end > at.end || (at.dump < at.dump_end && *at.dump % sizeof(u64)))
		return -E2BIG;

	nr_frames = min(edit->nr_frames, (MAX_WORDS - fixed ?: 1) - 1);

	to = put(to, (const u64 *)event, at.chain - (const u64 *)event);
	*to++ = edit->nr_ips + !!nr_frames + nr_frames;
	to = put(to, edit->ips, edit->nr_ips);
	if (nr_frames)
		*to++ = PERF_CONTEXT_USER;
	to = put(to, edit->frames, nr_frames);

	if (rewrite & REWRITE_NOTES)
		to = put_raw(to, edit, &at);
	else
		to = put(to, at.raw, at.raw_end - at.raw);

	to = put(to, at.notes_end, at.regs - at.notes_end);
	if (!(rewrite & REWRITE_NO_DUMP))
		to = put_dump(to, &at, MAX_WORDS - fixed - !!nr_frames - nr_frames);
	to = put(to, at.dump_end, at.end - at.dump_end);

	out->header.size = (void *)to - (void *)out;
	return 0;
}

/* A sample that cannot be rewritten does not fit the file, but is no reason to lose the rest. */
int sample__left_out(void)
{
	pr_warning_once("Samples that are malformed or too large are left out.\n");
	return 0;
}
