/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_RUNTIME_H
#define __PERF_UNWIND_RUNTIME_H

#include <stdbool.h>

struct thread;

/* The makers of code at run time whose habits matter. */
enum unwind_runtime {
	UNWIND_RUNTIME_HOTSPOT	= 1,
	UNWIND_RUNTIME_V8	= 2,
	UNWIND_RUNTIME_PYTHON	= 4,
};

unsigned int thread__runtimes(struct thread *thread);
bool thread__has_runtime(struct thread *thread);

#endif /* __PERF_UNWIND_RUNTIME_H */
