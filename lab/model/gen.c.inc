/*
 * The PMU model's part of translated code, included by translate.c
 *
 * None of it is emitted while the PMU is idle.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#define PMU_FIELD(field) offsetof(CPUX86State, pmu.field)

static TCGv eip_cur_tl(DisasContext *s);

/* Is a conditional jump next?  One near the end of a page does not fuse. */
static bool pmu_jcc_follows(DisasContext *s, CPUX86State *env)
{
    vaddr pc = s->base.pc_next;
    uint8_t opcode;

    if (!translator_is_same_page(&s->base, pc + 5)) {
        return false;
    }
    opcode = translator_ldub(env, &s->base, pc);
    if (opcode == 0x0f) {
        return translator_ldub(env, &s->base, pc + 1) >> 4 == 8;
    }
    return opcode >> 4 == 7;
}

static void gen_pmu_start(DisasContext *s, CPUState *cpu)
{
    uint8_t compare = s->base.num_insns > 1 ? s->pmu_compare : 0;
    int offset = CPL(s) ? PMU_FIELD(countdown[PMU_USER])
                        : PMU_FIELD(countdown[PMU_KERNEL]);
    TCGLabel *done;
    TCGv_i32 left;

    if (!(s->flags & HF_PMU_MASK)) {
        return;
    }

    /* The second half of a fused pair is no instruction of its own. */
    s->pmu_compare = 0;
    if (compare && X86_CPU(cpu)->pmu_config.fuse &&
        pmu_jcc_follows(s, cpu_env(cpu))) {
        tcg_gen_st8_i32(tcg_constant_i32(compare), tcg_env,
                        PMU_FIELD(insn.fused));
        return;
    }

    done = gen_new_label();
    left = s->tmp2_i32;
    tcg_gen_ld_i32(left, tcg_env, offset);
    tcg_gen_subi_i32(left, left, 1);
    tcg_gen_st_i32(left, tcg_env, offset);
    tcg_gen_brcondi_i32(TCG_COND_GE, left, 0, done);
    /*
     * Pass eip and cc_op instead of updating them in env: the translator may
     * yet roll this instruction back, and asserts that neither has changed.
     */
    gen_helper_pmu_boundary(tcg_env, eip_cur_tl(s), tcg_constant_i32(s->cc_op));
    gen_set_label(done);
}

/* The instruction faults, or starts again for its next repetition. */
static void gen_pmu_abandon(DisasContext *s)
{
    if (s->flags & HF_PMU_MASK) {
        gen_helper_pmu_abandon(tcg_env);
    }
}

static void gen_pmu_access(DisasContext *s, PMUAccess access, TCGv address)
{
    if (s->flags & HF_PMU_MASK) {
        tcg_gen_st_tl(address, tcg_env, PMU_FIELD(insn.address) + 8 * access);
        tcg_gen_st8_i32(tcg_constant_i32(1), tcg_env,
                        PMU_FIELD(insn.accessed) + access);
    }
}

static void gen_pmu_branch(DisasContext *s, PMUBranch branch)
{
    if (s->flags & HF_PMU_MASK && branch != PMU_BRANCH_NONE) {
        tcg_gen_st8_i32(tcg_constant_i32(branch), tcg_env,
                        PMU_FIELD(insn.branch));
        tcg_gen_st8_i32(tcg_constant_i32(s->pc - s->base.pc_next), tcg_env,
                        PMU_FIELD(insn.length));
        if (s->flags & HF_LBR_MASK) {
            gen_helper_pmu_branch(tcg_env, eip_cur_tl(s));
        }
    }
}

static void gen_pmu_fusible(DisasContext *s, bool fusible)
{
    s->pmu_compare = fusible ? s->pc - s->base.pc_next : 0;
}

/*
 * These are macros, because the emitters are defined later.  CMP and TEST are
 * SUB and AND without a destination.
 */
#define PMU_FUSIBLE(insn) (                                                 \
    !insn.op[0].has_ea &&                                                   \
    (insn.e.gen == gen_SUB || insn.e.gen == gen_AND ||                      \
     insn.e.gen == gen_ADD || insn.e.gen == gen_INC || insn.e.gen == gen_DEC))

#define PMU_BRANCH_OF(gen) (                                                \
    gen == gen_Jcc || gen == gen_JCXZ || gen == gen_LOOP ||                 \
    gen == gen_LOOPE || gen == gen_LOOPNE ? PMU_BRANCH_JCC :                \
    gen == gen_CALL ? PMU_BRANCH_CALL :                                     \
    gen == gen_CALL_m ? PMU_BRANCH_CALL_INDIRECT :                          \
    gen == gen_RET ? PMU_BRANCH_RET :                                       \
    gen == gen_JMP ? PMU_BRANCH_JMP :                                       \
    gen == gen_JMP_m ? PMU_BRANCH_JMP_INDIRECT :                            \
    gen == gen_SYSCALL || gen == gen_SYSRET || gen == gen_SYSENTER ||       \
    gen == gen_SYSEXIT || gen == gen_INT || gen == gen_INT3 ||              \
    gen == gen_IRET || gen == gen_ERET ? PMU_BRANCH_FAR : PMU_BRANCH_NONE)
