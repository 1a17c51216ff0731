/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_X86_PATH_H
#define __PERF_UNWIND_X86_PATH_H

/* Follow instructions without knowing any register's value. */

#include "unwind/x86/x86.h"

/* As instructions number them. All of APX's further registers count as X86_OTHER. */
enum {
	X86_AX, X86_CX, X86_DX, X86_BX, X86_SP, X86_BP, X86_SI, X86_DI,
	X86_R11 = 11, X86_R12, X86_NR_REGS = 16, X86_OTHER = X86_NR_REGS,
};

/* operands.c */
struct x86_operands {
	u8	reg;		/* ModRM's register, or the opcode's */
	u8	rm;		/* ModRM's other one, or X86_OTHER if that is in memory */
	u8	third;		/* that of a VEX or EVEX prefix */
	u8	base, index;	/* of an address; X86_OTHER if there is none to follow */
	u8	scale;		/* 0 without an index */
	bool	in_memory, has_base;
};

void unwind_x86__operands(const struct x86_insn *insn, const struct insn *details,
			  struct x86_operands *ops);
u32 unwind_x86__written(const struct x86_insn *insn, const struct insn *details,
			const struct x86_operands *ops);

/* path.c */
enum x86_kind {
	X86_UNKNOWN,
	/* What @reg was at the start, plus @offset. Beyond X86_OTHER, it is some value of SP. */
	X86_SUM,
	/* The word that was there at the start, plus @plus. */
	X86_WORD_AT,
	/* The word that was @plus bytes above where that word pointed. */
	X86_WORD_BEHIND,
	/* Just @offset. */
	X86_NUMBER,
	/* Some entry of @size bytes in the table at @offset, plus @plus. */
	X86_ENTRY,
};

struct x86_value {
	u8	kind, reg, size;
	bool	is_popped;
	s64	offset, plus;
};

#define X86_MAX_STORES	16
#define X86_MAX_CALLEES	8

/* One way through the code, and what it has done so far. */
struct x86_path {
	const struct unwind_file *file;
	u64			addr;
	struct x86_value	regs[X86_NR_REGS + 1];
	/* Where the last instruction goes, if it is a jump or a return. */
	struct x86_value	target;
	u8			last_base;	/* the last that SP has been given */
	u8			like_sp;	/* the last instruction has compared SP with this */
	u16			limit;		/* it has compared something with this, plus 1 */
	u16			nr_cases;	/* the size of the table that follows, or 0 */
	/* How often it has gone on behind a call or by a table, which may be no real way. */
	int			doubts;
	/* The calls, by whether SP was then an odd number of words from the start. */
	struct {
		int		nr;
		u64		callees[X86_MAX_CALLEES];
	} calls[2];
	int			nr_stores;
	struct x86_store {
		struct x86_value slot, value;
	} stores[X86_MAX_STORES];
};

static inline bool x86_value__is(struct x86_value v, int reg, s64 offset)
{
	return v.kind == X86_SUM && v.reg == reg && v.offset == offset;
}

bool x86_path__is_callee_saved(const struct x86_path *p, int reg);
u8 x86_path__dwarf_reg(const struct x86_path *p, int reg);

void x86_path__init(struct x86_path *p, const struct unwind_file *file, u64 addr);
bool x86_path__step(struct x86_path *p, struct x86_insn *insn);
void x86_path__branch(struct x86_path *p, const struct x86_insn *insn, bool taken);
void x86_path__call(struct x86_path *p, u64 callee);
struct x86_value x86_path__top(const struct x86_path *p);
struct x86_value x86_path__pop(struct x86_path *p);
bool x86_path__run_to(struct x86_path *p, u64 goal);

/* search.c */
#define X86_MAX_TABLES	4

/* All ways from one address. The caller sets the first four fields, and zeroes the rest. */
struct x86_search {
	struct unwind_code	code;
	u64			goal;		/* an address to stop at, or 0 */
	int			budget;		/* in instructions */
	bool			stops_at_slots;	/* generated code jumps away by a pointer */

	bool			is_partial;	/* some path could not be followed to its end */
	bool			skips_tables;
	int			nr_paths, nr_tables, room;
	struct x86_path		*paths;
	struct x86_path		*tables;	/* those that wait at a jump by a table */
	int			next_table;
	unsigned int		bits;
	u32			*visited;
};

/* How a path has ended. After a return or a jump, it has popped its target. */
enum x86_stop { X86_EXHAUSTED, X86_AT_GOAL, X86_RETURNED, X86_JUMPED_AWAY };

void x86_search__start(struct x86_search *s, const struct x86_path *from);
enum x86_stop x86_search__next(struct x86_search *s, struct x86_path *p);
void x86_search__exit(struct x86_search *s);

#endif /* __PERF_UNWIND_X86_PATH_H */
