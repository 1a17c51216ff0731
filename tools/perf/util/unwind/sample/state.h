/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_STATE_H
#define __PERF_UNWIND_STATE_H

/*
 * A machine, an event, a thread and a sample each have one pointer for the unwinder,
 * which is NULL until it is needed. This is what they point to.
 *
 * The first three hold evidence: what earlier samples have shown. It is written only
 * while a sample is observed. The sample takes a copy, and is unwound by that.
 */

#include <stdlib.h>

#include "unwind/sample/dso-file.h"
#include "unwind/sample/result.h"
#include "unwind/walk/walk.h"

struct evsel;
struct machine;
struct map;
struct perf_sample;

/* A time of day, here and below, is in nanoseconds since the epoch. */
struct unwind_machine {
	bool			is_recording;	/* its files may change at any time */
	u64			recorded_until;	/* no sample is later, unless it is 0 */
	bool			knows_pmu;	/* the next two are set */
	bool			is_always_late;	/* its interrupts are, by design */
	/* A precise sample's record has no LBR, and the kernel takes only the IP from it. */
	bool			record_is_small;
	enum regs_source	regs_source;
	u64			syscall_entry;	/* where system calls enter its kernel, or 0 */
};

struct unwind_event {
	u8			rewrite;	/* REWRITE_NOTES and so on */
	/* Its samples on a system call get the user chain of the one before. */
	bool			entry_is_stale;
	struct unwind_skid	user_skid;	/* of its precise samples in user mode */
	struct unwind_skid	kernel_skid;
};

struct unwind_thread {
	u64	nr_dumps;	/* its samples with user registers; a kernel thread has none */
	u64	own_stack;	/* an address in the stack that it was started on, or 0 */
};

struct unwind_evidence {
	struct unwind_machine	machine;
	struct unwind_event	event;
	struct unwind_thread	thread;
};

/* The words of the note that says how a sample was unwound before it was written. */
enum { STORED_STATUS, STORED_IP, STORED_FIRST_IP, STORED_WORDS };

/* What perf has added to a sample, and where that is in its event. */
struct unwind_notes {
	const u64			*fp_chain;		/* the kernel's own user chain */
	const u64			*stack_top;		/* the words at SP, for -g */
	const u64			*gaps;			/* a bit for each stored frame */
	u16				nr_gap_words;
	u16				nr_fp_chain;
	u16				nr_stack_top;
	u16				size;			/* how many bytes of the raw data */
	bool				is_cut;			/* the unwinder was behind */
	bool				is_stored;		/* unwound before it was written */
	u64				stored[STORED_WORDS];	/* the outcome of that */
	u64				wall_time;		/* not before the sample, or 0 */
	const struct ip_callchain	*chain_field;		/* the call chain in the event */
	const u64			*fields_end;		/* behind its last field */
};

/* A chain goes through few maps, and through most of them more than once. */
struct space_map {
	struct map		*map;
	struct dso_file		*file;
	enum unwind_match	match;
	bool			generated, is_probe;
};

#define UNWIND_MAX_PROBES	8

/* A sample on its way through the unwinder. Until it has been observed, only @notes is set. */
struct unwind_sample {
	struct unwind_notes	notes;
	struct perf_sample	*sample;
	const struct evsel	*evsel;		/* it took the sample, for all of its group */
	struct thread		*thread;	/* with a reference */
	u16			e_machine;	/* of the registers */
	u32			e_flags;
	const struct unwind_arch *arch;		/* NULL unless perf unwinds that by itself */
	bool			is_precise;	/* the IP is from the hardware's record */
	bool			is_detached;	/* see sample__detach() */
	struct unwind_evidence	known;		/* from all samples up to this one */

	struct unwind_task	task;		/* the owner of any code is a struct map */
	u64			sp;		/* the address of the dump */
	struct map		*stack;		/* its map, if the chain has no root, or NULL */
	struct space_map	*maps;		/* those looked up, each with a reference */
	int			nr_maps;
	/* The return addresses that the kernel has found outside the dump. */
	const u64		*beyond;
	u64			nr_beyond;
	u64			beyond_fp;	/* where the frame record of the first is */
	/* The return addresses that probes have replaced in the dump, and where. */
	struct {
		u64		addr, val;
	} probes[UNWIND_MAX_PROBES];
	int			nr_probes;
	struct unwind_file	*memory;	/* once generated code has been read */
	bool			ignores_memory;

	bool			checks_later;	/* whether its files have changed */
	bool			best_effort;	/* do not report errors */
	struct unwind_chain	chain;
	int			max_stack;	/* that of @result, or 0 before there is one */
	bool			is_asked_for;	/* the command has asked for @result */
	struct unwind_result	result;
};

static inline struct map *unwind_frame__map(const struct unwind_frame *frame)
{
	return frame->code.owner;
}

/* The state of a machine, an event or a sample, or NULL if there is no memory. */
#define findnew_unwind(owner) ({					\
	typeof(owner) __owner = (owner);				\
	__owner->unwind ?: (__owner->unwind = calloc(1, sizeof(*__owner->unwind))); })

void unwind__lock_dsos(void);
void unwind__unlock_dsos(void);
struct unwind_thread *thread__findnew_unwind(struct thread *thread);
void unwind_sample__exit(struct unwind_sample *us);
void unwind_sample__delete(struct unwind_sample *us);
bool machine__is_recording(const struct machine *machine);

/* process.c */
struct unwind_process;

struct unwind_process *thread__findnew_process(struct thread *thread);
void unwind_process__delete(struct unwind_process *process);
void unwind_process__add_map(struct unwind_process *process, struct map *map);
unsigned int thread__runtimes(struct thread *thread);
struct unwind_file *thread__find_exporter(struct thread *thread, const char *name);
struct unwind_file *thread__unwind_memory(struct thread *thread, const struct unwind_arch *arch,
					  u64 wall_time);

#endif /* __PERF_UNWIND_STATE_H */
