/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_CALLS_H
#define __PERF_UNWIND_CALLS_H

#include "unwind/walk/walk.h"

/* link.c */
enum unwind_link unwind_x86__link(const struct unwind_code *caller,
				  const struct unwind_code *callee);
enum unwind_link unwind_x86__link_export(const char *name, const struct unwind_code *callee);
u64 unwind_x86__stub_slot(const struct unwind_file *file, u64 addr);

/* callers.c */
#define X86_MAX_CALLERS	256

/* The calls that can lead to a function, as the frames that they would be. */
struct x86_callers {
	struct unwind_frame	sites[X86_MAX_CALLERS];
	int			nr;
	bool			too_many;	/* the direct ones did not fit, and are left out */
};

void unwind_x86__callers(const struct unwind_frame *callee, const struct unwind_frame *hints,
			 int nr_hints, struct x86_callers *callers);
bool unwind_x86__escapes(const struct unwind_code *code);
bool unwind_x86__is_called(struct unwind_file *file, u64 addr);
bool unwind_x86__choose(struct unwind_frame *choice, const struct unwind_frame *site);
void unwind_x86__delete_index(struct unwind_file *file);

#endif /* __PERF_UNWIND_CALLS_H */
