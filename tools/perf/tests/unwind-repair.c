// SPDX-License-Identifier: GPL-2.0
/* Checks of return addresses, and the repair of precise samples. */
#include "unwind-program.h"

static enum unwind_link link_of(struct program *p, u64 return_address, u64 callee)
{
	struct unwind_code from, to;

	load(p);
	find_code(&p->task, return_address - 1, &from);
	find_code(&p->task, callee, &to);
	return unwind_code__link(&from, &to);
}

static int check_links(struct program *p)
{
	u64 jump = function(p, BYTES("\xe9...."), BYTES("")), via_jump = caller_of(p, jump);
	u64 by_pointer = function(p, BYTES("\xff\xd0\xc3"), BYTES(""));

	aim(p, jump + 5, p->leaf);
	TEST_ASSERT_EQUAL("call", link_of(p, p->after_leaf, p->leaf + 2), UNWIND_LINK_YES);
	TEST_ASSERT_EQUAL("other call", link_of(p, p->after_middle, p->leaf), UNWIND_LINK_NO);
	TEST_ASSERT_EQUAL("no call", link_of(p, p->middle + 13, p->leaf), UNWIND_LINK_NO);
	TEST_ASSERT_EQUAL("tail call", link_of(p, via_jump + 9, p->leaf), UNWIND_LINK_YES);
	TEST_ASSERT_EQUAL("other tail call", link_of(p, via_jump + 9, p->middle), UNWIND_LINK_NO);
	TEST_ASSERT_EQUAL("pointer", link_of(p, by_pointer + 2, p->leaf), UNWIND_LINK_MAYBE);
	return TEST_OK;
}

/* Unwind a sample from an unfixed kernel. The stack is as of after the instruction. */
static unsigned int repair(struct program *p, u64 sampled, u64 interrupted, u32 late_ones)
{
	struct unwind_skid skid = { .near = 10, .far = late_ones };
	struct unwind_instants at = {
		.sampled = sampled, .interrupted = interrupted, .regs = UNWIND_REGS_RECORD,
		.exact = true,
	};
	struct unwind_cursor *c = load(p);

	c->arch->count_skid(&p->task, &at, &skid);
	at.short_skid = unwind_skid__is_short(&skid);
	at.long_skid = unwind_skid__is_long(&skid);
	return c->arch->repair(c, &at);
}

static int check_repair(struct program *p)
{
	const int mended = UNWIND_REPAIRED | UNWIND_AT_SAMPLE;

	set_stack(p, WORDS(0, p->after_leaf, 0, p->after_middle));
	TEST_ASSERT_EQUAL("push", (int)repair(p, p->leaf, 0, 0), mended);
	EXPECT(p, ROOT, p->leaf, p->after_leaf, p->after_middle);
	TEST_ASSERT_EQUAL("nop", (int)repair(p, p->leaf + 1, 0, 0), UNWIND_AT_SAMPLE);
	EXPECT(p, ROOT, p->leaf + 1, p->after_leaf, p->after_middle);

	set_stack(p, WORDS(p->after_leaf, 0, p->after_middle));
	TEST_ASSERT_EQUAL("call", (int)repair(p, p->middle + 4, 0, 0), mended);
	EXPECT(p, ROOT, p->middle + 4, p->after_middle);

	set_stack(p, WORDS(0, p->after_middle));
	TEST_ASSERT_EQUAL("return", (int)repair(p, p->leaf + 3, p->after_leaf, 0), mended);
	EXPECT(p, ROOT, p->leaf + 3, p->after_leaf, p->after_middle);

	/* This stack is of a later instant, and would give a chain that skips a frame. */
	repair(p, p->leaf + 1, 0, 0);
	EXPECT(p, STALE, p->leaf + 1);
	return TEST_OK;
}

static int check_lost_return(struct program *p)
{
	u64 other = caller_of(p, p->leaf);
	u64 by_pointer = function(p, BYTES("\xff\xd0\xf4"), BYTES("\x07\x10"));
	u64 outer = caller_of(p, other);

	set_stack(p, WORDS(0, p->after_middle));
	repair(p, p->leaf + 3, 0, 0);
	EXPECT(p, ROOT, p->leaf + 3, p->after_leaf, p->after_middle);

	/* Only one of the two callers has its address in a pointer, and then both. */
	set_stack(p, WORDS(0, by_pointer + 2));
	put32(p, DATA, other - BIAS);
	repair(p, p->leaf + 3, 0, 0);
	EXPECT(p, ROOT, p->leaf + 3, other + 9, by_pointer + 2);
	put32(p, DATA + 8, p->middle - BIAS);
	repair(p, p->leaf + 3, 0, 0);
	EXPECT(p, STALE, p->leaf + 3);

	/* After a long skid, the return address may be that of a later call. */
	aim(p, p->after_middle, outer);
	set_stack(p, WORDS(0, other + 9, 0, outer + 9, 0, p->after_middle));
	repair(p, p->leaf + 1, p->start, /*late_ones=*/0);
	EXPECT(p, ROOT, p->leaf + 1, other + 9, outer + 9, p->after_middle);
	repair(p, p->leaf + 1, p->start, /*late_ones=*/100);
	EXPECT(p, STALE, p->leaf + 1);
	return TEST_OK;
}

static int check_guess(struct program *p)
{
	u64 bare = function(p, BYTES("\xeb\xfe"), NO_CFI), caller = caller_of(p, bare);

	/* The address follows no call, and then a call of something else. */
	for (int i = 0; i < 2; i++) {
		set_stack(p, WORDS(0, i ? p->after_leaf : caller + 13, 0, p->after_middle));
		load(p)->regs[X86_DWARF_BP] = unwind_known(STACK);
		unwind_cursor__walk(&p->c, bare);
		EXPECT(p, NO_CFI, bare);
	}
	return TEST_OK;
}

DEFINE_CASE(links)
DEFINE_CASE(repair)
DEFINE_CASE(lost_return)
DEFINE_CASE(guess)

static struct test_case unwind_repair_tests[] = {
	TEST_CASE("Where a call can lead", links),
	TEST_CASE("Undo the sampled instruction", repair),
	TEST_CASE("Find a lost return address", lost_return),
	TEST_CASE("Refuse a guess that the call contradicts", guess),
	{ .name = NULL, }
};

struct test_suite suite__unwind_repair = {
	.desc = "Unwinder core: calls and repair",
	.test_cases = unwind_repair_tests,
};
