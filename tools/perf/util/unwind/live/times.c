// SPDX-License-Identifier: GPL-2.0
/* Count the CPU time of each stage, over all threads, if somebody wants to know. */
#include "unwind/live/parts.h"

_Atomic u64 *unwind_stage_times;

/* The calling thread goes on with @stage. Return the one that it was in. */
enum unwind_stage unwind_stage__enter(enum unwind_stage stage)
{
	static __thread enum unwind_stage current;
	static __thread u64 since;
	enum unwind_stage last = current;

	if (unwind_stage_times) {
		u64 now = drain__now(CLOCK_THREAD_CPUTIME_ID);

		unwind_stage_times[last] += now - since;
		since = now;
	}
	current = stage;
	return last;
}
