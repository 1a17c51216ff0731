// SPDX-License-Identifier: GPL-2.0
/* The tables of "perf report --unwind-stats". */
#include "unwind-stats.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/list.h>
#include <linux/list_sort.h>
#include <linux/zalloc.h>

#include "addr_location.h"
#include "debug.h"
#include "dso.h"
#include "evsel.h"
#include "hashmap.h"
#include "machine.h"
#include "map.h"
#include "maps.h"
#include "perf_regs.h"
#include "sample.h"
#include "thread.h"
#include "unwind.h"
#include "unwind-tally.h"
#include "vdso.h"

#define DUMP_SIZE_MAX	65528
#define DUMP_SIZE_STEP	4096
#define NR_DUMP_SIZES	DIV_ROUND_UP(DUMP_SIZE_MAX, DUMP_SIZE_STEP)
/* How many libraries are listed for a reason, without -v. */
#define MAX_LIBRARIES	5

/* The chains that stop in one file, or get out of it by a guess. */
struct library {
	struct list_head	node;
	u64			reasons[UNWIND_REASON_NR];
	char			name[];
};

struct event_stats {
	struct list_head	node;
	struct evsel		*evsel;
	u64			samples;
	struct unwind_tally	tally;
	/* The complete chains that have passed through code without CFI. */
	u64			guessed;
	struct list_head	libraries;
	struct hashmap		library_by_name;
	/* The full dumps by the size that would have done. The last is "none". */
	u64			dump_sizes[NR_DUMP_SIZES + 1];
	/* The precise samples with a call chain, by how far from their IP it starts. */
	u64			skids[SKID_NR];
	enum regs_source	regs_source;
};

struct unwind_stats {
	struct list_head	events;
	int			max_stack;
};

static const char * const remedies[UNWIND_REASON_NR] = {
	[UNWIND_REASON_STALE_REGS] =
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
		"-fno-omit-frame-pointer and record with --call-graph fp.",
	[UNWIND_REASON_NO_CFI] =
		"Build this code with -fasynchronous-unwind-tables, or if it is assembly,\n"
		"add .cfi directives.",
	[UNWIND_REASON_JIT] =
		"Have the runtime write a jitdump file with unwinding information, record\n"
		"with -k 1 and run 'perf inject --jit'. If it keeps frame pointers, you\n"
		"can record with --call-graph fp instead.",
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
	[UNWIND_REASON_UNKNOWN] =
		"None is known. Look for wrong CFI, a corrupt stack or lost mmap events;\n"
		"'perf script -F +unwind' shows the chains.",
};

static double percent(u64 part, u64 whole)
{
	return whole ? 100.0 * part / whole : 0;
}

static size_t name_hash(long key, void *ctx __maybe_unused)
{
	return str_hash((const char *)key);
}

static bool name_equal(long a, long b, void *ctx __maybe_unused)
{
	return !strcmp((const char *)a, (const char *)b);
}

struct unwind_stats *unwind_stats__new(int max_stack)
{
	struct unwind_stats *stats = zalloc(sizeof(*stats));

	if (stats) {
		INIT_LIST_HEAD(&stats->events);
		stats->max_stack = max_stack;
	}
	return stats;
}

static void event_stats__delete(struct event_stats *event)
{
	struct library *library, *next;

	list_for_each_entry_safe(library, next, &event->libraries, node)
		free(library);
	hashmap__clear(&event->library_by_name);
	evsel__put(event->evsel);
	free(event);
}

void unwind_stats__delete(struct unwind_stats *stats)
{
	struct event_stats *event, *next;

	if (!stats)
		return;

	list_for_each_entry_safe(event, next, &stats->events, node)
		event_stats__delete(event);
	free(stats);
}

/* In pipe mode the events are not known beforehand. Keep them in their order. */
static struct event_stats *unwind_stats__findnew(struct unwind_stats *stats, struct evsel *evsel)
{
	struct event_stats *pos, *event;

	list_for_each_entry(pos, &stats->events, node) {
		if (pos->evsel == evsel)
			return pos;
		if (pos->evsel->core.idx > evsel->core.idx)
			break;
	}

	event = zalloc(sizeof(*event));
	if (event) {
		event->evsel = evsel__get(evsel);
		INIT_LIST_HEAD(&event->libraries);
		hashmap__init(&event->library_by_name, name_hash, name_equal, NULL);
		list_add_tail(&event->node, &pos->node);
	}
	return event;
}

static struct library *event_stats__library(struct event_stats *event, const char *name)
{
	struct library *library;

	if (hashmap__find(&event->library_by_name, name, &library))
		return library;

	library = zalloc(sizeof(*library) + strlen(name) + 1);
	if (!library)
		return NULL;

	memcpy(library->name, name, strlen(name));
	if (hashmap__add(&event->library_by_name, library->name, library)) {
		free(library);
		return NULL;
	}
	list_add_tail(&library->node, &event->libraries);
	return library;
}

static const char *library_name(struct map *map)
{
	struct dso *dso = map ? map__dso(map) : NULL;

	if (!dso)
		return "[unknown]";
	return dso__is_vdso(dso) ? dso__short_name(dso) : dso__long_name(dso);
}

/* How deep the stack is cannot be known, but it does not go beyond its map. */
static u64 stack_size_limit(struct perf_sample *sample, struct thread *thread)
{
	u16 e_machine = thread__e_machine(thread, /*machine=*/NULL, /*e_flags=*/NULL);
	u64 sp, size = 4 * sample->user_stack.capacity;
	struct map *map = NULL;

	if (!perf_reg_value(&sp, sample->user_regs, perf_arch_reg_sp(e_machine)))
		map = maps__find(thread__maps(thread), sp);
	if (map)
		size = map__end(map) - sp;
	map__put(map);
	return size;
}

static int event_stats__add_break(struct event_stats *event, struct perf_sample *sample,
				  struct thread *thread)
{
	struct map *map = maps__find(thread__maps(thread), sample->unwind.ip);
	struct library *library;

	library = event_stats__library(event, library_name(map));
	map__put(map);
	if (!library)
		return -ENOMEM;
	library->reasons[sample->unwind.reason]++;
	event->guessed += sample->unwind.reason == UNWIND_REASON_COMPLETE;

	if (sample->unwind.reason == UNWIND_REASON_DUMP_FULL) {
		u64 step = (stack_size_limit(sample, thread) - 1) / DUMP_SIZE_STEP;

		event->dump_sizes[min_t(u64, step, NR_DUMP_SIZES)]++;
	}
	return 0;
}

static bool has_dumps(const struct evsel *evsel)
{
	u64 both = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;

	return (evsel->core.attr.sample_type & both) == both;
}

static void event_stats__add_precise(struct event_stats *event, struct perf_sample *sample,
				     struct addr_location *al)
{
	event->skids[sample__skid(sample, al)]++;

	if (has_dumps(event->evsel)) {
		sample__regs_may_be_stale(sample, al->thread);
		event->regs_source = maps__machine(thread__maps(al->thread))->precise_regs_source;
	}
}

/* Unwind @sample, which is at @al, and count the outcome. */
int unwind_stats__add(struct unwind_stats *stats, struct perf_sample *sample,
		      struct addr_location *al)
{
	struct event_stats *event = unwind_stats__findnew(stats, sample->evsel);
	int ret = 0;

	if (!event)
		return -ENOMEM;
	event->samples++;

	if (sample__is_precise(sample))
		event_stats__add_precise(event, sample, al);

	if (has_dumps(sample->evsel))
		ret = unwind__get_entries(/*cb=*/NULL, /*arg=*/NULL, al->thread, sample,
					  stats->max_stack, /*best_effort=*/false);
	else if (evsel__has_fp_callchain(sample->evsel))
		sample__explain_fp_callchain(sample, al->thread);

	if (!ret && sample__has_user_stack(sample) &&
	    (sample->unwind.reason != UNWIND_REASON_COMPLETE || sample->unwind.ip))
		ret = event_stats__add_break(event, sample, al->thread);

	unwind_tally__add(&event->tally, sample);
	return ret;
}

static void print_row(const struct event_stats *event, u64 count, int indent, const char *text,
		      FILE *fp)
{
	fprintf(fp, "  %6.2f%% %9" PRIu64 "  %*s%s\n", percent(count, event->tally.stacks), count,
		indent, "", text);
}

static int library__cmp(void *reason, const struct list_head *a, const struct list_head *b)
{
	const struct library *x = list_entry(a, struct library, node);
	const struct library *y = list_entry(b, struct library, node);
	u64 in_x = x->reasons[*(int *)reason], in_y = y->reasons[*(int *)reason];

	return in_x != in_y ? in_x < in_y : strcmp(x->name, y->name);
}

static void print_libraries(struct event_stats *event, int reason, FILE *fp)
{
	u64 rest = reason == UNWIND_REASON_COMPLETE ? event->guessed : event->tally.reasons[reason];
	struct library *library;
	int rows = 0;

	list_sort(&reason, &event->libraries, library__cmp);
	list_for_each_entry(library, &event->libraries, node) {
		if (!rest || (rows++ == MAX_LIBRARIES && verbose <= 0))
			break;
		print_row(event, library->reasons[reason], 2, library->name, fp);
		rest -= library->reasons[reason];
	}
	if (rest)
		print_row(event, rest, 2, "(others; -v lists them)", fp);
}

static void dump_size_remedy(const struct event_stats *event, char *text, size_t size)
{
	u64 full = event->tally.reasons[UNWIND_REASON_DUMP_FULL], fit = 0;
	unsigned int dump = 0;
	int len = 0;

	/* Dumps are expensive, so don't let a few deep stacks decide. */
	for (int i = 0; i < NR_DUMP_SIZES && fit * 1000 < full * 999; i++) {
		fit += event->dump_sizes[i];
		dump = min((i + 1) * DUMP_SIZE_STEP, DUMP_SIZE_MAX);
	}

	if (dump > event->evsel->core.attr.sample_stack_user)
		len = scnprintf(text, size,
				"Record with --call-graph dwarf,%u.\n"
				"If perf then loses chunks, raise -m or lower -F.\n", dump);
	if (!len || fit * 1000 < full * 999)
		scnprintf(text + len, size - len,
			  "%.1f%% of these stacks %s deeper than the largest dump. For those, build\n"
			  "with -fno-omit-frame-pointer and record with --call-graph fp.",
			  len ? percent(full - fit, full) : 100, len ? "may be" : "are");
}

static void print_remedy(const struct unwind_stats *stats, const struct event_stats *event,
			 int reason, FILE *fp)
{
	const char *label = "Remedy:";
	char text[320], *rest;

	if (reason == UNWIND_REASON_DUMP_FULL)
		dump_size_remedy(event, text, sizeof(text));
	else if (reason == UNWIND_REASON_MAX_STACK)
		scnprintf(text, sizeof(text), "Pass --max-stack %u to perf report or perf script.",
			  max(1024U, 4U * stats->max_stack));
	else if (reason == UNWIND_REASON_NO_REGISTER &&
		 (perf_user_reg_mask(evsel__e_machine(event->evsel, NULL)) &
		  ~event->evsel->core.attr.sample_regs_user) == 0)
		scnprintf(text, sizeof(text),
			  "This kernel leaves out some user registers when a hardware event\n"
			  "interrupts it. Record a software event (-e cpu-clock).");
	else if (reason == UNWIND_REASON_UNKNOWN && !has_dumps(event->evsel))
		scnprintf(text, sizeof(text),
			  "Chains that stop in the C library may have reached its start-up code.\n"
			  "Install its debug symbols to tell.");
	else
		scnprintf(text, sizeof(text), "%s", remedies[reason]);

	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		fprintf(fp, "  %7s %s\n", label, line);
		label = "";
	}
}

static void print_reasons(const struct unwind_stats *stats, struct event_stats *event, FILE *fp)
{
	struct unwind_tally left = event->tally;

	fprintf(fp, "#\n#   Share    Stacks  Reason, and where the chains stop\n");
	print_row(event, left.reasons[UNWIND_REASON_COMPLETE], 0,
		  unwind_reason__name(UNWIND_REASON_COMPLETE), fp);

	if (event->guessed) {
		print_row(event, event->guessed, 2,
			  "by a guess in code without CFI, whose caller may be missing:", fp);
		print_libraries(event, UNWIND_REASON_COMPLETE, fp);
		print_remedy(stats, event, UNWIND_REASON_NO_CFI, fp);
	}

	for (;;) {
		enum unwind_reason reason = unwind_tally__main_cause(&left);

		if (!left.reasons[reason])
			break;

		fputc('\n', fp);
		print_row(event, left.reasons[reason], 0, unwind_reason__name(reason), fp);
		print_libraries(event, reason, fp);
		print_remedy(stats, event, reason, fp);
		left.reasons[reason] = 0;
	}
}

static void print_precise(const struct event_stats *event, FILE *fp)
{
	static const char * const verdicts[] = {
		[REGS_SOURCE_UNKNOWN] = "",
		[REGS_SOURCE_MAYBE_RECORD] =
			"Kernel: undecided. The user registers of each precise sample have the sample's\n"
			"IP. Either there is no skid, or they are older than the stack dump.\n",
		[REGS_SOURCE_INTERRUPT] =
			"Kernel: not affected. Precise samples have the user registers of the interrupt,\n"
			"which match the stack dump.\n",
		[REGS_SOURCE_RECORD] =
			"Kernel: affected. Precise samples have user registers from the hardware's record,\n"
			"which is older than the stack dump. Even a complete chain can be wrong, and skid\n"
			"is hidden. Record an event that is not precise (-e cycles).\n",
	};
	u64 decided = event->skids[SKID_SAME_FUNCTION] + event->skids[SKID_OTHER_FUNCTION];

	if (!decided && !event->skids[SKID_NO_SYMBOL])
		return;

	fprintf(fp, "\nSkid: %.2f%% of %" PRIu64
		" precise samples have their IP in another function than the\n"
		"first frame of their chain.",
		percent(event->skids[SKID_OTHER_FUNCTION], decided), decided);
	if (event->skids[SKID_NO_SYMBOL])
		fprintf(fp, " Another %" PRIu64 " have no symbol to tell by.",
			event->skids[SKID_NO_SYMBOL]);
	fprintf(fp, "\n%s", verdicts[event->regs_source]);
}

static void event_stats__fprintf(const struct unwind_stats *stats, struct event_stats *event,
				 FILE *fp)
{
	fprintf(fp, "# Event '%s': %" PRIu64 " samples, ", evsel__name(event->evsel),
		event->samples);

	if (has_dumps(event->evsel))
		fprintf(fp, "%" PRIu64 " user stacks (dwarf,%u)\n", event->tally.stacks,
			event->evsel->core.attr.sample_stack_user);
	else if (evsel__has_fp_callchain(event->evsel))
		fprintf(fp, "%" PRIu64 " user stacks (fp)\n", event->tally.stacks);
	else
		fprintf(fp, "no user call chains that can be checked\n");

	if (event->tally.stacks)
		print_reasons(stats, event, fp);
	print_precise(event, fp);
}

/* Print a table for each event that has samples. Return how many there were. */
int unwind_stats__fprintf(struct unwind_stats *stats, FILE *fp)
{
	struct event_stats *event;
	int tables = 0;

	list_for_each_entry(event, &stats->events, node) {
		if (tables++)
			fputc('\n', fp);
		event_stats__fprintf(stats, event, fp);
	}
	return tables;
}
