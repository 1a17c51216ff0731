// SPDX-License-Identifier: GPL-2.0
/*
 * If a function has not set the frame pointer, the kernel starts from its caller's frame
 * record, and so skips that caller. The return address in the record follows the call of it.
 */
#include <string.h>

#include <linux/kernel.h>

#include "unwind/x86/x86.h"

/* The most functions to follow tail calls through, and the most bytes to decode of each. */
#define MAX_FUNCTIONS		8
#define MAX_FUNCTION_SIZE	65536
#define MAX_TAIL_CALLS		4
/* A larger file is not searched as a whole: that would take longer than the report. */
#define MAX_FILE_SIZE		(16 << 20)

/* What the functions that may own the record do. */
struct survey {
	const struct unwind_code	*leaf;
	struct unwind_code		code;		/* in their file */
	u64				starts[MAX_FUNCTIONS];
	int				nr;
	bool				is_partial;	/* there may be others */
	u64				owner;		/* the one that can lead to the leaf */
	u64				site;		/* the last byte of its call of that */
	int				nr_sites;
	bool				may_hide;	/* frames can lie between the two */
};

static bool is_searchable(const struct unwind_code *code)
{
	return code->file->size <= MAX_FILE_SIZE;
}

static void add_function(struct survey *s, u64 addr)
{
	u64 start, end;

	if (unwind_file__in_plt(s->code.file, addr) ||
	    !unwind_file__function(s->code.file, addr, &start, &end) ||
	    end - start > MAX_FUNCTION_SIZE) {
		s->is_partial = true;
		return;
	}

	for (int i = 0; i < s->nr; i++) {
		if (s->starts[i] == start)
			return;
	}
	s->is_partial |= s->nr == MAX_FUNCTIONS;
	if (s->nr < MAX_FUNCTIONS)
		s->starts[s->nr++] = start;
}

static bool calls_without_frame(struct unwind_code code, int depth);

static bool find_call_without_frame(struct unwind_code code, u64 end, int depth)
{
	struct unwind_code callee = code;
	struct x86_insn insn;
	u64 start = code.addr;

	for (; code.addr < end && unwind_x86__decode(code.file, code.addr, &insn, NULL);
	     code.addr = insn.next) {
		callee.addr = insn.target;
		if (insn.flow == X86_FLOW_CALL) {
			if (!unwind_code__keeps_fp(&code, /*is_call=*/false))
				return true;
		} else if (insn.target && insn.target - start >= end - start &&
			   !unwind_file__in_plt(code.file, insn.target) &&
			   !unwind_x86__has_frame(&callee) &&
			   calls_without_frame(callee, depth + 1)) {
			return true;
		}
	}
	return code.addr < end;
}

/* Can the function at @code, or one that it jumps to, call without setting the frame pointer? */
static bool calls_without_frame(struct unwind_code code, int depth)
{
	unsigned long does;
	u64 end;

	if (depth == MAX_TAIL_CALLS ||
	    !unwind_file__function(code.file, code.addr, &code.addr, &end) ||
	    end - code.addr > MAX_FUNCTION_SIZE)
		return true;

	if (!unwind_memo__find(&code.file->facts, code.addr, UNWIND_FACT_HIDES + depth, &does)) {
		does = find_call_without_frame(code, end, depth);
		unwind_memo__add(&code.file->facts, code.addr, UNWIND_FACT_HIDES + depth, does);
	}
	return does;
}

/* Can @call, which is not known to be a call of the leaf, lead there with no frame record? */
static bool may_hide(const struct survey *s, const struct x86_insn *call, enum unwind_link link)
{
	struct unwind_code callee = s->code;

	callee.addr = call->target;
	if (call->target && !unwind_file__in_plt(callee.file, callee.addr) &&
	    calls_without_frame(callee, /*depth=*/0))
		return true;
	if (call->target && !unwind_file__in_plt(callee.file, callee.addr) && !link)
		return false;

	return s->leaf->file != callee.file || !is_searchable(s->leaf) ||
	       unwind_x86__escapes(s->leaf);
}

static void add_call(struct survey *s, u64 function, const struct x86_insn *call)
{
	struct unwind_code site = s->code;
	enum unwind_link link;

	site.addr = call->next - 1;
	link = unwind_code__link(&site, s->leaf);
	if (link == UNWIND_LINK_YES) {
		s->site = site.addr;
		s->nr_sites++;
	} else if (may_hide(s, call, link)) {
		s->may_hide = true;
	} else {
		return;
	}

	s->is_partial |= s->owner && s->owner != function;
	s->owner = function;
}

static void survey_function(struct survey *s, int i)
{
	struct unwind_code at = s->code;
	struct x86_insn insn;
	u64 start, end, function;

	at.addr = s->starts[i];
	unwind_file__function(at.file, at.addr, &start, &end);
	/* A cold part goes with the function that was called. */
	function = unwind_x86__has_frame(&at) ? s->starts[0] : start;

	for (; at.addr < end && !s->is_partial; at.addr = insn.next) {
		if (!unwind_x86__decode(at.file, at.addr, &insn, NULL))
			s->is_partial = true;
		else if (insn.flow == X86_FLOW_CALL)
			add_call(s, function, &insn);
		else if (insn.target && insn.target - start >= end - start)
			add_function(s, insn.target);
		else if (insn.flow == X86_FLOW_JUMP && !insn.target)
			s->is_partial = !unwind_x86__has_frame(&at);
	}
}

/* Start with the function that @outer calls, if it is in that file or in the leaf's. */
static bool survey(struct survey *s, const struct unwind_code *outer)
{
	const struct unwind_symbol *symbol;
	struct x86_insn call;
	u64 start;

	if (!outer->file || !unwind_x86__call_before(outer->file, outer->addr + 1, &call, &start))
		return false;

	s->code = *outer;
	if (call.target && unwind_file__in_plt(outer->file, call.target))
		call.slot = unwind_x86__stub_slot(outer->file, call.target);

	if (call.slot) {
		if (!unwind_file__at_address(outer->file, UNWIND_IMPORT, call.slot, &symbol) ||
		    unwind_file__named(s->leaf->file, UNWIND_EXPORT, symbol->name, &symbol) != 1 ||
		    symbol->ifunc)
			return false;
		s->code = *s->leaf;
		call.target = symbol->addr;
	}

	add_function(s, call.target);
	for (int i = 0; i < s->nr && !s->is_partial; i++)
		survey_function(s, i);
	return !s->is_partial;
}

/*
 * Find the call of @leaf that can be below @outer, in the function that is the only one with
 * such calls. With @has_frame, that function has set the frame pointer.
 */
bool unwind_x86__only_caller(const struct unwind_frame *leaf, const struct unwind_frame *outer,
			     bool has_frame, struct unwind_frame *choice)
{
	struct x86_callers callers;

	*choice = (struct unwind_frame){};
	unwind_x86__callers(leaf, outer, 1, &callers);
	for (int i = 0; i < callers.nr; i++) {
		const struct unwind_frame *site = &callers.sites[i];
		enum unwind_link link = unwind_code__link(&outer->code, &site->code);

		if (has_frame && !unwind_code__keeps_fp(&site->code, /*is_call=*/true))
			return false;
		if (!link)
			continue;

		/* Then it may as well be a caller that is not on the list. */
		if (link == UNWIND_LINK_MAYBE && unwind_x86__escapes(&leaf->code))
			return false;
		if (!unwind_x86__choose(choice, site))
			return false;
	}
	return choice->ip;
}

/* An answer has these bits, and above them an address in the caller. */
enum { HAS_CALLER = 1, IN_LEAFS_FILE = 2, IS_VAGUE = 4, HAS_GAP = 8, ANSWER_BITS = 4 };

static unsigned long answer(const struct unwind_frame *leaf, const struct unwind_code *caller,
			    bool is_vague)
{
	u64 addr = caller->addr, end;

	if (is_vague)
		unwind_file__function(caller->file, caller->addr, &addr, &end);
	return addr << ANSWER_BITS | HAS_CALLER | (is_vague ? IS_VAGUE : 0) |
	       (caller->file == leaf->code.file ? IN_LEAFS_FILE : 0);
}

static unsigned long deduce(const struct unwind_frame *leaf, const struct unwind_frame *outer)
{
	struct survey s = { .leaf = &leaf->code };
	struct unwind_frame choice;
	bool is_whole = survey(&s, &outer->code);

	/* The kernel adds the caller itself if a probe is on the leaf's first instruction. */
	if (!(is_whole && s.owner) &&
	    unwind_code__link(&outer->code, &leaf->code) == UNWIND_LINK_YES)
		return 0;

	if (is_whole && s.owner) {
		bool is_vague = s.may_hide || s.nr_sites > 1;

		s.code.addr = is_vague ? s.owner : s.site;
		return answer(leaf, &s.code, is_vague) | (s.may_hide ? HAS_GAP : 0);
	}

	if (is_searchable(&leaf->code) && (!outer->code.file || is_searchable(&outer->code)) &&
	    unwind_x86__only_caller(leaf, outer, /*has_frame=*/true, &choice))
		return answer(leaf, &choice.code, choice.is_vague);
	return HAS_GAP;
}

/* Take the word @depth words above SP for the return address, if the sample has it. */
static bool read_caller(struct unwind_task *task, const struct unwind_frame *leaf,
			const struct unwind_kernel_chain *chain, s64 depth,
			struct unwind_chain_edit *edit)
{
	struct unwind_frame caller = {};

	if (depth >= chain->nr_stack_top ||
	    !task->find_code(task, chain->stack_top[depth] - 1, &caller.code) ||
	    (!unwind_code__link(&caller.code, &leaf->code) &&
	     !unwind_frame__is_trampoline(&caller)))
		return false;

	edit->caller = chain->stack_top[depth];
	if (chain->outer && unwind_code__frameless_depth(&caller.code) >= 0)
		edit->gaps = UNWIND_GAP_BEHIND_CALLER;
	return true;
}

/* @leaf has @depth words above its return address. Return UNWIND_VAGUE and UNWIND_NO_CALLER. */
unsigned int unwind_x86__find_skipped(struct unwind_task *task, const struct unwind_frame *leaf,
				      const struct unwind_kernel_chain *chain, s64 depth,
				      struct unwind_chain_edit *edit)
{
	struct unwind_frame outer = { .ip = chain->outer - 1, .is_call = true };
	struct unwind_file *file = leaf->code.file;
	const struct unwind_frame *near;
	unsigned long found;
	u64 key;

	if (read_caller(task, leaf, chain, depth, edit))
		return 0;

	/* Then the register was no frame pointer at all, and the chain ends with the leaf. */
	if (!task->find_code(task, outer.ip, &outer.code) ||
	    !unwind_code__follows_call(&outer.code))
		return UNWIND_NO_CALLER;

	if (outer.code.generated)
		outer.code.file = NULL;
	key = outer.code.file ? (u64)outer.code.file->id << 32 | (u32)outer.code.addr : 0;
	if (!unwind_memo__find(&file->skipped, unwind_code__function(&leaf->code), key, &found)) {
		found = deduce(leaf, &outer);
		unwind_memo__add(&file->skipped, unwind_code__function(&leaf->code), key, found);
	}

	near = found & IN_LEAFS_FILE ? leaf : &outer;
	if (found & HAS_CALLER)
		edit->caller = near->ip - near->code.addr + (found >> ANSWER_BITS) + 1;
	if (found & HAS_GAP)
		edit->gaps = UNWIND_GAP_BEHIND_LEAF;
	return (found & IS_VAGUE ? UNWIND_VAGUE : 0) | (found & HAS_GAP ? UNWIND_NO_CALLER : 0);
}

/* How far longjmp(), a throw or a switch of contexts runs on after it has moved SSP, and loops. */
#define SSP_MOVE_BEHIND	192
#define SSP_MOVE_AHEAD	16

/* May the shadow stack have others than the callers of this code? */
static bool is_off_shadow_stack(const struct unwind_code *code)
{
	u64 behind = min_t(u64, code->addr - unwind_code__function(code), SSP_MOVE_BEHIND);
	u64 size = behind + SSP_MOVE_AHEAD;
	const u8 *bytes = unwind_file__bytes(code->file, code->addr - behind, &size);

	for (u64 i = 0; bytes && i + 5 <= size; i++) {
		const u8 *at = bytes + i;

		/* INCSSPQ and SAVEPREVSSP */
		if (*at == 0xf3 && (!memcmp(at + 1, "\x0f\x01\xea", 3) ||
				    ((at[1] | 1) == 0x49 && at[2] == 0x0f && at[3] == 0xae &&
				     at[4] >> 3 == 0x1d)))
			return true;
	}
	/* The function that a signal has interrupted is not there. */
	return unwind_x86__in_sigreturn(code->file, code->addr);
}

/* The same for a chain that starts at @ip, if the function there has no frame. */
unsigned int unwind_x86__add_caller(struct unwind_task *task, u64 ip,
				    const struct unwind_kernel_chain *chain,
				    struct unwind_chain_edit *edit)
{
	struct unwind_frame leaf = { .ip = ip };
	s64 depth;

	if (!task->find_code(task, ip, &leaf.code))
		return 0;

	if (chain->is_shstk) {
		if (!leaf.code.file || !is_off_shadow_stack(&leaf.code))
			return 0;
		edit->gaps = UNWIND_GAP_BEHIND_LEAF;
		return UNWIND_NO_CALLER;
	}

	depth = unwind_code__frameless_depth(&leaf.code);
	return depth < 0 ? 0 : unwind_x86__find_skipped(task, &leaf, chain, depth, edit);
}
