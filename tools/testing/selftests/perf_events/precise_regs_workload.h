/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An x86-64 loop in which the IP determines all other registers and the
 * contents of the stack, and nearly every instruction changes some of them.
 *
 * The code is generated together with a table of the state before each
 * instruction, so a sample can be checked without an unwinder.
 */
#ifndef PRECISE_REGS_WORKLOAD_H
#define PRECISE_REGS_WORKLOAD_H

#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <linux/types.h>

/* The bits of sample_regs_user and sample_regs_intr. */
enum {
	X86_AX, X86_BX, X86_CX, X86_DX, X86_SI, X86_DI, X86_BP, X86_SP, X86_IP, X86_FLAGS,
	X86_CS, X86_SS, X86_R8 = 16, X86_R9, X86_R10, X86_R11, X86_R12, X86_R13, X86_R14,
	X86_R15, NR_REGS,
};

#define REG_BIT(name)	(1ULL << X86_##name)
#define XMM_REGS	(~0ULL << 32)

#define MAX_STATES	256
#define MAX_DEPTH	12
#define NR_SITES	3
#define CODE_SIZE	4096
#define FAULT_SIZE	4096
#define STACK_SIZE	(64 * 1024)
#define STACK_MARK	0x57ac6b07

#define FLAG_CF		0x001
#define FLAGS_EQUAL	0x044
#define FLAGS_ALWAYS	0x202
#define FLAGS_STATUS	0x8d5

struct state {
	__u64 regs[NR_REGS];
	__u64 known;			/* which of them, as a perf mask */
	__u64 stack[MAX_DEPTH];		/* from SP up to STACK_MARK */
	int depth;
	int site;			/* 1 + the system call that returns here */
	int next;			/* the state after the instruction */
};

struct workload {
	struct state states[MAX_STATES];
	int nr_states;
	struct state now;
	__u32 serial;
	unsigned char *code;
	struct workload_data {
		__u64 laps;
		__u64 caller_sp;
	} *data;
};

/* By their number in an instruction. */
static const int gprs[] = {
	X86_AX, X86_CX, X86_DX, X86_BX, X86_SP, X86_BP, X86_SI, X86_DI,
	X86_R8, X86_R9, X86_R10, X86_R11, X86_R12, X86_R13, X86_R14, X86_R15,
};

#define GPR_AX	0
#define GPR_DX	2
#define GPR_SP	4
#define GPR_SI	6
#define GPR_R11	11

/* Emit an instruction that may end in a 32-bit operand. */
static void emit(struct workload *w, const char *opcode, bool has_operand, __u32 operand)
{
	char *at = (char *)w->now.regs[X86_IP];

	w->now.next = w->nr_states + 1;
	w->states[w->nr_states++] = w->now;
	w->now.site = 0;

	at = stpcpy(at, opcode);
	if (has_operand)
		at = mempcpy(at, &operand, sizeof(operand));
	w->now.regs[X86_IP] = (__u64)at;
}

static void emit_relative(struct workload *w, const char *opcode, void *target)
{
	emit(w, opcode, true, (__u64)target - (w->now.regs[X86_IP] + strlen(opcode) + 4));
}

static void set_reg(struct workload *w, int reg, __u64 value)
{
	w->now.regs[reg] = value;
	w->now.known |= 1ULL << reg;
}

static void emit_mov(struct workload *w, int gpr, __u32 value)
{
	emit(w, (char []){ 0x40 | gpr >> 3, 0xb8 | (gpr & 7), 0 }, true, value);
	set_reg(w, gprs[gpr], value);
}

static void emit_push(struct workload *w, __u32 value)
{
	emit(w, "\x68", true, value);
	memmove(w->now.stack + 1, w->now.stack, w->now.depth++ * sizeof(__u64));
	w->now.stack[0] = value;
	w->now.regs[X86_SP] -= sizeof(__u64);
}

static void emit_pop(struct workload *w, int gpr)
{
	emit(w, (char []){ 0x40 | gpr >> 3, 0x58 | (gpr & 7), 0 }, false, 0);
	set_reg(w, gprs[gpr], w->now.stack[0]);
	memmove(w->now.stack, w->now.stack + 1, --w->now.depth * sizeof(__u64));
	w->now.regs[X86_SP] += sizeof(__u64);
}

static void emit_syscall(struct workload *w, int site, int number)
{
	__u64 flags = w->now.regs[X86_FLAGS];

	emit_mov(w, GPR_AX, number);
	/* SYSCALL sets these two, except with FRED. Make that no difference. */
	emit_mov(w, GPR_R11, FLAGS_ALWAYS | flags);
	emit(w, "\x48\x8d\x0d", true, 2);			/* lea 2(%rip), %rcx */
	set_reg(w, X86_CX, w->now.regs[X86_IP] + 2);
	emit(w, "\x0f\x05", false, 0);				/* syscall */
	w->now.site = 1 + site;
	/* These two change while the system call runs, at one user IP. */
	w->now.known &= ~(REG_BIT(AX) | REG_BIT(FLAGS));
	emit_mov(w, GPR_AX, w->serial++);
	set_reg(w, X86_FLAGS, flags);
}

/* Drop the page at the far end of the stack, and fault it in again. */
static void emit_fault(struct workload *w, int site)
{
	void *page = w->code + CODE_SIZE;

	emit_relative(w, "\x48\x8d\x3d", page);			/* lea page, %rdi */
	set_reg(w, X86_DI, (__u64)page);
	emit_mov(w, GPR_SI, FAULT_SIZE);
	emit_mov(w, GPR_DX, MADV_DONTNEED);
	emit_syscall(w, site, SYS_madvise);
	emit_relative(w, "\x8b\x05", page);			/* mov page, %eax */
	set_reg(w, X86_AX, 0);
}

static void emit_reset(struct workload *w)
{
	for (int gpr = 0; gpr < 16; gpr++) {
		if (gpr != GPR_SP)
			emit_mov(w, gpr, 0x1000 + gpr);
	}
}

/* Frames of different depths that overwrite each other. */
static void emit_frames(struct workload *w, bool syscalls, bool faults)
{
	static const int depths[NR_SITES] = { 3, 9, 6 };
	int gpr = 0;

	for (int site = 0; site < NR_SITES; site++) {
		for (int i = 0; i < depths[site]; i++)
			emit_push(w, w->serial++);

		emit(w, "\xf5", false, 0);			/* cmc */
		w->now.regs[X86_FLAGS] ^= FLAG_CF;
		if (syscalls) {
			/*
			 * Entry code has a stretch without user registers. Be
			 * longer, so that no fixed skid puts every PMI there.
			 */
			emit_reset(w);
			emit_reset(w);
			if (faults)
				emit_fault(w, site);
			else
				emit_syscall(w, site, SYS_getppid);
		}

		for (int i = 0; i < depths[site]; i++) {
			gpr = (gpr + 1 + (gpr + 1 == GPR_SP)) % 16;
			emit_pop(w, gpr);
		}
	}
}

static int workload_create(struct workload *w, bool syscalls, bool faults)
{
	void *loop, *stack;

	memset(w, 0, sizeof(*w));
	w->code = mmap(NULL, CODE_SIZE + STACK_SIZE, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (w->code == MAP_FAILED)
		return -1;
	stack = w->code + CODE_SIZE + STACK_SIZE - 1024;
	w->data = stack;
	w->serial = 0x2000;
	set_reg(w, X86_IP, (__u64)w->code);

	/* push bx, bp, r12-r15; save SP; lea stack, SP */
	emit(w, "\x53\x55\x41\x54\x41\x55\x41\x56\x41\x57", false, 0);
	emit_relative(w, "\x48\x89\x25", &w->data->caller_sp);
	emit_relative(w, "\x48\x8d\x25", stack);
	set_reg(w, X86_SP, (__u64)stack);
	emit_push(w, STACK_MARK);
	emit_reset(w);

	/* Only the loop is in the table. */
	w->nr_states = 0;
	loop = (void *)w->now.regs[X86_IP];
	emit(w, "\x48\x39\xe4", false, 0);			/* cmp %rsp, %rsp */
	set_reg(w, X86_FLAGS, FLAGS_EQUAL);
	emit_relative(w, "\x0f\x85", loop);			/* jnz: may fuse, never taken */
	emit_frames(w, syscalls, faults);
	emit_reset(w);
	emit_relative(w, "\x48\xff\x0d", &w->data->laps);	/* decq */
	w->now.known &= ~REG_BIT(FLAGS);
	emit_relative(w, "\x0f\x85", loop);			/* jnz */
	w->states[w->nr_states - 1].next = 0;

	/* restore SP; pop r15-r12, bp, bx; ret */
	emit_relative(w, "\x48\x8b\x25", &w->data->caller_sp);
	emit(w, "\x41\x5f\x41\x5e\x41\x5d\x41\x5c\x5d\x5b\xc3", false, 0);
	w->nr_states -= 2;

	return mprotect(w->code, CODE_SIZE, PROT_READ | PROT_EXEC);
}

static void workload_run(struct workload *w, __u64 laps)
{
	w->data->laps = laps;
	((void (*)(void))w->code)();
}

/* Return the state before the instruction at @ip, if that is in the loop. */
static const struct state *workload_state(const struct workload *w, __u64 ip)
{
	for (int i = 0; i < w->nr_states; i++) {
		if (w->states[i].regs[X86_IP] == ip)
			return &w->states[i];
	}
	return NULL;
}

#endif /* PRECISE_REGS_WORKLOAD_H */
