// SPDX-License-Identifier: GPL-2.0
/* Step out of code that is not at hand, by the stack and by what is known of its runtime. */
#include "unwind/x86/x86.h"

/* Does the last frame run the code of @runtime? V8 has some of that in its file. */
static bool is_made_by(const struct unwind_cursor *c, enum unwind_runtime runtime)
{
	const struct unwind_code *code = unwind_cursor__code(c);

	if (code->generated)
		return c->task->runtimes(c->task) & runtime;
	return code->file && unwind_file__runtimes(code->file) & runtime & UNWIND_RUNTIME_V8;
}

/*
 * V8 pushes each word of a frame for JavaScript. Others, such as WebAssembly's, have a small
 * number in place of the context, and can have old return addresses in their unused slots.
 */
static bool has_tidy_frames(const struct unwind_cursor *c)
{
	return is_made_by(c, UNWIND_RUNTIME_V8) &&
	       unwind_cursor__peek(c, X86_DWARF_BP, -1).val > UINT16_MAX;
}

/* If the function has no frame, this many words are on top of its return address. */
static int frameless_depth(const struct unwind_cursor *c)
{
	struct unwind_value top = unwind_cursor__peek(c, X86_DWARF_SP, 0);

	return top.known && c->regs[X86_DWARF_BP].known && top.val == c->regs[X86_DWARF_BP].val;
}

static bool may_be_frameless(const struct unwind_cursor *c)
{
	return c->interrupted &&
	       unwind_cursor__accepts(c, unwind_cursor__peek(c, X86_DWARF_SP, frameless_depth(c)));
}

/*
 * In a prologue, an epilogue or a stub, the frame pointer is the caller's, and a
 * step by it would skip the caller. The return address is then on top of the stack,
 * or below the frame pointer that has just been pushed.
 */
bool unwind_step__x86_frameless(struct unwind_cursor *c, struct unwind_value *pc)
{
	int depth = frameless_depth(c);

	if (!may_be_frameless(c))
		return false;

	/* The unused slots of a frame can hold an old record. An old return address is aligned. */
	if (is_made_by(c, UNWIND_RUNTIME_V8) ? !has_tidy_frames(c) :
	    depth ? unwind_cursor__has_record(c) : !unwind_x86__is_as_at_entry(c))
		return false;

	c->guessed = !is_made_by(c, UNWIND_RUNTIME_V8 | UNWIND_RUNTIME_HOTSPOT);
	*pc = unwind_cursor__pop(c, depth);
	return true;
}

/*
 * A small Java method that calls no other starts with
 *
 *	sub $24, %rsp; mov %rbp, 16(%rsp); mov %rsp, %rbp; add $16, %rbp
 *
 * Until the last of these, its return address is not behind the frame pointer.
 */
static bool may_be_in_small_prologue(const struct unwind_cursor *c)
{
	return c->interrupted &&
	       c->regs[X86_DWARF_BP].val != c->regs[X86_DWARF_SP].val + 2 * X86_WORD &&
	       unwind_cursor__accepts(c, unwind_cursor__peek(c, X86_DWARF_SP, 3));
}

/*
 * A virtual thread runs on top of a ContinuationEntry, and may have left frames in the heap.
 * That has no parent, then two objects, and flags that are 1. Up to three more words follow.
 */
static bool may_enter_continuation(const struct unwind_cursor *c)
{
	for (int at = -7; at <= -6 && !c->interrupted; at++) {
		struct unwind_value parent = unwind_cursor__peek(c, X86_DWARF_BP, at);
		u64 object = unwind_cursor__peek(c, X86_DWARF_BP, at + 1).val;

		if (c->regs[X86_DWARF_BP].val + at * X86_WORD >= c->regs[X86_DWARF_SP].val &&
		    parent.known && !parent.val && object > UINT16_MAX && !(object % X86_WORD) &&
		    (u32)unwind_cursor__peek(c, X86_DWARF_BP, at + 3).val == 1)
			return true;
	}
	return false;
}

/*
 * Each of HotSpot's frames saves %rbp next to its return address, whether or not it sets
 * the register. So if a step by it skips frames, there is such a pair below the record.
 */
static bool hotspot_may_skip(const struct unwind_cursor *c)
{
	u64 sp = c->regs[X86_DWARF_SP].val, fp = c->regs[X86_DWARF_BP].val;

	for (u64 i = 0; sp + i * X86_WORD < fp; i++) {
		struct unwind_value saved = unwind_cursor__peek(c, X86_DWARF_SP, i), behind;

		if (!saved.known)
			return true;
		if (saved.val != fp)
			continue;

		/* A method that is compiled while it runs leaves a copy of its first record. */
		behind = unwind_cursor__peek(c, X86_DWARF_SP, i + 1);
		if (behind.val != c->pc && unwind_cursor__accepts(c, behind))
			return true;
	}
	return may_be_in_small_prologue(c) || may_enter_continuation(c);
}

/* Step by the frame pointer. Where the stack does not prove that, the runtime may. */
bool unwind_step__x86_frame_pointer(struct unwind_cursor *c, struct unwind_value *pc)
{
	bool is_hotspot = is_made_by(c, UNWIND_RUNTIME_HOTSPOT);
	struct unwind_value fp = c->regs[X86_DWARF_BP];

	if (is_hotspot && fp.known && fp.val == c->regs[X86_DWARF_SP].val &&
	    may_be_in_small_prologue(c)) {
		c->guessed = unwind_cursor__accepts(c, unwind_cursor__peek(c, X86_DWARF_BP, 1));
		if (!c->guessed) {
			c->regs[X86_DWARF_BP] = unwind_cursor__peek(c, X86_DWARF_SP, 2);
			*pc = unwind_cursor__pop(c, 3);
			return true;
		}
	}

	if (!unwind_cursor__has_record(c))
		return false;

	if (is_hotspot)
		c->guessed = hotspot_may_skip(c);
	else if (is_made_by(c, UNWIND_RUNTIME_V8))
		c->guessed = may_be_frameless(c);
	else
		c->guessed = unwind_cursor__may_skip(c);
	*pc = unwind_cursor__leave(c);
	return true;
}
