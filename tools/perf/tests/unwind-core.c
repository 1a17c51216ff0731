// SPDX-License-Identifier: GPL-2.0
/* Steps by CFI and by well-known code. */
#include <dwarf.h>

#include "unwind-program.h"

static int check_cfi(struct program *p)
{
	set_stack(p, WORDS(0x1234, p->after_leaf, 0, p->after_middle));
	unwind_cursor__walk(load(p), p->leaf + 1);
	EXPECT(p, ROOT, p->leaf + 1, p->after_leaf, p->after_middle);
	TEST_ASSERT_VAL("%rbx is restored", p->c.regs[3].known && p->c.regs[3].val == 0x1234);
	TEST_ASSERT_EQUAL("guesses", p->chain.nr_guessed, 0);
	return TEST_OK;
}

static int check_ends(struct program *p)
{
	/* The CFA is %r12 + 8. */
	u64 by_r12 = function(p, BYTES("\x90"), BYTES("\x0c\x0c\x08"));
	u64 bare = function(p, BYTES("\xeb\xfe"), NO_CFI);

	set_stack(p, WORDS(p->after_leaf, 0, 0x1234));
	unwind_cursor__walk(load(p), p->leaf);
	EXPECT(p, BAD_ADDRESS, p->leaf, p->after_leaf);

	load(p)->chain->max = 1;
	unwind_cursor__walk(&p->c, p->leaf);
	EXPECT(p, MAX_STACK, p->leaf);

	load(p)->regs[X86_DWARF_SP].val += sizeof(p->stack);
	unwind_cursor__walk(&p->c, p->leaf);
	EXPECT(p, ABOVE_DUMP, p->leaf);
	TEST_ASSERT_VAL("the address", p->chain.missed == STACK + sizeof(p->stack));

	load(p)->regs[12] = unwind_known(STACK - 8);
	unwind_cursor__walk(&p->c, by_r12);
	EXPECT(p, BELOW_DUMP, by_r12);

	unwind_cursor__walk(load(p), by_r12);
	EXPECT(p, NO_REGISTER, by_r12);
	unwind_cursor__walk(load(p), bare);
	EXPECT(p, NO_CFI, bare);
	unwind_cursor__walk(load(p), GENERATED);
	EXPECT(p, NO_FILE, GENERATED);
	return TEST_OK;
}

static int check_frame_pointer(struct program *p)
{
	u64 bare = function(p, BYTES("\xeb\xfe"), NO_CFI), caller = caller_of(p, bare);

	aim(p, p->after_middle, caller);
	set_stack(p, WORDS(0, 0, 0, caller + 9, 0, p->after_middle));
	load(p)->regs[X86_DWARF_BP] = unwind_known(STACK + 16);
	unwind_cursor__walk(&p->c, bare);
	EXPECT(p, ROOT, bare, caller + 9, p->after_middle);
	TEST_ASSERT_EQUAL("guesses", p->chain.nr_guessed, 0);

	/* This may be the real return address, and the record that of a function further out. */
	p->stack[1] = caller + 9;
	load(p)->regs[X86_DWARF_BP] = unwind_known(STACK + 16);
	unwind_cursor__walk(&p->c, bare);
	EXPECT(p, ROOT, bare, caller + 9, p->after_middle);
	TEST_ASSERT_EQUAL("guesses", p->chain.nr_guessed, 2);

	/* The stack grows one way. */
	load(p)->regs[X86_DWARF_BP] = unwind_known(STACK + 16);
	p->c.regs[X86_DWARF_SP] = unwind_known(STACK + 32);
	unwind_cursor__walk(&p->c, bare);
	EXPECT(p, NO_CFI, bare);
	return TEST_OK;
}

static int check_signal(struct program *p)
{
	/* The CFA is %rsp + 16. The interrupted IP is at the start of its function. */
	u64 trampoline = __function(p, /*signal=*/true, BYTES("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"),
				    BYTES("\x0e\x10"));

	set_stack(p, WORDS(trampoline, 0, p->middle, p->after_middle));
	unwind_cursor__walk(load(p), p->leaf);
	EXPECT(p, ROOT, p->leaf, trampoline, p->middle, p->after_middle);
	TEST_ASSERT_VAL("no call", !p->frames[1].is_call && !p->frames[2].is_call);

	set_stack(p, WORDS(0, p->middle, p->after_middle));
	unwind_cursor__walk(load(p), trampoline + 9);
	EXPECT(p, ROOT, trampoline + 9, p->middle, p->after_middle);
	return TEST_OK;
}

static int check_stub(struct program *p)
{
	/* push GOT+8; jmp *GOT+16; nop. Then jmp *slot; push $0; jmp to the first. */
	static const char plt[] = "\xff\x35....\xff\x25....\x0f\x1f\x40\0"
				  "\xff\x25....\x68\0\0\0\0\xe9\xe0\xff\xff\xff";
	static const struct { int offset, depth; } stops[] = {
		{ 16, 0 }, { 22, 0 }, { 27, 1 }, { 0, 1 }, { 6, 2 },
	};

	memcpy(p->image + PLT, plt, sizeof(plt));
	for (size_t i = 0; i < ARRAY_SIZE(stops); i++) {
		set_stack(p, WORDS(0));
		p->stack[stops[i].depth] = p->after_middle;
		unwind_cursor__walk(load(p), BIAS + PLT + stops[i].offset);
		EXPECT(p, ROOT, BIAS + PLT + stops[i].offset, p->after_middle);
	}
	return TEST_OK;
}

static int check_expressions(struct program *p)
{
	static const struct {
		u8	ops[12];
		bool	known;
		s64	val;
	} cases[] = {
		{ { DW_OP_lit7, DW_OP_lit2, DW_OP_minus }, true, 5 },
		{ { DW_OP_lit7, DW_OP_neg, DW_OP_lit2, DW_OP_div }, true, -3 },
		{ { DW_OP_lit8, DW_OP_neg, DW_OP_lit1, DW_OP_shra }, true, -4 },
		{ { DW_OP_lit1, DW_OP_const1u, 200, DW_OP_shl }, true, 0 },
		{ { DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot, DW_OP_minus }, true, -1 },
		{ { DW_OP_lit1, DW_OP_lit2, DW_OP_over }, true, 1 },
		{ { DW_OP_lit1, DW_OP_neg, DW_OP_lit0, DW_OP_lt }, true, 1 },
		{ { DW_OP_lit4, DW_OP_lit1, DW_OP_bra, 1, 0, DW_OP_lit9 }, true, 4 },
		{ { DW_OP_breg7, 8, DW_OP_deref }, true, 0x1122 },
		{ { DW_OP_breg7, 8, DW_OP_deref_size, 1 }, true, 0x22 },
		{ { DW_OP_breg7, 8, DW_OP_deref_size, 3 }, false, 0 },
		{ { DW_OP_lit1, DW_OP_lit0, DW_OP_mod }, false, 0 },
		{ { DW_OP_lit1, DW_OP_plus }, false, 0 },
		{ { DW_OP_skip, 0xfd, 0xff }, false, 0 },
		{ { DW_OP_lit1, DW_OP_skip, 0xfc, 0xff }, false, 0 },
	};

	set_stack(p, WORDS(0, 0x1122));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char cfi[2 + sizeof(cases[i].ops)] = { DW_CFA_def_cfa_expression, sizeof(cfi) - 2 };
		size_t size = sizeof(cases[i].ops);
		struct unwind_value v = {};
		const struct unwind_rule *rule;
		struct unwind_code code;

		/* An operand may be 0, but none of these ends with that. */
		while (!cases[i].ops[size - 1])
			size--;
		memset(cfi + 2, DW_OP_nop, sizeof(cfi) - 2);
		memcpy(cfi + 2, cases[i].ops, size);

		code.addr = function(p, BYTES("\x90"), ARRAY(cfi, sizeof(cfi))) - BIAS;
		load(p);
		code.file = p->file;
		rule = unwind_code__cfi(&code);
		if (rule)
			v = unwind_cursor__eval(&p->c, rule, &rule->cfa);

		pr_debug("expression %zu\n", i);
		TEST_ASSERT_EQUAL("known", v.known, cases[i].known);
		TEST_ASSERT_VAL("value", !v.known || v.val == (u64)cases[i].val);
	}
	return TEST_OK;
}

/* Put each kind of code above into @p. */
void program__add_core(struct program *p)
{
	check_stub(p);
	check_signal(p);
	check_expressions(p);
}

DEFINE_CASE(cfi)
DEFINE_CASE(ends)
DEFINE_CASE(frame_pointer)
DEFINE_CASE(signal)
DEFINE_CASE(stub)
DEFINE_CASE(expressions)

static struct test_case unwind_core_tests[] = {
	TEST_CASE("Step by CFI", cfi),
	TEST_CASE("Each end of a chain", ends),
	TEST_CASE("Step by the frame pointer", frame_pointer),
	TEST_CASE("Step out of a signal frame", signal),
	TEST_CASE("Step out of a PLT stub", stub),
	TEST_CASE("DWARF expressions", expressions),
	{ .name = NULL, }
};

struct test_suite suite__unwind_core = {
	.desc = "Unwinder core",
	.test_cases = unwind_core_tests,
};
