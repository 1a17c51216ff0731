/* SPDX-License-Identifier: GPL-2.0 */
/* What precise_regs_loop.S tells C code about its instructions. */
#ifndef PRECISE_REGS_LOOP_H
#define PRECISE_REGS_LOOP_H

#define NR_SITES	3
#define FAULT_SIZE	4096
#define STACK_MARK	0x57ac6b07
#define XMM_MARK	0x3000		/* plus its number, in each half of a register */
#define LOOP_FRAME	3		/* words above STACK_MARK */

#define STEP_END	0
#define STEP_NOTHING	1
#define STEP_SET	2		/* reg = value */
#define STEP_SET_PAGE	3		/* reg = the page to fault on */
#define STEP_FORGET	4		/* reg differs from lap to lap */
#define STEP_PUSH	5		/* value */
#define STEP_POP	6		/* reg */
#define STEP_SYSCALL	7		/* value numbers the site, from 1 */

#ifndef __ASSEMBLER__
#include <linux/types.h>

struct step {
	__u64 ip;
	__u32 effect;
	__u32 reg;			/* its bit in sample_regs_user */
	__u64 value;
};

struct loop {
	void (*run)(__u64 laps, void *stack, void *page);
	struct step steps[];
};

extern const struct loop plain_loop, syscall_loop, fault_loop;
#endif

#endif /* PRECISE_REGS_LOOP_H */
