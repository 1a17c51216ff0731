// SPDX-License-Identifier: GPL-2.0
/*
 * Unwind stored samples with table/, walk/ and x86/, and nothing else of perf.
 *
 *	replay THREADS LOADS ROUNDS FILE... < samples
 *
 * The files are loaded LOADS times. Each time, THREADS threads share them and each unwinds
 * all samples ROUNDS times, and then each thread's last results are printed. replay.py
 * writes the samples, as hexadecimal numbers in the order of struct sample.
 */
#include <err.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/kernel.h>

#include "unwind/table/memory.h"
#include "unwind/x86/x86.h"

#define MAX_FILES	32
#define MAX_THREADS	16
#define MAX_FRAMES	32
#define MAX_WORDS	256

/* The address space has slots of this size. File n is in slot SLOT_FILES + n. */
#define SLOT_SIZE	0x1000000
enum { SLOT_JIT = 1, SLOT_MISSING, SLOT_FILES, SLOT_PROBE = 0x7e };

struct sample {
	u64	e_machine, files, generated, max, runtimes, doubted;
	u64	precise, interrupted, regs_from, exact, in_kernel, want_interrupt, late_ones;
	u64	backdate, outer, entry_is_stale, is_lbr, lbr_is_of_record, lbr_call;
	u64	ip, known, regs[UNWIND_NR_REGS];
	u64	nr_words, words[MAX_WORDS];
};

struct job {
	struct unwind_task		task;
	const struct unwind_arch	*arch;
	const struct sample		*sample;
	struct unwind_chain		chain;
	struct unwind_frame		frames[MAX_FRAMES];
	unsigned int			done;
	struct unwind_memory		memory;
};

static struct unwind_file files[MAX_FILES];
static int descriptors[MAX_FILES];
static struct sample *samples;
static int nr_samples, rounds;
static pthread_barrier_t start;

static struct unwind_value read_stack(struct unwind_task *task, u64 addr, unsigned int size)
{
	const struct job *job = container_of(task, struct job, task);
	u64 sp = job->sample->regs[job->arch->sp], word = job->arch->word_size;
	u64 index = (addr - sp) / word, offset = (addr - sp) % word;
	struct unwind_value value = unwind_known(0);

	if (addr < sp)
		return (struct unwind_value){ .val = addr, .why = UNWIND_END_BELOW_DUMP };
	if (index >= job->sample->nr_words)
		return (struct unwind_value){ .val = addr, .why = UNWIND_END_ABOVE_DUMP };
	if (offset + size > word)
		errx(1, "a read at %#llx spans two words", (unsigned long long)addr);

	memcpy(&value.val, (const u8 *)&job->sample->words[index] + offset, size);
	return value;
}

/* The files stand for the memory of a running process. */
static size_t read_memory(struct unwind_memory *memory, u64 addr, void *bytes, size_t size,
			  bool again __maybe_unused)
{
	u64 n = addr / SLOT_SIZE - SLOT_FILES;
	const struct unwind_segment *segment;

	segment = n < MAX_FILES ? unwind_file__segment(&files[n], addr % SLOT_SIZE) : NULL;
	if (!segment)
		return 0;

	size = min_t(u64, size, segment->addr + segment->size - addr % SLOT_SIZE);
	memcpy(bytes, unwind_file__at(&files[n], addr % SLOT_SIZE, size), size);
	return size;
}

static bool find_code(struct unwind_task *task, u64 ip, struct unwind_code *code)
{
	struct job *job = container_of(task, struct job, task);
	const struct sample *sample = job->sample;
	u64 slot = ip / SLOT_SIZE, n = slot - SLOT_FILES;

	*code = (struct unwind_code){ .generated = slot == SLOT_JIT };
	code->is_probe = slot == SLOT_PROBE;
	if (n >= MAX_FILES || !(sample->files >> n & 1))
		return slot == SLOT_JIT || slot == SLOT_MISSING || code->is_probe;

	if (sample->generated >> n & 1) {
		*code = (struct unwind_code){ &job->memory.file, ip, .generated = true };
		return true;
	}

	code->file = &files[n];
	code->owner = &descriptors[n];
	code->addr = ip % SLOT_SIZE;
	code->is_doubted = sample->doubted;
	return unwind_file__is_code(code->file, code->addr);
}

static unsigned int runtimes(struct unwind_task *task)
{
	return container_of(task, struct job, task)->sample->runtimes;
}

/* These follow the unwinder's own bits in job::done. */
enum {
	DONE_ONLY_LEAF	= UNWIND_NO_CALLER << 1,
	DONE_LBR_SKIP	= UNWIND_NO_CALLER << 2,
	DONE_GAPS	= UNWIND_NO_CALLER << 3,
};

/* The frames are the leaf, and the caller that is to be inserted behind it. */
static void backdate(struct job *job, const struct unwind_instants *at)
{
	const struct sample *sample = job->sample;
	struct unwind_kernel_chain found = {
		.in_kernel	= sample->in_kernel,
		.entry_is_stale	= sample->entry_is_stale,
		.outer		= sample->outer,
		.stack_top	= sample->words,
		.nr_stack_top	= sample->nr_words,
		.is_lbr		= sample->is_lbr,
		.lbr_is_of_record = sample->lbr_is_of_record,
		.lbr_call	= sample->lbr_call,
	};
	struct unwind_chain_edit edit = {};

	job->done = sample->precise ? job->arch->backdate(&job->task, at, &found, &edit) :
				      job->arch->add_caller(&job->task, sample->ip, &found, &edit);
	job->done |= edit.only_leaf * DONE_ONLY_LEAF | edit.lbr_skip * DONE_LBR_SKIP |
		     edit.gaps * DONE_GAPS;
	unwind_chain__add(&job->chain, &job->task,
			  job->done & UNWIND_AT_INTERRUPT ? at->interrupted : at->sampled,
			  /*is_return=*/false, /*guessed=*/false);
	if (edit.caller || edit.lbr_caller)
		unwind_chain__add(&job->chain, &job->task, edit.caller ?: edit.lbr_caller,
				  /*is_return=*/true, /*guessed=*/false);
}

/* The count of instructions is of this function. */
static __attribute__((noipa)) void replay(struct job *job, const struct sample *sample)
{
	struct unwind_skid skid = { .near = 10, .far = sample->late_ones };
	struct unwind_instants at = {
		.sampled	= sample->ip,
		.interrupted	= sample->interrupted,
		.regs		= sample->regs_from,
		.exact		= sample->exact,
		.may_be_in_kernel = sample->in_kernel,
		.want_interrupt	= sample->want_interrupt,
	};
	struct unwind_cursor c;

	job->task = (struct unwind_task){
		.read_stack = read_stack, .find_code = find_code, .runtimes = runtimes,
	};
	job->arch = unwind_x86__arch(sample->e_machine);
	job->sample = sample;
	job->chain = (struct unwind_chain){ .frames = job->frames, .max = sample->max };
	job->memory.read = read_memory;
	if (sample->generated)
		unwind_memory__begin(&job->memory, job->arch, /*sampled_at=*/1, /*now=*/2);

	unwind_cursor__init(&c, job->arch, &job->task, &job->chain);
	for (u64 mask = sample->known; mask; mask &= mask - 1)
		c.regs[__builtin_ctzll(mask)] = unwind_known(sample->regs[__builtin_ctzll(mask)]);
	c.dump = sample->regs[job->arch->sp];

	if (sample->precise) {
		job->arch->count_skid(&job->task, &at, &skid);
		at.short_skid = unwind_skid__is_short(&skid);
		at.long_skid = unwind_skid__is_long(&skid);
	}
	if (sample->backdate) {
		backdate(job, &at);
		return;
	}

	if (sample->precise)
		job->done = job->arch->repair(&c, &at);
	else
		unwind_cursor__walk(&c, sample->ip);
	job->arch->check(&job->chain);
	unwind_chain__check_doubted(&job->chain);
}

struct worker {
	pthread_t	thread;
	bool		backwards;
	struct job	*jobs;
};

/* Threads that go the same way race for the same rules, and the others find them in place. */
static void *work(void *arg)
{
	struct worker *worker = arg;

	pthread_barrier_wait(&start);
	for (int i = 0; i < rounds * nr_samples; i++) {
		int n = worker->backwards ? nr_samples - 1 - i % nr_samples : i % nr_samples;

		replay(&worker->jobs[n], &samples[n]);
	}
	return NULL;
}

static void print(const struct job *job)
{
	printf("%d %d %u", job->chain.end, job->chain.nr_guessed, job->done);
	for (int i = 0; i < job->chain.nr; i++) {
		const struct unwind_frame *frame = &job->frames[i];

		printf(" %s%s%llu", i && !frame->is_call ? "!" : "", frame->is_vague ? "?" : "",
		       (unsigned long long)frame->ip + frame->is_call);
	}
	putchar('\n');
}

static void read_samples(void)
{
	u64 *field = NULL, *end = NULL;
	unsigned long long number;

	while (scanf("%llx", &number) == 1) {
		if (field == end) {
			samples = reallocarray(samples, ++nr_samples, sizeof(*samples));
			if (!samples)
				err(1, "samples");
			field = (u64 *)&samples[nr_samples - 1];
			end = samples[nr_samples - 1].words;
		}
		if (field == &samples[nr_samples - 1].nr_words) {
			if (number > MAX_WORDS)
				errx(1, "a stack has more than %d words", MAX_WORDS);
			end += number;
		}
		*field++ = number;
	}
}

static typeof(files->elf) open_elf(void *descriptor)
{
	return elf_begin(*(int *)descriptor, ELF_C_READ_MMAP, NULL);
}

static void run(int nr_files, int nr_threads)
{
	struct worker workers[MAX_THREADS];

	for (int i = 0; i < nr_files; i++) {
		files[i] = (struct unwind_file){ .open_debug_frame = open_elf };
		unwind_file__init(&files[i], open_elf(&descriptors[i]), unwind_x86__arch);
	}
	for (int i = 0; i < nr_threads; i++) {
		workers[i].backwards = i % 4 >= 2;
		workers[i].jobs = calloc(nr_samples, sizeof(struct job));
		if (!workers[i].jobs || pthread_create(&workers[i].thread, NULL, work, &workers[i]))
			errx(1, "cannot start a thread");
	}
	for (int i = 0; i < nr_threads; i++) {
		pthread_join(workers[i].thread, NULL);
		for (int n = 0; n < nr_samples; n++) {
			print(&workers[i].jobs[n]);
			unwind_memory__exit(&workers[i].jobs[n].memory);
		}
		free(workers[i].jobs);
	}
	for (int i = 0; i < nr_files; i++)
		unwind_file__exit(&files[i]);
}

int main(int argc, char **argv)
{
	int nr_files = argc - 4, nr_threads = nr_files > 0 ? atoi(argv[1]) : 0;

	if (nr_files > MAX_FILES || nr_threads < 1 || nr_threads > MAX_THREADS)
		errx(2, "usage: replay THREADS LOADS ROUNDS FILE... < samples");

	elf_version(EV_CURRENT);
	for (int i = 0; i < nr_files; i++) {
		descriptors[i] = open(argv[4 + i], O_RDONLY);
		if (descriptors[i] < 0)
			err(1, "%s", argv[4 + i]);
	}
	read_samples();
	rounds = atoi(argv[3]);
	pthread_barrier_init(&start, NULL, nr_threads);
	for (int loads = atoi(argv[2]); loads > 0; loads--)
		run(nr_files, nr_threads);
	free(samples);
	return 0;
}
