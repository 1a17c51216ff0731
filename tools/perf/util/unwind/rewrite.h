/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_REWRITE_H
#define __PERF_UNWIND_REWRITE_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/types.h>

#include "notes.h"

struct perf_sample;
union perf_event;

#define UNWIND_MAX_NOTES	4

/* If the first word of a note is not stored with the others, it is @head. */
struct unwind_note {
	enum unwind_note_kind	kind;
	const u64		*head;
	const u64		*words;
	size_t			nr;
};

/**
 * struct sample_edit - What to write in place of some fields of a sample.
 * @ips: The start of the call chain.
 * @nr_ips: The size of @ips.
 * @frames: The user frames that follow it. The outer ones go if there is no room.
 * @nr_frames: The size of @frames.
 * @notes: The notes.
 * @nr_notes: The size of @notes.
 */
struct sample_edit {
	const u64		*ips;
	size_t			nr_ips;
	const u64		*frames;
	size_t			nr_frames;
	struct unwind_note	notes[UNWIND_MAX_NOTES];
	size_t			nr_notes;
};

static inline void sample_edit__note(struct sample_edit *edit, enum unwind_note_kind kind,
				     const u64 *words, size_t nr)
{
	if (nr)
		edit->notes[edit->nr_notes++] = (struct unwind_note){ kind, NULL, words, nr };
}

size_t sample_edit__room(const struct sample_edit *edit, const struct perf_sample *sample,
			 const union perf_event *event);
int sample__left_out(void);
int sample_edit__write(const struct sample_edit *edit, const struct perf_sample *sample,
		       const union perf_event *event, union perf_event *out);

#endif /* __PERF_UNWIND_REWRITE_H */
