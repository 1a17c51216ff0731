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
#include "precise.h"
#include "remedy.h"
#include "sample.h"
#include "stored.h"
#include "tail.h"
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

	return (attr->sample_type & all) == all && attr->exclude_callchain_user &&
	       !evsel__has_branch_callstack(evsel) && !evsel__is_bpf_output(evsel);
}

static bool keeps_dump(const struct perf_sample *sample, enum unwind_keep keep)
{
	enum unwind_reason reason = sample->unwind.reason;

	if (!sample->user_stack.size || keep == UNWIND_KEEP_NONE)
		return false;

	return keep == UNWIND_KEEP_BROKEN ? reason != UNWIND_REASON_COMPLETE :
					    reason == UNWIND_REASON_NO_BINARY;
}

static u64 status_bits(const struct unwind_chain *chain, const struct machine *machine)
{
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
	       (status->nr_fp_chain ? STORED_HAD_TAIL : 0) |
	       (end == UNWIND_END_BAD_ADDRESS || end == UNWIND_END_MAX_STACK ? STORED_GOES_ON : 0);
}

static u64 *copy_words(u64 *to, const u64 *start, const u64 *end)
{
	return mempcpy(to, start, (end - start) * sizeof(u64));
}

/* Copy @event, with other contents for three of its fields. Return whether that fits. */
static bool rewrite(const struct unwind_chain *chain, const union perf_event *event,
		    const struct ip_callchain *recorded, const u64 *stored, union perf_event *out)
{
	const struct perf_sample *sample = chain->sample;
	const struct ip_callchain *kernel = sample->callchain;
	const struct stack_dump *dump = &sample->user_stack;
	const u64 *stack = (const void *)event + dump->offset;
	const u64 *regs = (sample->user_regs->regs ?: stack) - 1;
	const u64 *rest = stack + 1 + (dump->capacity ? dump->capacity / sizeof(u64) + 1 : 0);
	u64 nr_frames = chain->trace.nr, nr = kernel->nr + !!nr_frames + nr_frames;
	u64 *to = (u64 *)out, size;

	size = sizeof(u64) * ((&recorded->nr - (const u64 *)event) + 1 + nr +
			      (regs - &recorded->ips[recorded->nr]) + 2 +
			      (sample->unwind.tail - rest) + 1 + STORED_WORDS);
	if (size > UINT16_MAX || dump->offset % sizeof(u64) || dump->capacity % sizeof(u64))
		return false;

	to = copy_words(to, (const u64 *)event, &recorded->nr);
	*to++ = nr;
	to = copy_words(to, kernel->ips, kernel->ips + kernel->nr);
	if (nr_frames)
		*to++ = PERF_CONTEXT_USER;
	for (u64 i = 0; i < nr_frames; i++)
		*to++ = chain->trace.frames[i].ip;

	to = copy_words(to, &recorded->ips[recorded->nr], regs);
	*to++ = PERF_SAMPLE_REGS_ABI_NONE;
	*to++ = 0;
	to = copy_words(to, rest, sample->unwind.tail);
	to = unwind_tail__put_stored(to, stored, STORED_WORDS);

	out->header.size = (void *)to - (void *)out;
	return true;
}

/*
 * Unwind @sample, which is parsed from @event. Return 1 if @out, which has room for any
 * event, is to be written in its place, 0 if it stays as it is, or a negative error.
 */
int sample__store_chain(struct perf_sample *sample, struct machine *machine, enum unwind_keep keep,
			const union perf_event *event, union perf_event *out)
{
	struct ip_callchain *moved, *recorded = sample->callchain;
	u64 stored[STORED_WORDS] = {};
	struct unwind_chain chain;
	struct thread *thread;
	u8 cpumode;
	int ret;

	if (!evsel__can_store_chains(sample->evsel) || sample->unwind.is_stored ||
	    (sample->cpumode != PERF_RECORD_MISC_USER &&
	     sample->cpumode != PERF_RECORD_MISC_KERNEL))
		return 0;

	/* Do not make a thread that has exited come back: nothing would remove it again. */
	thread = machine__find_thread(machine, sample->pid, sample->tid);
	if (!thread && keep == UNWIND_KEEP_NONE) {
		stored[STORED_STATUS] = FIELD_PREP(STORED_REASON, UNWIND_REASON_NO_USER_REGS);
		chain = (struct unwind_chain){ .sample = sample };
		return rewrite(&chain, event, recorded, stored, out);
	}
	if (!thread)
		return 0;

	if (sample__is_precise(sample) &&
	    sample__first_frame(sample, thread, &stored[STORED_FIRST_IP], &cpumode) &&
	    cpumode == PERF_RECORD_MISC_KERNEL)
		stored[STORED_STATUS] = STORED_FIRST_IN_KERNEL;

	moved = sample__move_callchain(sample, thread);
	sample->callchain = moved ?: recorded;

	unwind_chain__init(&chain, thread, sample);
	ret = unwind_chain__fill(&chain, MAX_FRAMES);
	if (!ret && !keeps_dump(sample, keep)) {
		stored[STORED_STATUS] |= status_bits(&chain, machine);
		stored[STORED_IP] = sample->unwind.ip;
		ret = rewrite(&chain, event, recorded, stored, out);
	}
	unwind_chain__exit(&chain);

	sample->callchain = recorded;
	free(moved);
	thread__put(thread);
	return ret;
}
