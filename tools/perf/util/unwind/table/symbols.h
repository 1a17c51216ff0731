/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_SYMBOLS_H
#define __PERF_UNWIND_SYMBOLS_H

#include "unwind/table/file.h"

/* The functions that a file exports, and the GOT slots of those that it imports. */
enum unwind_symbol_kind { UNWIND_EXPORT, UNWIND_IMPORT };

struct unwind_symbol {
	u64		addr;
	const char	*name;
	u8		kind;
	/* The code at @addr only chooses the implementation. */
	bool		ifunc;
};

#ifdef HAVE_DWARF_UNWIND_SUPPORT
size_t unwind_file__symbols(struct unwind_file *file, enum unwind_symbol_kind kind,
			    const char *name, u64 addr, const struct unwind_symbol **first);
#else
static inline size_t unwind_file__symbols(struct unwind_file *file __maybe_unused,
					  enum unwind_symbol_kind kind __maybe_unused,
					  const char *name __maybe_unused, u64 addr __maybe_unused,
					  const struct unwind_symbol **first)
{
	*first = NULL;
	return 0;
}
#endif

#define unwind_file__at_address(file, kind, addr, first) \
	unwind_file__symbols(file, kind, NULL, addr, first)
#define unwind_file__named(file, kind, name, first) unwind_file__symbols(file, kind, name, 0, first)

#endif /* __PERF_UNWIND_SYMBOLS_H */
