// SPDX-License-Identifier: GPL-2.0
/* Read the result that store.c has written into a sample in place of its stack dump. */
#include <errno.h>
#include <stdlib.h>

#include <linux/bitfield.h>
#include <linux/kernel.h>

#include "event.h"
#include "sample.h"
#include "unwind/sample/recorded.h"
#include "unwind/sample/stages.h"

static void read_status(struct unwind_result *result, const u64 *stored)
{
	u64 bits = stored[STORED_STATUS];

	/* A later perf may know more reasons. */
	result->reason = FIELD_GET(STORED_REASON, bits);
	if (result->reason >= UNWIND_REASON_NR)
		result->reason = UNWIND_REASON_UNKNOWN;

	result->ip		= stored[STORED_IP];
	result->stack_limit	= FIELD_GET(STORED_STACK_PAGES, bits) * STORED_PAGE_SIZE;
	result->regs_lost	= bits & STORED_REGS_LOST;
	result->in_generated	= bits & STORED_GENERATED;
	result->goes_on		= bits & STORED_GOES_ON;
	result->is_stored	= true;
	result->was_live	= bits & STORED_LIVE;
	result->had_fp_chain	= bits & STORED_HAD_FP_CHAIN;
	result->done		= FIELD_GET(STORED_DONE, bits);
	result->first_ip	= stored[STORED_FIRST_IP];
	result->first_in_kernel	= bits & STORED_FIRST_IN_KERNEL;
}

/* An older perf called a chain complete in spite of its guesses, and named only the first. */
static void find_first_guess(struct unwind_result *result, struct unwind_chain *chain)
{
	int i = 1;

	if (result->reason != UNWIND_REASON_COMPLETE || !result->ip)
		return;

	result->reason = UNWIND_REASON_GAP;
	while (i < chain->nr && chain->frames[i - 1].ip != result->ip)
		i++;
	if (i < chain->nr)
		chain->frames[i].is_guessed = true;
}

int unwind_sample__load(struct unwind_sample *us, int max_stack)
{
	const struct ip_callchain *stored = us->sample->callchain;
	struct unwind_result *result = &us->result;
	struct unwind_chain *chain = &us->chain;
	u64 first, nr;

	read_status(result, us->notes.stored);
	if (!stored)
		return 0;

	first = min(ip_callchain__kernel_entries(stored) + 1, stored->nr);
	nr = min_t(u64, stored->nr - first, max_stack);
	result->goes_on |= first + nr < stored->nr;

	result->callchain = ip_callchain__kernel_part(stored);
	chain->frames = calloc(nr + 1, sizeof(*chain->frames));
	if (!result->callchain || !chain->frames)
		return -ENOMEM;

	for (; (u64)chain->nr < nr; chain->nr++) {
		struct unwind_frame *frame = &chain->frames[chain->nr];

		frame->ip = stored->ips[first + chain->nr];
		frame->is_vague = chain->nr == 1 && (result->done & UNWIND_VAGUE);
		frame->is_guessed = chain->nr / 64 < us->notes.nr_gap_words &&
				    us->notes.gaps[chain->nr / 64] & BIT_ULL(chain->nr % 64);
		us->task.find_code(&us->task, frame->ip, &frame->code);
	}
	find_first_guess(result, chain);
	return 0;
}
