/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_MEMORY_H
#define __PERF_UNWIND_MEMORY_H

#include "unwind/table/rule.h"

/* This many bytes can be had in one piece wherever they are. More must be in one page. */
#define UNWIND_MEMORY_SPAN	16

/*
 * The memory of a running process, in the form of a file whose addresses are the process's.
 * It starts as zeroes, with @read set. One thread at a time may use it.
 */
struct unwind_memory {
	/* Return how many of the bytes could be read. With @again, they could the last time. */
	size_t (*read)(struct unwind_memory *memory, u64 addr, void *bytes, size_t size,
		       bool again);

	struct unwind_file	file;
	u64			sampled_at, now;
	struct unwind_memo	pages;
	struct memory_page	*last_page;
	struct memory_rule	*rules;		/* a list of those in @file's table */
	struct memory_rule	*making;	/* the one that pages are being read for */
	size_t			size;		/* of the pages and the rules */
	u64			changes;	/* how often a page has been found changed */
	u8			span[UNWIND_MEMORY_SPAN];
};

void unwind_memory__begin(struct unwind_memory *memory, const struct unwind_arch *arch,
			  u64 sampled_at, u64 now);
void unwind_memory__exit(struct unwind_memory *memory);

const u8 *unwind_memory__bytes(struct unwind_memory *memory, u64 addr, u64 *size);
const struct unwind_rule *unwind_memory__rule(const struct unwind_code *code, bool is_call,
					      unsigned int from, const struct unwind_rule **rival);

#endif /* __PERF_UNWIND_MEMORY_H */
