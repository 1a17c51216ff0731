// SPDX-License-Identifier: GPL-2.0
#include "reason.h"

#include "dso.h"
#include "map.h"
#include "maps.h"
#include "precise.h"
#include "sample.h"
#include "thread.h"

const char *unwind_reason__name(enum unwind_reason reason)
{
	static const char * const names[UNWIND_REASON_NR] = {
		[UNWIND_REASON_NONE]		= "not unwound",
		[UNWIND_REASON_COMPLETE]	= "complete",
		[UNWIND_REASON_STALE_REGS]	= "stale registers",
		[UNWIND_REASON_DUMP_FULL]	= "dump full",
		[UNWIND_REASON_ABSENT_PAGE]	= "absent page",
		[UNWIND_REASON_BELOW_SP]	= "below SP",
		[UNWIND_REASON_OTHER_STACK]	= "another stack",
		[UNWIND_REASON_NO_CFI]		= "no CFI",
		[UNWIND_REASON_JIT]		= "JIT code",
		[UNWIND_REASON_NO_BINARY]	= "binary missing or changed",
		[UNWIND_REASON_NO_REGISTER]	= "register not recorded",
		[UNWIND_REASON_NO_USER_REGS]	= "no user registers",
		[UNWIND_REASON_MAX_STACK]	= "max stack",
		[UNWIND_REASON_NO_FRAME_POINTER] = "no frame pointer",
		[UNWIND_REASON_KERNEL_MAX_STACK] = "kernel's max stack",
		[UNWIND_REASON_UNKNOWN]		= "unknown",
		[UNWIND_REASON_BEHIND]		= "unwinder behind",
	};

	return names[reason];
}

/*
 * Has @sample been unwound, and was there a call chain to find? A kernel thread
 * has none, and the user registers in a guest's sample are not the guest's.
 */
bool sample__has_user_stack(const struct perf_sample *sample)
{
	if (sample->unwind.reason == UNWIND_REASON_NONE)
		return false;

	return sample->cpumode == PERF_RECORD_MISC_USER ||
	       (sample->cpumode == PERF_RECORD_MISC_KERNEL &&
		(sample->unwind.reason != UNWIND_REASON_NO_USER_REGS || sample->unwind.regs_lost));
}

/* Print the reason, and the file if it is to blame. */
int sample__fprintf_unwind(const struct perf_sample *sample, struct thread *thread, FILE *fp)
{
	enum unwind_reason reason = sample->unwind.reason;
	bool guessed = reason == UNWIND_REASON_COMPLETE && sample->unwind.ip;
	struct map *map = NULL;
	int printed;

	if (guessed || reason == UNWIND_REASON_NO_CFI || reason == UNWIND_REASON_NO_BINARY)
		map = maps__find(thread__maps(thread), sample->unwind.ip);

	printed = fprintf(fp, " [unwind: %s%s%s%s]", unwind_reason__name(reason),
			  guessed ? " by a guess" : "", map ? ", " : "",
			  map ? dso__long_name(map__dso(map)) : "");
	map__put(map);
	return printed;
}

/* For a precise sample, the instant that its chain is of. Otherwise NULL. */
const char *sample__chain_instant(const struct perf_sample *sample)
{
	if (!sample->unwind.done)
		return NULL;
	return sample->unwind.done & UNWIND_AT_SAMPLE ? "sample" : "interrupt";
}

bool sample__is_complete_by_guess(const struct perf_sample *sample)
{
	return sample->unwind.reason == UNWIND_REASON_COMPLETE && sample->unwind.ip;
}

/* Print what was done to the chain of a precise sample, if anything. */
int sample__fprintf_done(const struct perf_sample *sample, FILE *fp)
{
	unsigned int done = sample->unwind.done;
	const char *caveat = done & UNWIND_VAGUE ? ", call site unknown" : "";

	if (!done)
		return 0;
	if (done & UNWIND_NO_CALLER)
		caveat = ", caller missing";

	return fprintf(fp, " [chain: %sat the %s%s]", done & UNWIND_REPAIRED ? "repaired, " : "",
		       done & UNWIND_AT_SAMPLE ? "sample" : "interrupt", caveat);
}
