/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_DEBUGINFOD_H
#define __PERF_DEBUGINFOD_H

#include <stdbool.h>
#include <stddef.h>

struct dso;
struct option;

/* What the servers in DEBUGINFOD_URLS are asked for. Each question tells them a build-id. */
enum debuginfod_use {
	DEBUGINFOD_FOR_MISSING,
	DEBUGINFOD_FOR_SYMBOLS,
	DEBUGINFOD_FOR_NOTHING,
};

extern enum debuginfod_use debuginfod_use;

int debuginfod__option(const struct option *opt, const char *arg, int unset);

#define OPT_DEBUGINFOD()						\
	OPT_CALLBACK_NOOPT(0, "debuginfod", NULL, NULL,			\
			   "Also ask debuginfod for symbols and debug information",	\
			   debuginfod__option)

char *debuginfod__mute(void);
void debuginfod__unmute(char *urls);
char *debuginfod__fetch(const char *name, const void *id, size_t size, bool debug_info);
char *dso__debuginfod_fetch(struct dso *dso, bool debug_info);

#endif /* __PERF_DEBUGINFOD_H */
