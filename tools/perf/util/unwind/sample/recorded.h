/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWIND_RECORDED_H
#define __PERF_UNWIND_RECORDED_H

#include <stdbool.h>
#include <linux/bits.h>
#include <linux/types.h>

struct evlist;
struct evsel;
struct ip_callchain;
struct perf_sample;

/* On x86, the kernel sets this bit in registers with an exact IP. The CPU never does. */
#define PERF_EFLAGS_EXACT	BIT_ULL(3)

/* A sample is less than 64 KiB in all. Sizes are chosen in steps of a page. */
#define DUMP_SIZE_MAX		65528
#define DUMP_SIZE_STEP		4096

bool evsel__has_stored_chains(const struct evsel *evsel);
bool evsel__has_dumps(const struct evsel *evsel);
bool evsel__has_only_dumps(const struct evsel *evsel);
bool evsel__has_fp_callchain(const struct evsel *evsel);
u64 evlist__sample_type_with_dumps(struct evlist *evlist);
bool sample__is_precise(const struct perf_sample *sample);

u64 ip_callchain__at(const struct ip_callchain *chain, u64 i);
u64 ip_callchain__kernel_ip(const struct ip_callchain *chain);
u64 ip_callchain__kernel_entries(const struct ip_callchain *chain);
struct ip_callchain *ip_callchain__kernel_part(const struct ip_callchain *chain);
u64 sample__first_user_entry(const struct perf_sample *sample);

#endif /* __PERF_UNWIND_RECORDED_H */
