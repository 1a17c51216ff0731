/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_CFI_H
#define __PERF_UNWIND_CFI_H

#include <stddef.h>
#include <linux/compiler.h>

#include "core.h"

struct unwind_cfi;

/* How to compute @reg: from @ops if there are any, else as @base + @offset. */
struct cfi_rule {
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

/* The rules at one address. A register that has none keeps its value. */
struct cfi_row {
	struct cfi_rule	cfa;
	u8		ra_reg;
	/* The return address is undefined, which marks the outermost frame. */
	bool		root;
	bool		signal;
	/* The CFA is a register plus an offset, and each rule is the CFA plus one. */
	bool		is_plain;
	u8		nr_rules;
	struct cfi_rule	rules[];
};

/* Work out the rules for code without CFI, as @key says. Return NULL, or from malloc(). */
typedef struct cfi_row *cfi_derive_t(struct unwind_file *file, u64 key);

#ifdef HAVE_LIBDW_SUPPORT
const struct cfi_row *unwind_code__row(const struct unwind_code *code);
bool unwind_code__is_outermost(const struct unwind_code *code);
const struct cfi_row *unwind_file__derived_row(struct unwind_file *file, u64 key,
					       cfi_derive_t *derive);
void unwind_cfi__delete(struct unwind_cfi *cfi);

struct unwind_value cfi_rule__eval(const struct cfi_rule *rule, const struct cfi_row *row,
				   const struct unwind_cursor *c);
#else
static inline const struct cfi_row *unwind_code__row(const struct unwind_code *code __maybe_unused)
{
	return NULL;
}

static inline bool unwind_code__is_outermost(const struct unwind_code *code __maybe_unused)
{
	return false;
}

static inline const struct cfi_row *
unwind_file__derived_row(struct unwind_file *file __maybe_unused, u64 key __maybe_unused,
			 cfi_derive_t *derive __maybe_unused)
{
	return NULL;
}

static inline void unwind_cfi__delete(struct unwind_cfi *cfi __maybe_unused) {}

static inline struct unwind_value cfi_rule__eval(const struct cfi_rule *rule __maybe_unused,
						 const struct cfi_row *row __maybe_unused,
						 const struct unwind_cursor *c __maybe_unused)
{
	return unwind_lost(UNWIND_END_NO_CFI);
}
#endif

#endif /* __PERF_UNWIND_CFI_H */
