// SPDX-License-Identifier: GPL-2.0
/* Put the result of unwinding into words, and its frames into symbols. */
#include "unwind/sample/result.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>

#include <linux/kernel.h>

#include "callchain.h"
#include "debug.h"
#include "dso.h"
#include "map.h"
#include "maps.h"
#include "symbol.h"
#include "thread.h"
#include "unwind/sample/state.h"

bool unwind_mark_truncated;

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
		[UNWIND_REASON_GAP]		= "frames may be missing",
		[UNWIND_REASON_PROBE]		= "uprobe",
		[UNWIND_REASON_UNSEEN]		= "start of wait not seen",
	};

	return names[reason];
}

/* For a precise sample, the instant that its chain is of. Otherwise NULL. */
const char *unwind_result__instant(const struct unwind_result *result)
{
	if (!result->done)
		return NULL;
	return result->done & UNWIND_AT_SAMPLE ? "sample" : "interrupt";
}

/* Print the reason, with the file if that is to blame, and what was done to a precise chain. */
int unwind_result__fprintf(const struct unwind_result *result, struct thread *thread, FILE *fp)
{
	const char *caveat = result->done & UNWIND_VAGUE ? ", call site unknown" : "";
	enum unwind_reason reason = result->reason;
	struct map *map = NULL;
	int printed = 0;

	if (reason == UNWIND_REASON_GAP || reason == UNWIND_REASON_NO_CFI ||
	    reason == UNWIND_REASON_NO_BINARY)
		map = maps__find(thread__maps(thread), result->ip);
	if (reason != UNWIND_REASON_NONE)
		printed += fprintf(fp, " [unwind: %s%s%s]", unwind_reason__name(reason),
				   map ? ", " : "", map ? dso__long_name(map__dso(map)) : "");
	map__put(map);

	if (result->done & UNWIND_NO_CALLER)
		caveat = ", caller missing";
	if (result->done)
		printed += fprintf(fp, " [chain: %sat the %s%s]",
				   result->done & UNWIND_REPAIRED ? "repaired, " : "",
				   unwind_result__instant(result), caveat);
	return printed;
}

/* Deliver a frame that is only a name. */
static int deliver_mark(enum unwind_reason reason, struct thread *thread, unwind_entry_cb_t cb,
			void *arg)
{
	static struct symbol *marks[UNWIND_REASON_NR];
	struct unwind_entry entry = { .ms.thread = thread };

	if (!marks[reason]) {
		char name[64];

		scnprintf(name, sizeof(name), "[%s%s]",
			  reason == UNWIND_REASON_GAP ? "" : "truncated: ",
			  unwind_reason__name(reason));
		marks[reason] = symbol__new(/*start=*/0, /*len=*/1, STB_GLOBAL, STT_FUNC, name);
		if (!marks[reason])
			return -ENOMEM;
	}
	entry.ms.sym = marks[reason];
	return cb(&entry, arg);
}

int unwind_gap__deliver(struct thread *thread, unwind_entry_cb_t cb, void *arg)
{
	return deliver_mark(UNWIND_REASON_GAP, thread, cb, arg);
}

/* Stand in for the outer frames, if those are missing. */
static int deliver_end(const struct unwind_result *result, struct thread *thread,
		       unwind_entry_cb_t cb, void *arg)
{
	if (!unwind_mark_truncated || !result->has_user_stack ||
	    result->reason == UNWIND_REASON_COMPLETE || result->reason == UNWIND_REASON_GAP)
		return 0;
	return deliver_mark(result->reason, thread, cb, arg);
}

/* Call @cb for the user frames, with or without @symbols, in the order that the user has chosen. */
int unwind_result__deliver(const struct unwind_result *result, struct thread *thread, bool symbols,
			   unwind_entry_cb_t cb, void *arg)
{
	bool leaf_first = callchain_param.order == ORDER_CALLEE;
	int nr = result->nr_frames, ret = 0;

	if (!leaf_first)
		ret = deliver_end(result, thread, cb, arg);

	for (int i = 0; i < nr && !ret; i++) {
		const struct unwind_frame *frame = &result->frames[leaf_first ? i : nr - i - 1];
		struct unwind_entry entry = {
			.ms = { .thread = thread, .map = unwind_frame__map(frame) },
			.ip = frame->ip,
			.is_vague = frame->is_vague,
		};
		u64 addr = 0;

		if (entry.ms.map && symbols) {
			addr = map__map_ip(entry.ms.map, frame->ip);
			entry.ms.sym = map__find_symbol(entry.ms.map, addr);
		}
		if (verbose > 0)
			pr_debug("unwind: %s:ip = 0x%" PRIx64 " (0x%" PRIx64 ")\n",
				 entry.ms.sym ? entry.ms.sym->name : "''", entry.ip, addr);
		if (frame->is_guessed && leaf_first)
			ret = unwind_gap__deliver(thread, cb, arg);
		ret = ret ?: cb(&entry, arg);
		if (frame->is_guessed && !leaf_first && !ret)
			ret = unwind_gap__deliver(thread, cb, arg);
	}

	if (!ret && leaf_first)
		ret = deliver_end(result, thread, cb, arg);
	return ret == -ENOMEM ? ret : 0;
}
