/*
 * Flexible return and event delivery (FRED)
 *
 * Supervisor shadow stacks, indirect branch tracking and the reporting of NMI
 * sources are not modelled, so their fields in a frame are zero.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/cpu_ldst.h"
#include "exec/helper-proto.h"
#include "tcg/helper-tcg.h"
#include "../seg_helper.h"

/* IA32_FRED_CONFIG */
#define CONFIG_LEVEL            0x3
#define CONFIG_RED_ZONE         0x1c0
#define CONFIG_IRQ_LEVEL_SHIFT  9
#define CONFIG_RESERVED         0x834
#define RING_0_ENTRY            256

/* What a frame has above the selector of CS */
#define CS_LEVEL_SHIFT          16
#define CS_DEFINED              MAKE_64BIT_MASK(0, 19)

/* What it has above that of SS.  A return ignores the upper half. */
#define SS_STI_SHADOW           BIT_ULL(16)
#define SS_SYSTEM_CALL          BIT_ULL(17)
#define SS_NMI                  BIT_ULL(18)
#define SS_RESERVED             MAKE_64BIT_MASK(19, 13)
#define SS_VECTOR_SHIFT         32
#define SS_TYPE_SHIFT           48
#define SS_64_BIT               BIT_ULL(57)
#define SS_NESTED               BIT_ULL(58)
#define SS_LENGTH_SHIFT         60

#define FLAGS_ARITHMETIC        (CC_O | CC_S | CC_Z | CC_A | CC_P | CC_C)
#define FLAGS_SYSTEM            (TF_MASK | IF_MASK | IOPL_MASK | NT_MASK | \
                                 RF_MASK | AC_MASK | VIF_MASK | VIP_MASK | \
                                 ID_MASK)
#define FLAGS_FIXED             0x2

#define DR6_CAUSES              (0xf | DR6_BD | DR6_BS)

#define FLAT_SEGMENT            (DESC_G_MASK | DESC_P_MASK | DESC_S_MASK | \
                                 DESC_A_MASK)
#define FLAT_CODE               (FLAT_SEGMENT | DESC_CS_MASK | DESC_R_MASK)
#define FLAT_STACK              (FLAT_SEGMENT | DESC_B_MASK | DESC_W_MASK)
#define RING_3                  (3 << DESC_DPL_SHIFT)

/* A frame, from its lowest address up */
enum {
    FRAME_ERROR, FRAME_IP, FRAME_CS, FRAME_FLAGS, FRAME_SP, FRAME_SS,
    FRAME_DATA, FRAME_RESERVED, FRAME_SLOTS
};

typedef struct Event {
    FREDEventType type;
    int vector, error_code;
    int length;                 /* of the instruction, if it is the event */
    bool nested;
    uint64_t ip, flags, data;
} Event;

static uint64_t *stack_pointer(CPUX86State *env, int level)
{
    uint64_t *pointers[] = {
        &env->fred_rsp0, &env->fred_rsp1, &env->fred_rsp2, &env->fred_rsp3
    };

    return pointers[level];
}

static void load_segment(CPUX86State *env, X86Seg reg, SegmentCache segment)
{
    cpu_x86_load_seg_cache(env, reg, segment.selector, segment.base,
                           segment.limit, segment.flags);
}

static SegmentCache flat_segment(uint16_t selector, uint32_t flags)
{
    return (SegmentCache) { selector, 0, UINT32_MAX, flags };
}

static void swap_gs(CPUX86State *env)
{
    uint64_t base = env->segs[R_GS].base;

    env->segs[R_GS].base = env->kernelgsbase;
    env->kernelgsbase = base;
}

static int event_level(CPUX86State *env, const Event *event, bool from_user)
{
    bool double_fault = event->type == FRED_EXCEPTION &&
                        event->vector == EXCP08_DBLE;

    if (from_user && !event->nested && !double_fault) {
        return 0;
    }
    switch (event->type) {
    case FRED_INTERRUPT:
        return extract64(env->fred_config, CONFIG_IRQ_LEVEL_SHIFT, 2);
    case FRED_INT_N:
    case FRED_SYSTEM_CALL:
        return 0;
    default:
        return extract64(env->fred_stklvls, 2 * event->vector, 2);
    }
}

static uint64_t augmented_ss(CPUX86State *env, const Event *event)
{
    bool call = event->type == FRED_INT_N || event->type == FRED_SYSTEM_CALL;
    /* TCG does not tell the shadow of STI from that of a load of SS. */
    bool shadow = env->hflags & HF_INHIBIT_IRQ_MASK && !event->length;

    return env->segs[R_SS].selector |
           (shadow ? SS_STI_SHADOW : 0) |
           (call ? SS_SYSTEM_CALL : 0) |
           (event->type == FRED_NMI ? SS_NMI : 0) |
           (uint64_t)event->vector << SS_VECTOR_SHIFT |
           (uint64_t)event->type << SS_TYPE_SHIFT |
           (env->hflags & HF_CS64_MASK ? SS_64_BIT : 0) |
           (event->nested ? SS_NESTED : 0) |
           (uint64_t)event->length << SS_LENGTH_SHIFT;
}

static void deliver(CPUX86State *env, const Event *event, uintptr_t ra)
{
    bool from_user = env->hflags & HF_CPL_MASK;
    int old_level = from_user ? 0 : env->fred_config & CONFIG_LEVEL;
    int level = MAX(old_level, event_level(env, event, from_user));
    int mmu_index = env->hflags & HF_SMAP_MASK ? MMU_KSMAP64_IDX
                                               : MMU_KNOSMAP64_IDX;
    uint64_t frame[FRAME_SLOTS] = {
        [FRAME_ERROR] = event->error_code,
        [FRAME_IP] = event->ip,
        [FRAME_CS] = env->segs[R_CS].selector | old_level << CS_LEVEL_SHIFT,
        [FRAME_FLAGS] = event->flags,
        [FRAME_SP] = env->regs[R_ESP],
        [FRAME_SS] = augmented_ss(env, event),
        [FRAME_DATA] = event->data,
    };
    uint64_t sp = env->regs[R_ESP] - (env->fred_config & CONFIG_RED_ZONE);

    sp = from_user || level > old_level ? *stack_pointer(env, level)
                                        : ROUND_DOWN(sp, 64);

    /* A fault here is a nested exception, and must find the old state. */
    env->fred_delivering = true;
    for (int slot = FRAME_SLOTS; slot--;) {
        sp -= 8;
        cpu_stq_mmuidx_ra(env, sp, frame[slot], mmu_index, ra);
    }
    env->fred_delivering = false;

    if (from_user) {
        uint16_t cs = env->star >> 32 & 0xfffc;

        load_segment(env, R_CS, flat_segment(cs, FLAT_CODE | DESC_L_MASK));
        load_segment(env, R_SS, flat_segment(cs + 8, FLAT_STACK));
        swap_gs(env);
    }
    env->eip = (env->fred_config & ~0xfffULL) + (from_user ? 0 : RING_0_ENTRY);
    env->regs[R_ESP] = sp;
    env->fred_config = deposit64(env->fred_config, 0, 2, level);
    env->hflags &= ~HF_INHIBIT_IRQ_MASK;
    cpu_load_eflags(env, FLAGS_FIXED, FLAGS_SYSTEM);
}

/* The arguments are those of do_interrupt_all(). */
void fred_do_interrupt(CPUX86State *env, int intno, int is_int, int error_code,
                       target_ulong next_eip, int is_hw)
{
    Event event = {
        .vector = intno,
        .ip = env->eip,
        .flags = cpu_compute_eflags(env),
    };

    if (is_hw) {
        event.type = intno == EXCP02_NMI ? FRED_NMI : FRED_INTERRUPT;
    } else if (is_int || env->fred_insn_type == FRED_INT1) {
        event.type = env->fred_insn_type;
        event.length = env->fred_insn_length;
        event.ip = next_eip;
        event.flags &= ~RF_MASK;
    } else {
        event.type = FRED_EXCEPTION;
        event.nested = env->fred_delivering && intno != EXCP08_DBLE;
        event.error_code = exception_has_error_code(intno) ? error_code : 0;
        event.flags |= exception_is_fault(intno) ? RF_MASK : 0;
        if (intno == EXCP0E_PAGE) {
            event.data = env->cr[2];
        } else if (intno == EXCP01_DB) {
            /* TCG has only DR6 to collect the causes of one exception in. */
            event.data = env->dr[6] & DR6_CAUSES;
            env->dr[6] &= ~DR6_CAUSES;
        }
    }
    env->fred_insn_type = FRED_INT_N;
    deliver(env, &event, 0);
}

void fred_system_call(CPUX86State *env, int vector, int length, uintptr_t ra)
{
    Event event = {
        .type = FRED_SYSTEM_CALL,
        .vector = vector,
        .length = length,
        .ip = env->eip + length,
        .flags = cpu_compute_eflags(env) & ~RF_MASK,
    };

    deliver(env, &event, ra);
}

/* Read a frame, and make the checks that ERETS and ERETU have in common. */
static void read_frame(CPUX86State *env, uint64_t *frame, uintptr_t ra)
{
    uint64_t free_flags = FLAGS_ARITHMETIC | DF_MASK | FLAGS_SYSTEM;

    if (!fred_enabled(env) || env->hflags & HF_CPL_MASK) {
        raise_exception_ra(env, EXCP06_ILLOP, ra);
    }
    for (int slot = FRAME_IP; slot <= FRAME_SS; slot++) {
        frame[slot] = cpu_ldq_data_ra(env, env->regs[R_ESP] + 8 * slot, ra);
    }
    if ((frame[FRAME_FLAGS] & ~free_flags) != FLAGS_FIXED ||
        frame[FRAME_CS] & ~CS_DEFINED || frame[FRAME_SS] & SS_RESERVED) {
        raise_exception_ra(env, EXCP0D_GPF, ra);
    }
}

static void finish_return(CPUX86State *env, const uint64_t *frame)
{
    env->eip = frame[FRAME_IP];
    env->regs[R_ESP] = frame[FRAME_SP];
    cpu_load_eflags(env, frame[FRAME_FLAGS], FLAGS_SYSTEM);
    if (frame[FRAME_SS] & SS_NMI) {
        env->hflags2 &= ~HF2_NMI_MASK;
    }
    /* Only now does the system call end, for a debugger that steps over it. */
    if (frame[FRAME_SS] & SS_SYSTEM_CALL && env->eflags & TF_MASK) {
        helper_single_step(env);
    }
}

void helper_erets(CPUX86State *env)
{
    uintptr_t ra = GETPC();
    uint64_t frame[FRAME_SLOTS];
    int level;

    read_frame(env, frame, ra);
    if (!x86_is_canonical(env, frame[FRAME_IP]) ||
        (uint16_t)frame[FRAME_CS] != env->segs[R_CS].selector ||
        (uint16_t)frame[FRAME_SS] != env->segs[R_SS].selector) {
        raise_exception_ra(env, EXCP0D_GPF, ra);
    }

    level = MIN(env->fred_config & CONFIG_LEVEL,
                extract64(frame[FRAME_CS], CS_LEVEL_SHIFT, 2));
    env->fred_config = deposit64(env->fred_config, 0, 2, level);
    if (frame[FRAME_SS] & SS_STI_SHADOW && frame[FRAME_FLAGS] & IF_MASK) {
        env->hflags |= HF_INHIBIT_IRQ_MASK;
    }
    finish_return(env, frame);
}

/* Read the descriptor of a code or stack segment for ring 3, as IRET does. */
static SegmentCache user_segment(CPUX86State *env, X86Seg reg,
                                 uint16_t selector, uintptr_t ra)
{
    const SegmentCache *table = selector & 4 ? &env->ldt : &env->gdt;
    int error_code = selector & ~3;
    uint32_t low, high, limit;
    bool code, usable;

    if (!error_code || (selector | 7) > table->limit) {
        raise_exception_err_ra(env, EXCP0D_GPF, error_code, ra);
    }
    low = cpu_ldl_kernel_ra(env, table->base + (selector & ~7), ra);
    high = cpu_ldl_kernel_ra(env, table->base + (selector & ~7) + 4, ra);

    code = high & DESC_CS_MASK;
    usable = (high & RING_3) == RING_3 || (code && high & DESC_C_MASK);
    if (reg == R_CS) {
        usable &= code && !(high & DESC_L_MASK && high & DESC_B_MASK);
    } else {
        usable &= !code && high & DESC_W_MASK;
    }
    if (!usable || !(high & DESC_S_MASK)) {
        raise_exception_err_ra(env, EXCP0D_GPF, error_code, ra);
    }
    if (!(high & DESC_P_MASK)) {
        raise_exception_err_ra(env, reg == R_CS ? EXCP0B_NOSEG : EXCP0C_STACK,
                               error_code, ra);
    }

    limit = (low & 0xffff) | (high & 0xf0000);
    return (SegmentCache) {
        .selector = selector,
        .base = low >> 16 | (high & 0xff) << 16 | (high & 0xff000000),
        .limit = high & DESC_G_MASK ? limit << 12 | 0xfff : limit,
        .flags = high,
    };
}

void helper_eretu(CPUX86State *env)
{
    uintptr_t ra = GETPC();
    uint16_t standard = env->star >> 48;
    uint64_t frame[FRAME_SLOTS];
    SegmentCache cs, ss;

    read_frame(env, frame, ra);
    if (env->fred_config & CONFIG_LEVEL || frame[FRAME_FLAGS] & IOPL_MASK ||
        (frame[FRAME_CS] & ~0xfffcULL) != 3 || (frame[FRAME_SS] & 3) != 3) {
        raise_exception_ra(env, EXCP0D_GPF, ra);
    }

    /* The selectors that SYSRET would load need no descriptors. */
    cs = flat_segment(frame[FRAME_CS], FLAT_CODE | RING_3);
    ss = flat_segment(frame[FRAME_SS], FLAT_STACK | RING_3);
    if (ss.selector == standard + 8 && cs.selector == standard + 16) {
        cs.flags |= DESC_L_MASK;
    } else if (ss.selector == standard + 8 && cs.selector == standard) {
        cs.flags |= DESC_B_MASK;
    } else {
        cs = user_segment(env, R_CS, cs.selector, ra);
        ss = user_segment(env, R_SS, ss.selector, ra);
    }

    if (!(cs.flags & DESC_L_MASK)) {
        frame[FRAME_IP] = (uint32_t)frame[FRAME_IP];
        frame[FRAME_SP] = (uint32_t)frame[FRAME_SP];
    }
    if (cs.flags & DESC_L_MASK ? !x86_is_canonical(env, frame[FRAME_IP])
                               : frame[FRAME_IP] > cs.limit) {
        raise_exception_ra(env, EXCP0D_GPF, ra);
    }
    shstk_check_segment(env, cs.flags, ra);

    load_segment(env, R_CS, cs);
    load_segment(env, R_SS, ss);
    swap_gs(env);
    finish_return(env, frame);
}

/* For SWAPGS, SYSRET and SYSEXIT. */
void helper_illegal_with_fred(CPUX86State *env)
{
    if (fred_enabled(env)) {
        raise_exception_ra(env, EXCP06_ILLOP, GETPC());
    }
}

/* Return one of FRED's MSRs, or NULL if this CPU has none with that index. */
uint64_t *fred_msr(CPUX86State *env, uint32_t index)
{
    if (!(env->features[FEAT_7_1_EAX] & CPUID_7_1_EAX_FRED)) {
        return NULL;
    }
    switch (index) {
    case MSR_IA32_FRED_RSP0 ... MSR_IA32_FRED_RSP3:
        return stack_pointer(env, index - MSR_IA32_FRED_RSP0);
    case MSR_IA32_FRED_STKLVLS:
        return &env->fred_stklvls;
    case MSR_IA32_FRED_CONFIG:
        return &env->fred_config;
    default:
        return NULL;
    }
}

bool fred_msr_valid(CPUX86State *env, uint32_t index, uint64_t value)
{
    uint64_t reserved = index == MSR_IA32_FRED_CONFIG ? CONFIG_RESERVED : 63;

    return index == MSR_IA32_FRED_STKLVLS ||
           (x86_is_canonical(env, value) && !(value & reserved));
}
