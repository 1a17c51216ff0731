/*
 * What a sampling unit can do: read the CPU, plan an event, raise an interrupt
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/xxhash.h"
#include "internal.h"
#include "exec/helper-proto.h"

/* With icount, only I/O instructions may read the clock or interrupt. */
bool pmu_allow_io(CPUX86State *env, bool allow)
{
    CPUState *cs = env_cpu(env);
    bool before = cs->neg.can_do_io;

    cs->neg.can_do_io = allow;
    return before;
}

uint64_t pmu_tsc(CPUX86State *env)
{
    bool before = pmu_allow_io(env, true);
    uint64_t tsc = cpu_get_tsc(env) + env->tsc_offset;

    pmu_allow_io(env, before);
    return tsc;
}

PMURegs pmu_regs(CPUX86State *env, const PMUBoundary *at)
{
    int cc_op = at->cc_op == CC_OP_DYNAMIC ? env->cc_op : at->cc_op;
    PMURegs regs = {
        .ip = at->ip,
        .flags = env->eflags | (env->df & DF_MASK) |
                 helper_cc_compute_all(CC_DST, CC_SRC, CC_SRC2, cc_op),
    };

    for (int i = 0; i < ARRAY_SIZE(regs.gpr); i++) {
        regs.gpr[i] = env->regs[i];
    }
    return regs;
}

/* Count all instructions so far, including any that is in flight. */
uint64_t pmu_instructions(const PMUState *pmu)
{
    uint64_t count = pmu->retired;

    for (int mode = 0; mode < PMU_MODES; mode++) {
        count += pmu->budget[mode] - pmu->countdown[mode];
    }
    return count;
}

/*
 * Page table isolation gives a process two adjacent top-level tables, and user
 * code runs on the second.  Without it, they can belong to two processes.
 */
gpointer pmu_address_space(CPUX86State *env)
{
    static uint64_t second = BIT(12);

    if (pmu_mode(env->hflags) == PMU_USER) {
        second &= env->cr[3];
    }
    return GSIZE_TO_POINTER((env->cr[3] & MAKE_64BIT_MASK(12, 40)) | second);
}

/* Send an interrupt on its way, unless one is on its way already. */
void pmu_raise(CPUX86State *env, PMULine line)
{
    const PMUConfig *config = &env_archcpu(env)->pmu_config;
    PMUState *pmu = &env->pmu;

    if (!pmu->pending[line]) {
        uint32_t draw = qemu_xxhash4(config->seed, pmu->skids_drawn++);

        pmu->pending[line] = true;
        pmu->skid[line] = config->skid_min +
                          draw % (config->skid_max - config->skid_min + 1);
    }
}

/* Something happens when the distance'th instruction in these modes retires. */
void pmu_plan_event(PMUPlan *plan, unsigned modes, uint64_t distance)
{
    uint64_t before = distance - 1;

    plan->active = true;
    if (!before && (modes & BIT(plan->next_mode))) {
        /* The next instruction is the one, and it may change the mode. */
        modes = PMU_BOTH_MODES;
    } else if (modes == PMU_BOTH_MODES) {
        /* Either countdown may run out, so close in by halves. */
        before /= 2;
    }

    for (int mode = 0; mode < PMU_MODES; mode++) {
        if (modes & BIT(mode)) {
            plan->budget[mode] = MIN(plan->budget[mode], before);
        }
    }
}
