// SPDX-License-Identifier: GPL-2.0
/* Tell what kind of call chain an event has, and the parts of one as it was recorded. */
#include "unwind/sample/recorded.h"

#include <linux/string.h>

#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "sample.h"

/* It looks like an event with frame pointer chains, but says what was unwound to get them. */
bool evsel__has_stored_chains(const struct evsel *evsel)
{
	const u64 both = PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW;
	const struct perf_event_attr *attr = &evsel->core.attr;

	return (attr->sample_type & (both | PERF_SAMPLE_STACK_USER)) == both &&
	       attr->sample_regs_user && attr->sample_stack_user && !attr->exclude_callchain_user;
}

/* Do its user frames come from stack dumps, whether or not those are still there? */
bool evsel__has_dumps(const struct evsel *evsel)
{
	const u64 both = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;

	return (evsel->core.attr.sample_type & both) == both || evsel__has_stored_chains(evsel);
}

/* And from nothing else, so that they can simply follow the kernel's frames? */
bool evsel__has_only_dumps(const struct evsel *evsel)
{
	const u64 all = PERF_SAMPLE_TID | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
			PERF_SAMPLE_STACK_USER;
	const struct perf_event_attr *attr = &evsel->core.attr;

	return evsel__has_stored_chains(evsel) ||
	       ((attr->sample_type & all) == all && attr->exclude_callchain_user &&
		!evsel__has_branch_callstack(evsel));
}

/* Does the kernel find its user frames, by frame pointers? */
bool evsel__has_fp_callchain(const struct evsel *evsel)
{
	return (evsel->core.attr.sample_type & PERF_SAMPLE_CALLCHAIN) &&
	       !evsel->core.attr.exclude_callchain_user && !evsel__has_branch_callstack(evsel) &&
	       !evsel__has_stored_chains(evsel);
}

/* The combined sample type, with the fields that stored chains were made from. */
u64 evlist__sample_type_with_dumps(struct evlist *evlist)
{
	u64 type = evlist__combined_sample_type(evlist);
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel) {
		if (evsel__has_stored_chains(evsel))
			type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	}
	return type;
}

/* Software events accept precise_ip, but it makes no difference to them. */
bool sample__is_precise(const struct perf_sample *sample)
{
	const struct perf_event_attr *attr = &sample->evsel->core.attr;

	return (sample->misc & PERF_RECORD_MISC_EXACT_IP) ||
	       (attr->precise_ip && attr->type != PERF_TYPE_SOFTWARE &&
		attr->type != PERF_TYPE_TRACEPOINT && attr->type != PERF_TYPE_BREAKPOINT);
}

/* Entry @i, or 0 if the chain or its part ends there. */
u64 ip_callchain__at(const struct ip_callchain *chain, u64 i)
{
	return i < chain->nr && chain->ips[i] < PERF_CONTEXT_MAX ? chain->ips[i] : 0;
}

/* Where @chain starts, if there is one and it starts in the kernel. Otherwise 0. */
u64 ip_callchain__kernel_ip(const struct ip_callchain *chain)
{
	return chain && chain->nr > 1 && chain->ips[0] == PERF_CONTEXT_KERNEL ? chain->ips[1] : 0;
}

/* How many entries come before the user's. */
u64 ip_callchain__kernel_entries(const struct ip_callchain *chain)
{
	u64 nr = 0;

	while (nr < chain->nr && chain->ips[nr] != PERF_CONTEXT_USER)
		nr++;
	return nr;
}

/* Return a copy of those, to be freed. */
struct ip_callchain *ip_callchain__kernel_part(const struct ip_callchain *chain)
{
	u64 nr = ip_callchain__kernel_entries(chain);
	struct ip_callchain *part = memdup(chain, sizeof(*chain) + nr * sizeof(u64));

	if (part)
		part->nr = nr;
	return part;
}

/* The index of the first user address in its call chain, or the size of that. */
u64 sample__first_user_entry(const struct perf_sample *sample)
{
	const struct ip_callchain *chain = sample->callchain;
	u64 i = 0;

	while (i < chain->nr && chain->ips[i] != PERF_CONTEXT_USER &&
	       !(chain->ips[i] == PERF_CONTEXT_USER_DEFERRED && sample->merged_callchain))
		i++;
	while (i < chain->nr && !ip_callchain__at(chain, i))
		i++;
	return i;
}
