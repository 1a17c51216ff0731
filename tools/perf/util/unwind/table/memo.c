// SPDX-License-Identifier: GPL-2.0
#include "unwind/table/memo.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Adding is rare and brief, so all memos share a lock. */
static pthread_mutex_t add_lock = PTHREAD_MUTEX_INITIALIZER;

static unsigned long insert(struct memo_table *table, u64 a, u64 b, unsigned long val)
{
	unsigned long filled;
	struct memo_slot *slot = memo_table__probe(table, a, b, &filled);

	if (filled)
		return filled - 1;

	slot->a = a;
	slot->b = b;
	__atomic_store_n(&slot->filled, val + 1, __ATOMIC_RELEASE);
	table->nr++;
	return val;
}

static bool grow(struct unwind_memo *memo)
{
	struct memo_table *old = memo->table, *table;
	unsigned int bits = old ? old->bits + 1 : 4;

	table = calloc(1, sizeof(*table) + (sizeof(*table->slots) << bits));
	if (!table)
		return false;

	table->older = old;
	table->bits = bits;
	for (size_t i = 0; old && i < 1UL << old->bits; i++) {
		if (old->slots[i].filled)
			insert(table, old->slots[i].a, old->slots[i].b, old->slots[i].filled - 1);
	}
	__atomic_store_n(&memo->table, table, __ATOMIC_RELEASE);
	return true;
}

/* Return the key's value, which another thread may have added first, or 0 without memory. */
unsigned long unwind_memo__add(struct unwind_memo *memo, u64 a, u64 b, unsigned long val)
{
	bool has_room;

	pthread_mutex_lock(&add_lock);
	has_room = memo->table && memo->table->nr < 3UL << (memo->table->bits - 2);
	val = has_room || grow(memo) ? insert(memo->table, a, b, val) : 0;
	pthread_mutex_unlock(&add_lock);
	return val;
}

/* The same for a value that is a copy of @size bytes, which the memo then owns. */
const void *unwind_memo__add_copy(struct unwind_memo *memo, u64 a, u64 b, const void *data,
				  size_t size)
{
	void *copy = malloc(size);
	unsigned long kept;

	if (!copy)
		return NULL;

	memcpy(copy, data, size);
	kept = unwind_memo__add(memo, a, b, (unsigned long)copy);
	if ((void *)kept != copy)
		free(copy);
	return (const void *)kept;
}

void unwind_memo__exit(struct unwind_memo *memo, bool free_values)
{
	struct memo_table *table = memo->table, *older;

	for (size_t i = 0; free_values && table && i < 1UL << table->bits; i++) {
		if (table->slots[i].filled)
			free((void *)(table->slots[i].filled - 1));
	}
	for (; table; table = older) {
		older = table->older;
		free(table);
	}
}
