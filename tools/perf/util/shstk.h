/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_SHSTK_H
#define __PERF_SHSTK_H

#include <stdbool.h>

struct evlist;
struct target;

bool shstk__is_available(void);
int shstk__prepare(struct evlist *evlist, const struct target *target, const char *workload);

#endif /* __PERF_SHSTK_H */
