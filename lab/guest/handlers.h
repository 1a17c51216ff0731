/* SPDX-License-Identifier: GPL-2.0 */
/* The BPF overflow handlers that sampler.c can attach to an event. */
#ifndef HANDLERS_H
#define HANDLERS_H

#include <err.h>
#include <unistd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>

enum { HANDLER_NONE, HANDLER_FILTER, HANDLER_OUTPUT };

static int bpf(int command, union bpf_attr attr)
{
	int result = syscall(SYS_bpf, command, &attr, sizeof(attr));

	if (result < 0)
		err(1, "bpf(%d)", command);
	return result;
}

static void attach(int event, const struct bpf_insn *program, size_t size)
{
	int loaded = bpf(BPF_PROG_LOAD, (union bpf_attr) {
		.prog_type = BPF_PROG_TYPE_PERF_EVENT,
		.insn_cnt = size / sizeof(*program),
		.insns = (unsigned long)program,
		.license = (unsigned long)"GPL",
	});

	if (ioctl(event, PERF_EVENT_IOC_SET_BPF, loaded))
		err(1, "attaching the BPF program");
}

/* Keep only samples whose context has an odd IP, so that the handler shows. */
static void attach_filter(int event)
{
	const struct bpf_insn program[] = {
		{ BPF_LDX | BPF_MEM | BPF_DW, BPF_REG_0, BPF_REG_1, 16 * 8 },
		{ BPF_ALU64 | BPF_AND | BPF_K, BPF_REG_0, .imm = 1 },
		{ BPF_JMP | BPF_EXIT },
	};

	attach(event, program, sizeof(program));
}

/* Pass each sample's context to a BPF output event, and drop the sample. */
static void attach_output(int event, int output)
{
	int key = 0, map = bpf(BPF_MAP_CREATE, (union bpf_attr) {
		.map_type = BPF_MAP_TYPE_PERF_EVENT_ARRAY,
		.key_size = sizeof(key), .value_size = sizeof(output), .max_entries = 1,
	});
	const struct bpf_insn program[] = {
		{ BPF_LD | BPF_IMM | BPF_DW, BPF_REG_2, BPF_PSEUDO_MAP_FD, .imm = map }, {},
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_3, .imm = key },
		{ BPF_ST | BPF_MEM | BPF_DW, BPF_REG_10, .off = -8 },
		{ BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_4, BPF_REG_10 },
		{ BPF_ALU64 | BPF_ADD | BPF_K, BPF_REG_4, .imm = -8 },
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_5, .imm = 8 },
		{ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_perf_event_output },
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0 },
		{ BPF_JMP | BPF_EXIT },
	};

	bpf(BPF_MAP_UPDATE_ELEM, (union bpf_attr) {
		.map_fd = map, .key = (unsigned long)&key, .value = (unsigned long)&output,
	});
	attach(event, program, sizeof(program));
	ioctl(output, PERF_EVENT_IOC_ENABLE, 0);
}

#endif /* HANDLERS_H */
