/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_MEMO_H
#define __PERF_UNWIND_MEMO_H

#include <stdbool.h>
#include <linux/hash.h>
#include <linux/types.h>

struct memo_table {
	/* The table that this one has replaced. Other threads may still be reading it. */
	struct memo_table	*older;
	unsigned int		bits;
	size_t			nr;
	struct memo_slot {
		u64		a, b;
		/* One more than the value, or 0 if the slot is empty. It is written last. */
		unsigned long	filled;
	} slots[];
};

/*
 * A hash table of answers that never change, with a key of two words. Any number of
 * threads may use it. It starts as zeroes and only grows, so finding an answer takes no lock.
 */
struct unwind_memo {
	struct memo_table	*table;
};

void unwind_memo__exit(struct unwind_memo *memo, bool free_values);
unsigned long unwind_memo__add(struct unwind_memo *memo, u64 a, u64 b, unsigned long val);
const void *unwind_memo__add_copy(struct unwind_memo *memo, u64 a, u64 b, const void *data,
				  size_t size);

static inline size_t memo_table__start(const struct memo_table *table, u64 a, u64 b)
{
	return (a + b * GOLDEN_RATIO_64) * GOLDEN_RATIO_64 >> (64 - table->bits);
}

/* Find the slot that has the key, or else the empty one where it belongs. */
static inline struct memo_slot *memo_table__probe(struct memo_table *table, u64 a, u64 b,
						  unsigned long *filled)
{
	for (size_t i = memo_table__start(table, a, b);; i++) {
		struct memo_slot *slot = &table->slots[i & ((1UL << table->bits) - 1)];

		*filled = __atomic_load_n(&slot->filled, __ATOMIC_ACQUIRE);
		if (!*filled || (slot->a == a && slot->b == b))
			return slot;
	}
}

static inline bool unwind_memo__find(const struct unwind_memo *memo, u64 a, u64 b,
				     unsigned long *val)
{
	struct memo_table *table = __atomic_load_n(&memo->table, __ATOMIC_ACQUIRE);
	unsigned long filled = 0;

	if (table)
		memo_table__probe(table, a, b, &filled);
	*val = filled - 1;
	return filled;
}

/* The key will be asked for soon. A large program's tables do not stay in the CPU's cache. */
static inline void unwind_memo__prefetch(const struct unwind_memo *memo, u64 a, u64 b)
{
	struct memo_table *table = __atomic_load_n(&memo->table, __ATOMIC_ACQUIRE);

	if (table)
		__builtin_prefetch(&table->slots[memo_table__start(table, a, b)]);
}

#endif /* __PERF_UNWIND_MEMO_H */
