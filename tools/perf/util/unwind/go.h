/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_GO_H
#define __PERF_UNWIND_GO_H

#include "core.h"

struct unwind_go;

struct unwind_go *unwind_go__new(const struct unwind_file *file);
bool unwind_go__covers(const struct unwind_go *go, u64 addr);
int unwind_go__frame_size(const struct unwind_go *go, u64 addr);
bool unwind_go__is_root(const struct unwind_frame *frame);

unwind_step_t unwind_step__go;

#endif /* __PERF_UNWIND_GO_H */
