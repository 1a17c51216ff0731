/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_REWRITE_H
#define __PERF_UNWIND_REWRITE_H

#include <stddef.h>
#include <linux/types.h>

#include "unwind/sample/notes.h"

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

/* What to write in place of some fields of a sample. */
struct sample_edit {
	const u64		*ips;		/* the start of the call chain */
	size_t			nr_ips;
	const u64		*frames;	/* then the user's, as far as there is room */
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
