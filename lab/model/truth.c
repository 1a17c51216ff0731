/*
 * A log of the true registers at each sample and each NMI
 *
 * docs/model.md describes the lines.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/lockable.h"
#include "internal.h"

typedef struct Registers {
    uint64_t instructions, detail, cs, ss;
    PMURegs state;
} Registers;

static FILE *log_file;
static QemuMutex log_lock;
/* For each address space, the registers with which it last left user mode. */
static GHashTable *left_user;

bool pmu_truth_open(const char *path, Error **errp)
{
    if (!log_file) {
        log_file = fopen(path, "w");
        if (!log_file) {
            error_setg_file_open(errp, errno, path);
            return false;
        }
        qemu_mutex_init(&log_lock);
        left_user = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    }
    return true;
}

static Registers capture(CPUX86State *env, PMURegs state, int detail)
{
    return (Registers) {
        .instructions = pmu_instructions(&env->pmu),
        .detail = detail,
        .cs = env->segs[R_CS].selector,
        .ss = env->segs[R_SS].selector,
        .state = state,
    };
}

static void print(CPUX86State *env, char kind, const Registers *regs)
{
    fprintf(log_file, "%c %x %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64
            " %" PRIx64 " %" PRIx64, kind, env_cpu(env)->cpu_index,
            regs->instructions, regs->detail, regs->state.ip, regs->state.flags,
            regs->cs, regs->ss);
    for (int i = 0; i < ARRAY_SIZE(regs->state.gpr); i++) {
        fprintf(log_file, " %" PRIx64, regs->state.gpr[i]);
    }
}

/* Return the SP that user code has, or with which it has left user mode. */
uint64_t pmu_truth_user_sp(CPUX86State *env)
{
    Registers *user = NULL;

    if (log_file && pmu_mode(env->hflags) == PMU_KERNEL) {
        user = g_hash_table_lookup(left_user, pmu_address_space(env));
    }
    return user ? user->state.gpr[R_ESP] : env->regs[R_ESP];
}

void pmu_truth_record(CPUX86State *env, PMURegs state, char kind, int counter)
{
    const PMUInsn *insn = &env->pmu.insn;
    Registers regs;

    if (!log_file) {
        return;
    }
    QEMU_LOCK_GUARD(&log_lock);
    regs = capture(env, state, counter);
    print(env, kind, &regs);
    fprintf(log_file, " %" PRIx64 " %" PRIx64 " %" PRIx64, insn->ip,
            insn->address[PMU_LOAD], insn->address[PMU_STORE]);
    for (int i = 0; i < 32; i++) {
        fprintf(log_file, " %" PRIx64, env->xmm_regs[i / 2].ZMM_Q(i % 2));
    }
    fputc('\n', log_file);
    pmu_calls_print(env, pmu_truth_user_sp(env), log_file);
}

void pmu_truth_mark(uint32_t number)
{
    if (log_file) {
        QEMU_LOCK_GUARD(&log_lock);
        fprintf(log_file, "M %x\n", number);
    }
}

void pmu_truth_nmi(CPUX86State *env, const PMUBoundary *at)
{
    Registers regs, *user;

    if (!log_file) {
        return;
    }
    QEMU_LOCK_GUARD(&log_lock);
    regs = capture(env, pmu_regs(env, at), 0);
    print(env, 'P', &regs);
    fputc('\n', log_file);
    pmu_calls_print(env, pmu_truth_user_sp(env), log_file);

    user = g_hash_table_lookup(left_user, pmu_address_space(env));
    if (user && pmu_mode(env->hflags) == PMU_KERNEL) {
        print(env, 'U', user);
        fputc('\n', log_file);
    }
}

void x86_pmu_leave_user(CPUX86State *env, int cause, uint64_t resume_ip)
{
    PMUBoundary at = { resume_ip, CC_OP_DYNAMIC };
    Registers regs;

    if (!log_file || pmu_mode(env->hflags) != PMU_USER) {
        return;
    }
    QEMU_LOCK_GUARD(&log_lock);
    regs = capture(env, pmu_regs(env, &at), cause);
    if (cause == PMU_BY_SYSCALL && !(env->cr[4] & CR4_FRED_MASK)) {
        regs.state.gpr[R_ECX] = resume_ip;
        regs.state.gpr[R_R11] = regs.state.flags & ~RF_MASK;
    }
    g_hash_table_insert(left_user, pmu_address_space(env),
                        g_memdup2(&regs, sizeof(regs)));
}
