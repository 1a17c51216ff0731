// SPDX-License-Identifier: GPL-2.0
/* Read the notes of a sample, and say in an attribute that there are some. */
#include "unwind/sample/recorded.h"

#include <byteswap.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/bitops.h>
#include <linux/kernel.h>

#include "event.h"
#include "evsel.h"
#include "memswap.h"
#include "sample.h"
#include "unwind/sample/state.h"

unsigned int evsel__rewrite(const struct evsel *evsel)
{
	return evsel->unwind ? evsel->unwind->rewrite : 0;
}

/* Turn @attr, which describes the samples as they come, into what describes them as written. */
void evsel__describe_rewritten(const struct evsel *evsel, struct perf_event_attr *attr)
{
	unsigned int rewrite = evsel__rewrite(evsel);

	if (rewrite & REWRITE_NOTES)
		attr->sample_type |= PERF_SAMPLE_RAW;
	if (rewrite & REWRITE_FP_CHAIN)
		attr->exclude_callchain_user = 1;
	if (rewrite & REWRITE_NO_DUMP)
		attr->sample_type &= ~PERF_SAMPLE_STACK_USER;
	if ((rewrite & (REWRITE_NO_DUMP | REWRITE_NOTES)) == REWRITE_NO_DUMP)
		attr->sample_stack_user = 0;
	if (rewrite & REWRITE_NO_REGS)
		attr->sample_type &= ~PERF_SAMPLE_REGS_USER;
	if (rewrite & REWRITE_FRAMES)
		attr->exclude_callchain_user = 0;
}

/* Leave @sample only the kernel's part of its call chain. Its event stays as it is. */
int perf_sample__drop_user_chain(struct perf_sample *sample)
{
	struct ip_callchain *chain = ip_callchain__kernel_part(sample->callchain);

	if (!chain)
		return -ENOMEM;

	/* This flag has perf_sample__exit() free the chain. */
	if (sample->merged_callchain)
		free(sample->callchain);
	sample->merged_callchain = true;
	sample->callchain = chain;
	return 0;
}

static void read_regs(struct perf_sample *sample, const u64 *words, size_t nr)
{
	u64 mask = sample->evsel->core.attr.sample_regs_user;
	struct regs_dump *regs = perf_sample__user_regs(sample);

	if (!regs->regs && nr == 1 + (size_t)hweight64(mask)) {
		regs->abi = words[0];
		regs->mask = mask;
		regs->regs = (u64 *)words + 1;
	}
}

/* Make the sample look as it did before it was unwound: without the frames that were found. */
static void read_dump(struct perf_sample *sample, const u64 *words, size_t nr)
{
	if (!nr || !sample->callchain || sample->merged_callchain ||
	    !evsel__has_stored_chains(sample->evsel) || (u32)words[0] > (nr - 1) * sizeof(u64) ||
	    perf_sample__drop_user_chain(sample))
		return;

	sample->user_stack.size = (u32)words[0];
	sample->user_stack.capacity = words[0] >> 32;
	sample->user_stack.data = (char *)(words + 1);
}

static void read_notes(struct perf_sample *sample, const u64 *word, const u64 *last)
{
	struct unwind_notes *notes = &sample->unwind->notes;

	while (word < last && *word >> 32 == UNWIND_NOTE_MAGIC) {
		u16 kind = *word >> 16, nr = *word;

		if (nr > last - ++word)
			return;

		switch (kind) {
		case UNWIND_NOTE_FP_CHAIN:
			notes->fp_chain = word;
			notes->nr_fp_chain = nr;
			break;
		case UNWIND_NOTE_STACK_TOP:
			notes->stack_top = word;
			notes->nr_stack_top = nr;
			break;
		case UNWIND_NOTE_STORED:
			notes->is_stored = nr;
			memcpy(notes->stored, word, min(nr * sizeof(u64), sizeof(notes->stored)));
			break;
		case UNWIND_NOTE_WALL_TIME:
			notes->wall_time = nr ? *word : 0;
			break;
		case UNWIND_NOTE_REGS:
			read_regs(sample, word, nr);
			break;
		case UNWIND_NOTE_DUMP:
			read_dump(sample, word, nr);
			break;
		case UNWIND_NOTE_GAPS:
			notes->gaps = word;
			notes->nr_gap_words = nr;
			break;
		default:
			break;
		}
		word += nr;
	}
}

/* Take the notes off the raw data, so that the rest of perf sees only the kernel's. */
static void read_raw_notes(struct perf_sample *sample, bool swapped)
{
	u64 *end = sample->raw_data + sample->raw_size, last;
	size_t size;

	if (sample->raw_size < sizeof(u32) + sizeof(u64) ||
	    (sizeof(u32) + sample->raw_size) % sizeof(u64))
		return;

	last = swapped ? bswap_64(end[-1]) : end[-1];
	size = ((u16)last + 1) * sizeof(u64);
	if (last != unwind_note__header(UNWIND_NOTE_END, (u16)last) || size > sample->raw_size)
		return;

	sample->raw_size -= size;
	sample->unwind->notes.size = size;
	if (swapped)
		mem_bswap_64((void *)end - size, size);
	read_notes(sample, (void *)end - size, end - 1);
}

/* @sample has been parsed as far as @fields_end, and its event goes on to @end. */
int perf_sample__parse_notes(struct perf_sample *sample, const void *fields_end, const void *end,
			     bool swapped)
{
	const struct perf_event_attr *attr = &sample->evsel->core.attr;

	if (!attr->sample_stack_user && !(attr->sample_type & PERF_SAMPLE_STACK_USER) &&
	    fields_end >= end)
		return 0;
	if (!findnew_unwind(sample))
		return -ENOMEM;

	sample->unwind->notes.fields_end = fields_end;
	sample->unwind->notes.chain_field = sample->callchain;

	if (attr->sample_stack_user && sample->raw_data)
		read_raw_notes(sample, swapped);

	/* The first version of the format had the notes behind the last field. */
	if (fields_end < end)
		read_notes(sample, fields_end,
			   fields_end + round_down(end - fields_end, sizeof(u64)));
	return 0;
}
