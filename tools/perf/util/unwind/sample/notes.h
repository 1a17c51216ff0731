/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_NOTES_H
#define __PERF_UNWIND_NOTES_H

/*
 * What the unwinder needs to know about a sample, and no field of the kernel's can hold.
 * Documentation/perf.data-file-format.txt describes the notes in a sample's raw data.
 */

#include <stdbool.h>
#include <stddef.h>
#include <linux/bits.h>
#include <linux/types.h>

struct evsel;
struct perf_event_attr;
struct perf_sample;

enum unwind_note_kind {
	UNWIND_NOTE_PADDING,
	UNWIND_NOTE_FP_CHAIN,
	UNWIND_NOTE_STACK_TOP,
	UNWIND_NOTE_STORED,
	UNWIND_NOTE_WALL_TIME,
	UNWIND_NOTE_REGS,
	UNWIND_NOTE_DUMP,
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

#endif /* __PERF_UNWIND_NOTES_H */
