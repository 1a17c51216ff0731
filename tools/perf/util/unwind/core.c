// SPDX-License-Identifier: GPL-2.0
#include "core.h"

#include <elf.h>
#include <stddef.h>

#include "cfi.h"
#include "file.h"
#include "x86.h"

/* Add the frame that is at @pc, or will return there. If that ends the chain, say why. */
bool unwind_trace__add(struct unwind_trace *trace, struct unwind_task *task, u64 pc,
		       bool is_return, bool guessed)
{
	struct unwind_frame frame = { .ip = pc - is_return, .is_call = is_return };

	if (trace->nr == trace->max) {
		trace->end = UNWIND_END_MAX_STACK;
		return false;
	}

	if (!task->find_code(task, frame.ip, &frame.code)) {
		trace->end = UNWIND_END_BAD_ADDRESS;
		trace->missed = pc;
		return false;
	}

	if (guessed || trace->nr_guessed)
		trace->nr_guessed++;
	trace->frames[trace->nr++] = frame;
	return true;
}

/* Other architectures are left to libdwfl, which knows their ABIs. */
const struct unwind_arch *unwind_arch__find(u16 e_machine)
{
	if (e_machine == EM_X86_64)
		return &unwind_arch_x86_64;
	return e_machine == EM_386 ? &unwind_arch_i386 : NULL;
}

/* The caller then sets the registers that it has, and @c->dump. */
void unwind_cursor__init(struct unwind_cursor *c, const struct unwind_arch *arch,
			 struct unwind_task *task, struct unwind_trace *trace)
{
	*c = (struct unwind_cursor){ .arch = arch, .task = task, .trace = trace };
	for (int reg = 0; reg <= UNWIND_REG_CFA; reg++)
		c->regs[reg] = unwind_lost(UNWIND_END_NO_REGISTER);
}

/* No such rule depends on the result of another, so they can be applied in place. */
static struct unwind_value apply_plain(struct unwind_cursor *c, const struct cfi_row *row)
{
	u64 cfa = unwind_cursor__word(c, c->regs[row->cfa.base].val + row->cfa.offset);

	c->regs[UNWIND_REG_CFA] = unwind_known(cfa);
	for (int i = 0; i < row->nr_rules; i++) {
		const struct cfi_rule *rule = &row->rules[i];
		u64 val = unwind_cursor__word(c, cfa + rule->offset);

		c->regs[rule->reg] = rule->deref ?
				     c->task->read_stack(c->task, val, c->arch->word_size) :
				     unwind_known(val);
	}
	return c->regs[row->ra_reg];
}

/* These three move the registers to the caller, and return its PC. */
struct unwind_value unwind_cursor__apply(struct unwind_cursor *c, const struct cfi_row *row)
{
	struct unwind_value next[UNWIND_NR_REGS];

	if (row->root)
		return unwind_lost(UNWIND_END_ROOT);

	if (row->is_plain && c->regs[row->cfa.base].known && !c->interrupted)
		return apply_plain(c, row);

	/* A register that cannot be recovered only matters once it is needed. */
	c->regs[UNWIND_REG_CFA] = cfi_rule__eval(&row->cfa, row, c);
	for (int i = 0; i < row->nr_rules; i++)
		next[i] = cfi_rule__eval(&row->rules[i], row, c);
	for (int i = 0; i < row->nr_rules; i++)
		c->regs[row->rules[i].reg] = next[i];

	return c->regs[row->ra_reg];
}

/* For code that has saved no register, and has @depth words above its return address. */
struct unwind_value unwind_cursor__pop(struct unwind_cursor *c, int depth)
{
	unsigned int word = c->arch->word_size;
	struct unwind_value slot = unwind_cursor__reg(c, c->arch->sp, depth * word);

	c->regs[c->arch->sp] = unwind_cursor__reg(c, c->arch->sp, (depth + 1) * word);
	return unwind_cursor__load(c, slot);
}

/* For code whose frame pointer points to its caller's, and to the return address. */
struct unwind_value unwind_cursor__leave(struct unwind_cursor *c)
{
	struct unwind_value record = c->regs[c->arch->fp];

	/* There is no telling where it has saved the others. */
	for (int reg = 0; reg < UNWIND_NR_REGS; reg++)
		c->regs[reg] = unwind_lost(UNWIND_END_NO_REGISTER);

	c->regs[c->arch->sp] = record;
	c->regs[c->arch->fp] = unwind_cursor__load(c, record);
	return unwind_cursor__pop(c, 1);
}

/*
 * A caller is looked up at the address before its PC. Most signal trampolines
 * have a nop there for that reason, but the 32-bit x86 vDSO's do not.
 */
static const struct cfi_row *find_trampoline(struct unwind_code code)
{
	const struct cfi_row *row;

	code.addr++;
	row = unwind_code__row(&code);
	return row && row->signal ? row : NULL;
}

/* Is a guess of @pc for the return address of the last frame worth taking? */
bool unwind_cursor__accepts(const struct unwind_cursor *c, struct unwind_value pc)
{
	struct unwind_code caller;

	if (!pc.known || !c->task->find_code(c->task, pc.val - 1, &caller))
		return false;

	if (c->arch->link(&caller, unwind_cursor__code(c)) == UNWIND_LINK_NO)
		return find_trampoline(caller);
	return true;
}

bool unwind_step__signal(struct unwind_cursor *c, struct unwind_value *pc)
{
	struct unwind_frame *frame = unwind_trace__last(c->trace);
	const struct cfi_row *row = c->row;

	/* The system call does not return, so the trampoline and its FDE end with it. */
	if (c->interrupted && frame->code.file &&
	    c->arch->in_sigreturn(frame->code.file, frame->code.addr)) {
		struct unwind_code call = frame->code;

		call.addr--;
		row = unwind_code__row(&call);
	}

	if (!row && !c->interrupted)
		row = find_trampoline(frame->code);
	if (!row || !row->signal)
		return false;

	/* Nothing called a signal trampoline: show it where it will start. */
	frame->code.addr += c->pc - frame->ip;
	frame->ip = c->pc;
	frame->is_call = false;

	*pc = unwind_cursor__apply(c, row);
	c->row = row;
	return true;
}

bool unwind_step__cfi(struct unwind_cursor *c, struct unwind_value *pc)
{
	if (c->row)
		*pc = unwind_cursor__apply(c, c->row);
	return c->row;
}

/* With an ENDBR at its start, glibc's CFI says only after it that there is no caller. */
bool unwind_step__first_instruction(struct unwind_cursor *c, struct unwind_value *pc)
{
	const struct unwind_code *code = unwind_cursor__code(c);

	*pc = unwind_lost(UNWIND_END_ROOT);
	return code->file && code->file->entry && code->addr == code->file->entry;
}

/* The code that starts a program is the outermost frame, but may have no CFI to say so. */
bool unwind_step__entry(struct unwind_cursor *c, struct unwind_value *pc)
{
	const struct unwind_code *code = unwind_cursor__code(c);

	*pc = unwind_lost(UNWIND_END_ROOT);
	return code->file && unwind_file__in_entry_code(code->file, code->addr);
}

/* Without CFI, guess that the frame pointer leads to a frame record. */
bool unwind_step__frame_pointer(struct unwind_cursor *c, struct unwind_value *pc)
{
	struct unwind_value fp = c->regs[c->arch->fp];

	if (!fp.known || fp.val % c->arch->word_size || fp.val < c->regs[c->arch->sp].val)
		return false;

	*pc = unwind_cursor__load(c, unwind_cursor__reg(c, c->arch->fp, c->arch->word_size));
	if (!pc->known)
		c->trace->missed = pc->val;
	if (!unwind_cursor__accepts(c, *pc))
		return false;

	unwind_cursor__leave(c);
	c->guessed = true;
	return true;
}

static bool step(struct unwind_cursor *c)
{
	const struct unwind_code *code = unwind_cursor__code(c);
	struct unwind_trace *trace = c->trace;
	unwind_step_t * const *way = c->arch->steps;
	u64 sp = c->regs[c->arch->sp].val;
	bool can_step = code->file;
	struct unwind_value pc;

	can_step |= code->generated;
	c->row = unwind_code__row(code);
	c->guessed = false;
	trace->missed = 0;

	while (can_step && *way && !(*way)(c, &pc))
		way++;

	if (!can_step || !*way) {
		trace->end = code->file ? UNWIND_END_NO_CFI : UNWIND_END_NO_FILE;
		return false;
	}
	if (!pc.known) {
		trace->end = pc.why;
		trace->missed = pc.val;
		return false;
	}
	if (pc.val == c->pc && c->regs[c->arch->sp].val == sp)
		return false;

	c->pc = pc.val;
	c->interrupted = c->row && c->row->signal;
	return unwind_trace__add(trace, c->task, c->pc, !c->interrupted, c->guessed);
}

/* Append the frame that was interrupted at @pc, and all its callers. */
void unwind_cursor__walk(struct unwind_cursor *c, u64 pc)
{
	c->pc = pc;
	c->interrupted = true;
	c->trace->end = UNWIND_END_UNKNOWN;

	if (unwind_trace__add(c->trace, c->task, pc, /*is_return=*/false, /*guessed=*/false)) {
		while (step(c))
			;
	}
}
