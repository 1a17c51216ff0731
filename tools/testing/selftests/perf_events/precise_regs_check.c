// SPDX-License-Identifier: GPL-2.0
/*
 * Parse a sample and check it against the workload's table, by the rules in
 * Documentation/arch/x86/precise-sampling.rst.
 */
#define _GNU_SOURCE

#include <stdio.h>
#include <string.h>

#include "precise_regs_check.h"

#define FLAGS_STATUS	0x8d5
#define WORDS_BEFORE	(PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | \
			 PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD)
#define WORDS_AFTER	(PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION)

static bool kernel_address(__u64 address)
{
	return (__s64)address < 0;
}

static const __u64 *parse_block(const __u64 *at, __u64 mask, struct block *block)
{
	if (*at++ == PERF_SAMPLE_REGS_ABI_NONE)
		return at;

	block->mask = mask;
	for (int reg = 0; reg < NR_REGS; reg++) {
		if (mask & 1ULL << reg)
			block->regs[reg] = *at++;
	}
	block->xmm = at;
	return at + __builtin_popcountll(mask & XMM_REGS);
}

/* Return whether the record's size is that of its contents. */
bool parse_sample(const struct perf_event_attr *attr, const struct perf_event_header *header,
		  struct sample *s)
{
	const __u64 *at = (const __u64 *)(header + 1);
	const __u64 *end = (const __u64 *)((const char *)header + header->size);
	__u64 type = attr->sample_type, nr;

	memset(s, 0, sizeof(*s));
	s->exact = header->misc & PERF_RECORD_MISC_EXACT_IP;
	s->ip = *at++;
	s->tid = *at++ >> 32;
	at += __builtin_popcountll(type & WORDS_BEFORE);

	if (type & PERF_SAMPLE_CALLCHAIN) {
		nr = *at++;
		if (nr > end - at)
			return false;
		for (; nr; nr--, at++) {
			s->chain_has_kernel |= *at == PERF_CONTEXT_KERNEL;
			if (*at == PERF_CONTEXT_USER && nr > 1)
				s->chain_user_ip = at[1];
		}
	}
	if (type & PERF_SAMPLE_REGS_USER)
		at = parse_block(at, attr->sample_regs_user, &s->user);
	if (type & PERF_SAMPLE_STACK_USER) {
		nr = *at++ / sizeof(__u64);
		if (at + nr > end)
			return false;
		s->stack = at;
		at += nr;
		s->stack_words = nr ? *at++ / sizeof(__u64) : 0;
		if (s->stack_words > nr)
			return false;
	}
	at += __builtin_popcountll(type & WORDS_AFTER);
	if (type & PERF_SAMPLE_REGS_INTR)
		at = parse_block(at, attr->sample_regs_intr, &s->intr);

	return at == end;
}

static bool reg_differs(const struct block *block, const struct state *state, int reg)
{
	__u64 bits = reg == X86_FLAGS ? FLAGS_STATUS : ~0ULL;

	/* The IP selected the state, or the one before it. */
	return reg != X86_IP && block->mask & state->known & 1ULL << reg &&
	       (block->regs[reg] ^ state->regs[reg]) & bits;
}

static bool regs_match(const struct block *block, const struct state *state)
{
	for (int reg = 0; reg < NR_REGS; reg++) {
		if (reg_differs(block, state, reg))
			return false;
	}
	return true;
}

static bool stack_matches(const struct checker *c, const struct sample *s,
			  const struct state *state)
{
	__u64 words = c->attr->sample_stack_user / sizeof(__u64);

	if (words > state->depth)
		words = state->depth;
	return s->stack_words >= words && !memcmp(s->stack, state->stack, words * sizeof(__u64));
}

static void print_row(const char *name, __u64 expected, __u64 found, bool differs)
{
	printf("#   %-8s %18llx %18llx%s\n", name, expected, found, differs ? "  <--" : "");
}

static bool reject(const struct sample *s, const char *why, const struct block *block,
		   const struct state *state)
{
	static const char * const names[NR_REGS] = {
		"ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip", "flags",
		[X86_R8] = "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
	};

	printf("# Sample at %llx%s: %s\n", s->ip, s->exact ? " (exact)" : "", why);
	printf("#   %-8s %18s %18s\n", "", "expected", "found");
	for (int reg = 0; block && reg < NR_REGS; reg++) {
		if (block->mask & state->known & 1ULL << reg)
			print_row(names[reg], state->regs[reg], block->regs[reg],
				  reg_differs(block, state, reg));
	}
	for (int i = 0; block != &s->intr && i < state->depth && i < s->stack_words; i++)
		print_row("stack", state->stack[i], s->stack[i], state->stack[i] != s->stack[i]);
	return false;
}

/* The kernel reports zero for an XMM register that it has not got. */
static bool check_xmm(const struct sample *s, const struct block *block)
{
	const __u64 *found = block->xmm;

	for (int half = 0; half < 64 - FIRST_XMM; half++) {
		if (!(block->mask >> (FIRST_XMM + half) & 1))
			continue;
		if (*found && *found != XMM_MARK + half / 2) {
			printf("# Sample at %llx: xmm%d was never %llx\n", s->ip, half / 2, *found);
			return false;
		}
		found++;
	}
	return true;
}

/*
 * The PMI's registers are those before the instruction at their IP. So are a
 * record's, but with an exact IP they are those after it if PEBS is trap-like.
 */
static bool check_block(const struct checker *c, const struct sample *s,
			const struct block *block, bool must_be_pmi, const char *mismatch)
{
	const struct state *state = workload_state(c->workload, block->regs[X86_IP]);

	if (block->mask & REG_BIT(IP) && !block->regs[X86_IP]) {
		printf("# Sample at %llx: registers are zeroed instead of absent\n", s->ip);
		return false;
	}

	if (state && !check_xmm(s, block))
		return false;
	if (!state || regs_match(block, state))
		return true;

	if (!must_be_pmi && s->exact && block->regs[X86_IP] == s->ip) {
		state = &c->workload->states[state->next];
		if (regs_match(block, state))
			return true;
	}
	return reject(s, mismatch, block, state);
}

static bool check_leak(const struct sample *s, const struct block *block, const char *leak)
{
	if (!kernel_address(block->regs[X86_IP]) && !kernel_address(block->regs[X86_SP]))
		return true;

	printf("# Sample at %llx: %s\n", s->ip, leak);
	return false;
}

/* Without registers, the mark at the bottom of the stack tells the depth. */
static bool check_lone_stack(struct checker *c, const struct sample *s)
{
	const struct state *nearest = NULL;

	for (int i = 0; i < c->workload->nr_states; i++) {
		const struct state *state = &c->workload->states[i];

		if (state->depth > s->stack_words || s->stack[state->depth - 1] != STACK_MARK)
			continue;
		if (stack_matches(c, s, state)) {
			c->checked++;
			return true;
		}
		nearest = state;
	}
	return !nearest || reject(s, "the stack never had these contents", NULL, nearest);
}

/* Return false, after printing why, if the sample breaks a rule. */
bool check_sample(struct checker *c, const struct sample *s)
{
	const struct perf_event_attr *attr = c->attr;
	const struct state *user = workload_state(c->workload, s->user.regs[X86_IP]);
	const struct state *intr = workload_state(c->workload, s->intr.regs[X86_IP]);
	bool unwinds = attr->sample_type & UNWINDS;
	bool intr_is_pmi = unwinds && !(attr->sample_regs_intr & XMM_REGS);
	const struct state *chain = NULL;

	c->seen++;
	c->in_kernel += kernel_address(s->ip);

	if (!check_leak(s, &s->user, "REGS_USER has a kernel address") ||
	    (attr->exclude_kernel && !check_leak(s, &s->intr, "REGS_INTR has a kernel address")) ||
	    !check_block(c, s, &s->user, unwinds, "REGS_USER disagrees with its own IP") ||
	    !check_block(c, s, &s->intr, intr_is_pmi, "REGS_INTR disagrees with its own IP"))
		return false;

	/* The page can be unreadable for a moment, as in NUMA balancing. */
	if (attr->sample_type & PERF_SAMPLE_STACK_USER && !s->stack_words)
		return true;

	if (s->stack && user && !stack_matches(c, s, user))
		return reject(s, "the stack dump disagrees with REGS_USER", &s->user, user);
	if (s->stack && intr && intr_is_pmi && !stack_matches(c, s, intr))
		return reject(s, "the stack dump disagrees with REGS_INTR", NULL, intr);

	/* A chain starts at the PMI's IP, or where the task entered the kernel. */
	if (c->entry_chains || (!attr->exclude_callchain_kernel && !s->chain_has_kernel))
		chain = workload_state(c->workload, s->chain_user_ip);
	if (c->entry_chains && chain && attr->sample_regs_user && !s->user.mask)
		return reject(s, "the chain has a user IP, but REGS_USER is absent", NULL, chain);
	if (c->entry_chains && user && attr->sample_type & PERF_SAMPLE_CALLCHAIN && !chain)
		return reject(s, "the chain lacks the IP of REGS_USER", &s->user, user);
	if (chain && user && user != chain)
		return reject(s, "REGS_USER is not where the chain starts", &s->user, chain);
	if (chain && intr && intr_is_pmi && intr != chain)
		return reject(s, "REGS_INTR is not where the chain starts", &s->intr, chain);

	if (user && user->site)
		c->sites |= 1 << (user->site - 1);
	c->from_kernel |= user && kernel_address(s->ip);

	if (attr->sample_type & (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_REGS_INTR))
		c->checked += user || intr;
	else if (!s->stack)
		c->checked += !!workload_state(c->workload, s->chain_user_ip);
	else if (!check_lone_stack(c, s))
		return false;

	return true;
}

/* Copy the next record out of a ring buffer. Return false if there is none. */
bool next_record(struct perf_event_mmap_page *ring, struct perf_event_header *record)
{
	const char *data = (const char *)ring + ring->data_offset;
	__u64 offset = ring->data_tail % ring->data_size, size, first;

	if (ring->data_tail == __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE))
		return false;

	*record = *(const struct perf_event_header *)(data + offset);
	size = record->size > sizeof(*record) ? record->size : sizeof(*record);
	first = size < ring->data_size - offset ? size : ring->data_size - offset;
	memcpy(mempcpy(record, data + offset, first), data, size - first);
	__atomic_store_n(&ring->data_tail, ring->data_tail + size, __ATOMIC_RELEASE);
	return true;
}
