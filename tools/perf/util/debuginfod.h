/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_DEBUGINFOD_H
#define __PERF_DEBUGINFOD_H

#include <stdbool.h>
#include <linux/compiler.h>

struct dso;

#ifdef HAVE_DEBUGINFOD_SUPPORT
char *dso__debuginfod_fetch(struct dso *dso, bool debug_info);
#else
static inline char *dso__debuginfod_fetch(struct dso *dso __maybe_unused,
					  bool debug_info __maybe_unused)
{
	return NULL;
}
#endif

#endif /* __PERF_DEBUGINFOD_H */
