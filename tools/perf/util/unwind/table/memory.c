// SPDX-License-Identifier: GPL-2.0
/*
 * Generated code is rewritten and freed. So a page is read again after each sample that
 * needs it, and a rule lasts only while the pages that it was made from stay the same.
 */
#include "unwind/table/memory.h"

#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/time64.h>

#include "unwind/table/arch.h"

#define MEMORY_PAGE	4096
/* Beyond this, all is forgotten. */
#define MAX_SIZE	(32 << 20)
/* If a page has gone since the sample, a copy that is at most so much older stands in. */
#define MAX_AGE		(250 * NSEC_PER_MSEC)
/* Code that has been replaced may have been back for a moment, for so long. */
#define RIVAL_TIME	NSEC_PER_SEC

struct memory_page {
	u64	addr;
	u64	tried_at, read_at;
	u64	change;		/* the number of its last one */
	u64	busy_until;	/* so long, a sample may have run a version that was missed */
	size_t	size;
	u8	bytes[MEMORY_PAGE];
};

struct memory_rule {
	struct memory_rule		*next;
	const struct unwind_rule	*rule, *rival;
	u64				rival_until;
	u64				changes;	/* their number when it was made */
	bool				is_made;
	size_t				nr_pages;
	struct memory_page		**pages;
};

void unwind_memory__exit(struct unwind_memory *memory)
{
	while (memory->rules) {
		struct memory_rule *entry = memory->rules;

		memory->rules = entry->next;
		free(entry->pages);
		free(entry);
	}
	unwind_memo__exit(&memory->pages, /*free_values=*/true);
	if (memory->file.memory)
		unwind_file__forget(&memory->file);
	*memory = (struct unwind_memory){ .read = memory->read };
}

/* Call this for each sample, in order. It was not taken after @sampled_at, in ns. */
void unwind_memory__begin(struct unwind_memory *memory, const struct unwind_arch *arch,
			  u64 sampled_at, u64 now)
{
	if (memory->size > MAX_SIZE || memory->file.arch != arch) {
		unwind_memory__exit(memory);
		memory->file = (struct unwind_file){
			.e_machine = arch->e_machine, .arch = arch, .memory = memory,
		};
		unwind_file__setup(&memory->file);
	}
	memory->sampled_at = sampled_at;
	memory->now = max(now, sampled_at);
}

static void refresh(struct unwind_memory *memory, struct memory_page *page)
{
	u8 bytes[MEMORY_PAGE];
	size_t size;

	if (page->tried_at && page->tried_at >= memory->sampled_at)
		return;

	page->tried_at = memory->now;
	size = memory->read(memory, page->addr, bytes, sizeof(bytes), page->size);
	if (!size && memory->sampled_at - page->read_at < MAX_AGE)
		return;

	page->read_at = memory->now;
	if (size != page->size || memcmp(bytes, page->bytes, size)) {
		memcpy(page->bytes, bytes, size);
		page->size = size;
		page->change = ++memory->changes;
	}
}

static bool depend_on(struct memory_rule *entry, struct memory_page *page)
{
	struct memory_page **more;

	for (size_t i = entry->nr_pages; i--;) {
		if (entry->pages[i] == page)
			return true;
	}

	more = reallocarray(entry->pages, entry->nr_pages + 1, sizeof(*more));
	if (more) {
		more[entry->nr_pages++] = page;
		entry->pages = more;
	}
	return more;
}

static struct memory_page *find_page(struct unwind_memory *memory, u64 addr)
{
	struct memory_page *page = memory->last_page;
	unsigned long known;

	addr -= addr % MEMORY_PAGE;
	if (!page || page->addr != addr) {
		if (unwind_memo__find(&memory->pages, addr, 0, &known)) {
			page = (void *)known;
		} else {
			page = &(struct memory_page){ .addr = addr };
			page = (void *)unwind_memo__add_copy(&memory->pages, addr, 0, page,
							     sizeof(*page));
			memory->size += sizeof(*page);
		}
		memory->last_page = page;
	}

	if (!page || (memory->making && !depend_on(memory->making, page)))
		return NULL;
	refresh(memory, page);
	return page;
}

/* Return the bytes at @addr, and lower @size to how many there are. They last for one call. */
const u8 *unwind_memory__bytes(struct unwind_memory *memory, u64 addr, u64 *size)
{
	const struct memory_page *page = find_page(memory, addr), *next = NULL;
	u64 offset = addr % MEMORY_PAGE, here;

	if (!page || offset >= page->size)
		return NULL;

	here = min_t(u64, *size, page->size - offset);
	if (here < *size && *size <= UNWIND_MEMORY_SPAN && page->size == MEMORY_PAGE)
		next = find_page(memory, addr + here);
	if (!next || next->size < *size - here) {
		*size = here;
		return page->bytes + offset;
	}

	memcpy(memory->span, page->bytes + offset, here);
	memcpy(memory->span + here, next->bytes, *size - here);
	return memory->span;
}

static struct memory_rule *find_entry(struct unwind_memory *memory, u64 addr, u64 key)
{
	struct memory_rule *entry;
	unsigned long known;

	if (unwind_memo__find(&memory->file.rules, addr, key, &known))
		return (void *)known;

	entry = calloc(1, sizeof(*entry));
	if (entry) {
		entry->next = memory->rules;
		memory->rules = entry;
		memory->size += 2 * sizeof(*entry);
		unwind_memo__add(&memory->file.rules, addr, key, (unsigned long)entry);
	}
	return entry;
}

static bool is_valid(struct unwind_memory *memory, const struct memory_rule *entry)
{
	for (size_t i = 0; i < entry->nr_pages; i++) {
		refresh(memory, entry->pages[i]);
		if (entry->pages[i]->change > entry->changes)
			return false;
	}
	return entry->is_made;
}

/* Like unwind_code__rule(). If the code has just changed, @rival is the rule from before. */
const struct unwind_rule *unwind_memory__rule(const struct unwind_code *code, bool is_call,
					      unsigned int from, const struct unwind_rule **rival)
{
	struct unwind_memory *memory = code->file->memory;
	struct memory_page *page = find_page(memory, code->addr);
	struct memory_rule *entry;

	*rival = NULL;
	from &= UNWIND_FROM_CODE;
	entry = from ? find_entry(memory, code->addr, from << 1 | is_call) : NULL;
	if (!entry)
		return NULL;

	if (!is_valid(memory, entry)) {
		const struct unwind_rule *old = entry->rule;

		entry->nr_pages = 0;
		memory->making = entry;
		entry->rule = unwind_code__make_rule(code, is_call, from);
		memory->making = NULL;
		entry->changes = memory->changes;
		entry->is_made = true;

		if (old && old != entry->rule) {
			if (page && entry->rule && memory->now < entry->rival_until)
				page->busy_until = memory->now + RIVAL_TIME;
			entry->rival = old;
			entry->rival_until = memory->now + RIVAL_TIME;
		}
	}

	if (page && memory->sampled_at < page->busy_until)
		return NULL;
	if (memory->sampled_at < entry->rival_until)
		*rival = entry->rival;
	return entry->rule;
}
