/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_WITNESS_H
#define __PERF_UNWIND_WITNESS_H

#include <linux/types.h>

struct task_file;

void unwind_witness__add(struct task_file *file);
u64 unwind_witness__since(struct task_file *file, u64 ino, u64 time);

#endif /* __PERF_UNWIND_WITNESS_H */
