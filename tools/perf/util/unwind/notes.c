// SPDX-License-Identifier: GPL-2.0
/* Read the notes of a sample, and say in an attribute that there are some. */
#include "notes.h"

#include <byteswap.h>
#include <stdlib.h>
#include <string.h>

#include <linux/bitops.h>
#include <linux/kernel.h>
#include <linux/string.h>

#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "memswap.h"
#include "sample.h"

/* Turn @attr, which describes the samples as they come, into what describes them as written. */
void evsel__describe_rewritten(const struct evsel *evsel, struct perf_event_attr *attr)
{
	if (evsel->rewrite & REWRITE_NOTES)
		attr->sample_type |= PERF_SAMPLE_RAW;
	if (evsel->rewrite & REWRITE_FP_CHAIN)
		attr->exclude_callchain_user = 1;
	if (evsel->rewrite & REWRITE_NO_DUMP)
		attr->sample_type &= ~PERF_SAMPLE_STACK_USER;
	if ((evsel->rewrite & (REWRITE_NO_DUMP | REWRITE_NOTES)) == REWRITE_NO_DUMP)
		attr->sample_stack_user = 0;
	if (evsel->rewrite & REWRITE_NO_REGS)
		attr->sample_type &= ~PERF_SAMPLE_REGS_USER;
	if (evsel->rewrite & REWRITE_FRAMES)
		attr->exclude_callchain_user = 0;
}

/* It looks like an event with frame pointer chains, but says what was unwound to get them. */
bool evsel__has_stored_chains(const struct evsel *evsel)
{
	const u64 both = PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW;
	const struct perf_event_attr *attr = &evsel->core.attr;

	return (attr->sample_type & (both | PERF_SAMPLE_STACK_USER)) == both &&
	       attr->sample_regs_user && attr->sample_stack_user && !attr->exclude_callchain_user;
}

/* Do its user frames come from stack dumps, whether or not those are still there? */
bool evsel__has_dumps(const struct evsel *evsel)
{
	const u64 both = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;

	return (evsel->core.attr.sample_type & both) == both || evsel__has_stored_chains(evsel);
}

/* The combined sample type, with the fields that stored chains were made from. */
u64 evlist__sample_type_with_dumps(struct evlist *evlist)
{
	u64 type = evlist__combined_sample_type(evlist);
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel) {
		if (evsel__has_stored_chains(evsel))
			type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	}
	return type;
}

/* How many entries come before the user's. */
u64 ip_callchain__kernel_entries(const struct ip_callchain *chain)
{
	u64 nr = 0;

	while (nr < chain->nr && chain->ips[nr] != PERF_CONTEXT_USER)
		nr++;
	return nr;
}

/* Return a copy of those, to be freed. */
struct ip_callchain *ip_callchain__kernel_part(const struct ip_callchain *chain)
{
	u64 nr = ip_callchain__kernel_entries(chain);
	struct ip_callchain *part = memdup(chain, sizeof(*chain) + nr * sizeof(u64));

	if (part)
		part->nr = nr;
	return part;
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
	struct ip_callchain *chain = sample->callchain;

	if (!nr || !chain || sample->merged_callchain || !evsel__has_stored_chains(sample->evsel) ||
	    (u32)words[0] > (nr - 1) * sizeof(u64))
		return;

	chain = ip_callchain__kernel_part(chain);
	if (!chain)
		return;

	/* This has perf_sample__exit() free it. */
	sample->merged_callchain = true;
	sample->callchain = chain;
	sample->user_stack.size = (u32)words[0];
	sample->user_stack.capacity = words[0] >> 32;
	sample->user_stack.data = (char *)(words + 1);
}

static void read_notes(struct perf_sample *sample, const u64 *word, const u64 *last)
{
	struct unwind_status *status = &sample->unwind;

	while (word < last && *word >> 32 == UNWIND_NOTE_MAGIC) {
		u16 kind = *word >> 16, nr = *word;

		if (nr > last - ++word)
			return;

		switch (kind) {
		case UNWIND_NOTE_FP_CHAIN:
			status->fp_chain = word;
			status->nr_fp_chain = nr;
			break;
		case UNWIND_NOTE_STACK_TOP:
			status->stack_top = word;
			status->nr_stack_top = nr;
			break;
		case UNWIND_NOTE_STORED:
			status->is_stored = nr;
			memcpy(status->stored, word, min(nr * sizeof(u64), sizeof(status->stored)));
			break;
		case UNWIND_NOTE_WALL_TIME:
			status->wall_time = nr ? *word : 0;
			break;
		case UNWIND_NOTE_REGS:
			read_regs(sample, word, nr);
			break;
		case UNWIND_NOTE_DUMP:
			read_dump(sample, word, nr);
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
	sample->unwind.notes_size = size;
	if (swapped)
		mem_bswap_64((void *)end - size, size);
	read_notes(sample, (void *)end - size, end - 1);
}

/* @sample has been parsed as far as @tail, and its event goes on to @end. */
void perf_sample__parse_notes(struct perf_sample *sample, const void *tail, const void *end,
			      bool swapped)
{
	sample->unwind.tail = tail;
	sample->unwind.recorded = sample->callchain;

	if (sample->evsel->core.attr.sample_stack_user && sample->raw_data)
		read_raw_notes(sample, swapped);

	/* The first version of the format had the notes behind the last field. */
	if (tail < end)
		read_notes(sample, tail, tail + round_down(end - tail, sizeof(u64)));
}
