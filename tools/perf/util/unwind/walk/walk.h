/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_WALK_H
#define __PERF_UNWIND_WALK_H

/*
 * The unwinder proper. Registers, a reader of the stack and a finder of code go
 * in; frames and the reason why there are no more come out. It knows nothing of
 * sessions, threads or samples, and writes only to its cursor and chain.
 */

#include "unwind/table/arch.h"

/* Why a chain has no more frames. */
enum unwind_end {
	UNWIND_END_UNKNOWN,	/* the unwinder cannot tell */
	UNWIND_END_ROOT,	/* the last frame is the outermost one */
	UNWIND_END_MAX_STACK,	/* there are more frames than were asked for */
	UNWIND_END_BAD_ADDRESS,	/* the next address is not in executable memory */
	UNWIND_END_NO_CFI,	/* no CFI covers the last frame */
	UNWIND_END_NO_FILE,	/* the last frame has no file, or it is missing or has changed */
	UNWIND_END_NO_REGISTER,	/* the next step needs a register that was not recorded */
	UNWIND_END_BELOW_DUMP,	/* the next step needs memory below the sampled stack pointer */
	UNWIND_END_ABOVE_DUMP,	/* the next step needs memory above the stack dump */
	UNWIND_END_STALE,	/* the registers and the stack are of two instants that disagree */
	UNWIND_END_OTHER_STACK,	/* the last frame has switched stacks */
};

/*
 * A register or a word of memory, or else the enum unwind_end to end the chain
 * with if it is needed. If it is outside the dump, @val is where.
 */
struct unwind_value {
	u64	val;
	bool	known;
	u8	why;
};

static inline struct unwind_value unwind_known(u64 val)
{
	return (struct unwind_value){ .val = val, .known = true };
}

static inline struct unwind_value unwind_lost(enum unwind_end why)
{
	return (struct unwind_value){ .why = why };
}

/* One function in a call chain. */
struct unwind_frame {
	u64			ip;
	struct unwind_code	code;
	bool			is_call;	/* @ip is within a call, not at an interruption */
	bool			is_vague;	/* the function may be at another of its calls */
};

/* The makers of code at run time whose habits matter. */
enum unwind_runtime {
	UNWIND_RUNTIME_HOTSPOT	= 1,
	UNWIND_RUNTIME_V8	= 2,
	UNWIND_RUNTIME_PYTHON	= 4,
};

/* The memory of the task that is being unwound. */
struct unwind_task {
	/* Read 1, 2, 4 or 8 bytes. */
	struct unwind_value (*read_stack)(struct unwind_task *task, u64 addr, unsigned int size);
	/* Describe the code at an address. Return false if that is not executable. */
	bool (*find_code)(struct unwind_task *task, u64 ip, struct unwind_code *code);
	/* Return the mask of enum unwind_runtime that generate its code. */
	unsigned int (*runtimes)(struct unwind_task *task);
};

struct unwind_chain {
	struct unwind_frame	*frames;	/* leaf first */
	int			nr, max;
	int			nr_guessed;	/* so many at the outer end depend on a guess */
	enum unwind_end		end;
	u64			missed;		/* the address that was unreadable, or not code */
};

static inline struct unwind_frame *unwind_chain__last(const struct unwind_chain *chain)
{
	return &chain->frames[chain->nr - 1];
}

bool unwind_chain__add(struct unwind_chain *chain, struct unwind_task *task, u64 pc,
		       bool is_return, bool guessed);

/* The state of the last frame of a chain. */
struct unwind_cursor {
	const struct unwind_arch	*arch;
	struct unwind_task		*task;
	struct unwind_chain		*chain;
	u64				dump;		/* the lowest readable stack address */
	u64				pc;
	bool				interrupted;	/* @pc is no return address */
	bool				guessed;	/* the step out of here is a guess */
	const struct unwind_rule	*rule;		/* the one at @pc, or NULL */
	struct unwind_value		regs[UNWIND_NR_REGS + 1];
};

static inline u64 unwind_cursor__word(const struct unwind_cursor *c, u64 val)
{
	return c->arch->word_size == sizeof(u32) ? (u32)val : val;
}

/* The value of @reg, plus @offset. */
static inline struct unwind_value unwind_cursor__reg(const struct unwind_cursor *c, u64 reg,
						     u64 offset)
{
	if (reg > UNWIND_REG_CFA)
		return unwind_lost(UNWIND_END_NO_REGISTER);
	if (!c->regs[reg].known)
		return c->regs[reg];

	return unwind_known(unwind_cursor__word(c, c->regs[reg].val + offset));
}

/* The word that @addr points to. */
static inline struct unwind_value unwind_cursor__load(const struct unwind_cursor *c,
						      struct unwind_value addr)
{
	return addr.known ? c->task->read_stack(c->task, addr.val, c->arch->word_size) : addr;
}

static inline struct unwind_code *unwind_cursor__code(const struct unwind_cursor *c)
{
	return &unwind_chain__last(c->chain)->code;
}

/* The word @index words above where @reg points. */
static inline struct unwind_value unwind_cursor__peek(const struct unwind_cursor *c, int reg,
						      s64 index)
{
	return unwind_cursor__load(c, unwind_cursor__reg(c, reg, index * c->arch->word_size));
}

void unwind_cursor__init(struct unwind_cursor *c, const struct unwind_arch *arch,
			 struct unwind_task *task, struct unwind_chain *chain);
void unwind_cursor__walk(struct unwind_cursor *c, u64 pc);

/* For use in steps. */
struct unwind_value unwind_cursor__apply(struct unwind_cursor *c, const struct unwind_rule *rule);
struct unwind_value unwind_cursor__pop(struct unwind_cursor *c, int depth);
struct unwind_value unwind_cursor__leave(struct unwind_cursor *c);
bool unwind_cursor__accepts(const struct unwind_cursor *c, struct unwind_value pc);

unwind_step_t unwind_step__rule;
unwind_step_t unwind_step__guessed_rule;
unwind_step_t unwind_step__frame_pointer;

/* expr.c */
#ifdef HAVE_LIBDW_SUPPORT
struct unwind_value unwind_cursor__eval(const struct unwind_cursor *c,
					const struct unwind_rule *rule,
					const struct unwind_recipe *recipe);
#else
static inline struct unwind_value
unwind_cursor__eval(const struct unwind_cursor *c __maybe_unused,
		    const struct unwind_rule *rule __maybe_unused,
		    const struct unwind_recipe *recipe __maybe_unused)
{
	return unwind_lost(UNWIND_END_NO_CFI);
}
#endif

/* stray.c */
bool unwind_code__follows_call(const struct unwind_code *code);
bool unwind_frame__is_trampoline(const struct unwind_frame *frame);
bool unwind_chain__is_stray(const struct unwind_chain *chain, int i);
unwind_step_t unwind_step__stray;

/* check.c */
enum unwind_link unwind_code__link(const struct unwind_code *caller,
				   const struct unwind_code *callee);
enum unwind_link unwind_chain__link(const struct unwind_chain *chain, int i);
void unwind_chain__cut(struct unwind_chain *chain, int nr, enum unwind_end end);
bool unwind_chain__check(struct unwind_chain *chain);
void unwind_chain__check_doubted(struct unwind_chain *chain);
s64 unwind_code__frameless_depth(const struct unwind_code *code);

/* go.c */
bool unwind_frame__is_go_root(const struct unwind_frame *frame);
unwind_step_t unwind_step__go;

#endif /* __PERF_UNWIND_WALK_H */
