/*
 * What the parts of the PMU model share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef I386_PMU_INTERNAL_H
#define I386_PMU_INTERNAL_H

#include "cpu.h"

#define PMU_WIDTH           48
#define PMU_VALUE_MASK      MAKE_64BIT_MASK(0, PMU_WIDTH)
#define PMU_BOTH_MODES      (BIT(PMU_KERNEL) | BIT(PMU_USER))
#define PMU_FIXED_BIT       32      /* of counter masks */

#define SELECT_USER         BIT_ULL(16)
#define SELECT_KERNEL       BIT_ULL(17)
#define SELECT_INTERRUPT    BIT_ULL(20)
#define SELECT_ENABLE       BIT_ULL(22)
#define SELECT_INVERT       BIT_ULL(23)
#define SELECT_MASK_SHIFT   24
#define SELECT_ADAPTIVE     BIT_ULL(34)

#define PEBS_ARCHITECTURAL  0xf

/* Every load hits the first-level cache, in this many cycles. */
#define PMU_LOAD_LATENCY    40

typedef struct PMUModel {
    const char *name;
    bool amd;
    uint8_t version;            /* of Intel's architectural PMU */
    uint8_t gp_counters;
    uint8_t pebs_format;
    bool pebs_gprs;             /* records can hold the general registers */
    uint8_t lbr_format;
    uint8_t lbr_depth;
    bool pebs_fault_like;       /* records have the state before the sample */
    uint8_t core_type;          /* of a hybrid CPU, as CPUID leaf 0x1a has it */
} PMUModel;

/* The point between two instructions, where env may not be up to date. */
typedef struct PMUBoundary {
    uint64_t ip;
    int cc_op;
} PMUBoundary;

/* How far translated code may run before the model has to look again. */
typedef struct PMUPlan {
    PMUMode next_mode;
    int32_t budget[PMU_MODES];
    bool active;
} PMUPlan;

static inline const PMUModel *pmu_model(CPUX86State *env)
{
    return env_archcpu(env)->pmu_config.model;
}

static inline PMUMode pmu_mode(uint32_t hflags)
{
    return hflags & HF_CPL_MASK ? PMU_USER : PMU_KERNEL;
}

static inline uint64_t pmu_counter_bit(int index)
{
    return BIT_ULL(index < PMU_MAX_GP ? index
                                      : PMU_FIXED_BIT + index - PMU_MAX_GP);
}

static inline bool pmu_plain_msr(uint64_t *reg, uint64_t *value, bool write)
{
    if (write) {
        *reg = *value;
    } else {
        *value = *reg;
    }
    return true;
}

/* unit.c */
bool pmu_allow_io(CPUX86State *env, bool allow);
void pmu_plan_event(PMUPlan *plan, unsigned modes, uint64_t distance);
void pmu_raise(CPUX86State *env, PMULine line);
PMURegs pmu_regs(CPUX86State *env, const PMUBoundary *at);
uint64_t pmu_tsc(CPUX86State *env);
uint64_t pmu_instructions(const PMUState *pmu);
gpointer pmu_address_space(CPUX86State *env);

/* event.c */
uint64_t pmu_counter_select(const PMUState *pmu, int index);
int pmu_counter_access(CPUX86State *env, int index);
bool pmu_counts_instructions(CPUX86State *env, uint64_t select);
bool pmu_cycle_counts(uint64_t select, bool happened);

/* counter.c */
void pmu_counters_plan(CPUX86State *env, PMUPlan *plan);
void pmu_counters_retire(CPUX86State *env, const PMUBoundary *at,
                         const int32_t *retired);
bool pmu_counters_msr(CPUX86State *env, uint32_t msr, uint64_t *value,
                      bool write);
int pmu_counter_for_rdpmc(CPUX86State *env, uint32_t index);

/* pebs.c */
bool pmu_pebs_enabled(CPUX86State *env, int index);
void pmu_pebs_assist(CPUX86State *env, const PMUBoundary *at, int index);
bool pmu_pebs_msr(CPUX86State *env, uint32_t msr, uint64_t *value, bool write);

/* lbr.c */
bool pmu_lbr_recording(const PMUState *pmu);
void pmu_lbr_retire(CPUX86State *env, const PMUBoundary *at);
void pmu_lbr_freeze(CPUX86State *env);
bool pmu_lbr_msr(CPUX86State *env, uint32_t msr, uint64_t *value, bool write);

/* ibs.c */
void pmu_ibs_plan(CPUX86State *env, PMUPlan *plan);
void pmu_ibs_retire(CPUX86State *env, const PMUBoundary *at, int32_t retired);
bool pmu_ibs_msr(CPUX86State *env, uint32_t msr, uint64_t *value, bool write);

/* calls.c */
void pmu_calls_plan(CPUX86State *env, PMUPlan *plan);
void pmu_calls_retire(CPUX86State *env, uint64_t user_sp);
void pmu_calls_print(CPUX86State *env, uint64_t sp, FILE *file);

/* truth.c */
bool pmu_truth_open(const char *path, Error **errp);
void pmu_truth_record(CPUX86State *env, PMURegs state, char kind, int counter);
void pmu_truth_mark(uint32_t number);
uint64_t pmu_truth_user_sp(CPUX86State *env);
void pmu_truth_nmi(CPUX86State *env, const PMUBoundary *at);

#endif
