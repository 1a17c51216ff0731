// SPDX-License-Identifier: GPL-2.0
/* Nothing in a file or a sample may crash the unwinder. The random numbers have a fixed seed. */
#include "unwind-program.h"

#include "evsel.h"
#include "sample.h"
#include "unwind/sample/recorded.h"
#include "unwind/sample/state.h"

#define FUZZ_ROUNDS	4000
#define FUZZ_WALKS	8

static u64 fuzz_word(struct program *p, unsigned short *seed)
{
	switch (nrand48(seed) % 8) {
	case 0:
		return (u64)jrand48(seed) << 32 ^ jrand48(seed);
	case 1:
		return GENERATED + nrand48(seed) % 8;
	case 2:
	case 3:
		return STACK + nrand48(seed) % (STACK_WORDS + 2) * 8 - 8;
	case 4:
		return nrand48(seed) % 2 ? p->after_leaf : p->after_middle;
	case 5:
		return BIAS + PLT + nrand48(seed) % 32;
	default:
		return BIAS + TEXT + nrand48(seed) % (p->text_end - TEXT);
	}
}

/* Returns the end of the chain, or -1 if the chain is impossible. */
static int fuzz_walk(struct program *p, unsigned short *seed)
{
	const struct unwind_arch *arch = p->file->arch ?: unwind_x86__arch(EM_X86_64);
	u64 ip = fuzz_word(p, seed);
	struct unwind_code code;
	u32 bits = nrand48(seed);
	struct unwind_instants at = {
		.sampled = ip, .interrupted = bits & 1 ? fuzz_word(p, seed) : 0, .exact = bits & 6,
		.may_be_in_kernel = !(bits & 0x38), .short_skid = bits & 0x40,
		.long_skid = bits & 0x100, .regs = nrand48(seed) % (UNWIND_REGS_RECORD + 1),
	};

	for (int i = 0; i < STACK_WORDS; i++)
		p->stack[i] = fuzz_word(p, seed);

	p->chain = (struct unwind_chain){ .max = 1 + nrand48(seed) % MAX_FRAMES };
	p->chain.frames = p->frames + MAX_FRAMES - p->chain.max;
	unwind_cursor__init(&p->c, arch, &p->task, &p->chain);
	p->c.dump = STACK;
	for (int reg = 0; reg < UNWIND_NR_REGS; reg++) {
		if (nrand48(seed) % 8)
			p->c.regs[reg] = unwind_known(reg == arch->sp ? STACK : fuzz_word(p, seed));
	}

	if (bits & 0x200)
		arch->repair(&p->c, &at);
	if (!p->chain.nr)
		unwind_cursor__walk(&p->c, ip);

	for (int i = 1; i < p->chain.nr; i++) {
		if (!find_code(&p->task, p->chain.frames[i].ip, &code))
			return -1;
	}
	if (p->chain.nr > p->chain.max || p->chain.nr_guessed > p->chain.nr)
		return -1;
	return p->chain.end;
}

/* Damage the file, and unwind made-up samples. This is most useful under a sanitizer. */
static int check_fuzz(struct program *p)
{
	static const u8 bytes[] = {
		0x00, 0x0f, 0x10, 0x2f, 0x48, 0x55, 0x5d, 0x74, 0x77, 0x83, 0x89, 0x8b, 0x8d, 0x94,
		0xc3, 0xc4, 0xc9, 0xe5, 0xe8, 0xe9, 0xeb, 0xec, 0xff,
	};
	unsigned short seed[3] = { 1, 2, 3 };
	unsigned int ends = 0;
	u8 clean[END];

	program__add_core(p);
	program__add_runtimes(p);
	memcpy(clean, p->image, END);

	for (int round = 0; round < FUZZ_ROUNDS; round++) {
		int from = round % 8 ? TEXT : 0;

		memcpy(p->image, clean, END);
		if (round % 16 == 1)
			p->image[offsetof(Elf64_Ehdr, e_machine)] = EM_386;
		for (int i = 1 << round % 9; i; i--)
			p->image[from + nrand48(seed) % (END - from)] = nrand48(seed) % 2 ?
				bytes[nrand48(seed) % sizeof(bytes)] : nrand48(seed);

		load(p);
		p->file->go = round % 2 ? unwind_go__new(p->file, (struct unwind_segment){}) : NULL;
		if (round % 3 == 1) {
			p->file->eh_frame_hdr.size = 0;
			p->file->eh_frame = (struct unwind_segment){
				.addr = EH_FRAME, .offset = EH_FRAME, .size = END - EH_FRAME,
			};
		}
		unwind_file__fdes(p->file);

		for (int i = 0; i < FUZZ_WALKS; i++) {
			int end = fuzz_walk(p, seed);

			TEST_ASSERT_VAL("impossible chain", end >= 0);
			ends |= 1 << end;
		}
	}

	for (int end = 0; end <= UNWIND_END_ABOVE_DUMP; end++)
		TEST_ASSERT_VAL("the samples are too tame", ends & 1 << end);
	return TEST_OK;
}

/* The notes are behind the last field, or in the raw data. */
static bool fuzz_notes(unsigned short *seed)
{
	struct evsel evsel = { .core.attr.sample_stack_user = 8 };
	struct perf_sample sample = { .evsel = &evsel };
	size_t nr = nrand48(seed) % 8;
	u64 *words = calloc(nr + 1, sizeof(*words)), *end = words + 1 + nr;
	bool in_raw = nrand48(seed) % 2, inside;
	const struct unwind_notes *notes;

	if (!words)
		return false;

	for (size_t i = 1; i <= nr; i++)
		words[i] = unwind_note__header(nrand48(seed) % 5, nrand48(seed) % 4);
	if (in_raw) {
		end[-1] = unwind_note__header(UNWIND_NOTE_END, nrand48(seed) % 8);
		sample.raw_data = (u32 *)words + 1;
		sample.raw_size = (char *)end - (char *)sample.raw_data;
	}

	perf_sample__parse_notes(&sample, in_raw ? end : words + 1, end, /*swapped=*/false);
	notes = sample.unwind ? &sample.unwind->notes : NULL;
	inside = notes && (!notes->fp_chain || (notes->fp_chain > words &&
			   notes->fp_chain + notes->nr_fp_chain <= end));
	unwind_sample__delete(sample.unwind);
	free(words);
	return inside;
}

static int test__notes(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	unsigned short seed[3] = { 1, 2, 3 };

	for (int round = 0; round < FUZZ_ROUNDS; round++)
		TEST_ASSERT_VAL("notes outside the sample", fuzz_notes(seed));
	return TEST_OK;
}

DEFINE_CASE(fuzz)

static struct test_case unwind_fuzz_tests[] = {
	TEST_CASE("Damaged files and samples", fuzz),
	TEST_CASE("Damaged notes", notes),
	{ .name = NULL, }
};

struct test_suite suite__unwind_fuzz = {
	.desc = "Unwinder core: bad input",
	.test_cases = unwind_fuzz_tests,
};
