/*
 * The true call stack of user code, kept by watching each instruction retire
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/units.h"
#include "internal.h"

#define SYS_CLONE       56
#define SYS_FORK        57
#define SYS_EXECVE      59
#define SYS_EXIT_GROUP  231

/* SP is on another stack if it is this far from all that a stack has used. */
#define STACK_GAP       (1 * MiB)

typedef struct Call {
    uint64_t slot, return_address;
} Call;

typedef struct Stack {
    uint64_t low, high;
    GArray *calls;              /* that have not returned, outermost first */
} Stack;

/* For each address space, an array of its stacks. */
static GHashTable *spaces;
/* A copy of the stack of the last process to fork, for its child. */
static Stack forked;

static bool holds(const Stack *stack, uint64_t sp)
{
    return sp + STACK_GAP > stack->low && sp < stack->high + STACK_GAP;
}

static void clear_stack(gpointer data)
{
    Stack *stack = data;

    g_clear_pointer(&stack->calls, g_array_unref);
}

static GArray *stacks_of(CPUX86State *env)
{
    GArray *stacks;

    if (!spaces) {
        spaces = g_hash_table_new(NULL, NULL);
    }
    stacks = g_hash_table_lookup(spaces, pmu_address_space(env));
    if (!stacks) {
        stacks = g_array_new(false, false, sizeof(Stack));
        g_array_set_clear_func(stacks, clear_stack);
        g_hash_table_insert(spaces, pmu_address_space(env), stacks);
    }
    return stacks;
}

static Stack *stack_at(CPUX86State *env, uint64_t sp)
{
    GArray *stacks = stacks_of(env);
    Stack *stack, new = { sp, sp };

    for (guint i = 0; i < stacks->len; i++) {
        stack = &g_array_index(stacks, Stack, i);
        if (holds(stack, sp)) {
            stack->low = MIN(stack->low, sp);
            stack->high = MAX(stack->high, sp);
            return stack;
        }
    }
    if (forked.calls && holds(&forked, sp)) {
        new = forked;
        forked.calls = NULL;
    } else {
        new.calls = g_array_new(false, false, sizeof(Call));
    }
    g_array_append_val(stacks, new);
    return &g_array_index(stacks, Stack, stacks->len - 1);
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

static void system_call(CPUX86State *env, uint64_t sp)
{
    switch (env->regs[R_EAX]) {
    case SYS_CLONE:
    case SYS_FORK:
        clear_stack(&forked);
        forked = *stack_at(env, sp);
        forked.calls = g_array_copy(forked.calls);
        break;
    case SYS_EXECVE:
        clear_stack(&forked);
        /* fall through */
    case SYS_EXIT_GROUP:
        /* The next program may get the same page table. */
        g_array_set_size(stacks_of(env), 0);
        break;
    }
}

/* One instruction has retired in user mode. */
void pmu_calls_retire(CPUX86State *env, uint64_t user_sp)
{
    const PMUInsn *insn = &env->pmu.insn;
    bool is_call = insn->branch == PMU_BRANCH_CALL ||
                   insn->branch == PMU_BRANCH_CALL_INDIRECT;
    Call call = { user_sp, insn->ip + insn->length };
    GArray *calls;

    if (insn->branch == PMU_BRANCH_NONE) {
        return;
    }
    if (pmu_mode(env->hflags) == PMU_KERNEL) {
        system_call(env, user_sp);
        return;
    }
    calls = stack_at(env, call.slot)->calls;

    /* Go by the stack pointer, as longjmp() leaves calls without a return. */
    while (calls->len &&
           g_array_index(calls, Call, calls->len - 1).slot <
           call.slot + is_call) {
        g_array_set_size(calls, calls->len - 1);
    }
    if (is_call) {
        g_array_append_val(calls, call);
    }
}

void pmu_calls_print(CPUX86State *env, uint64_t sp, FILE *file)
{
    GArray *calls;

    if (!watching(env)) {
        return;
    }
    /* A process that starts or ends has no stack yet, or none any more. */
    if (pmu_mode(env->hflags) == PMU_KERNEL && !stacks_of(env)->len) {
        fputs("C\n", file);
        return;
    }
    calls = stack_at(env, sp)->calls;
    fputc('C', file);
    for (guint i = calls->len; i--;) {
        fprintf(file, " %" PRIx64,
                g_array_index(calls, Call, i).return_address);
    }
    fputc('\n', file);
}
