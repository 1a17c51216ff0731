// SPDX-License-Identifier: GPL-2.0
/* Make a chain that was unwound before it was written look as if it were unwound now. */
#include "stored.h"

#include <errno.h>
#include <stdlib.h>

#include <linux/bitfield.h>
#include <linux/kernel.h>

#include "chain.h"
#include "event.h"
#include "machine.h"
#include "maps.h"
#include "notes.h"
#include "precise.h"
#include "reason.h"
#include "sample.h"
#include "thread.h"

/* Return the chain without the part that unwind_chain__load() gives. Free it. */
struct ip_callchain *sample__stored_kernel_chain(struct perf_sample *sample)
{
	u64 nr = ip_callchain__kernel_entries(sample->callchain);

	sample->unwind.user_frames = sample->callchain->ips + nr + 1;
	sample->unwind.nr_user_frames = sample->callchain->nr - min(nr + 1, sample->callchain->nr);
	return ip_callchain__kernel_part(sample->callchain);
}

/* Fill in the trace and the status, once the user frames have been split off. */
int unwind_chain__load(struct unwind_chain *chain, int max_stack)
{
	struct machine *machine = maps__machine(thread__maps(chain->thread));
	struct unwind_status *status = &chain->sample->unwind;
	u64 bits = status->stored[STORED_STATUS];
	struct unwind_trace *trace = &chain->trace;
	int nr = status->nr_user_frames;

	/* A later perf may know more reasons. */
	status->reason = FIELD_GET(STORED_REASON, bits);
	if (status->reason >= UNWIND_REASON_NR)
		status->reason = UNWIND_REASON_UNKNOWN;
	status->ip = status->stored[STORED_IP];
	status->done = FIELD_GET(STORED_DONE, bits);
	status->regs_lost = bits & STORED_REGS_LOST;
	status->in_generated = bits & STORED_GENERATED;
	if (machine->precise_regs_source < FIELD_GET(STORED_REGS_SOURCE, bits))
		machine->precise_regs_source = FIELD_GET(STORED_REGS_SOURCE, bits);

	if (nr + !!(bits & STORED_GOES_ON) > max_stack) {
		nr = max_stack;
		status->reason = UNWIND_REASON_MAX_STACK;
		status->ip = status->user_frames[nr - 1];
	}

	trace->frames = calloc(nr + 1, sizeof(*trace->frames));
	if (!trace->frames)
		return -ENOMEM;

	for (trace->nr = 0; trace->nr < nr; trace->nr++) {
		struct unwind_frame *frame = &trace->frames[trace->nr];

		frame->ip = status->user_frames[trace->nr];
		frame->is_vague = trace->nr == 1 && (status->done & UNWIND_VAGUE);
		chain->task.find_code(&chain->task, frame->ip, &frame->code);
	}
	return 0;
}
