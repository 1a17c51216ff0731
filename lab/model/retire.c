/*
 * Instruction retirement, skid and interrupt delivery, for every PMU model
 *
 * Translated code counts instructions down by itself (see gen.c.inc).  The
 * model stops it just before the instruction that will cause an event, steps
 * over that one, and so sees both its address and the state after it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/main-loop.h"
#include "internal.h"
#include "exec/exec-all.h"
#include "exec/helper-proto.h"
#include "hw/i386/apic.h"

static void begin_insn(CPUX86State *env, const PMUBoundary *at)
{
    env->pmu.insn = (PMUInsn) { .ip = at->ip };
    if (pmu_model(env)->pebs_fault_like) {
        env->pmu.before = pmu_regs(env, at);
    }
}

static void deliver(CPUX86State *env, PMULine line)
{
    DeviceState *apic = env_archcpu(env)->apic_state;
    bool before = pmu_allow_io(env, true);

    BQL_LOCK_GUARD();
    if (line == PMU_LINE_IBS) {
        apic_deliver_ibs(apic);
    } else {
        pmu_lbr_freeze(env);
        apic_deliver_pmi(apic, !pmu_model(env)->amd);
    }
    pmu_allow_io(env, before);
}

/* Account for all that has retired.  Return whether an interrupt fell due. */
static bool settle(CPUX86State *env, const PMUBoundary *at)
{
    PMUState *pmu = &env->pmu;
    int32_t retired[PMU_MODES], total = 0;
    bool delivered = false;

    for (int mode = 0; mode < PMU_MODES; mode++) {
        retired[mode] = pmu->budget[mode] - pmu->countdown[mode];
        total += retired[mode];
        pmu->budget[mode] = pmu->countdown[mode] = 0;
    }
    pmu->retired += total;

    for (int line = 0; line < PMU_LINES; line++) {
        if (pmu->pending[line]) {
            assert(pmu->skid[line] >= total);
            pmu->skid[line] -= total;
        }
    }

    pmu_lbr_retire(env, at);
    pmu_counters_retire(env, at, retired);
    pmu_ibs_retire(env, at, total);
    if (retired[PMU_USER] && env_archcpu(env)->pmu_config.calls) {
        pmu_calls_retire(env, pmu_truth_user_sp(env));
    }

    for (int line = 0; line < PMU_LINES; line++) {
        if (pmu->pending[line] && !pmu->skid[line]) {
            pmu->pending[line] = false;
            deliver(env, line);
            delivered = true;
        }
    }

    begin_insn(env, at);
    return delivered;
}

/* Start an instruction.  Return whether there is anything to count. */
static bool start(CPUX86State *env)
{
    PMUState *pmu = &env->pmu;
    PMUPlan plan = {
        .active = pmu_lbr_recording(pmu),
        .next_mode = pmu_mode(env->hflags),
        .budget = { INT32_MAX / 4, INT32_MAX / 4 },
    };

    pmu_counters_plan(env, &plan);
    pmu_ibs_plan(env, &plan);
    for (int line = 0; line < PMU_LINES; line++) {
        if (pmu->pending[line]) {
            pmu_plan_event(&plan, PMU_BOTH_MODES, pmu->skid[line]);
        }
    }
    pmu_calls_plan(env, &plan);

    for (int mode = 0; mode < PMU_MODES; mode++) {
        pmu->budget[mode] = pmu->countdown[mode] = plan.budget[mode];
    }
    pmu->countdown[plan.next_mode]--;
    return plan.active;
}

void helper_pmu_boundary(CPUX86State *env, target_ulong ip, int cc_op)
{
    PMUBoundary at = { ip, cc_op };
    bool delivered;

    /* The countdown includes the instruction that is about to start. */
    env->pmu.countdown[pmu_mode(env->hflags)]++;
    delivered = settle(env, &at);
    start(env);
    if (delivered) {
        /* For a REP instruction, unwinding expects cc_op to be in env. */
        env->cc_op = cc_op == CC_OP_DYNAMIC ? env->cc_op : cc_op;
        cpu_loop_exit_restore(env_cpu(env), GETPC());
    }
}

/* The LBR needs a branch's target, so stop at the instruction after it. */
void helper_pmu_branch(CPUX86State *env, target_ulong ip)
{
    PMUState *pmu = &env->pmu;

    if (!pmu_lbr_recording(pmu)) {
        return;
    }
    pmu->insn.ip = ip - pmu->insn.fused;
    for (int mode = 0; mode < PMU_MODES; mode++) {
        pmu->budget[mode] -= pmu->countdown[mode];
        pmu->countdown[mode] = 0;
    }
}

void x86_pmu_abandon(CPUX86State *env, uint32_t hflags)
{
    if (hflags & HF_PMU_MASK) {
        env->pmu.countdown[pmu_mode(hflags)]++;
        env->pmu.insn = (PMUInsn) { .ip = env->eip };
    }
}

void helper_pmu_abandon(CPUX86State *env)
{
    x86_pmu_abandon(env, env->hflags);
}

void x86_pmu_interrupt(CPUX86State *env, int vector, bool is_int,
                       uint64_t next_ip)
{
    PMUBoundary at = { env->eip, CC_OP_DYNAMIC };

    if (!pmu_model(env)) {
        return;
    }
    x86_pmu_leave_user(env, vector, is_int ? next_ip : env->eip);

    /* INT n is still in flight: like SYSCALL, it retires in its handler. */
    if (is_int) {
        return;
    }
    if (env->hflags & HF_PMU_MASK) {
        settle(env, &at);
        env->pmu.insn.branch = PMU_BRANCH_FAR;
    }
    if (vector == EXCP02_NMI) {
        pmu_truth_nmi(env, &at);
    }
}

/*
 * An instruction that accesses the PMU sees all that retired before it, and
 * is itself counted by the PMU as it leaves it.
 */
static void settle_before_access(CPUX86State *env)
{
    if (env->hflags & HF_PMU_MASK) {
        x86_pmu_abandon(env, env->hflags);
        settle(env, &(PMUBoundary) { env->eip, CC_OP_DYNAMIC });
    }
}

static bool access_msr(CPUX86State *env, uint32_t msr, uint64_t *value,
                       bool write)
{
    bool found, active;

    if (!pmu_model(env)) {
        return false;
    }

    settle_before_access(env);
    found = pmu_counters_msr(env, msr, value, write) ||
            (pmu_model(env)->amd ? pmu_ibs_msr(env, msr, value, write)
                                 : pmu_pebs_msr(env, msr, value, write) ||
                                   pmu_lbr_msr(env, msr, value, write));
    begin_insn(env, &(PMUBoundary) { env->eip, CC_OP_DYNAMIC });
    active = start(env);

    /* The flags may only change where a translation block ends unchained. */
    if (write && found) {
        env->hflags = deposit32(env->hflags, HF_PMU_SHIFT, 1, active);
        env->hflags = deposit32(env->hflags, HF_LBR_SHIFT, 1,
                                pmu_lbr_recording(&env->pmu));
    }
    return found;
}

bool x86_pmu_rdmsr(CPUX86State *env, uint32_t msr, uint64_t *value)
{
    return access_msr(env, msr, value, false);
}

bool x86_pmu_wrmsr(CPUX86State *env, uint32_t msr, uint64_t value)
{
    return access_msr(env, msr, &value, true);
}

bool x86_pmu_rdpmc(CPUX86State *env, uint32_t index, uint64_t *value)
{
    int counter = pmu_model(env) ? pmu_counter_for_rdpmc(env, index) : -1;

    if (counter < 0) {
        return false;
    }
    settle_before_access(env);
    *value = env->pmu.counter[counter].value;
    start(env);
    return true;
}
