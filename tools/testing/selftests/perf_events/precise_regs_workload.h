/* SPDX-License-Identifier: GPL-2.0 */
/* A loop, and the state before each of its instructions. */
#ifndef PRECISE_REGS_WORKLOAD_H
#define PRECISE_REGS_WORKLOAD_H

#include "precise_regs_loop.h"

/* The bits of sample_regs_user and sample_regs_intr. */
enum {
	X86_AX, X86_BX, X86_CX, X86_DX, X86_SI, X86_DI, X86_BP, X86_SP, X86_IP, X86_FLAGS,
	X86_CS, X86_SS, X86_R8 = 16, X86_R9, X86_R10, X86_R11, X86_R12, X86_R13, X86_R14,
	X86_R15, NR_REGS,
};

#define REG_BIT(name)	(1ULL << X86_##name)
#define FIRST_XMM	32
#define XMM_REGS	(~0ULL << FIRST_XMM)

#define MAX_STATES	256
#define MAX_DEPTH	12

struct state {
	__u64 regs[NR_REGS];
	__u64 known;			/* which of them, as a perf mask */
	__u64 stack[MAX_DEPTH];		/* from SP up to STACK_MARK */
	int depth;
	int site;			/* the system call that returns here, from 1 */
	int next;			/* the state after the instruction */
};

struct workload {
	const struct loop *loop;
	void *page, *stack;
	struct state states[MAX_STATES];
	int nr_states;
};

int workload_create(struct workload *w, const struct loop *loop);
void workload_run(const struct workload *w, __u64 laps);
const struct state *workload_state(const struct workload *w, __u64 ip);

#endif /* PRECISE_REGS_WORKLOAD_H */
