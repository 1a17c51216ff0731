/*
 * User shadow stacks
 *
 * The kernel has no shadow stack here, so SSP and IA32_PL3_SSP are one value:
 * user code can only see the first, and the kernel only the second.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/cpu_ldst.h"
#include "exec/helper-proto.h"
#include "tcg/helper-tcg.h"

/* The error codes of #CP */
#define CP_NEAR_RET     1
#define CP_RSTORSSP     4

/* The low bits of a token */
#define TOKEN_64_BIT    1
#define TOKEN_PREVIOUS  2
#define TOKEN_FLAGS     3

static uint64_t load(CPUX86State *env, uint64_t address, int size, uintptr_t ra)
{
    return size == 8 ? cpu_ldq_mmuidx_ra(env, address, MMU_SHSTK_IDX, ra)
                     : cpu_ldl_mmuidx_ra(env, address, MMU_SHSTK_IDX, ra);
}

static void store(CPUX86State *env, uint64_t address, uint64_t value, int size,
                  uintptr_t ra)
{
    if (size == 8) {
        cpu_stq_mmuidx_ra(env, address, value, MMU_SHSTK_IDX, ra);
    } else {
        cpu_stl_mmuidx_ra(env, address, value, MMU_SHSTK_IDX, ra);
    }
}

static void check_aligned(CPUX86State *env, uint64_t address, int size,
                          uintptr_t ra)
{
    if (address % size) {
        raise_exception_ra(env, EXCP0D_GPF, ra);
    }
}

static uint64_t token_mode(CPUX86State *env)
{
    return env->hflags & HF_CS64_MASK ? TOKEN_64_BIT : 0;
}

/* SSP moves once the push on the ordinary stack has succeeded too. */
void helper_shstk_call(CPUX86State *env, target_ulong next_ip, int size)
{
    store(env, env->pl3_ssp - size, next_ip, size, GETPC());
}

void helper_shstk_ret(CPUX86State *env, target_ulong target, int size)
{
    if (load(env, env->pl3_ssp, size, GETPC()) != target) {
        raise_exception_err_ra(env, EXCP15_CP, CP_NEAR_RET, GETPC());
    }
    env->pl3_ssp += size;
}

void helper_incssp(CPUX86State *env, target_ulong operand, int size)
{
    uint8_t count = operand;

    load(env, env->pl3_ssp, size, GETPC());
    if (count) {
        load(env, env->pl3_ssp + (count - 1) * size, size, GETPC());
    }
    env->pl3_ssp += count * size;
}

/* Move to the stack that has this restore token, and note the old one there. */
void helper_rstorssp(CPUX86State *env, target_ulong address)
{
    uintptr_t ra = GETPC();
    uint64_t mode = token_mode(env), token;

    check_aligned(env, address, 8, ra);
    token = load(env, address, 8, ra);
    if ((token & TOKEN_FLAGS) != mode || (!mode && token >> 32) ||
        ROUND_DOWN((token & ~TOKEN_FLAGS) - 8, 8) != address) {
        raise_exception_err_ra(env, EXCP15_CP, CP_RSTORSSP, ra);
    }
    store(env, address, env->pl3_ssp | TOKEN_PREVIOUS | mode, 8, ra);
    env->pl3_ssp = address;

    /* CF says that 4 bytes of padding lie above the token. */
    CC_SRC = token & 4 ? CC_C : 0;
    CC_OP = CC_OP_EFLAGS;
}

/* Pop what RSTORSSP has noted, and leave a restore token on the old stack. */
void helper_saveprevssp(CPUX86State *env)
{
    uintptr_t ra = GETPC();
    bool padded = cpu_cc_compute_all(env) & CC_C;
    uint64_t mode = token_mode(env), token, old;

    check_aligned(env, env->pl3_ssp, 8, ra);
    token = load(env, env->pl3_ssp, 8, ra);
    if ((padded && (mode || load(env, env->pl3_ssp + 8, 4, ra))) ||
        !(token & TOKEN_PREVIOUS) || (!mode && token >> 32)) {
        raise_exception_ra(env, EXCP0D_GPF, ra);
    }
    old = token & ~TOKEN_FLAGS;
    store(env, old - 4, 0, 4, ra);
    store(env, ROUND_DOWN(old, 8) - 8, old | mode, 8, ra);
    env->pl3_ssp += padded ? 12 : 8;
}

void helper_wrss(CPUX86State *env, target_ulong address, target_ulong value,
                 int size)
{
    if (!(env->u_cet & CET_WR_SHSTK_EN)) {
        raise_exception_ra(env, EXCP06_ILLOP, GETPC());
    }
    check_aligned(env, address, size, GETPC());
    store(env, address, value, size, GETPC());
}

void helper_wruss(CPUX86State *env, target_ulong address, target_ulong value,
                  int size)
{
    if (!(env->cr[4] & CR4_CET_MASK)) {
        raise_exception_ra(env, EXCP06_ILLOP, GETPC());
    }
    if (env->hflags & HF_CPL_MASK) {
        raise_exception_ra(env, EXCP0D_GPF, GETPC());
    }
    check_aligned(env, address, size, GETPC());
    store(env, address, value, size, GETPC());
}

/* The CPU is about to run user code in a segment with these flags. */
void shstk_check_segment(CPUX86State *env, uint32_t flags, uintptr_t ra)
{
    if (x86_user_shstk_enabled(env) && !(flags & DESC_L_MASK) &&
        env->pl3_ssp >> 32) {
        raise_exception_ra(env, EXCP0D_GPF, ra);
    }
}

/* Whether WRMSR and XRSTORS take these for IA32_U_CET and IA32_PL3_SSP. */
bool shstk_state_valid(CPUX86State *env, uint64_t u_cet, uint64_t ssp)
{
    return !(u_cet & ~(CET_SH_STK_EN | CET_WR_SHSTK_EN)) &&
           x86_is_canonical(env, ssp) && !(ssp & 3);
}
