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
	UNWIND_END_BAD_CALL,	/* the next address follows no call of the last frame's function */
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
	bool			is_guessed;	/* frames may be missing between it and the last */
	bool			is_linked;	/* its call is known to fit the last, also a call */
};

/* The memory of the task that is being unwound. */
struct unwind_task {
	/* Read 1, 2, 4 or 8 bytes. */
	struct unwind_value (*read_stack)(struct unwind_task *task, u64 addr, unsigned int size);
	/* Describe the code at an address. Return false if that is not executable. */
	bool (*find_code)(struct unwind_task *task, u64 ip, struct unwind_code *code);
	/* Return its one file that exports @name, or NULL. This function may be NULL too. */
	struct unwind_file *(*find_exporter)(struct unwind_task *task, const char *name);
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
	bool				guessed;	/* the step out of here is not proved */
	bool				linked;		/* it is from a call to one that fits */
	const struct unwind_rule	*rule;		/* that of a table at @pc, or NULL */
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
enum unwind_link unwind_cursor__link(const struct unwind_cursor *c, struct unwind_value pc);

/* Can @pc be the return address of the last frame? */
static inline bool unwind_cursor__accepts(const struct unwind_cursor *c, struct unwind_value pc)
{
	return unwind_cursor__link(c, pc) != UNWIND_LINK_NO;
}

unwind_step_t unwind_step__rule;

/* code.c */
unwind_step_t unwind_step__cfi;
unwind_step_t unwind_step__code;

/* fp.c */
bool unwind_cursor__has_record(const struct unwind_cursor *c);
bool unwind_cursor__may_skip(const struct unwind_cursor *c);
unwind_step_t unwind_step__frame_pointer;
s64 unwind_code__frameless_depth(const struct unwind_code *code);
bool unwind_code__keeps_fp(const struct unwind_code *code, bool is_call);
bool unwind_code__hides_caller(const struct unwind_code *code);

/* expr.c */
#ifdef HAVE_LIBDW_SUPPORT
struct unwind_value unwind_cursor__eval(const struct unwind_cursor *c,
					const struct unwind_rule *rule,
					const struct unwind_recipe *recipe);
#else
#define unwind_cursor__eval(...)	unwind_lost(UNWIND_END_NO_CFI)
#endif

/* check.c */
bool unwind_code__follows_call(const struct unwind_code *code);
bool unwind_frame__is_trampoline(const struct unwind_frame *frame);
bool unwind_chain__is_stray(const struct unwind_chain *chain, int i);
unwind_step_t unwind_step__stray;
u64 unwind_code__function(const struct unwind_code *code);
enum unwind_link unwind_code__link(const struct unwind_code *caller,
				   const struct unwind_code *callee);
enum unwind_link unwind_chain__link(const struct unwind_chain *chain, int i);
void unwind_chain__cut(struct unwind_chain *chain, int nr, enum unwind_end end);
bool unwind_chain__check(struct unwind_chain *chain);
void unwind_chain__check_doubted(struct unwind_chain *chain);

/* go.c */
bool unwind_frame__is_go_root(const struct unwind_frame *frame);
unwind_step_t unwind_step__go;

/*
 * A precise sample has two instants. Its IP is from a record that the hardware has
 * made, and its stack from the interrupt, which came later by some "skid".
 */

/* What was done to the chain of a precise sample. */
enum {
	/* As they were recorded, the registers would have given another chain. */
	UNWIND_REPAIRED		= 1,
	/* It is the chain of the sampled instruction. */
	UNWIND_AT_SAMPLE	= 2,
	/* It is that of the interrupt, which came later. */
	UNWIND_AT_INTERRUPT	= 4,
	/* The sampled function's caller is known, but not which of its calls it is at. */
	UNWIND_VAGUE		= 8,
	/* That caller could not be found, and the rest of the chain follows without it. */
	UNWIND_NO_CALLER	= 16,
};

/*
 * How often the interrupt has come right behind the sampled instruction, and how
 * often later. In a loop it can look like the former a whole lap late, so one
 * sample proves nothing unless that is how the event usually goes.
 */
struct unwind_skid {
	u32	near;
	u32	far;
	/* Where a recording does not say: how often the stack has fitted the IP, and not. */
	u32	fitting;
	u32	unfitting;
};

/* At first it is neither short nor long. */
static inline bool unwind_skid__is_short(const struct unwind_skid *skid)
{
	return skid->near >= 4 && skid->far <= skid->near / 8 + 1;
}

static inline bool unwind_skid__is_long(const struct unwind_skid *skid)
{
	return skid->far > skid->near / 8 + 1;
}

/* Most late interrupts leave a stack that fits too, so this takes more evidence. */
static inline bool unwind_skid__seems_short(const struct unwind_skid *skid)
{
	return skid->fitting >= 32 && skid->unfitting <= skid->fitting / 256;
}

/* Which instant the kernel has taken the user registers from. */
enum unwind_regs {
	UNWIND_REGS_INTERRUPT,
	/* The IP is the record's, and the others are the interrupt's. */
	UNWIND_REGS_MIXED,
	/* The IP is the record's, and the others may be. */
	UNWIND_REGS_RECORD,
};

/* What a sample in user mode tells of its two instants. */
struct unwind_instants {
	u64		 sampled;		/* the sample's IP */
	u64		 interrupted;		/* the user IP at the interrupt, or 0 if unknown */
	enum unwind_regs regs;
	bool		 exact;			/* the record was made after executing @sampled */
	bool		 may_be_in_kernel;	/* the interrupt came there, or it would not show */
	bool		 short_skid;		/* see unwind_skid__is_short() */
	bool		 long_skid;		/* the stack is likely to have changed since */
	bool		 want_interrupt;	/* give the interrupt's chain if possible */
};

/* A user call chain that the kernel has found at the interrupt. */
struct unwind_kernel_chain {
	bool		in_kernel;		/* it follows frames in the kernel */
	bool		entry_is_stale;		/* on a system call, it is that of the one before */
	u64		outer;			/* its first return address, or 0 */
	const u64	*stack_top;		/* the words at SP */
	int		nr_stack_top;
	bool		is_lbr;			/* an LBR call stack, not frame pointers */
	bool		is_shstk;		/* from the shadow stack, which skips no call */
	bool		lbr_is_of_record;	/* from the record, and so as of the sample */
	u64		lbr_call;		/* its last call, or 0 */
};

enum { UNWIND_GAP_BEHIND_LEAF = 1, UNWIND_GAP_BEHIND_CALLER = 2 };

/* What to change in such a chain behind its leaf. */
struct unwind_chain_edit {
	u64	caller;		/* a return address to insert, or 0 */
	u8	gaps;		/* where frames may be missing even so */
	bool	only_leaf;	/* drop the rest */
	bool	drop_caller;	/* drop the first return address */
	bool	lbr_skip;	/* drop the LBR's last call */
	u64	lbr_caller;	/* a call to insert before the LBR's, or 0 */
};

#endif /* __PERF_UNWIND_WALK_H */
