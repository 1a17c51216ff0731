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

/* A deferred chain has room for so many frames, whatever the kernel's limit for others. */
#define MAX_DEFERRED	510

/* The name of the symbol @offset bytes behind the address of @frame, or "". */
const char *unwind_frame__name(const struct unwind_frame *frame, u64 offset)
{
	struct map *map = unwind_frame__map(frame);
	struct symbol *sym = NULL;

	unwind__lock_dsos();
	if (map)
		sym = map__find_listed_symbol(map, map__map_ip(map, frame->ip + offset));
	unwind__unlock_dsos();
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

/* Why may the kernel have skipped the caller of @frame? Return UNWIND_REASON_NONE if it has not. */
static enum unwind_reason explain_step(struct unwind_sample *us, const struct unwind_frame *frame)
{
	const struct unwind_code *code = &frame->code;

	if (!us->arch || !IS_BUILTIN(HAVE_LIBDW_SUPPORT) ||
	    us->sample->misc & PERF_RECORD_MISC_SHSTK ||
	    unwind_code__keeps_fp(code, frame->is_call))
		return UNWIND_REASON_NONE;

	/* A caller that has been restored without its call is shown at its start. */
	if (frame->is_call && code->file && unwind_code__cfi(code) &&
	    unwind_code__function(code) == code->addr && !unwind_frame__is_trampoline(frame))
		return UNWIND_REASON_NONE;

	/* Then the chain has that caller by now, or a gap. */
	if (!frame->is_call && unwind_code__frameless_depth(code) >= 0)
		return UNWIND_REASON_NONE;

	if (!code->generated && !code->file)
		return UNWIND_REASON_NO_BINARY;

	/* V8 keeps a frame pointer wherever it calls, but a leaf may be in its prologue. */
	if (!frame->is_call)
		return UNWIND_REASON_GAP;
	if (code->generated ? us->task.runtimes(&us->task) & UNWIND_RUNTIME_V8 :
	    !unwind_code__cfi(code) && unwind_file__runtimes(code->file) & UNWIND_RUNTIME_V8)
		return UNWIND_REASON_NONE;
	return UNWIND_REASON_GAP;
}

/* Return the index of the first user frame. Count those before it in @depth. */
static u64 skip_kernel(const struct perf_sample *sample, const struct ip_callchain *chain,
		       u64 *depth)
{
	u64 i = 0;

	for (; i < chain->nr && chain->ips[i] != PERF_CONTEXT_USER; i++) {
		/* A deferred chain that never came ends with a cookie, not an address. */
		if (chain->ips[i] == PERF_CONTEXT_USER_DEFERRED && sample->merged_callchain)
			break;
		*depth += chain->ips[i] < PERF_CONTEXT_MAX;
	}
	while (i < chain->nr && chain->ips[i] >= PERF_CONTEXT_MAX)
		i++;
	return i;
}

/* In a prologue, a record can be half written and still have the right frame pointer. */
static bool leads_to_start_up(struct unwind_sample *us, const struct ip_callchain *chain, u64 i)
{
	struct unwind_frame frame = { .is_call = true };

	for (; i < chain->nr; i++) {
		frame.ip = chain->ips[i] - 1;
		if (us->task.find_code(&us->task, frame.ip, &frame.code) &&
		    unwind_frame__is_start_up(&frame))
			return true;
	}
	return false;
}

/* Give @verdict, which is the sample's result, the reason why its chain ends. */
void unwind_sample__judge_fp_chain(struct unwind_sample *us, struct unwind_result *verdict)
{
	const struct perf_sample *sample = us->sample;
	const struct perf_event_attr *attr = &us->evsel->core.attr;
	const struct ip_callchain *chain = verdict->callchain ?: sample->callchain;
	enum unwind_reason reason = UNWIND_REASON_NONE, doubt = UNWIND_REASON_NONE;
	u64 limit = attr->sample_max_stack ?: PERF_MAX_STACK_DEPTH, depth = 0, doubted = 0;
	u64 i = chain ? skip_kernel(sample, chain, &depth) : 0;
	struct unwind_frame last = {};

	if (sample->merged_callchain && attr->defer_callchain)
		limit = depth + MAX_DEFERRED;
	/* Our own entries do not count. */
	if (chain && chain->nr > sample->callchain->nr)
		limit += chain->nr - sample->callchain->nr;

	for (; chain && i < chain->nr && !reason; i++) {
		/* Look a caller up by its call instruction. */
		u64 ip = chain->ips[i] - !!last.ip;
		struct unwind_code code;

		depth++;
		if (!doubt && last.ip) {
			doubt = chain->ips[i] == UNWIND_GAP_IP ? UNWIND_REASON_GAP :
								 explain_step(us, &last);
			doubted = last.ip;
		}
		if (chain->ips[i] == UNWIND_GAP_IP)
			continue;

		/* The kernel goes on with whatever it takes for a frame pointer. */
		if (!us->task.find_code(&us->task, ip, &code)) {
			if (last.ip && !doubt)
				doubt = UNWIND_REASON_GAP;
			if (last.ip && leads_to_start_up(us, chain, i + 1))
				reason = UNWIND_REASON_COMPLETE;
			break;
		}

		last = (struct unwind_frame){ .ip = ip, .code = code, .is_call = last.ip };
		verdict->in_generated |= code.generated;
		if (unwind_frame__is_start_up(&last))
			reason = UNWIND_REASON_COMPLETE;
		else if (depth == limit)
			reason = UNWIND_REASON_KERNEL_MAX_STACK;
	}

	if (!last.ip)
		reason = sample->cpumode == PERF_RECORD_MISC_USER ? UNWIND_REASON_UNKNOWN :
								    UNWIND_REASON_NO_USER_REGS;

	verdict->reason = reason ?: explain_last(&last);
	if (verdict->reason == UNWIND_REASON_NO_FRAME_POINTER &&
	    sample->misc & PERF_RECORD_MISC_SHSTK)
		verdict->reason = UNWIND_REASON_UNKNOWN;
	verdict->ip = last.ip;
	if (verdict->reason == UNWIND_REASON_COMPLETE) {
		verdict->reason = doubt ?: UNWIND_REASON_COMPLETE;
		verdict->ip = doubt ? doubted : 0;
	}
}
