/*
 * AMD's instruction based sampling, of fetches and of ops
 *
 * Each instruction is one fetch and one op.  Neither unit can filter by
 * privilege level, and each stops at a sample until software clears it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "internal.h"

#define MSR_FETCH_CONTROL   0xc0011030
#define MSR_FETCH_ADDRESS   0xc0011031
#define MSR_OP_CONTROL      0xc0011033
#define MSR_OP_RIP          0xc0011034
#define MSR_OP_DATA         0xc0011035
#define MSR_OP_DATA3        0xc0011037
#define MSR_OP_ADDRESS      0xc0011038
#define MSR_IBS_CONTROL     0xc001103a

#define FETCH_ENABLE        BIT_ULL(48)
#define FETCH_VALID         BIT_ULL(49)
#define FETCH_COMPLETE      BIT_ULL(50)
#define OP_ENABLE           BIT_ULL(17)
#define OP_VALID            BIT_ULL(18)
#define DATA_RIP_INVALID    BIT_ULL(38)
#define DATA3_ADDRESS_VALID BIT_ULL(17)

/* The interrupt goes to extended LVT entry 1. */
#define IBS_CONTROL_VALUE   0x101

typedef struct Unit {
    PMUIbs *state;
    uint64_t enable, valid, period;
} Unit;

static Unit unit(PMUState *pmu, bool op)
{
    PMUIbs *state = op ? &pmu->ibs_op : &pmu->ibs_fetch;
    uint64_t period = extract64(state->control, 0, 16) << 4;

    if (op) {
        period |= state->control & MAKE_64BIT_MASK(20, 7);
        return (Unit) { state, OP_ENABLE, OP_VALID, period };
    }
    return (Unit) { state, FETCH_ENABLE, FETCH_VALID, period };
}

static bool running(const Unit *u)
{
    return (u->state->control & (u->enable | u->valid)) == u->enable &&
           u->period;
}

void pmu_ibs_plan(CPUX86State *env, PMUPlan *plan)
{
    for (int op = 0; op < 2; op++) {
        Unit u = unit(&env->pmu, op);

        if (running(&u)) {
            pmu_plan_event(plan, PMU_BOTH_MODES, u.period > u.state->count ?
                           u.period - u.state->count : 1);
        }
    }
}

void pmu_ibs_retire(CPUX86State *env, const PMUBoundary *at, int32_t retired)
{
    for (int op = 0; op < 2 && retired; op++) {
        Unit u = unit(&env->pmu, op);

        if (!running(&u)) {
            continue;
        }
        u.state->count += retired;
        if (u.state->count >= u.period) {
            u.state->control |= u.valid | (op ? 0 : FETCH_COMPLETE);
            u.state->count = op ? 0 : u.period;
            u.state->tagged = env->pmu.insn;
            u.state->samples++;
            pmu_truth_record(env, pmu_regs(env, at), 'R', op);
            pmu_raise(env, PMU_LINE_IBS);
        }
    }
}

/* The current count is a field of the control register. */
static bool control_msr(PMUIbs *ibs, int start, int length, int shift,
                        uint64_t *value, bool write)
{
    if (write) {
        ibs->control = *value;
        ibs->count = extract64(*value, start, length) << shift;
    } else {
        *value = deposit64(ibs->control, start, length, ibs->count >> shift);
    }
    return true;
}

static bool rip_invalid(CPUX86State *env)
{
    uint32_t period = env_archcpu(env)->pmu_config.invalid_rips;

    return period && env->pmu.ibs_op.samples % period == 0;
}

bool pmu_ibs_msr(CPUX86State *env, uint32_t msr, uint64_t *value, bool write)
{
    PMUState *pmu = &env->pmu;
    const PMUInsn *op = &pmu->ibs_op.tagged;
    uint64_t result;

    switch (msr) {
    case MSR_FETCH_CONTROL:
        return control_msr(&pmu->ibs_fetch, 16, 16, 4, value, write);
    case MSR_OP_CONTROL:
        return control_msr(&pmu->ibs_op, 32, 27, 0, value, write);
    case MSR_FETCH_ADDRESS:
        result = pmu->ibs_fetch.tagged.ip;
        break;
    case MSR_OP_RIP:
        result = rip_invalid(env) ? ~op->ip : op->ip;
        break;
    case MSR_OP_DATA:
        result = rip_invalid(env) ? DATA_RIP_INVALID : 0;
        break;
    case MSR_OP_DATA3:
        result = op->accessed[PMU_LOAD] | op->accessed[PMU_STORE] << 1;
        result |= result ? DATA3_ADDRESS_VALID : 0;
        break;
    case MSR_OP_ADDRESS:
        result = op->address[op->accessed[PMU_LOAD] ? PMU_LOAD : PMU_STORE];
        break;
    case MSR_IBS_CONTROL:
        result = IBS_CONTROL_VALUE;
        break;
    default:
        return false;
    }
    return !write && pmu_plain_msr(&result, value, false);
}
