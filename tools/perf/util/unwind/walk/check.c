// SPDX-License-Identifier: GPL-2.0
/* Check the frames of a chain against the calls before their return addresses. */
#include <linux/compiler.h>
#include <linux/kernel.h>

#include "unwind/walk/walk.h"

/* An interpreter pushes where to go on and jumps. The code there takes SP from its frame. */
static bool resumes_interpreter(const struct unwind_code *code)
{
	const struct unwind_rule *rule;

	rule = unwind_code__rule(code, /*is_call=*/true, UNWIND_FROM_SCAN);
	return rule && rule->cfa.deref && rule->cfa.base == code->file->arch->fp;
}

/* Can @code be the last byte of a call? In doubt, it can. */
bool unwind_code__follows_call(const struct unwind_code *code)
{
	struct unwind_file *file = code->file;
	unsigned long follows = true;

	if (file && file->memory)
		return file->arch->follows_call(file, code->addr + 1) || resumes_interpreter(code);

	if (file && file->arch &&
	    !unwind_memo__find(&file->facts, code->addr, UNWIND_FACT_FOLLOWS_CALL, &follows)) {
		follows = file->arch->follows_call(file, code->addr + 1);
		unwind_memo__add(&file->facts, code->addr, UNWIND_FACT_FOLLOWS_CALL, follows);
	}
	return follows;
}

bool unwind_frame__is_trampoline(const struct unwind_frame *frame)
{
	const struct unwind_file *file = frame->code.file;

	return file && file->arch && !file->memory &&
	       file->arch->is_trampoline(file, frame->code.addr);
}

/* Has neither a call nor a signal led to frame @i? */
bool unwind_chain__is_stray(const struct unwind_chain *chain, int i)
{
	const struct unwind_frame *frame = &chain->frames[i];

	return i && !unwind_code__follows_call(&frame->code) &&
	       !unwind_frame__is_trampoline(frame) && !unwind_frame__is_trampoline(frame - 1);
}

/*
 * A stray address was planted, as by makecontext(), or is wrong. The registers are
 * left over from some other frame, so do not guess by them.
 */
bool unwind_step__stray(struct unwind_cursor *c, struct unwind_value *pc)
{
	*pc = unwind_lost(UNWIND_END_NO_CFI);
	return !c->interrupted && !unwind_chain__last(c->chain)->is_guessed &&
	       unwind_chain__is_stray(c->chain, c->chain->nr - 1);
}

static noinline u64 search_function(struct unwind_file *file, u64 addr)
{
	u64 start, end;

	if (unwind_file__in_plt(file, addr) || !unwind_file__function(file, addr, &start, &end))
		start = addr;
	unwind_memo__add(&file->facts, addr, UNWIND_FACT_FUNCTION, addr - start);
	return start;
}

/* Samples are all over a function, and one search from its start answers for all of them. */
u64 unwind_code__function(const struct unwind_code *code)
{
	unsigned long offset;

	if (unwind_memo__find(&code->file->facts, code->addr, UNWIND_FACT_FUNCTION, &offset))
		return code->addr - offset;
	return search_function(code->file, code->addr);
}

/* Can the call whose last byte is at @caller have led to @callee? */
enum unwind_link unwind_code__link(const struct unwind_code *caller,
				   const struct unwind_code *callee)
{
	struct unwind_file *file = caller->file;
	struct unwind_code entry = *callee;
	unsigned long link;
	u64 key = 0;

	/* A JIT's file holds one function, whose calls lead out of it. A probe can hide any. */
	if (!file || !file->arch || !file->arch->link || caller->generated || callee->is_probe)
		return unwind_code__follows_call(caller) ? UNWIND_LINK_MAYBE : UNWIND_LINK_NO;

	if (entry.file && entry.file->memory)
		entry.file = NULL;
	if (entry.file) {
		entry.addr = unwind_code__function(&entry);
		key = (u64)entry.file->id << 32 | (u32)entry.addr;
	}
	if (!unwind_memo__find(&file->links, caller->addr, key, &link)) {
		link = file->arch->link(caller, &entry);
		unwind_memo__add(&file->links, caller->addr, key, link);
	}
	return link;
}

/* Check frame @i against the one that it has called. */
enum unwind_link unwind_chain__link(const struct unwind_chain *chain, int i)
{
	const struct unwind_frame *frame = &chain->frames[i];
	enum unwind_link link = UNWIND_LINK_MAYBE;

	if (frame->is_call)
		link = unwind_code__link(&frame->code, &frame[-1].code);

	return !link && unwind_frame__is_trampoline(frame) ? UNWIND_LINK_MAYBE : link;
}

/* Keep the first @nr frames. */
void unwind_chain__cut(struct unwind_chain *chain, int nr, enum unwind_end end)
{
	chain->nr_guessed = max(0, chain->nr_guessed - (chain->nr - nr));
	chain->nr = nr;
	chain->end = end;
}

/* If stale registers have led the chain astray, cut it behind the last call that is certain. */
bool unwind_chain__check(struct unwind_chain *chain)
{
	int sure = 1, i;

	for (i = 1; i < chain->nr; i++) {
		enum unwind_link link = unwind_chain__link(chain, i);

		if (!link)
			break;
		if (link == UNWIND_LINK_YES)
			sure = i + 1;
	}

	if (i >= chain->nr && chain->end != UNWIND_END_BAD_ADDRESS &&
	    chain->end != UNWIND_END_BAD_CALL)
		return true;
	if (chain->nr)
		unwind_chain__cut(chain, sure, UNWIND_END_STALE);
	return false;
}

/*
 * Another build of a file has other frames, so that a step by its CFI lands on a word that
 * is not the return address. Where that may be so, have the calls confirm each step.
 */
void unwind_chain__check_doubted(struct unwind_chain *chain)
{
	/* The last frame of a chain that goes no further can be a coroutine's planted one. */
	int nr = chain->nr - (chain->end != UNWIND_END_ROOT);

	for (int i = 1; i < nr; i++) {
		const struct unwind_code *callee = &chain->frames[i - 1].code;

		/* Go's runtime makes up calls. */
		if (callee->is_doubted && !chain->frames[i].is_linked && callee->file &&
		    !callee->file->go && !unwind_chain__link(chain, i)) {
			unwind_chain__cut(chain, i, UNWIND_END_UNKNOWN);
			return;
		}
	}
}
