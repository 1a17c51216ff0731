/*
 * A model of x86 performance counters, PEBS and IBS: state and entry points
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef I386_PMU_H
#define I386_PMU_H

#define PMU_MAX_GP      8
#define PMU_MAX_FIXED   3
#define PMU_COUNTERS    (PMU_MAX_GP + PMU_MAX_FIXED)
#define PMU_MAX_LBR     32

typedef enum PMUMode { PMU_KERNEL, PMU_USER, PMU_MODES } PMUMode;
typedef enum PMULine { PMU_LINE_COUNTER, PMU_LINE_IBS, PMU_LINES } PMULine;
typedef enum PMUAccess { PMU_LOAD, PMU_STORE, PMU_ACCESSES } PMUAccess;

/* Numbered like the bits of MSR_LBR_SELECT that filter them. */
typedef enum PMUBranch {
    PMU_BRANCH_NONE,
    PMU_BRANCH_JCC = 2,
    PMU_BRANCH_CALL,
    PMU_BRANCH_CALL_INDIRECT,
    PMU_BRANCH_RET,
    PMU_BRANCH_JMP_INDIRECT,
    PMU_BRANCH_JMP,
    PMU_BRANCH_FAR,
} PMUBranch;

/*
 * The instruction in flight.  Translated code fills in all but ip and never
 * clears anything, so this is only meaningful while the model steps.
 */
typedef struct PMUInsn {
    uint64_t ip;
    uint64_t address[PMU_ACCESSES];
    uint8_t accessed[PMU_ACCESSES];
    uint8_t branch;
    uint8_t length;
    uint8_t fused;              /* the length of a compare before the branch */
} PMUInsn;

typedef struct PMURegs {
    uint64_t ip, flags;
    uint64_t gpr[16];
} PMURegs;

typedef struct PMUCounter {
    uint64_t value;
    uint64_t select;
    uint64_t pebs_config;       /* CFG_C of architectural PEBS */
} PMUCounter;

typedef struct PMUIbs {
    uint64_t control;
    uint64_t count;
    PMUInsn tagged;
    uint64_t samples;
} PMUIbs;

typedef struct PMUState {
    /*
     * Every instruction decrements the countdown of its privilege level and
     * calls the model if that goes negative.  What has retired since the
     * model last looked is budget - countdown.
     */
    int32_t countdown[PMU_MODES];
    int32_t budget[PMU_MODES];
    PMUInsn insn;
    PMURegs before;             /* that instruction, for fault-like PEBS */
    uint64_t retired;

    /* An interrupt is due when this many more instructions have retired. */
    uint32_t skid[PMU_LINES];
    bool pending[PMU_LINES];
    uint32_t skids_drawn;

    PMUCounter counter[PMU_COUNTERS];
    uint64_t fixed_control, global_control, global_status;

    uint64_t pebs_enable, pebs_data_config, load_latency, ds_area;
    uint64_t pebs_base, pebs_index;

    uint64_t debug_control, lbr_select, lbr_top;
    uint64_t lbr_from[PMU_MAX_LBR], lbr_to[PMU_MAX_LBR];
    uint64_t lbr_info[PMU_MAX_LBR];

    PMUIbs ibs_fetch, ibs_op;
} PMUState;

/* Properties of the CPU object. */
typedef struct PMUConfig {
    char *name;
    char *log;
    uint32_t skid_min, skid_max, seed;
    uint32_t invalid_rips;      /* one in so many IBS op samples, or none */
    bool fuse, calls;
    const struct PMUModel *model;
} PMUConfig;

bool x86_pmu_realize(ArchCPU *cpu, Error **errp);
void x86_pmu_cpuid(CPUArchState *env, uint32_t leaf, uint32_t subleaf,
                   uint32_t *eax, uint32_t *ebx, uint32_t *ecx, uint32_t *edx);

/* These return false for a register that the model does not have. */
bool x86_pmu_rdmsr(CPUArchState *env, uint32_t msr, uint64_t *value);
bool x86_pmu_wrmsr(CPUArchState *env, uint32_t msr, uint64_t value);
bool x86_pmu_rdpmc(CPUArchState *env, uint32_t index, uint64_t *value);
/* Whether writing this value raises #GP. */
bool x86_pmu_wrmsr_faults(CPUArchState *env, uint32_t msr, uint64_t value);

/* The instruction in flight is unwound, so it does not retire. */
void x86_pmu_abandon(CPUArchState *env, uint32_t hflags);
/* The CPU is about to take an interrupt or exception, or to run INT n. */
void x86_pmu_interrupt(CPUArchState *env, int vector, bool is_int,
                       uint64_t next_ip);

/* The CPU is about to leave user mode, by a vector or by one of these. */
#define PMU_BY_SYSCALL  0x100
#define PMU_BY_SYSENTER 0x101
void x86_pmu_leave_user(CPUArchState *env, int cause, uint64_t resume_ip);

#endif
