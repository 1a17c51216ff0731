/*
 * The true call stack of user code, kept by watching each instruction retire
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "internal.h"

#define SYS_EXECVE      59
#define SYS_EXIT_GROUP  231

typedef struct Call {
    uint64_t slot, return_address;
} Call;

/* For each address space, the calls that have not returned, outermost first. */
static GHashTable *stacks;

static GArray *stack_of(CPUX86State *env)
{
    GArray *stack;

    if (!stacks) {
        stacks = g_hash_table_new(NULL, NULL);
    }
    stack = g_hash_table_lookup(stacks, pmu_address_space(env));
    if (!stack) {
        stack = g_array_new(false, false, sizeof(Call));
        g_hash_table_insert(stacks, pmu_address_space(env), stack);
    }
    return stack;
}

static bool watching(CPUX86State *env)
{
    return env_archcpu(env)->pmu_config.calls;
}

void pmu_calls_plan(CPUX86State *env, PMUPlan *plan)
{
    if (watching(env) && plan->active) {
        pmu_plan_event(plan, BIT(PMU_USER), 1);
    }
}

/* One instruction has retired in user mode. */
void pmu_calls_retire(CPUX86State *env)
{
    const PMUInsn *insn = &env->pmu.insn;
    bool is_call = insn->branch == PMU_BRANCH_CALL ||
                   insn->branch == PMU_BRANCH_CALL_INDIRECT;
    Call call = { env->regs[R_ESP], insn->ip + insn->length };
    GArray *stack;

    if (!watching(env) || insn->branch == PMU_BRANCH_NONE) {
        return;
    }
    stack = stack_of(env);

    if (pmu_mode(env->hflags) == PMU_KERNEL) {
        /* The next program may get the same page table. */
        if (env->regs[R_EAX] == SYS_EXECVE ||
            env->regs[R_EAX] == SYS_EXIT_GROUP) {
            g_array_set_size(stack, 0);
        }
        return;
    }

    /* Go by the stack pointer, as longjmp() leaves calls without a return. */
    while (stack->len &&
           g_array_index(stack, Call, stack->len - 1).slot <
           call.slot + is_call) {
        g_array_set_size(stack, stack->len - 1);
    }
    if (is_call) {
        g_array_append_val(stack, call);
    }
}

void pmu_calls_print(CPUX86State *env, FILE *file)
{
    GArray *stack;

    if (!watching(env)) {
        return;
    }
    stack = stack_of(env);
    fputc('C', file);
    for (guint i = stack->len; i--;) {
        fprintf(file, " %" PRIx64,
                g_array_index(stack, Call, i).return_address);
    }
    fputc('\n', file);
}
