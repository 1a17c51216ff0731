/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_FILE_H
#define __PERF_UNWIND_FILE_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <linux/compiler.h>
#include <linux/types.h>
#include <tools/config.h>

#include "unwind/table/memo.h"

struct Elf;
struct unwind_arch;
struct unwind_memory;

/* A part of the file, and the address that it was linked for. */
struct unwind_segment {
	u64	addr;
	u64	offset;
	u64	size;
	/* PF_X and PF_W */
	u32	flags;
};

/*
 * The start of each function and of its frame description entry (FDE) in .eh_frame,
 * sorted, as 32-bit offsets from @base.
 */
struct unwind_fdes {
	const struct unwind_fde {
		s32	start;
		s32	fde;
	}		*table;
	size_t		nr;
	u64		base;
	bool		is_read;
	bool		allocated;
};

/*
 * An ELF file, as the unwinders see it. All processes that map it share it, so its addresses
 * are link-time addresses. Any number of threads may use it, and what it answers never
 * depends on what was asked before.
 */
struct unwind_file {
	u32			id;		/* no other file has had it */
	struct Elf		*elf;
	const u8		*image;
	size_t			size;
	u16			e_machine;
	const struct unwind_arch *arch;		/* NULL if there are no rules for e_machine */
	u64			entry, entry_size;	/* 0 if it cannot be started */
	bool			is_loader;	/* it is a dynamic loader */
	bool			is_interpreted;	/* it needs one */
	struct unwind_segment	*segments;
	size_t			nr_segments;
	struct unwind_segment	eh_frame_hdr, eh_frame, plt[4];	/* empty if absent */
	u64			init, fini;	/* the addresses of those sections, or 0 */
	struct unwind_segment	strings;	/* .rodata */
	struct unwind_memory	*memory;	/* if it only stands for that; see memory.h */
	struct unwind_go	*go;		/* Go's table of functions, or NULL */
	/* Given the owner of some code in the file, open whichever has its .debug_frame. */
	struct Elf		*(*open_debug_frame)(void *owner);

	/* The rest is filled in on demand. This recursive lock guards that, libelf and libdw. */
	pthread_mutex_t		lock;
	struct unwind_fdes	fdes;
	struct unwind_cfi	*cfi;
	struct unwind_symbols	*symbols;
	void			*arch_data;
	bool			has_symbols, has_arch_data;	/* see unwind_file__once() */
	bool			has_runtimes;
	u8			runtimes;
	struct unwind_memo	rules;		/* the rule at an address */
	struct unwind_memo	distinct;	/* the one copy of each rule */
	struct unwind_memo	facts;		/* see enum unwind_fact */
	struct unwind_memo	links;		/* can a call lead to a function? */
	struct unwind_memo	skipped;	/* the caller that frame pointers skip */
	struct unwind_memo	insns;		/* decoded instructions, for @arch */
};

/* What else is remembered about an address. */
enum unwind_fact {
	UNWIND_FACT_FUNCTION,
	UNWIND_FACT_FOLLOWS_CALL,
	UNWIND_FACT_ESCAPES,
	UNWIND_FACT_RETURNS,
	UNWIND_FACT_CFI_MISSES,
	UNWIND_FACT_HIDES,	/* plus the depth of the search, so this stays the last */
};

/* What is at an executable address. */
struct unwind_code {
	struct unwind_file	*file;		/* or NULL */
	u64			addr;		/* the link-time address in @file */
	void			*owner;		/* for the finder's own use */
	bool			generated;	/* the code was made at run time */
	bool			has_changed;	/* no @file, as it is no longer the one that ran */
	bool			is_doubted;	/* nothing proves that @file is that one */
	bool			is_probe;	/* it stands in for a return address */
};

/* Call @make, unless some thread has. What it has written can then be read without the lock. */
static inline void unwind_file__once(struct unwind_file *file, bool *done,
				     void (*make)(struct unwind_file *file))
{
	if (__atomic_load_n(done, __ATOMIC_ACQUIRE))
		return;

	pthread_mutex_lock(&file->lock);
	if (!*done) {
		make(file);
		__atomic_store_n(done, true, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&file->lock);
}

static inline bool unwind_file__in_entry_code(const struct unwind_file *file, u64 addr)
{
	return addr - file->entry < file->entry_size;
}

const u8 *unwind_file__at_offset(const struct unwind_file *file, u64 offset, u64 size);
const u8 *unwind_file__bytes(const struct unwind_file *file, u64 addr, u64 *size);
const u8 *unwind_file__at(const struct unwind_file *file, u64 addr, u64 size);
const struct unwind_segment *unwind_file__segment(const struct unwind_file *file, u64 addr);
bool unwind_file__addr(const struct unwind_file *file, u64 offset, u64 *addr);
bool unwind_file__in_plt(const struct unwind_file *file, u64 addr);
bool unwind_file__is_code(const struct unwind_file *file, u64 addr);
void unwind_file__setup(struct unwind_file *file);
void unwind_file__forget(struct unwind_file *file);

const struct unwind_fdes *unwind_file__fdes(struct unwind_file *file);
bool unwind_file__function(struct unwind_file *file, u64 addr, u64 *start, u64 *end);
bool unwind_file__plain_function(struct unwind_file *file, u64 addr, u64 *start, u64 *end);

bool unwind_elf__is_truncated(struct Elf *elf);
struct unwind_segment unwind_elf__section(struct Elf *elf, const char *name);
void unwind_file__init(struct unwind_file *file, struct Elf *elf,
		       const struct unwind_arch *(*find_arch)(u16 e_machine));
void unwind_file__exit(struct unwind_file *file);

/* The runtimes whose habits matter, or that have a switch to advise. */
enum unwind_runtime {
	UNWIND_RUNTIME_HOTSPOT	= 1,
	UNWIND_RUNTIME_V8	= 2,
	UNWIND_RUNTIME_PYTHON	= 4,
	UNWIND_RUNTIME_RUBY	= 8,
	UNWIND_RUNTIME_POSTGRES	= 16,
	UNWIND_RUNTIME_HASKELL	= 32,
	UNWIND_RUNTIME_GO	= 64,
};

unsigned int unwind_file__runtimes(struct unwind_file *file);

/* The functions that a file exports, and the GOT slots of those that it imports. */
enum unwind_symbol_kind { UNWIND_EXPORT, UNWIND_IMPORT };

struct unwind_symbol {
	u64		addr;
	const char	*name;
	u8		kind;
	/* The code at @addr only chooses the implementation. */
	bool		ifunc;
};

size_t __unwind_file__symbols(struct unwind_file *file, enum unwind_symbol_kind kind,
			      const char *name, u64 addr, const struct unwind_symbol **first);

/* Without libelf, there is no file to ask. */
#define unwind_file__symbols(...) \
	(IS_BUILTIN(HAVE_DWARF_UNWIND_SUPPORT) ? __unwind_file__symbols(__VA_ARGS__) : 0)
#define unwind_file__at_address(file, kind, addr, first) \
	unwind_file__symbols(file, kind, NULL, addr, first)
#define unwind_file__named(file, kind, name, first) unwind_file__symbols(file, kind, name, 0, first)

#endif /* __PERF_UNWIND_FILE_H */
