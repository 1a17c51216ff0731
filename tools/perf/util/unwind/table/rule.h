/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_RULE_H
#define __PERF_UNWIND_RULE_H

#include "unwind/table/file.h"

/*
 * The DWARF registers that unwinding may need. Behind them comes the canonical frame
 * address (CFA), which is what SP was before the call that made the frame.
 */
#define UNWIND_NR_REGS	17
#define UNWIND_REG_CFA	UNWIND_NR_REGS
#define UNWIND_REG_NONE	(UNWIND_NR_REGS + 1)

/* How to compute @reg: from @ops if there are any, else as @base + @offset. */
struct unwind_recipe {
	u8	reg;
	u8	base;
	/* The result is the address of the value. */
	bool	deref;
	/* If that address is below SP, the register has been restored from it. */
	bool	popped;
	u32	nr_ops;
	union {
		s64		offset;
		/* An array of Dwarf_Op. */
		const void	*ops;
	};
};

/* What a rule is made from. */
enum unwind_from {
	/* The call frame information in .eh_frame or .debug_frame. */
	UNWIND_FROM_CFI		= 1,
	/* Code that the linker, the kernel or the C library always writes the same way. */
	UNWIND_FROM_PATTERN	= 2,
	UNWIND_FROM_GO		= 4,
	UNWIND_FROM_TABLE	= 7,
	/* Other instructions, followed to a return. */
	UNWIND_FROM_SCAN	= 8,
	/* Those that lead to the address from the start of its function. */
	UNWIND_FROM_PROLOGUE	= 16,
	UNWIND_FROM_ANY		= 31,
	/* Either of those two, in a function whose CFI does not follow all its moves of SP. */
	UNWIND_FROM_MENDED	= 32,
	/* Those up to a jump by pointer, if that is a tail call. */
	UNWIND_FROM_JUMP	= 64,
	/* The same, if they drop the return address, as code does that delivers an exception. */
	UNWIND_FROM_THROW	= 128,
	UNWIND_FROM_CODE	= 248,
};

/* How to get from the registers at one address to the caller's. */
struct unwind_rule {
	struct unwind_recipe	cfa;
	u8			from;		/* one of enum unwind_from */
	u8			ra_reg;		/* the register that gets the return address */
	bool			root;		/* there is no caller, and nothing else matters */
	bool			signal;		/* a trampoline: the "caller" was interrupted */
	bool			starts_thread;	/* both a new thread and its creator run here */
	bool			switches_stack;	/* SP may be on another stack by now */
	bool			is_plain;	/* no expressions, and all is based on the CFA */
	u8			nr_regs;
	struct unwind_recipe	regs[UNWIND_NR_REGS];	/* any other keeps its value */
};

/*
 * Translate one kind of knowledge about @code, which has a file, into a rule or NULL.
 * With @is_call, @code is the last byte of a call, and otherwise it was interrupted.
 */
typedef const struct unwind_rule *(unwind_source_t)(const struct unwind_code *code, bool is_call);

struct unwind_source {
	enum unwind_from	from;
	unwind_source_t		*find;
};

const struct unwind_rule *unwind_code__rule(const struct unwind_code *code, bool is_call,
					    unsigned int from);
const struct unwind_rule *unwind_code__rival(const struct unwind_code *code, bool is_call,
					     unsigned int from);
const struct unwind_rule *unwind_code__make_rule(const struct unwind_code *code, bool is_call,
						 unsigned int from);

static inline const struct unwind_rule *unwind_code__cfi(const struct unwind_code *code)
{
	return unwind_code__rule(code, /*is_call=*/false, UNWIND_FROM_CFI);
}

/* The next step will probably be out of the call at @code. */
static inline void unwind_code__expect_step(const struct unwind_code *code)
{
	if (code->file) {
		unwind_memo__prefetch(&code->file->rules, code->addr, UNWIND_FROM_TABLE << 1 | 1);
		unwind_memo__prefetch(&code->file->facts, code->addr, UNWIND_FACT_FUNCTION);
	}
}

/* For use in sources. */
void unwind_rule__init(struct unwind_rule *rule, const struct unwind_arch *arch,
		       enum unwind_from from, u8 base, s64 offset);
void unwind_rule__load(struct unwind_rule *rule, u8 reg, u8 base, s64 offset);
const struct unwind_rule *unwind_file__keep_rule(struct unwind_file *file,
						 const struct unwind_rule *rule);

unwind_source_t unwind_source__first_instruction;
unwind_source_t unwind_source__entry;
unwind_source_t unwind_source__trampoline;

/* go.c */
struct unwind_go *unwind_go__new(const struct unwind_file *file, struct unwind_segment relocs);
bool unwind_go__covers(const struct unwind_go *go, u64 addr);
const char *unwind_go__function(const struct unwind_go *go, u64 addr, u64 *start, u64 *end);
unwind_source_t unwind_source__go;

/* cfi.c, if perf has libdw */
unwind_source_t unwind_source__cfi;
bool unwind_code__is_outermost(const struct unwind_code *code);
void unwind_cfi__delete(struct unwind_cfi *cfi);

#endif /* __PERF_UNWIND_RULE_H */
