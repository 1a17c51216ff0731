// SPDX-License-Identifier: GPL-2.0
/* What to do about each reason for an incomplete chain. */
#include "unwind/report/report.h"

#include <string.h>

#include "evsel.h"
#include "unwind/sample/entry.h"
#include "unwind/sample/state.h"
#include "util/perf_regs.h"

static const char * const remedies[UNWIND_REASON_NR] = {
	[UNWIND_REASON_STALE_REGS] =
		"These interrupts came too long after their samples to tell the chain.\n"
		"Record an event that is not precise (-e cycles), or use a kernel that\n"
		"takes the user registers of precise samples from the interrupt.",
	[UNWIND_REASON_ABSENT_PAGE] =
		"The copy stopped at a stack page that was not in memory. Build with\n"
		"-fstack-clash-protection, which touches each page, or with\n"
		"-fno-omit-frame-pointer for --call-graph fp. A few such samples are\n"
		"normal: they are from page faults on the stack.",
	[UNWIND_REASON_BELOW_SP] =
		"A dump starts at SP. Build this code with -mno-red-zone, or if it is\n"
		"assembly, record with --call-graph lbr.",
	[UNWIND_REASON_OTHER_STACK] =
		"A dump holds one stack. To follow a chain into another, build with\n"
		"-fno-omit-frame-pointer and record with --call-graph fp. From a coroutine,\n"
		"that leads to its creator, and is only true until the creator returns.\n"
		"A frame can be missing where the stacks meet.",
	[UNWIND_REASON_NO_CFI] =
		"Build this code with -fasynchronous-unwind-tables, or if it is assembly,\n"
		"add .cfi directives.",
	[UNWIND_REASON_GAP] =
		"If this code has no CFI, build it with -fasynchronous-unwind-tables, or add\n"
		".cfi directives. Otherwise a call of it was redirected, as by a live patch.",
	[UNWIND_REASON_JIT] =
		"Or have the runtime keep frame pointers in the code that it generates. Or\n"
		"have it write a jitdump file with unwinding information, record with -k 1\n"
		"and run 'perf inject --jit'.",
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
		"-fno-omit-frame-pointer, or record with --unwind or --call-graph dwarf.",
	[UNWIND_REASON_KERNEL_MAX_STACK] =
		"Raise the sysctl kernel.perf_event_max_stack to N, and record with\n"
		"--call-graph fp,N.",
	[UNWIND_REASON_PROBE] =
		"Remove the return probe. Or build with -fno-omit-frame-pointer, and use\n"
		"Linux 6.11 or later.",
	[UNWIND_REASON_UNSEEN] =
		"A new thread waits before it has a stack. If these were waiting when the\n"
		"recording began, start them under perf. If events were lost, raise -m.",
	[UNWIND_REASON_BEHIND] =
		"Take fewer samples: lower -F, or raise -c. Without --unwind-keep=none,\n"
		"far more dumps can wait for the unwinder.",
	[UNWIND_REASON_UNKNOWN] =
		"None is known. Look for wrong CFI, a corrupt stack or lost mmap events;\n"
		"'perf script -F +unwind' shows the chains.",
};

/* Take note of a chain, whatever its reason. */
void unwind_clues__add(struct unwind_clues *clues, const struct unwind_result *result,
		       struct thread *thread)
{
	enum unwind_reason reason = result->reason;
	unsigned int runtimes = 0;

	clues->was_live |= result->was_live;
	if (reason == UNWIND_REASON_COMPLETE || reason == UNWIND_REASON_GAP)
		clues->through_generated += result->in_generated;
	if (reason == UNWIND_REASON_COMPLETE)
		return;

	if (reason == UNWIND_REASON_DUMP_FULL) {
		u64 step = (result->stack_limit - 1) / DUMP_SIZE_STEP;

		clues->dump_sizes[min_t(u64, step, NR_DUMP_SIZES)]++;
		clues->too_deep += result->stack_limit == UNWIND_TOO_DEEP;
	}

	if (result->in_generated)
		runtimes = thread__runtimes(thread) & ~UNWIND_RUNTIME_GO;
	else if (reason == UNWIND_REASON_NO_CFI || reason == UNWIND_REASON_NO_FRAME_POINTER)
		runtimes = thread__runtimes(thread) & UNWIND_RUNTIME_HASKELL;
	else if (reason == UNWIND_REASON_GAP)
		runtimes = thread__runtimes(thread) & (UNWIND_RUNTIME_HASKELL | UNWIND_RUNTIME_GO);

	clues->has_no_dump[reason] |= result->is_stored;
	clues->runtimes[reason] |= runtimes;
	clues->seen[reason]++;
	clues->in_plain_code[reason] += !runtimes && !result->in_generated;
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

/* Can a larger dump hold more than a few of the stacks that have filled theirs? */
static bool larger_dump_helps(const struct unwind_clues *clues)
{
	u64 full = clues->seen[UNWIND_REASON_DUMP_FULL];

	return clues->evsel->core.attr.sample_stack_user < DUMP_SIZE_MAX &&
	       (full - clues->too_deep) * 100 > full;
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

	if (dump > clues->evsel->core.attr.sample_stack_user && larger_dump_helps(clues))
		len = scnprintf(text, size,
				"Record with --call-graph dwarf,%u.\n"
				"If perf then loses chunks, raise -m or lower -F.\n", dump);
	if (!len || fit * 1000 < full * 999)
		scnprintf(text + len, size - len,
			  "%.1f%% of these stacks %s deeper than the largest dump. For those, build\n"
			  "with -fno-omit-frame-pointer and record with --call-graph fp.",
			  len ? 100.0 * (full - fit) / full : 100, len ? "may be" : "are");
}

static void print_switches(unsigned int runtimes, struct printer *out)
{
	if (runtimes & UNWIND_RUNTIME_HOTSPOT)
		print("Or run Java with -XX:+PreserveFramePointer.", out);
	if (runtimes & UNWIND_RUNTIME_RUBY)
		print("Or run Ruby 3.3 or later with --yjit-perf.", out);
	if (runtimes & UNWIND_RUNTIME_POSTGRES)
		print("Or set PostgreSQL's jit_profiling_support=on, record with -k 1 and run\n"
		      "'perf inject --jit'.", out);
}

/* Say what helps with code that no C compiler has made. Return whether that is all. */
static bool print_for_runtimes(const struct unwind_clues *clues, enum unwind_reason reason,
			       struct printer *out)
{
	u64 seen = clues->seen[reason], plain = clues->in_plain_code[reason];
	unsigned int runtimes = clues->runtimes[reason];

	if ((reason != UNWIND_REASON_JIT && reason != UNWIND_REASON_GAP &&
	     reason != UNWIND_REASON_NO_CFI && reason != UNWIND_REASON_NO_FRAME_POINTER) ||
	    seen - plain <= seen / 20)
		return false;

	if (runtimes & UNWIND_RUNTIME_HASKELL) {
		print("None is known for Haskell, which has a stack of its own.", out);
	} else if (runtimes & UNWIND_RUNTIME_GO) {
		print(evsel__has_dumps(clues->evsel) ?
		      "Go's assembly code has not always kept a frame. Build with a later Go." :
		      "Go's small leaves keep no frame. Record with --call-graph dwarf.", out);
	} else if (reason == UNWIND_REASON_NO_CFI) {
		return false;
	} else if (clues->was_live && reason == UNWIND_REASON_GAP) {
		print("None is known: the runtime keeps frames off the stack, or its code does\n"
		      "not show where they are.", out);
	} else if (clues->was_live) {
		print("This generated code does not lead to a return, or could not be read. That\n"
		      "takes the permission to debug the program.", out);
	} else {
		print("Record with --unwind, which reads generated code while it runs.", out);
	}

	/* If most chains get through, the runtime keeps frame pointers already. */
	if (reason == UNWIND_REASON_GAP || seen < clues->through_generated / 4)
		return plain <= seen / 20;

	print_switches(runtimes, out);
	return plain <= seen / 20 && (runtimes || reason != UNWIND_REASON_JIT || clues->was_live);
}

void unwind_clues__fprintf(const struct unwind_clues *clues, enum unwind_reason reason,
			   bool in_one_line, FILE *fp)
{
	const struct perf_event_attr *attr = &clues->evsel->core.attr;
	const char *remedy = remedies[reason];
	struct printer out = { .fp = fp, .in_one_line = in_one_line };
	char text[320];

	if (print_for_runtimes(clues, reason, &out))
		return;

	if (reason == UNWIND_REASON_DUMP_FULL && clues->runtimes[reason] &&
	    !larger_dump_helps(clues)) {
		remedy = "These stacks are deeper than the largest dump. Have the runtime keep\n"
			 "frame pointers, raise the sysctl kernel.perf_event_max_stack to N, and\n"
			 "record with --call-graph fp,N.";
	} else if (reason == UNWIND_REASON_DUMP_FULL) {
		dump_size_remedy(clues, text, sizeof(text));
		remedy = text;
	} else if (reason == UNWIND_REASON_MAX_STACK) {
		remedy = clues->max_stack < UNWIND_MAX_FRAMES ? "Leave out --max-stack." :
								"Pass a larger --max-stack.";
	} else if (reason == UNWIND_REASON_GAP && !evsel__has_dumps(clues->evsel)) {
		remedy = "This code keeps no frame pointer, which hides its caller. Build it with\n"
			 "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer, or record with\n"
			 "--call-graph dwarf.";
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
	if (reason == UNWIND_REASON_DUMP_FULL && larger_dump_helps(clues))
		print("Or give --unwind and no size: it takes a large dump and stores none.", &out);
	if (reason == UNWIND_REASON_ABSENT_PAGE && !clues->was_live)
		print("Or record with --unwind, which has such pages mapped.", &out);
}
