/*
 * The general and fixed counters of Intel's and AMD's core PMUs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "internal.h"

#define MSR_PMC0            0x0c1
#define MSR_SELECT0         0x186
#define MSR_FIXED0          0x309
#define MSR_FIXED_CONTROL   0x38d
#define MSR_GLOBAL_STATUS   0x38e
#define MSR_GLOBAL_CONTROL  0x38f
#define MSR_STATUS_RESET    0x390
#define MSR_FULL_PMC0       0x4c1
#define MSR_V6_GP0          0x1900
#define MSR_V6_FIXED0       0x1980
#define MSR_AMD_SELECT0     0xc0010000
#define MSR_AMD_PMC0        0xc0010004

#define RDPMC_FIXED         BIT(30)

/* Return the privilege levels in which a counter is running. */
static unsigned running_modes(CPUX86State *env, int index)
{
    uint64_t select;

    if (!pmu_model(env)->amd &&
        !(env->pmu.global_control & pmu_counter_bit(index))) {
        return 0;
    }
    select = pmu_counter_select(&env->pmu, index);
    if (!(select & SELECT_ENABLE)) {
        return 0;
    }
    if (pmu_counter_access(env, index) < 0 &&
        !pmu_cycle_counts(select, pmu_counts_instructions(env, select))) {
        return 0;
    }
    return (select & SELECT_KERNEL ? BIT(PMU_KERNEL) : 0) |
           (select & SELECT_USER ? BIT(PMU_USER) : 0);
}

void pmu_counters_plan(CPUX86State *env, PMUPlan *plan)
{
    for (int i = 0; i < PMU_COUNTERS; i++) {
        unsigned modes = running_modes(env, i);

        if (modes) {
            /* Only stepping shows which instructions access memory. */
            pmu_plan_event(plan, modes, pmu_counter_access(env, i) >= 0 ? 1 :
                           BIT_ULL(PMU_WIDTH) - env->pmu.counter[i].value);
        }
    }
}

static void overflow(CPUX86State *env, const PMUBoundary *at, int index)
{
    if (pmu_pebs_enabled(env, index)) {
        pmu_pebs_assist(env, at, index);
        return;
    }
    env->pmu.global_status |= pmu_counter_bit(index);
    if (pmu_counter_select(&env->pmu, index) & SELECT_INTERRUPT) {
        pmu_truth_record(env, pmu_regs(env, at), 'O', index);
        pmu_raise(env, PMU_LINE_COUNTER);
    }
}

void pmu_counters_retire(CPUX86State *env, const PMUBoundary *at,
                         const int32_t *retired)
{
    uint32_t overflowed = 0;

    for (int i = 0; i < PMU_COUNTERS; i++) {
        PMUCounter *counter = &env->pmu.counter[i];
        unsigned modes = running_modes(env, i);
        int access;

        if (!modes) {
            continue;
        }
        access = pmu_counter_access(env, i);
        if (access >= 0 && !pmu_cycle_counts(pmu_counter_select(&env->pmu, i),
                                             env->pmu.insn.accessed[access])) {
            continue;
        }
        for (int mode = 0; mode < PMU_MODES; mode++) {
            counter->value += modes & BIT(mode) ? retired[mode] : 0;
        }
        if (counter->value > PMU_VALUE_MASK) {
            assert(counter->value == BIT_ULL(PMU_WIDTH));
            counter->value = 0;
            overflowed |= BIT(i);
        }
    }

    /* Only now, so that a snapshot has every counter at the same instant. */
    for (int i = 0; i < PMU_COUNTERS; i++) {
        if (overflowed & BIT(i)) {
            overflow(env, at, i);
        }
    }
}

static bool value_msr(PMUCounter *counter, uint64_t *value, bool write)
{
    pmu_plain_msr(&counter->value, value, write);
    counter->value &= PMU_VALUE_MASK;
    return true;
}

/* From version 6, each counter has four consecutive registers. */
static bool v6_msr(PMUCounter *counter, uint32_t msr, uint64_t *value,
                   bool write)
{
    switch (msr % 4) {
    case 0:
        return value_msr(counter, value, write);
    case 1:
        return pmu_plain_msr(&counter->select, value, write);
    case 3:
        return pmu_plain_msr(&counter->pebs_config, value, write);
    default:
        return false;
    }
}

static bool intel_msr(CPUX86State *env, uint32_t msr, uint64_t *value,
                      bool write)
{
    PMUState *pmu = &env->pmu;
    PMUCounter *gp = pmu->counter, *fixed = &pmu->counter[PMU_MAX_GP];
    uint32_t count = pmu_model(env)->gp_counters;
    bool v6 = pmu_model(env)->version >= 6;
    uint64_t scratch;

    if (msr - MSR_SELECT0 < count) {
        return pmu_plain_msr(&gp[msr - MSR_SELECT0].select, value, write);
    } else if (msr - MSR_PMC0 < count) {
        scratch = (int32_t)*value;
        return value_msr(&gp[msr - MSR_PMC0], write ? &scratch : value, write);
    } else if (msr - MSR_FULL_PMC0 < count) {
        return value_msr(&gp[msr - MSR_FULL_PMC0], value, write);
    } else if (msr - MSR_FIXED0 < PMU_MAX_FIXED) {
        return value_msr(&fixed[msr - MSR_FIXED0], value, write);
    } else if (v6 && msr - MSR_V6_GP0 < 4 * count) {
        return v6_msr(&gp[(msr - MSR_V6_GP0) / 4], msr, value, write);
    } else if (v6 && msr - MSR_V6_FIXED0 < 4 * PMU_MAX_FIXED) {
        return v6_msr(&fixed[(msr - MSR_V6_FIXED0) / 4], msr, value, write);
    }

    switch (msr) {
    case MSR_FIXED_CONTROL:
        return pmu_plain_msr(&pmu->fixed_control, value, write);
    case MSR_GLOBAL_CONTROL:
        return pmu_plain_msr(&pmu->global_control, value, write);
    case MSR_GLOBAL_STATUS:
        return !write && pmu_plain_msr(&pmu->global_status, value, false);
    case MSR_STATUS_RESET:
        pmu->global_status &= write ? ~*value : UINT64_MAX;
        return write;
    default:
        return false;
    }
}

bool pmu_counters_msr(CPUX86State *env, uint32_t msr, uint64_t *value,
                      bool write)
{
    PMUCounter *gp = env->pmu.counter;
    uint32_t count = pmu_model(env)->gp_counters;

    if (!pmu_model(env)->amd) {
        return intel_msr(env, msr, value, write);
    } else if (msr - MSR_AMD_SELECT0 < count) {
        return pmu_plain_msr(&gp[msr - MSR_AMD_SELECT0].select, value, write);
    } else if (msr - MSR_AMD_PMC0 < count) {
        return value_msr(&gp[msr - MSR_AMD_PMC0], value, write);
    }
    return false;
}

/* The bits above a counter's width are reserved in its full-width aliases. */
bool x86_pmu_wrmsr_faults(CPUX86State *env, uint32_t msr, uint64_t value)
{
    const PMUModel *model = pmu_model(env);

    if (!model || model->amd || value <= PMU_VALUE_MASK) {
        return false;
    }
    return msr - MSR_FULL_PMC0 < model->gp_counters ||
           msr - MSR_FIXED0 < PMU_MAX_FIXED ||
           (model->version >= 6 && msr % 4 == 0 &&
            (msr - MSR_V6_GP0 < 4 * model->gp_counters ||
             msr - MSR_V6_FIXED0 < 4 * PMU_MAX_FIXED));
}

int pmu_counter_for_rdpmc(CPUX86State *env, uint32_t index)
{
    if (index < pmu_model(env)->gp_counters) {
        return index;
    } else if (!pmu_model(env)->amd && index - RDPMC_FIXED < PMU_MAX_FIXED) {
        return PMU_MAX_GP + index - RDPMC_FIXED;
    }
    return -1;
}
