/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_RECORDED_H
#define __PERF_UNWIND_RECORDED_H

/* How the fields of a sample are recorded, read and rewritten. */

#include <stdbool.h>
#include <stddef.h>
#include <linux/bits.h>
#include <linux/types.h>

struct evlist;
struct evsel;
struct ip_callchain;
struct perf_event_attr;
struct perf_sample;
union perf_event;

/* A sample is less than 64 KiB in all. Sizes are chosen in steps of a page. */
#define DUMP_SIZE_MAX		65528
#define DUMP_SIZE_STEP		4096

bool evsel__has_stored_chains(const struct evsel *evsel);
bool evsel__has_dumps(const struct evsel *evsel);
bool evsel__has_only_dumps(const struct evsel *evsel);
bool evsel__has_fp_callchain(const struct evsel *evsel);
u64 evlist__sample_type_with_dumps(struct evlist *evlist);
bool sample__is_precise(const struct perf_sample *sample);

u64 ip_callchain__at(const struct ip_callchain *chain, u64 i);
u64 ip_callchain__kernel_ip(const struct ip_callchain *chain);
u64 ip_callchain__kernel_entries(const struct ip_callchain *chain);
struct ip_callchain *ip_callchain__kernel_part(const struct ip_callchain *chain);
u64 sample__first_user_entry(const struct perf_sample *sample);

/*
 * Notes say what the unwinder needs to know about a sample, and no field of the kernel's can
 * hold. They are in its raw data, as Documentation/perf.data-file-format.txt describes.
 */

enum unwind_note_kind {
	UNWIND_NOTE_PADDING,
	UNWIND_NOTE_FP_CHAIN,
	UNWIND_NOTE_STACK_TOP,
	UNWIND_NOTE_STORED,
	UNWIND_NOTE_WALL_TIME,
	UNWIND_NOTE_REGS,
	UNWIND_NOTE_DUMP,
	UNWIND_NOTE_GAPS,
	/* The last word of the raw data. It counts the words of the notes before it. */
	UNWIND_NOTE_END = 0xffff,
};

#define UNWIND_NOTE_MAGIC	0x756e7764	/* "unwd" */

static inline u64 unwind_note__header(enum unwind_note_kind kind, size_t nr)
{
	return (u64)UNWIND_NOTE_MAGIC << 32 | (u64)kind << 16 | nr;
}

/* The fields of the first word of UNWIND_NOTE_STORED. */
#define STORED_REASON		GENMASK_ULL(7, 0)
#define STORED_DONE		GENMASK_ULL(15, 8)
#define STORED_REGS_SOURCE	GENMASK_ULL(17, 16)
#define STORED_REGS_LOST	BIT_ULL(18)
#define STORED_GENERATED	BIT_ULL(19)
#define STORED_FIRST_IN_KERNEL	BIT_ULL(20)
#define STORED_HAD_FP_CHAIN	BIT_ULL(21)
#define STORED_GOES_ON		BIT_ULL(22)
#define STORED_LIVE		BIT_ULL(23)
#define STORED_STACK_PAGES	GENMASK_ULL(31, 24)

#define STORED_PAGE_SIZE	4096

/* How an event's samples are rewritten on their way to the file. */
enum {
	/* The kernel's user call chain becomes a note. */
	REWRITE_FP_CHAIN	= 1,
	/* So do the top words of the user stack. */
	REWRITE_STACK_TOP	= 2,
	/* They have notes. */
	REWRITE_NOTES		= 4,
	/* They lose the field for the stack dump, and that for the user registers. */
	REWRITE_NO_DUMP		= 8,
	REWRITE_NO_REGS		= 16,
	/* They get their user frames. */
	REWRITE_FRAMES		= 32,
};

unsigned int evsel__rewrite(const struct evsel *evsel);
void evsel__describe_rewritten(const struct evsel *evsel, struct perf_event_attr *attr);

int perf_sample__parse_notes(struct perf_sample *sample, const void *fields_end, const void *end,
			     bool swapped);
int perf_sample__drop_user_chain(struct perf_sample *sample);

/* rewrite.c */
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

#endif /* __PERF_UNWIND_RECORDED_H */
