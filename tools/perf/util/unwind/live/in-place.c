// SPDX-License-Identifier: GPL-2.0
/* DWARF call chains for a command that unwinds each sample itself, as it comes. */
#include "unwind/live/parts.h"

#include <errno.h>

#include "build-id.h"
#include "callchain.h"
#include "machine.h"
#include "sample.h"
#include "unwind/sample/entry.h"
#include "unwind/sample/recorded.h"
#include "unwind/sample/state.h"

/* Call this after evlist__config(), for samples that @machine unwinds. Return 0 or -ENOMEM. */
int evlist__unwind_in_place(struct evlist *evlist, const struct record_opts *opts,
			    struct machine *machine)
{
	if (!callchain_param.enabled || callchain_param.record_mode != CALLCHAIN_DWARF)
		return 0;
	if (!findnew_unwind(machine) || evlist__request_notes(evlist, opts) < 0)
		return -ENOMEM;

	machine->unwind->is_recording = true;
	disable_buildid_cache();
	return 0;
}

/* Like sample__observe(), for a sample that may be straight from a ring buffer. */
int sample__observe_live(struct perf_sample *sample, struct machine *machine)
{
	if (sample->unwind && machine__is_recording(machine)) {
		sample->unwind->notes.wall_time = drain__now(CLOCK_REALTIME);
		if ((evsel__rewrite(sample->evsel) & REWRITE_FP_CHAIN) &&
		    sample__note_fp_chain(sample))
			return -ENOMEM;
	}
	return sample__observe(sample, machine);
}
