/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_STORED_H
#define __PERF_UNWIND_STORED_H

/*
 * A sample that has been unwound has its user frames in its call chain, as any perf
 * expects them, and no stack dump. What else is known about the chain is in a note:
 * see Documentation/perf.data-file-format.txt.
 */

#include <stdbool.h>
#include <linux/bits.h>
#include <linux/types.h>

struct ip_callchain;
struct perf_sample;
struct unwind_chain;

enum { STORED_STATUS, STORED_IP, STORED_FIRST_IP, STORED_WORDS };

/* The fields of STORED_STATUS. */
#define STORED_REASON		GENMASK_ULL(7, 0)
#define STORED_DONE		GENMASK_ULL(15, 8)
#define STORED_REGS_SOURCE	GENMASK_ULL(17, 16)
#define STORED_REGS_LOST	BIT_ULL(18)
#define STORED_GENERATED	BIT_ULL(19)
#define STORED_FIRST_IN_KERNEL	BIT_ULL(20)
#define STORED_HAD_FP_CHAIN	BIT_ULL(21)
#define STORED_GOES_ON		BIT_ULL(22)
#define STORED_STACK_PAGES	GENMASK_ULL(31, 24)

#define STORED_PAGE_SIZE	4096

struct ip_callchain *sample__stored_kernel_chain(struct perf_sample *sample);
int unwind_chain__load(struct unwind_chain *chain, int max_stack);

#endif /* __PERF_UNWIND_STORED_H */
