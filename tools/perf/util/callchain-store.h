/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_CALLCHAIN_STORE_H
#define __PERF_CALLCHAIN_STORE_H

#include <linux/types.h>

struct callchain_cursor;
struct callchain_root;
struct callchain_store;

struct callchain_store *callchain_store__new(void);
void callchain_store__delete(struct callchain_store *store);

int callchain_store__aim(struct callchain_store *store, struct callchain_root *root, u32 skip);
int callchain_store__add(struct callchain_store *store, struct callchain_cursor *cursor,
			 u64 period);

void callchain_root__take_stored(struct callchain_root *dst, struct callchain_root *src);
int callchain_root__grow(struct callchain_root *root, u64 min_hit);

#endif /* __PERF_CALLCHAIN_STORE_H */
