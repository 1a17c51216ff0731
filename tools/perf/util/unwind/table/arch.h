/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_ARCH_H
#define __PERF_UNWIND_ARCH_H

#include "unwind/table/rule.h"

struct unwind_chain;
struct unwind_chain_edit;
struct unwind_cursor;
struct unwind_instants;
struct unwind_kernel_chain;
struct unwind_skid;
struct unwind_task;
struct unwind_value;

/*
 * A way to get from the last frame of the chain to its caller. If it does not
 * apply, it returns false and leaves the cursor alone. Otherwise it sets the
 * caller's registers, and @pc to the caller's address or to why there is none.
 */
typedef bool unwind_step_t(struct unwind_cursor *c, struct unwind_value *pc);

/* Can a call have led to a function? */
enum unwind_link {
	UNWIND_LINK_NO,
	UNWIND_LINK_MAYBE,
	UNWIND_LINK_YES,
};

/* How an architecture's kernel and PMUs fill in a sample. Registers have perf's numbers. */
struct unwind_kernel {
	u16			e_machine_32, e_machine_64;
	u8			flags_reg, exact_flag;	/* only a record's registers have that */
	u8			unsaved_reg;		/* one of those that may be given as -1 */
	u8			max_length, max_call_length;
	/* Entry code that has not saved the user's registers yet. @entry is its start, or 0. */
	const char * const	*entry_symbols;
	bool (*in_syscall_entry)(u64 ip, u64 entry);
	bool (*in_other_entry)(u64 ip, u64 outermost);
	/* Does a precise sample get neither the LBR nor the user's GPRs from its record? */
	bool (*record_is_small)(const char *cpuid, const char *pmu_name);
	/* Does its interrupt come late by design? */
	bool (*is_always_late)(const char *cpuid);
};

/* All that generic code knows about an architecture. */
struct unwind_arch {
	u16				e_machine;
	u8				word_size;
	u8				sp, fp, ra;	/* as DWARF numbers them */
	u32				got_relocs[2];	/* those that import a function */
	const u8			*perf_regs;	/* for each of DWARF's up to @ra */
	const struct unwind_kernel	*kernel;
	const struct unwind_source	*sources;	/* in order, ending with zeroes */
	unwind_step_t * const		*steps;		/* in order, ending with NULL */
	/* The size of the code at a program's entry point, if that is less than @max. */
	u64 (*entry_size)(const struct unwind_file *file, u64 max);
	/* Is @addr at the start of a signal trampoline, or just before it? */
	bool (*is_trampoline)(const struct unwind_file *file, u64 addr);
	/* Is it right behind the system call of one? */
	bool (*in_sigreturn)(const struct unwind_file *file, u64 addr);
	/* Can a call instruction end at @addr? */
	bool (*follows_call)(const struct unwind_file *file, u64 addr);
	/* Use this through unwind_code__link(). It may be NULL. */
	enum unwind_link (*link)(const struct unwind_code *caller,
				 const struct unwind_code *callee);
	/* Cut a finished chain where the architecture's runtime may have misled it. */
	void (*check)(struct unwind_chain *chain);
	/* Count in @skid whether the interrupt of a precise sample came late. */
	void (*count_skid)(struct unwind_task *task, const struct unwind_instants *at,
			   struct unwind_skid *skid);
	/* The same without the interrupt's IP, by whether the stack fits. It spoils @c. */
	void (*credit_skid)(struct unwind_cursor *c, const struct unwind_instants *at,
			    struct unwind_skid *skid);
	/* Walk a precise sample. Return UNWIND_AT_SAMPLE and its like. */
	unsigned int (*repair)(struct unwind_cursor *c, const struct unwind_instants *at);
	/* The same for a chain that the kernel has found, by saying how to edit it. */
	unsigned int (*backdate)(struct unwind_task *task, const struct unwind_instants *at,
				 const struct unwind_kernel_chain *chain,
				 struct unwind_chain_edit *edit);
	/* Has the function's prologue set the frame pointer, whatever its CFI is based on? */
	bool (*has_set_fp)(const struct unwind_code *code);
	/* For any such chain that starts at @ip, add the caller that the kernel has skipped. */
	unsigned int (*add_caller)(struct unwind_task *task, u64 ip,
				   const struct unwind_kernel_chain *chain,
				   struct unwind_chain_edit *edit);
	/* If there is a system call at @ip, the address behind it. Otherwise 0. */
	u64 (*behind_syscall)(struct unwind_task *task, u64 ip);
	/* Free the file's arch_data. */
	void (*exit_file)(struct unwind_file *file);
};

#endif /* __PERF_UNWIND_ARCH_H */
