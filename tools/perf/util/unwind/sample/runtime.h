/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_RUNTIME_H
#define __PERF_UNWIND_RUNTIME_H

#include <stdbool.h>
#include <linux/types.h>

struct map;
struct thread;

u8 map__runtime_signs(struct map *map);
unsigned int thread__runtimes(struct thread *thread);
bool thread__has_runtime(struct thread *thread);

#endif /* __PERF_UNWIND_RUNTIME_H */
