// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel's own user call chain starts at the IP of the interrupt, which an
 * unfixed kernel reports nowhere else for a precise event. But a perf that finds
 * both that chain and a stack dump in a sample prints one after the other. So ask
 * for the chain, and move it behind the sample's last field, where only this code
 * looks.
 */
#include "tail.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <dwarf-regs.h>
#include <linux/kernel.h>

#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "mmap.h"
#include "pmu.h"
#include "record.h"
#include "sample.h"

#define TAIL_MAGIC	0x756e7764	/* "unwd" */
#define TAIL_PADDING	0
#define TAIL_FP_CHAIN	1
#define TAIL_STACK_TOP	2
#define TAIL_STORED	3

#define tail_header(kind, nr)	((u64)TAIL_MAGIC << 32 | (kind) << 16 | (nr))

/* Several of the largest events, and small enough to stay in the CPU's cache. */
#define BUFFER_SIZE	(4 * PERF_SAMPLE_MAX_SIZE)

static bool wants_tail(struct evsel *evsel)
{
	const struct perf_event_attr *attr = &evsel->core.attr;

	if ((EM_HOST != EM_X86_64 && EM_HOST != EM_386) || !attr->exclude_callchain_user ||
	    !(attr->sample_type & PERF_SAMPLE_CALLCHAIN) ||
	    !(attr->sample_type & PERF_SAMPLE_STACK_USER) ||
	    evsel__is_function_event(evsel) || evsel__is_bpf_output(evsel) ||
	    evsel__is_dummy_event(evsel))
		return false;

	/* The rest of that chain goes on where the dump ends, and on other stacks. */
	if (EM_HOST == EM_X86_64)
		return true;

	return attr->precise_ip || evsel->precise_max;
}

/*
 * In a prologue, an epilogue or a leaf, the frame pointer is the caller's, and the
 * return address is one of the top two words of the stack.
 */
#define STACK_TOP_WORDS	2

static bool wants_stack_top(struct evsel *evsel)
{
	const u64 in_the_way = PERF_SAMPLE_RAW | PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_REGS_USER |
			       PERF_SAMPLE_STACK_USER | PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_AUX;
	const struct perf_event_attr *attr = &evsel->core.attr;
	struct perf_pmu *pmu = evsel__find_pmu(evsel);

	if (EM_HOST != EM_X86_64)
		return false;

	/* Without a PMU, perf makes one up, and falls back to a software event. */
	return (attr->precise_ip || evsel->precise_max) &&
	       (attr->sample_type & PERF_SAMPLE_CALLCHAIN) && !(attr->sample_type & in_the_way) &&
	       !attr->exclude_callchain_user && !attr->exclude_user && !attr->aux_output &&
	       pmu && !perf_pmu__is_software(pmu) && perf_pmu__file_exists(pmu, "type");
}

/*
 * The dump is at @field: its size, and unless that is 0, its words and how many bytes
 * of them were filled. Whoever records with -g does not expect the file to have the
 * program's data, so keep only what can be an address.
 */
static void make_stack_top(u64 *field, u64 *end)
{
	u64 tail[STACK_TOP_WORDS + 2] = { tail_header(TAIL_PADDING, 0) };
	size_t nr = field < end && *field ? ARRAY_SIZE(tail) : 1;

	if (nr > (size_t)(end - field))
		return;

	if (nr > 1) {
		tail[0] = tail_header(TAIL_STACK_TOP, STACK_TOP_WORDS);
		for (size_t i = 1; i <= STACK_TOP_WORDS; i++) {
			if (i * sizeof(u64) <= field[nr - 1] && field[i] >> 16 && !(field[i] >> 47))
				tail[i] = field[i];
		}
		tail[nr - 1] = tail_header(TAIL_PADDING, 0);
	}
	memmove(field, field + nr, (end - field - nr) * sizeof(u64));
	memcpy(end - nr, tail, nr * sizeof(u64));
}

/* Call this before the events are opened. Return whether any will have tails. */
bool evlist__request_tails(struct evlist *evlist, const struct record_opts *opts)
{
	struct evsel *evsel;
	bool any = false;

	evlist__for_each_entry(evlist, evsel) {
		evsel->has_tails = !opts->kernel_callchains && wants_tail(evsel);
		if (evsel->has_tails)
			evsel->core.attr.exclude_callchain_user = 0;
		any |= evsel->has_tails;

		evsel->has_stack_top = wants_stack_top(evsel);
		if (evsel->has_stack_top) {
			evsel__set_sample_bit(evsel, STACK_USER);
			evsel->core.attr.sample_stack_user = STACK_TOP_WORDS * sizeof(u64);
		}
		any |= evsel->has_stack_top;
	}
	return any;
}

/* Once they are open, make the attributes describe the samples as they are written. */
void evlist__hide_tails(struct evlist *evlist)
{
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel) {
		if (evsel->has_tails)
			evsel->core.attr.exclude_callchain_user = 1;

		if (evsel->has_stack_top) {
			evsel__reset_sample_bit(evsel, STACK_USER);
			evsel->core.attr.sample_stack_user = 0;
		}
	}
}

/* The tail's header takes the place of PERF_CONTEXT_USER, so the size stays the same. */
static void make_tail(struct evlist *evlist, union perf_event *event, u64 *scratch)
{
	struct evsel *evsel = evlist__event2evsel(evlist, event);
	u64 *end = (void *)event + event->header.size;
	struct ip_callchain *chain;
	struct perf_sample sample;
	u64 start = 0, nr;

	if (!evsel || !evsel__has_callchain(evsel) || evsel__parse_sample(evsel, event, &sample))
		return;

	chain = sample.callchain;
	perf_sample__exit(&sample);
	if (evsel->has_stack_top)
		make_stack_top(&chain->ips[chain->nr], end);
	if (!evsel->has_tails)
		return;

	while (start < chain->nr && chain->ips[start] != PERF_CONTEXT_USER)
		start++;
	nr = chain->nr - start;
	if (!nr)
		return;

	memcpy(scratch, &chain->ips[start], nr * sizeof(u64));
	scratch[0] = tail_header(TAIL_FP_CHAIN, nr - 1);
	memmove(&chain->ips[start], &chain->ips[chain->nr],
		(end - &chain->ips[chain->nr]) * sizeof(u64));
	memcpy(end - nr, scratch, nr * sizeof(u64));
	chain->nr = start;
}

struct tail_writer {
	struct evlist	*evlist;
	mmap_push_t	*push;
	void		*to;
	/* The ring buffer may wrap in the middle of an event, which then waits here. */
	size_t		used;
	u64		buffer[BUFFER_SIZE / sizeof(u64)];
	u64		scratch[PERF_SAMPLE_MAX_SIZE / sizeof(u64)];
};

static int push_with_tails(struct mmap *map, void *to, void *buf, size_t size)
{
	struct tail_writer *w = to;
	char *buffer = (char *)w->buffer;

	while (size) {
		size_t more = min(size, sizeof(w->buffer) - w->used), done = 0;

		memcpy(buffer + w->used, buf, more);
		w->used += more;
		buf += more;
		size -= more;

		while (w->used - done >= sizeof(struct perf_event_header)) {
			union perf_event *event = (void *)(buffer + done);

			if (event->header.size < sizeof(event->header))
				return -EINVAL;
			if (event->header.size > w->used - done)
				break;
			if (event->header.type == PERF_RECORD_SAMPLE)
				make_tail(w->evlist, event, w->scratch);
			done += event->header.size;
		}

		if (done && w->push(map, w->to, buffer, done) < 0)
			return -1;
		w->used -= done;
		memmove(buffer, buffer + done, w->used);
	}
	return 0;
}

/* Like perf_mmap__push(), for events that evlist__request_tails() has seen. */
int perf_mmap__push_with_tails(struct mmap *map, struct evlist *evlist, void *to,
			       mmap_push_t *push)
{
	struct tail_writer *w = malloc(sizeof(*w));
	int ret;

	if (!w)
		return -ENOMEM;

	w->evlist = evlist;
	w->push = push;
	w->to = to;
	w->used = 0;
	ret = perf_mmap__push(map, w, push_with_tails);
	free(w);
	return ret;
}

/* Write the tail of a sample that has been unwound. Return its end. */
u64 *unwind_tail__put_stored(u64 *to, const u64 *words, size_t nr)
{
	while (nr > 1 && !words[nr - 1])
		nr--;

	*to = tail_header(TAIL_STORED, nr);
	return mempcpy(to + 1, words, nr * sizeof(u64));
}

/* Read what lies between the last field of a sample and its end. */
void perf_sample__parse_tail(struct perf_sample *sample, const void *start, const void *end)
{
	const u64 *word = start, *last = start + round_down(end - start, sizeof(u64));

	sample->unwind.tail = word;
	while (word < last && *word >> 32 == TAIL_MAGIC) {
		u16 kind = *word >> 16, nr = *word;

		if (nr > last - ++word)
			return;

		if (kind == TAIL_FP_CHAIN) {
			sample->unwind.fp_chain = word;
			sample->unwind.nr_fp_chain = nr;
		}
		if (kind == TAIL_STACK_TOP) {
			sample->unwind.stack_top = word;
			sample->unwind.nr_stack_top = nr;
		}
		if (kind == TAIL_STORED && nr) {
			sample->unwind.is_stored = true;
			memcpy(sample->unwind.stored, word,
			       min(nr * sizeof(u64), sizeof(sample->unwind.stored)));
		}
		word += nr;
	}
}
