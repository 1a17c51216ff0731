/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_CHAIN_H
#define __PERF_UNWIND_CHAIN_H

/* The unwinding of one sample: what connects the unwinders to the rest of perf. */

#include <stdbool.h>
#include <linux/compiler.h>
#include <linux/types.h>

#include "core.h"
#include "debug.h"

struct chain_map;
struct map;
struct perf_sample;
struct thread;

/* The address that is made up for the nth frame record beyond the dump. */
#define UNWIND_BEYOND(n)	((1ULL << 62) + ((u64)(n) << 32))

/**
 * struct unwind_chain - A sample that is being unwound.
 * @task: Its memory. The owner of each piece of code is a struct map.
 * @trace: The frames.
 * @thread: The sampled thread.
 * @sample: The sample.
 * @e_machine: The architecture of its registers.
 * @e_flags: The ELF flags that go with @e_machine.
 * @best_effort: Do not report errors.
 * @sp: The address of the stack dump.
 * @maps: The maps that have been looked up, each with a reference.
 * @nr_maps: The size of @maps.
 * @beyond: The return addresses that the kernel has found outside the dump.
 * @nr_beyond: The size of @beyond.
 * @beyond_fp: The address of the frame record of the first.
 *
 * libdwfl and libunwind are handed a chain that holds the leaf. They add callers
 * with unwind_chain__add() and set the trace's end. They return an error only if
 * perf cannot go on; a chain that stops early is not an error.
 */
struct unwind_chain {
	struct unwind_task	task;
	struct unwind_trace	trace;
	struct thread		*thread;
	struct perf_sample	*sample;
	u16			e_machine;
	u32			e_flags;
	bool			best_effort;
	u64			sp;
	struct chain_map	*maps;
	int			nr_maps;
	const u64		*beyond;
	u64			nr_beyond;
	u64			beyond_fp;
};

static inline struct map *unwind_frame__map(const struct unwind_frame *frame)
{
	return frame->code.owner;
}

/* For a caller, @ip is within its call instruction. */
static inline bool unwind_chain__add(struct unwind_chain *chain, u64 ip, bool guessed)
{
	return unwind_trace__add(&chain->trace, &chain->task, ip + 1, /*is_return=*/true, guessed);
}

void unwind_chain__init(struct unwind_chain *chain, struct thread *thread,
			struct perf_sample *sample);
void unwind_chain__exit(struct unwind_chain *chain);
int unwind_chain__fill(struct unwind_chain *chain, int max_stack);
bool unwind_chain__drop_changed_files(struct unwind_chain *chain);
void unwind_chain__end_at_read(struct unwind_chain *chain, u64 addr);
void unwind_chain__find_beyond(struct unwind_chain *chain, u64 fp);
void unwind_chain__explain(const struct unwind_chain *chain);
bool unwind_frame__is_start_up(const struct unwind_frame *frame);

#ifdef HAVE_LIBDW_SUPPORT
int libdw__unwind(struct unwind_chain *chain);
#else
static inline int libdw__unwind(struct unwind_chain *chain __maybe_unused)
{
	pr_warning_once("Error: libdw dwarf unwinding not built into perf\n");
	return 0;
}
#endif

#ifdef HAVE_LIBUNWIND_SUPPORT
int libunwind__unwind(struct unwind_chain *chain);
#else
static inline int libunwind__unwind(struct unwind_chain *chain __maybe_unused)
{
	pr_warning_once("Error: libunwind dwarf unwinding not built into perf\n");
	return 0;
}
#endif

#endif /* __PERF_UNWIND_CHAIN_H */
