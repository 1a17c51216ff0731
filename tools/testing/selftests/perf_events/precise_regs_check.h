/* SPDX-License-Identifier: GPL-2.0 */
/* Read samples, and check them against a workload. */
#ifndef PRECISE_REGS_CHECK_H
#define PRECISE_REGS_CHECK_H

#include <stdbool.h>
#include <linux/perf_event.h>

#include "precise_regs_workload.h"

#define SEGMENT_REGS	(REG_BIT(CS) | REG_BIT(SS))
#define RECORD_REGS	((REG_BIT(CS) - 1) | 0xffULL << X86_R8)

#define UNWINDS		(PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER)

struct block {
	__u64 mask;			/* zero if the block is absent */
	__u64 regs[NR_REGS];
	const __u64 *xmm;		/* a word for each bit of XMM_REGS in the mask */
};

struct sample {
	__u64 ip;
	bool exact;
	__u32 tid;
	bool chain_has_kernel;
	__u64 chain_user_ip;
	struct block user, intr;
	const __u64 *stack;
	__u64 stack_words;
};

struct checker {
	const struct perf_event_attr *attr;
	const struct workload *workload;
	bool entry_chains;		/* check them in kernel mode too */
	unsigned int seen, in_kernel;	/* samples, and those with a kernel IP */
	unsigned int checked;		/* samples in the loop that were complete */
	unsigned int sites;		/* a bit for each system call seen */
	bool from_kernel;		/* a kernel sample had the loop's registers */
};

bool next_record(struct perf_event_mmap_page *ring, struct perf_event_header *record);
bool parse_sample(const struct perf_event_attr *attr, const struct perf_event_header *header,
		  struct sample *s);
bool check_sample(struct checker *c, const struct sample *s);

#endif /* PRECISE_REGS_CHECK_H */
