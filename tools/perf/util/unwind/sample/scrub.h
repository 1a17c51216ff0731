/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_SCRUB_H
#define __PERF_UNWIND_SCRUB_H

#include <stddef.h>
#include <linux/types.h>

struct unwind_sample;

size_t unwind_sample__scrub_regs(const struct unwind_sample *us, u64 *out);
size_t unwind_sample__scrub_dump(const struct unwind_sample *us, u64 *out);
size_t unwind_sample__scrub_fp_chain(const struct unwind_sample *us);

#endif /* __PERF_UNWIND_SCRUB_H */
