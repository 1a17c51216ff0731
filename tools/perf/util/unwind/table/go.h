/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_GO_H
#define __PERF_UNWIND_GO_H

#include "unwind/table/rule.h"

struct unwind_go *unwind_go__new(const struct unwind_file *file);
bool unwind_go__covers(const struct unwind_go *go, u64 addr);

unwind_source_t unwind_source__go;

#endif /* __PERF_UNWIND_GO_H */
