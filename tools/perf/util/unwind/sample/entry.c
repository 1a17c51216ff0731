// SPDX-License-Identifier: GPL-2.0
/* Take a sample through the stages of the unwinder, once. */
#include "unwind/sample/entry.h"

#include <errno.h>

#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "callchain.h"
#include "event.h"
#include "machine.h"
#include "sample.h"
#include "thread.h"
#include "unwind/sample/recorded.h"
#include "unwind/sample/stages.h"

/* The result for a sample whose call chain stays as it was recorded. */
static const struct unwind_result as_recorded;

static bool has_evidence(const struct perf_sample *sample)
{
	return sample->evsel && ((sample->callchain && sample__is_precise(sample)) ||
				 evsel__has_dumps(sample->evsel));
}

static bool is_for_unwinder(const struct perf_sample *sample)
{
	return has_evidence(sample) ||
	       (sample->evsel && sample->callchain && evsel__has_fp_callchain(sample->evsel));
}

static bool is_observed(const struct perf_sample *sample)
{
	return sample->unwind && sample->unwind->thread;
}

/* The user registers in a guest's sample are not the guest's, and a kernel thread has none. */
static bool has_user_stack(const struct perf_sample *sample, const struct unwind_result *result)
{
	if (result->reason == UNWIND_REASON_NONE)
		return false;

	return sample->cpumode == PERF_RECORD_MISC_USER ||
	       (sample->cpumode == PERF_RECORD_MISC_KERNEL &&
		(result->reason != UNWIND_REASON_NO_USER_REGS || result->regs_lost));
}

static int run_stages(struct unwind_sample *us, int max_stack)
{
	int ret;

	if (us->notes.is_stored)
		return unwind_sample__load(us, max_stack);

	unwind_sample__find_first_ip(us);
	ret = unwind_sample__backdate(us);
	if (ret || !evsel__has_dumps(us->evsel))
		return ret;

	ret = unwind_sample__walk_dump(us, max_stack);
	if (ret)
		return ret;

	unwind_sample__explain(us);
	return unwind_sample__drop_late_frames(us);
}

static int find_result(struct unwind_sample *us, int max_stack)
{
	struct unwind_result *result = &us->result;
	int ret;

	/* perf's own walker checks a frame by those further out, so a low limit only cuts. */
	if (us->arch && !us->notes.is_stored)
		max_stack = max(max_stack, PERF_MAX_STACK_DEPTH);

	zfree(&result->callchain);
	zfree(&us->chain.frames);
	us->chain = (struct unwind_chain){};
	*result = (struct unwind_result){ .regs_source = us->known.machine.regs_source };

	ret = run_stages(us, max_stack);
	result->frames = us->chain.frames;
	result->nr_frames = us->chain.nr;
	result->has_user_stack = has_user_stack(us->sample, result);
	us->max_stack = ret ? 0 : max_stack;
	return ret;
}

static int observe(struct perf_sample *sample, struct thread *thread)
{
	struct unwind_sample *us = findnew_unwind(sample);
	int ret;

	if (!us)
		return -ENOMEM;

	unwind_sample__bind(us, sample, thread);
	us->is_precise = sample__is_precise(sample);
	ret = unwind_sample__gather(us);

	/* This is the one piece of evidence that takes a whole chain. */
	if (!ret && dwarf_callchain_users && unwind_sample__may_show_own_stack(us)) {
		ret = find_result(us, UNWIND_MAX_FRAMES);
		unwind_sample__learn_own_stack(us);
	}
	return ret;
}

/* Learn what @sample shows about the kernel, its event and its thread. Return 0 or -ENOMEM. */
int sample__observe(struct perf_sample *sample, struct machine *machine)
{
	struct thread *thread;
	int ret;

	if (!has_evidence(sample) || is_observed(sample))
		return 0;

	thread = machine__findnew_thread(machine, sample->pid, sample->tid);
	ret = thread ? observe(sample, thread) : -ENOMEM;
	thread__put(thread);
	return ret;
}

/*
 * Observe @sample, and do all else that has to be done in order. Any thread can then unwind
 * it, as long as its process gets no map and loses no thread. Return 0 or -ENOMEM.
 */
int sample__detach(struct perf_sample *sample, struct thread *thread)
{
	struct unwind_sample *us;

	if (!thread__findnew_process(thread) || (!is_observed(sample) && observe(sample, thread)))
		return -ENOMEM;

	us = sample->unwind;
	us->is_detached = true;
	if (us->max_stack)
		return 0;
	if (unwind_sample__needs_library(us))
		return find_result(us, UNWIND_MAX_FRAMES);

	us->memory = NULL;
	us->checks_later = true;
	return 0;
}

/*
 * The result for a detached sample counts only once this has confirmed it. It takes a system
 * call for each file, unless @checked, which may be NULL, has that. So first unwind several
 * samples. If it returns false, unwind the sample again, which needs no confirmation.
 */
bool sample__confirm(struct perf_sample *sample, struct unwind_checked *checked)
{
	struct unwind_sample *us = sample->unwind;

	if (!us || !us->checks_later || !unwind_sample__drop_changed_files(us, checked))
		return true;

	us->checks_later = false;
	us->max_stack = 0;
	return false;
}

static void cut(struct unwind_sample *us, int max_stack)
{
	struct unwind_result *result = &us->result;

	result->nr_frames = max_stack;
	result->reason = UNWIND_REASON_MAX_STACK;
	result->ip = result->frames[max_stack - 1].ip;
	result->goes_on = true;
	us->max_stack = max_stack;
}

static void warn_of_missing_file(const struct unwind_result *result)
{
	const struct unwind_frame *last;

	if (result->is_stored || !result->nr_frames || result->reason == UNWIND_REASON_COMPLETE ||
	    result->reason == UNWIND_REASON_GAP || result->reason == UNWIND_REASON_MAX_STACK ||
	    result->reason == UNWIND_REASON_STALE_REGS)
		return;

	last = &result->frames[result->nr_frames - 1];
	map__warn_no_unwind_file(unwind_frame__map(last), last->code.has_changed);
}

/*
 * Return the call chain of @sample with at most @max_stack user frames from its dump, or
 * NULL if there is no memory. A sample that nobody has observed yet is observed now.
 */
const struct unwind_result *sample__unwind(struct perf_sample *sample, struct thread *thread,
					   int max_stack)
{
	struct unwind_sample *us;

	if (max_stack <= 0 || (!is_observed(sample) && !is_for_unwinder(sample)))
		return &as_recorded;
	if (!is_observed(sample) && observe(sample, thread))
		return NULL;

	us = sample->unwind;
	if ((!us->max_stack || (us->max_stack < max_stack && us->result.goes_on)) &&
	    find_result(us, max_stack))
		return NULL;

	if (us->result.nr_frames + us->result.goes_on > max_stack)
		cut(us, max_stack);
	us->is_asked_for = true;
	warn_of_missing_file(&us->result);
	return &us->result;
}

/* What sample__unwind() has returned. If it has not been called, that is an empty result. */
const struct unwind_result *sample__unwound(const struct perf_sample *sample)
{
	return sample->unwind && sample->unwind->is_asked_for ? &sample->unwind->result :
								&as_recorded;
}

/* The kernel's part of the call chain, as sample__unwind() has left it. */
struct ip_callchain *sample__callchain(const struct perf_sample *sample)
{
	return sample__unwound(sample)->callchain ?: sample->callchain;
}

/*
 * The kernel does not say why a frame pointer chain ends, and it takes a symbol for each
 * frame to tell. So that is done only on request: @verdict is the result, with a reason.
 */
int sample__judge_fp_chain(struct perf_sample *sample, struct thread *thread,
			   struct unwind_result *verdict)
{
	const struct unwind_result *result = sample__unwind(sample, thread, UNWIND_MAX_FRAMES);

	if (!result || (!is_observed(sample) && observe(sample, thread)))
		return -ENOMEM;

	*verdict = *result;
	unwind_sample__judge_fp_chain(sample->unwind, verdict);
	verdict->has_user_stack = has_user_stack(sample, verdict);
	return 0;
}

int unwind__get_entries(unwind_entry_cb_t cb, void *arg, struct thread *thread,
			struct perf_sample *data, int max_stack, bool best_effort)
{
	struct unwind_sample us = { .best_effort = best_effort };
	int ret;

	if (!thread || max_stack <= 0)
		return 0;

	unwind_sample__bind(&us, data, thread);
	ret = unwind_sample__walk_dump(&us, max_stack);
	us.result.frames = us.chain.frames;
	us.result.nr_frames = us.chain.nr;
	if (!ret)
		ret = unwind_result__deliver(&us.result, thread, /*symbols=*/true, cb, arg);
	unwind_sample__exit(&us);
	return ret;
}
