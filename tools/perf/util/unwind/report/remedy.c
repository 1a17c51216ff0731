// SPDX-License-Identifier: GPL-2.0
/* What to do about each reason for an incomplete chain. */
#include "unwind/report/report.h"

#include <string.h>

#include "evsel.h"
#include "unwind/sample/state.h"
#include "util/perf_regs.h"

static const char * const remedies[UNWIND_REASON_NR] = {
	[UNWIND_REASON_STALE_REGS] =
		"These interrupts came too long after their samples to tell the chain.\n"
		"Record an event that is not precise (-e cycles), or use a kernel that\n"
		"takes the user registers of precise samples from the interrupt.",
	[UNWIND_REASON_ABSENT_PAGE] =
		"A larger dump will not help: the copy stopped at a stack page that was\n"
		"not in memory. Build with -fstack-clash-protection, which touches each\n"
		"page, or with -fno-omit-frame-pointer for --call-graph fp. A few such\n"
		"samples are normal: they are from page faults on the stack.",
	[UNWIND_REASON_BELOW_SP] =
		"A dump starts at SP. Build this code with -mno-red-zone, or if it is\n"
		"assembly, record with --call-graph lbr.",
	[UNWIND_REASON_OTHER_STACK] =
		"A dump holds one stack. To follow a chain into another, build with\n"
		"-fno-omit-frame-pointer and record with --call-graph fp. From a coroutine,\n"
		"that leads to its creator, and is only true until the creator returns.",
	[UNWIND_REASON_NO_CFI] =
		"Build this code with -fasynchronous-unwind-tables, or if it is assembly,\n"
		"add .cfi directives.",
	[UNWIND_REASON_JIT] =
		"Have the runtime keep frame pointers in the code that it generates. Or have\n"
		"it write a jitdump file with unwinding information, record with -k 1 and\n"
		"run 'perf inject --jit'.",
	[UNWIND_REASON_NO_BINARY] =
		"Get the file that was recorded and run 'perf buildid-cache --add FILE',\n"
		"or point --symfs at a tree that has it.",
	[UNWIND_REASON_NO_REGISTER] =
		"Record without --user-regs.",
	[UNWIND_REASON_NO_USER_REGS] =
		"The interrupt came in the kernel's entry or exit code, where it could\n"
		"not find them. Record a software event (-e cpu-clock).",
	[UNWIND_REASON_NO_FRAME_POINTER] =
		"These chains stop short of an entry point. Build this code with\n"
		"-fno-omit-frame-pointer, or record with --call-graph dwarf.",
	[UNWIND_REASON_KERNEL_MAX_STACK] =
		"Raise the sysctl kernel.perf_event_max_stack to N, record with\n"
		"--call-graph fp,N and pass --max-stack N to perf report.",
	[UNWIND_REASON_BEHIND] =
		"Take fewer samples: lower -F, or raise -c. Without --unwind-keep=none,\n"
		"far more dumps can wait for the unwinder.",
	[UNWIND_REASON_UNKNOWN] =
		"None is known. Look for wrong CFI, a corrupt stack or lost mmap events;\n"
		"'perf script -F +unwind' shows the chains.",
};

/* Take note of a chain that is incomplete, or complete by a guess. */
void unwind_clues__add(struct unwind_clues *clues, const struct unwind_result *result,
		       struct thread *thread)
{
	enum unwind_reason reason = result->reason;

	if (reason == UNWIND_REASON_DUMP_FULL) {
		u64 step = (result->stack_limit - 1) / DUMP_SIZE_STEP;

		clues->dump_sizes[min_t(u64, step, NR_DUMP_SIZES)]++;
	}

	clues->has_no_dump[reason] |= result->is_stored;
	clues->runtimes[reason] |= thread__runtimes(thread);
	clues->seen[reason]++;
	clues->in_plain_code[reason] += !thread__runtimes(thread) && !result->in_generated;
}

struct printer {
	FILE	*fp;
	bool	in_one_line, has_begun;
};

static void print(const char *text, struct printer *out)
{
	while (*text) {
		int length = strcspn(text, "\n");

		if (out->in_one_line)
			fprintf(out->fp, "%s%.*s", out->has_begun ? " " : "", length, text);
		else
			fprintf(out->fp, "  %7s %.*s\n", out->has_begun ? "" : "Remedy:", length,
				text);
		text += length + (text[length] == '\n');
		out->has_begun = true;
	}
}

static void dump_size_remedy(const struct unwind_clues *clues, char *text, size_t size)
{
	u64 full = 0, fit = 0;
	unsigned int dump = 0;
	int len = 0;

	for (size_t i = 0; i < ARRAY_SIZE(clues->dump_sizes); i++)
		full += clues->dump_sizes[i];

	/* Dumps are expensive, so don't let a few deep stacks decide. */
	for (int i = 0; i < NR_DUMP_SIZES && fit * 1000 < full * 999; i++) {
		fit += clues->dump_sizes[i];
		dump = min((i + 1) * DUMP_SIZE_STEP, DUMP_SIZE_MAX);
	}

	if (dump > clues->evsel->core.attr.sample_stack_user)
		len = scnprintf(text, size,
				"Record with --call-graph dwarf,%u.\n"
				"If perf then loses chunks, raise -m or lower -F.\n", dump);
	if (!len || fit * 1000 < full * 999)
		scnprintf(text + len, size - len,
			  "%.1f%% of these stacks %s deeper than the largest dump. For those, build\n"
			  "with -fno-omit-frame-pointer and record with --call-graph fp.",
			  len ? 100.0 * (full - fit) / full : 100, len ? "may be" : "are");
}

/* Name the switches of the runtimes. Return whether nothing else needs to be said. */
static bool print_for_runtimes(const struct unwind_clues *clues, enum unwind_reason reason,
			       struct printer *out)
{
	unsigned int runtimes = clues->runtimes[reason];
	/* A runtime is not recognized until it has generated some code. */
	bool in_plain_code = clues->in_plain_code[reason] > clues->seen[reason] / 20;

	/* Generated code can only be guessed at, and no compiler option changes that. */
	if (reason == UNWIND_REASON_COMPLETE)
		return !in_plain_code;
	if (reason != UNWIND_REASON_JIT && reason != UNWIND_REASON_NO_FRAME_POINTER)
		return false;

	if (runtimes & UNWIND_RUNTIME_HOTSPOT)
		print("Run Java with -XX:+PreserveFramePointer.", out);
	if (reason == UNWIND_REASON_NO_FRAME_POINTER && (runtimes & ~UNWIND_RUNTIME_HOTSPOT))
		print("For Python and Node.js, use --call-graph dwarf,32768.", out);
	return out->has_begun && !in_plain_code;
}

/* The remedy for "complete" is that for the chains that are so by a guess. */
void unwind_clues__fprintf(const struct unwind_clues *clues, enum unwind_reason reason,
			   bool in_one_line, FILE *fp)
{
	const struct perf_event_attr *attr = &clues->evsel->core.attr;
	const char *remedy = remedies[reason] ?: remedies[UNWIND_REASON_NO_CFI];
	struct printer out = { .fp = fp, .in_one_line = in_one_line };
	char text[320];

	if (print_for_runtimes(clues, reason, &out))
		return;

	if (reason == UNWIND_REASON_DUMP_FULL) {
		dump_size_remedy(clues, text, sizeof(text));
		remedy = text;
	} else if (reason == UNWIND_REASON_MAX_STACK) {
		scnprintf(text, sizeof(text), "Pass --max-stack %u to perf report or perf script.",
			  max(1024U, 4U * clues->max_stack));
		remedy = text;
	} else if (reason == UNWIND_REASON_NO_REGISTER &&
		   !(perf_user_reg_mask(evsel__e_machine(clues->evsel, NULL)) &
		     ~attr->sample_regs_user)) {
		remedy = "This kernel leaves out some user registers when a hardware event\n"
			 "interrupts it. Record a software event (-e cpu-clock).";
	}
	if (reason == UNWIND_REASON_UNKNOWN && !evsel__has_dumps(clues->evsel))
		remedy = "Chains that stop in the C library may have reached its start-up code.\n"
			 "Install its debug symbols to tell.";
	if (reason == UNWIND_REASON_STALE_REGS && !unwind_repair)
		remedy = "Let perf repair them: drop --no-unwind-repair and unwind.repair=false.";
	print(remedy, &out);
	if (clues->has_no_dump[reason] &&
	    (reason == UNWIND_REASON_JIT || reason == UNWIND_REASON_NO_BINARY))
		print("These dumps are gone. Use --unwind-keep=broken to keep them.", &out);
	if (reason == UNWIND_REASON_DUMP_FULL && attr->sample_stack_user < DUMP_SIZE_MAX)
		print("Or give --unwind and no size: it takes a large dump and stores none.", &out);
}
