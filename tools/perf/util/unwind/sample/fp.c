// SPDX-License-Identifier: GPL-2.0
/* Judge a user call chain that the kernel has found by following frame pointers. */
#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>

#include "dso.h"
#include "event.h"
#include "evsel.h"
#include "map.h"
#include "sample.h"
#include "symbol.h"
#include "unwind/sample/stages.h"

/* The name of the symbol @offset bytes behind the address of @frame, or "". */
const char *unwind_frame__name(const struct unwind_frame *frame, u64 offset)
{
	struct map *map = unwind_frame__map(frame);
	struct symbol *sym = NULL;

	if (map)
		sym = map__find_symbol(map, map__map_ip(map, frame->ip + offset));
	return sym ? sym->name : "";
}

static bool is_libc(const struct dso *dso)
{
	const char *name = dso__short_name(dso);

	return strstarts(name, "libc.so") || strstarts(name, "libc-") ||
	       strstarts(name, "libpthread") || strstarts(name, "ld-musl");
}

/*
 * The C library rarely has frame pointers. A chain that gets as far as its
 * start-up code has lost nothing of the program's.
 */
bool unwind_frame__is_start_up(const struct unwind_frame *frame)
{
	static const char * const names[] = {
		"main", "_start", "__libc_start_main", "__libc_start_call_main", "start_thread",
		"runtime.goexit", "runtime.goexit.abi0",
	};
	const char *name = unwind_frame__name(frame, 0);

	if (unwind_frame__is_go_root(frame))
		return true;

	/* This name is not reserved, so a program may have a function of its own by it. */
	if (!strcmp(name, "start_thread") && frame->code.file &&
	    (frame->code.file->is_interpreted || !frame->code.file->entry))
		return is_libc(map__dso(unwind_frame__map(frame)));

	for (size_t i = 0; *name && i < ARRAY_SIZE(names); i++) {
		if (!strcmp(name, names[i]))
			return true;
	}
	return false;
}

static enum unwind_reason explain_last(const struct unwind_frame *frame)
{
	const struct unwind_code *code = &frame->code;
	struct map *map = unwind_frame__map(frame);

	if (code->file && (unwind_file__in_entry_code(code->file, code->addr) ||
			   (IS_BUILTIN(HAVE_LIBDW_SUPPORT) && unwind_code__is_outermost(code))))
		return UNWIND_REASON_COMPLETE;

	/* Without the file there is no telling whether this is an entry point. */
	if (dso__has_build_id(map__dso(map)) && !map__has_symbols(map) && !map__unwind_file(map))
		return UNWIND_REASON_NO_BINARY;

	/* Most of its start-up code has no symbol unless debug information is installed. */
	if (frame->is_call && is_libc(map__dso(map)) && !*unwind_frame__name(frame, 0))
		return UNWIND_REASON_UNKNOWN;

	return UNWIND_REASON_NO_FRAME_POINTER;
}

/* Give @verdict, which is the sample's result, the reason why its chain ends. */
void unwind_sample__judge_fp_chain(struct unwind_sample *us, struct unwind_result *verdict)
{
	const struct perf_sample *sample = us->sample;
	u64 limit = us->evsel->core.attr.sample_max_stack ?: PERF_MAX_STACK_DEPTH;
	const struct ip_callchain *chain = verdict->callchain ?: sample->callchain;
	enum unwind_reason reason = UNWIND_REASON_NONE;
	struct unwind_frame last = {};
	u64 depth = 0, context = 0;

	for (u64 i = 0; chain && i < chain->nr && !reason; i++) {
		u64 ip = chain->ips[i];
		struct unwind_code code;

		if (ip >= PERF_CONTEXT_MAX && context != PERF_CONTEXT_USER) {
			/* A deferred chain that never came ends with a cookie, not an address. */
			context = ip == PERF_CONTEXT_USER_DEFERRED && sample->merged_callchain ?
				  PERF_CONTEXT_USER : ip;
			continue;
		}
		/* A merged chain has both markers. */
		if (ip == PERF_CONTEXT_USER)
			continue;

		depth++;
		if (context != PERF_CONTEXT_USER)
			continue;

		/* Look a caller up by its call instruction. */
		ip -= !!last.ip;

		/* The kernel goes on with whatever it takes for a frame pointer. */
		if (!us->task.find_code(&us->task, ip, &code))
			break;

		last = (struct unwind_frame){ .ip = ip, .code = code, .is_call = last.ip };
		if (unwind_frame__is_start_up(&last))
			reason = UNWIND_REASON_COMPLETE;
		else if (depth == limit)
			reason = UNWIND_REASON_KERNEL_MAX_STACK;
	}

	if (!last.ip)
		reason = sample->cpumode == PERF_RECORD_MISC_USER ? UNWIND_REASON_UNKNOWN :
								    UNWIND_REASON_NO_USER_REGS;

	verdict->reason = reason ?: explain_last(&last);
	verdict->ip = verdict->reason == UNWIND_REASON_COMPLETE ? 0 : last.ip;
}
