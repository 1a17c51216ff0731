// SPDX-License-Identifier: GPL-2.0
/* Steps out of code without CFI. */
#include "unwind-program.h"

static int check_scan(struct program *p)
{
	/* push %rbx; sub $16, %rsp; je 1f; call abort; 1: add $16, %rsp; pop %rbx; ret */
	u64 bare = function(p, BYTES("\x53\x48\x83\xec\x10\x74\x05\xe8\0\0\0\1"
				     "\x48\x83\xc4\x10\x5b\xc3"), NO_CFI);
	/* push %rax; call abort. Some other function follows. */
	u64 dying = function(p, BYTES("\x50\xe8\0\0\0\1\xc3"), NO_CFI);
	static const struct { int offset, depth; } stops[] = {
		{ 0, 0 }, { 1, 1 }, { 5, 3 }, { 12, 3 }, { 16, 1 }, { 17, 0 },
	};

	aim(p, p->after_middle, bare);
	for (size_t i = 0; i < ARRAY_SIZE(stops); i++) {
		set_stack(p, WORDS(0));
		p->stack[stops[i].depth] = p->after_middle;
		unwind_cursor__walk(load(p), bare + stops[i].offset);
		EXPECT(p, ROOT, bare + stops[i].offset, p->after_middle);
	}

	set_stack(p, WORDS(p->after_middle));
	unwind_cursor__walk(load(p), dying + 1);
	EXPECT(p, NO_CFI, dying + 1);
	return TEST_OK;
}

/* Describe a root and a function with a frame of 16 bytes, as Go 1.20 does. */
static u64 add_go(struct program *p)
{
	enum { MODULE = DATA, HEADER = DATA + 0x100, FUNCTIONS = 0x60, ROOT = 0x20, OTHER = 0x50 };
	u64 text = function(p, BYTES("\x90\x90\x90\x90\x90\x90\x90\x90"), NO_CFI);

	put32(p, MODULE, HEADER);
	put32(p, MODULE + 8, HEADER + 0x48);
	put32(p, MODULE + 22 * 8, text - BIAS);
	put32(p, HEADER, 0xfffffff1);
	put32(p, HEADER + 8, 2);
	put32(p, HEADER + 4 * 8, 0x48);
	put32(p, HEADER + 7 * 8, 0x50);
	put32(p, HEADER + 8 * 8, FUNCTIONS);
	/* From -1 to 0 for one byte, and to 16 for three. */
	memcpy(p->image + HEADER + 0x51, "\x02\x01\x20\x03", 4);
	put32(p, HEADER + FUNCTIONS + 4, ROOT);
	put32(p, HEADER + FUNCTIONS + 8, 4);
	put32(p, HEADER + FUNCTIONS + 12, OTHER);
	put32(p, HEADER + FUNCTIONS + 16, 8);
	p->image[HEADER + FUNCTIONS + ROOT + 41] = 1;
	put32(p, HEADER + FUNCTIONS + OTHER + 16, 1);
	return text;
}

static int check_go(struct program *p)
{
	u64 text = add_go(p);

	set_stack(p, WORDS(text + 7, 0, 0, text + 1));
	load(p);
	p->file->go = unwind_go__new(p->file, (struct unwind_segment){});
	unwind_cursor__walk(&p->c, text + 4);
	EXPECT(p, ROOT, text + 4, text + 7, text + 1);
	return TEST_OK;
}

/* Put each kind of code above into @p. */
void program__add_runtimes(struct program *p)
{
	check_scan(p);
	add_go(p);
}

DEFINE_CASE(scan)
DEFINE_CASE(go)

static struct test_case unwind_runtimes_tests[] = {
	TEST_CASE("Step by the code itself", scan),
	TEST_CASE("Step by Go's table", go),
	{ .name = NULL, }
};

struct test_suite suite__unwind_runtimes = {
	.desc = "Unwinder core: runtimes",
	.test_cases = unwind_runtimes_tests,
};
