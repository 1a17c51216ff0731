/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_CORE_H
#define __PERF_UNWIND_CORE_H

/*
 * The unwinder proper. Registers, a reader of the stack and a finder of code go
 * in; frames and the reason why there are no more come out. It knows nothing of
 * sessions, threads or samples: chain.c connects it to those.
 */

#include <stdbool.h>
#include <linux/types.h>

struct cfi_row;
struct unwind_file;

/* Why a chain has no more frames. */
enum unwind_end {
	/* The unwinder cannot tell. */
	UNWIND_END_UNKNOWN,
	/* The last frame is the outermost one: the chain is complete. */
	UNWIND_END_ROOT,
	/* There are more frames than were asked for. */
	UNWIND_END_MAX_STACK,
	/* The next address is not in executable memory. */
	UNWIND_END_BAD_ADDRESS,
	/* No CFI covers the last frame. */
	UNWIND_END_NO_CFI,
	/* The last frame is in no file, or in one that is missing or has changed. */
	UNWIND_END_NO_FILE,
	/* The next step needs a register that was not recorded. */
	UNWIND_END_NO_REGISTER,
	/* The next step needs memory below the sampled stack pointer. */
	UNWIND_END_BELOW_DUMP,
	/* The next step needs memory above the end of the stack dump. */
	UNWIND_END_ABOVE_DUMP,
	/* The registers and the stack are of two instants, and allow no one answer. */
	UNWIND_END_STALE,
	/* The last frame has switched stacks. */
	UNWIND_END_OTHER_STACK,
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

/**
 * struct unwind_code - What is at an executable address.
 * @file: The file that has the code and its CFI, if there is one.
 * @addr: The link-time address in @file.
 * @owner: For the finder's own use.
 * @generated: The code was made at run time.
 * @has_changed: There is no @file, because it is no longer the one that ran.
 * @is_doubted: Nothing proves that @file is the one that ran.
 */
struct unwind_code {
	struct unwind_file	*file;
	u64			addr;
	void			*owner;
	bool			generated;
	bool			has_changed;
	bool			is_doubted;
};

/**
 * struct unwind_frame - One function in a call chain.
 * @ip: Where it was interrupted, or an address within its call instruction.
 * @code: What is there.
 * @is_call: It is the latter.
 * @is_vague: The function is certain, but it may be at another of its calls.
 */
struct unwind_frame {
	u64			ip;
	struct unwind_code	code;
	bool			is_call;
	bool			is_vague;
};

/**
 * struct unwind_task - The memory of the task that is being unwound.
 * @read_stack: Read 1, 2, 4 or 8 bytes.
 * @find_code: Describe the code at an address. Return false if that is not executable.
 * @runtimes: Return the mask of enum unwind_runtime that generate its code.
 */
struct unwind_task {
	struct unwind_value (*read_stack)(struct unwind_task *task, u64 addr, unsigned int size);
	bool (*find_code)(struct unwind_task *task, u64 ip, struct unwind_code *code);
	unsigned int (*runtimes)(struct unwind_task *task);
};

/**
 * struct unwind_trace - A call chain.
 * @frames: The frames, leaf first.
 * @max: The size of @frames.
 * @nr: The number of frames found.
 * @nr_guessed: How many of them, at the outer end, depend on a step without CFI.
 * @end: Why there are no more.
 * @missed: The address that could not be read, or that was not executable.
 */
struct unwind_trace {
	struct unwind_frame	*frames;
	int			max;
	int			nr;
	int			nr_guessed;
	enum unwind_end		end;
	u64			missed;
};

static inline struct unwind_frame *unwind_trace__last(const struct unwind_trace *trace)
{
	return &trace->frames[trace->nr - 1];
}

bool unwind_trace__add(struct unwind_trace *trace, struct unwind_task *task, u64 pc,
		       bool is_return, bool guessed);

/* The DWARF registers that unwinding may need. The CFA is kept behind them. */
#define UNWIND_NR_REGS	17
#define UNWIND_REG_CFA	UNWIND_NR_REGS

struct unwind_cursor;

/*
 * A way to get from the last frame of the trace to its caller. If it does not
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

/**
 * struct unwind_arch - What is particular to an architecture.
 * @e_machine: That of its ELF files.
 * @word_size: The size of a register.
 * @sp: The DWARF number of the stack pointer.
 * @fp: That of the frame pointer.
 * @steps: The ways to step, in the order to try them, ending with NULL.
 * @in_sigreturn: Is this right behind the system call of a signal trampoline?
 * @link: Can the call whose last byte is at @caller have led to @callee?
 */
struct unwind_arch {
	u16			e_machine;
	u8			word_size;
	u8			sp;
	u8			fp;
	unwind_step_t * const	*steps;
	bool (*in_sigreturn)(const struct unwind_file *file, u64 addr);
	enum unwind_link (*link)(const struct unwind_code *caller,
				 const struct unwind_code *callee);
};

/**
 * struct unwind_cursor - The state of the last frame of a trace.
 * @arch: Its architecture.
 * @task: Its memory.
 * @trace: The frames so far.
 * @dump: The lowest address of the stack that can be read.
 * @pc: Its program counter.
 * @interrupted: @pc is where the frame was interrupted, not a return address.
 * @guessed: The step out of the frame has found no CFI to go by.
 * @row: Its CFI, or NULL.
 * @regs: Its registers.
 */
struct unwind_cursor {
	const struct unwind_arch	*arch;
	struct unwind_task		*task;
	struct unwind_trace		*trace;
	u64				dump;
	u64				pc;
	bool				interrupted;
	bool				guessed;
	const struct cfi_row		*row;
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
	return &unwind_trace__last(c->trace)->code;
}

const struct unwind_arch *unwind_arch__find(u16 e_machine);

void unwind_cursor__init(struct unwind_cursor *c, const struct unwind_arch *arch,
			 struct unwind_task *task, struct unwind_trace *trace);
void unwind_cursor__walk(struct unwind_cursor *c, u64 pc);

/* For use in steps. */
struct unwind_value unwind_cursor__apply(struct unwind_cursor *c, const struct cfi_row *row);
struct unwind_value unwind_cursor__pop(struct unwind_cursor *c, int depth);
struct unwind_value unwind_cursor__leave(struct unwind_cursor *c);
bool unwind_cursor__accepts(const struct unwind_cursor *c, struct unwind_value pc);

unwind_step_t unwind_step__signal;
unwind_step_t unwind_step__cfi;
unwind_step_t unwind_step__first_instruction;
unwind_step_t unwind_step__entry;
unwind_step_t unwind_step__frame_pointer;

#endif /* __PERF_UNWIND_CORE_H */
