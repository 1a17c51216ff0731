// SPDX-License-Identifier: GPL-2.0
/* The tables of "perf report --unwind-stats". */
#include "unwind/report/report.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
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
#include "json-string.h"
#include "map.h"
#include "maps.h"
#include "sample.h"
#include "thread.h"
#include "unwind.h"
#include "unwind/sample/entry.h"
#include "vdso.h"

/* How many libraries are listed for a reason, without -v. */
#define MAX_LIBRARIES	5

/* Where the interrupt came, compared with the sample's IP. */
enum skid {
	SKID_NO_CHAIN,
	SKID_NO_SYMBOL,
	SKID_SAME_FUNCTION,
	SKID_OTHER_FUNCTION,
	SKID_NR,
};

/* The chains that stop in one file, or get out of it by a guess. */
struct library {
	const char		*name;
	struct list_head	node;
	u64			reasons[UNWIND_REASON_NR];
};

struct event_stats {
	struct list_head	node;
	struct evsel		*evsel;
	u64			samples;
	bool			has_shstk_chains;
	struct unwind_counts	counts;
	struct list_head	libraries;
	void			*library_by_name;	/* for tsearch() */
	struct unwind_clues	clues;
	/* The precise samples with a call chain, by how far from their IP it starts. */
	u64			precise, skids[SKID_NR];
	enum regs_source	regs_source;
	/* How many chains are UNWIND_REPAIRED, UNWIND_AT_SAMPLE and so on. */
	u64			repaired, at_sample, at_interrupt, vague;
	bool			has_fp_chains;
	u64			no_caller;
};

struct unwind_stats {
	struct list_head	events;
	int			max_stack;
};

static const char * const verdicts[][2] = {
	[REGS_SOURCE_UNKNOWN] = { "unknown" },
	[REGS_SOURCE_MAYBE_RECORD] = { "undecided",
		"The user registers of each precise sample have the sample's\n"
		"IP. Either there is no skid, or they are older than the stack dump." },
	[REGS_SOURCE_INTERRUPT] = { "not affected",
		"Precise samples have the user registers of the interrupt,\n"
		"which match the stack dump." },
	[REGS_SOURCE_RECORD] = { "affected",
		"Precise samples have user registers from the hardware's record,\n"
		"which is older than the stack dump." },
};

static double percent(u64 part, u64 whole)
{
	return whole ? 100.0 * part / whole : 0;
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

void unwind_stats__delete(struct unwind_stats *stats)
{
	struct event_stats *event, *next;

	if (!stats)
		return;

	list_for_each_entry_safe(event, next, &stats->events, node) {
		tdestroy(event->library_by_name, free);
		evsel__put(event->evsel);
		free(event);
	}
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
		event->clues.evsel = evsel;
		event->clues.max_stack = stats->max_stack;
		INIT_LIST_HEAD(&event->libraries);
		list_add_tail(&event->node, &pos->node);
	}
	return event;
}

static int library__cmp_name(const void *a, const void *b)
{
	return strcmp(((const struct library *)a)->name, ((const struct library *)b)->name);
}

static struct library *event_stats__library(struct event_stats *event, const char *name)
{
	struct library *library = zalloc(sizeof(*library) + strlen(name) + 1), **found;

	if (!library)
		return NULL;

	library->name = memcpy(library + 1, name, strlen(name));
	found = tsearch(library, &event->library_by_name, library__cmp_name);
	if (found && *found == library)
		list_add_tail(&library->node, &event->libraries);
	else
		free(library);
	return found ? *found : NULL;
}

static int event_stats__add_break(struct event_stats *event, const struct unwind_result *result,
				  struct thread *thread)
{
	struct map *map = maps__find(thread__maps(thread), result->ip);
	struct dso *dso = map ? map__dso(map) : NULL;
	const char *name = dso ? dso__long_name(dso) : "[unknown]";
	struct library *library;

	if (dso && dso__is_vdso(dso))
		name = dso__short_name(dso);
	library = event_stats__library(event, name);
	map__put(map);
	if (!library)
		return -ENOMEM;
	library->reasons[result->reason]++;
	return 0;
}

/* Has the task left the function of the sample's IP, @al, before the interrupt? */
static enum skid find_skid(const struct perf_sample *sample, const struct unwind_result *result,
			   const struct addr_location *al)
{
	u8 cpumode = result->first_in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
	struct addr_location first;
	enum skid skid;

	/* Counting only those that show a late interrupt by chance would inflate the share. */
	if (!result->first_ip ||
	    (sample->cpumode == PERF_RECORD_MISC_USER && evsel__has_dumps(sample->evsel) &&
	     !result->had_fp_chain && result->regs_source != REGS_SOURCE_INTERRUPT))
		return SKID_NO_CHAIN;
	if (!al->sym)
		return SKID_NO_SYMBOL;
	if (result->first_ip == sample->ip)
		return SKID_SAME_FUNCTION;

	addr_location__init(&first);
	thread__find_symbol(al->thread, cpumode, result->first_ip, &first);
	if (cpumode != sample->cpumode || first.sym != al->sym ||
	    !RC_CHK_EQUAL(first.map, al->map))
		skid = SKID_OTHER_FUNCTION;
	else
		skid = SKID_SAME_FUNCTION;
	addr_location__exit(&first);
	return skid;
}

static void event_stats__add_precise(struct event_stats *event, const struct perf_sample *sample,
				     const struct unwind_result *result,
				     const struct addr_location *al)
{
	event->precise++;
	event->skids[find_skid(sample, result, al)]++;
	event->repaired += !!(result->done & UNWIND_REPAIRED);
	event->at_sample += !!(result->done & UNWIND_AT_SAMPLE);
	event->at_interrupt += !!(result->done & UNWIND_AT_INTERRUPT);
	event->vague += !!(result->done & UNWIND_VAGUE);
	event->no_caller += !!(result->done & UNWIND_NO_CALLER);
	event->has_fp_chains |= result->had_fp_chain;
	if (evsel__has_dumps(event->evsel))
		event->regs_source = result->regs_source;
}

/* Unwind @sample, which is at @al, and count the outcome. */
int unwind_stats__add(struct unwind_stats *stats, struct perf_sample *sample,
		      struct addr_location *al)
{
	const struct unwind_result *result = sample__unwind(sample, al->thread, stats->max_stack);
	struct event_stats *event = unwind_stats__findnew(stats, sample->evsel);
	struct unwind_result verdict;

	if (!event || !result)
		return -ENOMEM;

	if (!evsel__has_dumps(sample->evsel) && evsel__has_fp_callchain(sample->evsel)) {
		if (sample__judge_fp_chain(sample, al->thread, &verdict))
			return -ENOMEM;
		result = &verdict;
		event->has_shstk_chains |= !!(sample->misc & PERF_RECORD_MISC_SHSTK);
	}

	event->samples++;
	unwind_counts__add(&event->counts, result);
	if (sample__is_precise(sample))
		event_stats__add_precise(event, sample, result, al);

	if (!result->has_user_stack)
		return 0;

	unwind_clues__add(&event->clues, result, al->thread);
	if (result->reason == UNWIND_REASON_COMPLETE)
		return 0;
	return event_stats__add_break(event, result, al->thread);
}

static void print_row(const struct event_stats *event, u64 count, int indent, const char *text,
		      FILE *fp)
{
	fprintf(fp, "  %6.2f%% %9" PRIu64 "  %*s%s\n", percent(count, event->counts.stacks), count,
		indent, "", text);
}

static int library__cmp(void *reason, const struct list_head *a, const struct list_head *b)
{
	const struct library *x = list_entry(a, struct library, node);
	const struct library *y = list_entry(b, struct library, node);
	u64 in_x = x->reasons[*(int *)reason], in_y = y->reasons[*(int *)reason];

	return in_x != in_y ? in_x < in_y : strcmp(x->name, y->name);
}

static void print_details(struct event_stats *event, int reason, FILE *fp)
{
	u64 rest = event->clues.seen[reason];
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
	unwind_clues__fprintf(&event->clues, reason, /*in_one_line=*/false, fp);
}

static void print_reasons(struct event_stats *event, FILE *fp)
{
	struct unwind_counts left = event->counts;

	fprintf(fp, "#\n#   Share    Stacks  Reason, and where the chains stop\n");
	print_row(event, left.reasons[UNWIND_REASON_COMPLETE], 0,
		  unwind_reason__name(UNWIND_REASON_COMPLETE), fp);

	for (;;) {
		enum unwind_reason reason = unwind_counts__main_cause(&left);

		if (!left.reasons[reason])
			break;

		fputc('\n', fp);
		print_row(event, left.reasons[reason], 0, unwind_reason__name(reason), fp);
		print_details(event, reason, fp);
		left.reasons[reason] = 0;
	}
}

static void print_precise(const struct event_stats *event, FILE *fp)
{
	u64 decided = event->skids[SKID_SAME_FUNCTION] + event->skids[SKID_OTHER_FUNCTION];

	if (!event->precise)
		return;

	if (2 * decided < event->precise)
		fprintf(fp, "\nSkid: unknown. Only %" PRIu64 " of %" PRIu64
			" precise samples show where their\ninterrupt came.",
			decided, event->precise);
	else
		fprintf(fp, "\nSkid: %.2f%% of %" PRIu64
			" precise samples have their IP in another function than the\n"
			"one that was interrupted.",
			percent(event->skids[SKID_OTHER_FUNCTION], decided), decided);
	if (event->skids[SKID_NO_SYMBOL])
		fprintf(fp, " Another %" PRIu64 " have no symbol to tell by.",
			event->skids[SKID_NO_SYMBOL]);
	fputc('\n', fp);
	if (event->regs_source)
		fprintf(fp, "Kernel: %s. %s\n", verdicts[event->regs_source][0],
			verdicts[event->regs_source][1]);
}

static void print_done(const struct event_stats *event, FILE *fp)
{
	bool affected = event->regs_source == REGS_SOURCE_RECORD;

	if (affected && !unwind_repair)
		fprintf(fp, "Repair is turned off, so even a complete chain can be wrong.\n");
	if (!event->at_sample && !event->at_interrupt)
		return;

	fprintf(fp, "Chains: %" PRIu64 " repaired, %" PRIu64 " at the sampled instruction, %" PRIu64
		" left at the interrupt.\n",
		event->repaired, event->at_sample, event->at_interrupt);
	if (event->vague)
		fprintf(fp, "In %" PRIu64 ", the caller is known, but not its call site.\n",
			event->vague);
	if (event->no_caller)
		fprintf(fp, "In %" PRIu64 ", the caller is missing. --call-graph dwarf finds it.\n",
			event->no_caller);
	if (affected && !event->has_fp_chains)
		fprintf(fp, "The recording does not say where the interrupts came, so chains\n"
			"are cut unless the stacks show a short skid. This perf records more.\n");
}

static void event_stats__fprintf(struct event_stats *event, FILE *fp)
{
	fprintf(fp, "# Event '%s': %" PRIu64 " samples, ", evsel__name(event->evsel),
		event->samples);

	if (evsel__has_dumps(event->evsel))
		fprintf(fp, "%" PRIu64 " user stacks (dwarf,%u)\n", event->counts.stacks,
			event->evsel->core.attr.sample_stack_user);
	else if (evsel__has_fp_callchain(event->evsel))
		fprintf(fp, "%" PRIu64 " user stacks (%s)\n", event->counts.stacks,
			event->has_shstk_chains ? "shstk" : "fp");
	else
		fprintf(fp, "no user call chains that can be checked\n");

	if (event->counts.stacks)
		print_reasons(event, fp);
	print_precise(event, fp);
	print_done(event, fp);
}

/* Print a table for each event that has samples. Return how many there were. */
int unwind_stats__fprintf(struct unwind_stats *stats, FILE *fp)
{
	struct event_stats *event;
	int tables = 0;

	list_for_each_entry(event, &stats->events, node) {
		if (tables++)
			fputc('\n', fp);
		event_stats__fprintf(event, fp);
	}
	return tables;
}

static void print_json_reason(struct event_stats *event, int reason, FILE *fp)
{
	const char *comma = "";
	struct library *library;
	char *remedy = NULL;
	size_t size;
	FILE *text;

	json__fputs(unwind_reason__name(reason), fp);
	fprintf(fp, ": {\"stacks\": %" PRIu64 ", \"files\": {", event->counts.reasons[reason]);

	list_sort(&reason, &event->libraries, library__cmp);
	list_for_each_entry(library, &event->libraries, node) {
		if (!library->reasons[reason])
			break;
		fputs(comma, fp);
		json__fputs(library->name, fp);
		fprintf(fp, ": %" PRIu64, library->reasons[reason]);
		comma = ", ";
	}

	text = *comma ? open_memstream(&remedy, &size) : NULL;
	if (text) {
		unwind_clues__fprintf(&event->clues, reason, /*in_one_line=*/true, text);
		fclose(text);
	}
	fputs("}, \"remedy\": ", fp);
	json__fputs(remedy, fp);
	fputc('}', fp);
	free(remedy);
}

static void print_json_precise(const struct event_stats *event, FILE *fp)
{
	const struct {
		const char	*name;
		u64		count;
	} counts[] = {
		{ "same_function",	event->skids[SKID_SAME_FUNCTION] },
		{ "other_function",	event->skids[SKID_OTHER_FUNCTION] },
		{ "no_symbol",		event->skids[SKID_NO_SYMBOL] },
		{ "repaired",		event->repaired },
		{ "at_sample",		event->at_sample },
		{ "at_interrupt",	event->at_interrupt },
		{ "call_site_unknown",	event->vague },
		{ "caller_missing",	event->no_caller },
	};

	fprintf(fp, ",\n  \"precise\": {\"kernel\": \"%s\"", verdicts[event->regs_source][0]);
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
		fprintf(fp, ", \"%s\": %" PRIu64, counts[i].name, counts[i].count);
	fputc('}', fp);
}

/* The same as one JSON object, which Documentation/perf-report.txt describes. */
void unwind_stats__fprintf_json(struct unwind_stats *stats, FILE *fp)
{
	const char *comma = "";
	struct event_stats *event;

	fputs("{\"events\": [", fp);
	list_for_each_entry(event, &stats->events, node) {
		fprintf(fp, "%s\n {\"name\": ", comma);
		json__fputs(evsel__name(event->evsel), fp);
		fprintf(fp, ", \"samples\": %" PRIu64 ", \"stacks\": %" PRIu64, event->samples,
			event->counts.stacks);
		fprintf(fp, ", \"guessed\": %" PRIu64 ",\n  \"reasons\": {",
			event->counts.reasons[UNWIND_REASON_GAP]);

		for (int reason = UNWIND_REASON_COMPLETE; reason < UNWIND_REASON_NR; reason++) {
			if (reason != UNWIND_REASON_COMPLETE && !event->counts.reasons[reason])
				continue;
			fputs(reason == UNWIND_REASON_COMPLETE ? "\n   " : ",\n   ", fp);
			print_json_reason(event, reason, fp);
		}
		fputc('}', fp);

		if (event->precise)
			print_json_precise(event, fp);
		fputc('}', fp);
		comma = ",";
	}
	fputs("\n]}\n", fp);
}
