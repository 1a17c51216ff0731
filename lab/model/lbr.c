/*
 * Intel's model-specific last branch records, with call-stack mode
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "internal.h"

#define MSR_CORE_LBR_FROM0  0x040
#define MSR_CORE_LBR_TO0    0x060
#define MSR_LBR_SELECT      0x1c8
#define MSR_LBR_TOP         0x1c9
#define MSR_DEBUG_CONTROL   0x1d9
#define MSR_LBR_FROM0       0x680
#define MSR_LBR_TO0         0x6c0
#define MSR_LBR_INFO0       0xdc0

#define DEBUG_LBR           BIT_ULL(0)
#define DEBUG_FREEZE_LBR    BIT_ULL(11)
#define STATUS_LBR_FROZEN   BIT_ULL(58)
#define SELECT_CALL_STACK   BIT_ULL(9)

bool pmu_lbr_recording(const PMUState *pmu)
{
    return (pmu->debug_control & DEBUG_LBR) &&
           !(pmu->global_status & STATUS_LBR_FROZEN);
}

void pmu_lbr_retire(CPUX86State *env, const PMUBoundary *at)
{
    PMUState *pmu = &env->pmu;
    PMUBranch branch = pmu->insn.branch;
    unsigned depth = pmu_model(env)->lbr_depth;
    bool call_stack = pmu->lbr_select & SELECT_CALL_STACK;
    uint8_t format = pmu_model(env)->lbr_format;
    uint64_t from = pmu->insn.ip + pmu->insn.fused;
    bool to_next = at->ip == from + pmu->insn.length;

    /* A set bit filters out a kind of branch, or the mode that it ends in. */
    if (!pmu_lbr_recording(pmu) || branch == PMU_BRANCH_NONE ||
        (pmu->lbr_select & (BIT(branch) | BIT(pmu_mode(env->hflags))))) {
        return;
    }
    if (to_next && (branch == PMU_BRANCH_JCC ||
                    (branch == PMU_BRANCH_CALL && call_stack))) {
        return;
    }

    if (call_stack && branch == PMU_BRANCH_RET) {
        pmu->lbr_from[pmu->lbr_top] = pmu->lbr_to[pmu->lbr_top] = 0;
        pmu->lbr_top = (pmu->lbr_top + depth - 1) % depth;
    } else {
        pmu->lbr_top = (pmu->lbr_top + 1) % depth;
        /* Where bit 63 means "mispredicted": no branch is. */
        pmu->lbr_from[pmu->lbr_top] = format == 3 || format == 4 ?
                                      from & INT64_MAX : from;
        pmu->lbr_to[pmu->lbr_top] = at->ip;
        pmu->lbr_info[pmu->lbr_top] = 0;
    }
}

void pmu_lbr_freeze(CPUX86State *env)
{
    PMUState *pmu = &env->pmu;

    if (!(pmu->debug_control & DEBUG_FREEZE_LBR)) {
        return;
    }
    if (pmu_model(env)->version >= 4) {
        pmu->global_status |= STATUS_LBR_FROZEN;
    } else {
        pmu->debug_control &= ~DEBUG_LBR;
    }
}

bool pmu_lbr_msr(CPUX86State *env, uint32_t msr, uint64_t *value, bool write)
{
    uint32_t depth = pmu_model(env)->lbr_depth;
    bool core = pmu_model(env)->version < 3;
    uint32_t from = msr - (core ? MSR_CORE_LBR_FROM0 : MSR_LBR_FROM0);
    uint32_t to = msr - (core ? MSR_CORE_LBR_TO0 : MSR_LBR_TO0);
    PMUState *pmu = &env->pmu;

    if (!depth) {
        return false;
    } else if (from < depth) {
        return pmu_plain_msr(&pmu->lbr_from[from], value, write);
    } else if (to < depth) {
        return pmu_plain_msr(&pmu->lbr_to[to], value, write);
    } else if (msr - MSR_LBR_INFO0 < depth) {
        return pmu_plain_msr(&pmu->lbr_info[msr - MSR_LBR_INFO0], value, write);
    }

    switch (msr) {
    case MSR_LBR_TOP:
        pmu_plain_msr(&pmu->lbr_top, value, write);
        pmu->lbr_top %= depth;
        return true;
    case MSR_LBR_SELECT:
        return pmu_plain_msr(&pmu->lbr_select, value, write);
    case MSR_DEBUG_CONTROL:
        return pmu_plain_msr(&pmu->debug_control, value, write);
    default:
        return false;
    }
}
