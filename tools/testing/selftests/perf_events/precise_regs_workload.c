// SPDX-License-Identifier: GPL-2.0
/*
 * Work out the state before each instruction of a loop, so that a sample can
 * be checked without an unwinder.
 */
#include <assert.h>
#include <string.h>
#include <sys/mman.h>

#include "precise_regs_workload.h"

#define STACK_SIZE	(64 * 1024)
#define DUMP_ROOM	1024		/* a dump may reach above the loop's frames */

static void set_reg(struct state *state, int reg, __u64 value)
{
	state->regs[reg] = value;
	state->known |= 1ULL << reg;
}

static void push(struct state *state, __u64 value)
{
	assert(state->depth < MAX_DEPTH);
	memmove(state->stack + 1, state->stack, state->depth++ * sizeof(__u64));
	state->stack[0] = value;
	state->regs[X86_SP] -= sizeof(__u64);
}

static void take_step(const struct workload *w, struct state *state, const struct step *step)
{
	if (state->site)
		state->known |= REG_BIT(FLAGS);
	state->site = 0;

	switch (step->effect) {
	case STEP_SET:
		set_reg(state, step->reg, step->value);
		break;
	case STEP_SET_PAGE:
		set_reg(state, step->reg, (__u64)w->page);
		break;
	case STEP_FORGET:
		state->known &= ~(1ULL << step->reg);
		break;
	case STEP_PUSH:
		push(state, step->value);
		break;
	case STEP_POP:
		set_reg(state, step->reg, state->stack[0]);
		memmove(state->stack, state->stack + 1, --state->depth * sizeof(__u64));
		state->regs[X86_SP] += sizeof(__u64);
		break;
	case STEP_SYSCALL:
		/* These two change while the system call runs, at one user IP. */
		state->known &= ~(REG_BIT(AX) | REG_BIT(FLAGS));
		state->site = step->value;
		break;
	}
}

int workload_create(struct workload *w, const struct loop *loop)
{
	struct state state = {};

	w->loop = loop;
	w->page = mmap(NULL, FAULT_SIZE + STACK_SIZE, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (w->page == MAP_FAILED)
		return -1;
	w->stack = w->page + FAULT_SIZE + STACK_SIZE - DUMP_ROOM;
	set_reg(&state, X86_SP, (__u64)w->stack - LOOP_FRAME * sizeof(__u64));
	push(&state, STACK_MARK);

	/* The first lap finds what a lap starts with. */
	for (int lap = 0; lap < 2; lap++) {
		w->nr_states = 0;
		for (const struct step *step = loop->steps; step->effect != STEP_END; step++) {
			assert(w->nr_states < MAX_STATES);
			set_reg(&state, X86_IP, step->ip);
			state.next = step[1].effect == STEP_END ? 0 : w->nr_states + 1;
			w->states[w->nr_states++] = state;
			take_step(w, &state, step);
		}
	}
	return 0;
}

void workload_run(const struct workload *w, __u64 laps)
{
	w->loop->run(laps, w->stack, w->page);
}

/* Return the state before the instruction at @ip, if that is in the loop. */
const struct state *workload_state(const struct workload *w, __u64 ip)
{
	for (int i = 0; i < w->nr_states; i++) {
		if (w->states[i].regs[X86_IP] == ip)
			return &w->states[i];
	}
	return NULL;
}
