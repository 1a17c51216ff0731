/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_CHAIN_H
#define __PERF_UNWIND_CHAIN_H

/* The interface between unwind.c and the unwinders. */

#include <stdbool.h>
#include <linux/compiler.h>
#include <linux/types.h>
#include "debug.h"

struct map;
struct perf_sample;
struct thread;
struct unwind_file;

/* Why a chain has no more frames. */
enum unwind_end {
	/* The unwinder cannot tell. */
	UNWIND_END_UNKNOWN,
	/* The last frame is the outermost one: the chain is complete. */
	UNWIND_END_ROOT,
	/* There are more frames than were asked for. */
	UNWIND_END_MAX_STACK,
	/* The next address is not in executable memory. */
	UNWIND_END_BAD_ADDRESS,
	/* No CFI covers the last frame. */
	UNWIND_END_NO_CFI,
	/* The last frame is in no file, or in one that is missing or has changed. */
	UNWIND_END_NO_FILE,
	/* The next step needs a register that was not recorded. */
	UNWIND_END_NO_REGISTER,
	/* The next step needs memory below the sampled stack pointer. */
	UNWIND_END_BELOW_DUMP,
	/* The next step needs memory above the end of the stack dump. */
	UNWIND_END_ABOVE_DUMP,
};

struct unwind_frame {
	/* For a caller, an address within the call instruction. */
	u64		ip;
	struct map	*map;
};

/**
 * struct unwind_chain - One unwinder's attempt at one sample.
 * @thread: The sampled thread.
 * @sample: The sample, with user registers.
 * @e_machine: The architecture of the registers.
 * @e_flags: The ELF flags that go with @e_machine.
 * @best_effort: Do not report errors.
 * @max: The size of @frames.
 * @nr: The number of frames found.
 * @nr_guessed: How many of them, at the outer end, depend on a step without CFI.
 * @frames: The frames, leaf first.
 * @end: Why there are no more.
 * @missed: The address that could not be read, if @end is about the dump.
 *
 * An unwinder is handed a chain that holds the leaf. It adds callers with
 * unwind_chain__add() and sets @end. It returns an error only if perf cannot
 * go on; a chain that stops early is not an error.
 */
struct unwind_chain {
	struct thread		*thread;
	struct perf_sample	*sample;
	u16			e_machine;
	u32			e_flags;
	bool			best_effort;
	int			max;
	int			nr;
	int			nr_guessed;
	struct unwind_frame	*frames;
	enum unwind_end		end;
	u64			missed;
};

static inline struct unwind_frame *unwind_chain__last(struct unwind_chain *chain)
{
	return &chain->frames[chain->nr - 1];
}

struct map *thread__find_code(struct thread *thread, u64 ip);
bool unwind_chain__add(struct unwind_chain *chain, u64 ip, bool guessed);
bool unwind_frame__is_loader_entry(const struct unwind_frame *frame);

bool unwind_x86__in_sigreturn(const struct unwind_file *file, u64 addr);
int unwind_x86__stub_depth(const struct unwind_file *file, u64 addr);
bool unwind_x86__is_trampoline(const struct unwind_file *file, u64 addr);
bool unwind_x86__no_call_before(const struct unwind_file *file, u64 addr);

#ifdef HAVE_DWARF_UNWIND_SUPPORT
bool unwind_x86__in_clone(const struct unwind_file *file, u64 addr);
void unwind_chain__explain(const struct unwind_chain *chain);
#else
static inline bool unwind_x86__in_clone(const struct unwind_file *file __maybe_unused,
					u64 addr __maybe_unused)
{
	return false;
}

static inline void unwind_chain__explain(const struct unwind_chain *chain __maybe_unused) {}
#endif

#ifdef HAVE_LIBDW_SUPPORT
int libdw__unwind(struct unwind_chain *chain);
bool libdw__is_outermost(const struct unwind_frame *frame);
#else
static inline bool libdw__is_outermost(const struct unwind_frame *frame __maybe_unused)
{
	return false;
}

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
