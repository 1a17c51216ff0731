/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_HEAP_H
#define __PERF_HEAP_H

#include <stdbool.h>

void heap__use_huge_pages(void);
bool heap__must_free_at_exit(void);

#endif /* __PERF_HEAP_H */
