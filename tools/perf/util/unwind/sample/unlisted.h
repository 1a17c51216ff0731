/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_UNLISTED_H
#define __PERF_UNWIND_UNLISTED_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/compiler.h>
#include <linux/types.h>

struct dso_unlisted;
struct map;
struct symbol;

#ifdef HAVE_DWARF_UNWIND_SUPPORT
void unlisted_symbols__enable(bool enable);
void unlisted_symbols__only_real_names(void);
struct symbol *map__find_unlisted_symbol(struct map *map, u64 addr);
void dso_unlisted__delete(struct dso_unlisted *unlisted);
#else
static inline void unlisted_symbols__enable(bool enable __maybe_unused) {}
static inline void unlisted_symbols__only_real_names(void) {}
static inline void dso_unlisted__delete(struct dso_unlisted *unlisted __maybe_unused) {}

static inline struct symbol *map__find_unlisted_symbol(struct map *map __maybe_unused,
						       u64 addr __maybe_unused)
{
	return NULL;
}
#endif

#endif /* __PERF_UNWIND_UNLISTED_H */
