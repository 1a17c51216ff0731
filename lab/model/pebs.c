/*
 * Intel's precise event based sampling: fixed, adaptive and architectural
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "internal.h"
#include "exec/cpu-common.h"

#define MSR_CAPABILITIES    0x345
#define MSR_PEBS_ENABLE     0x3f1
#define MSR_PEBS_DATA_CFG   0x3f2
#define MSR_PEBS_BASE       0x3f4
#define MSR_PEBS_INDEX      0x3f5
#define MSR_LOAD_LATENCY    0x3f6
#define MSR_DS_AREA         0x600

#define MISC_PERFMON        BIT_ULL(7)
#define MISC_NO_BTS         BIT_ULL(11)

#define CAP_TRAP            BIT_ULL(6)
#define CAP_REGISTERS       BIT_ULL(7)
#define CAP_FULL_WIDTH      BIT_ULL(13)
#define CAP_BASELINE        BIT_ULL(14)

#define STATUS_ARCH_BUFFER  BIT_ULL(54)
#define STATUS_DS_BUFFER    BIT_ULL(62)

/* Offsets in the debug store. */
#define DS_INDEX            0x28
#define DS_MAXIMUM          0x30
#define DS_THRESHOLD        0x38
#define DS_RESET            0x40
/* The fixed counters' reset values follow this many general ones. */
#define DS_GP_RESETS(format) ((format) < 5 ? 8 : 32)

#define ADAPTIVE_MEMORY     BIT_ULL(0)
#define ADAPTIVE_GPRS       BIT_ULL(1)
#define ADAPTIVE_XMM        BIT_ULL(2)
#define ADAPTIVE_LBR        BIT_ULL(3)
#define ADAPTIVE_COUNTERS   BIT_ULL(4)

/* In both CFG_C and the record's header; the top bit there is "basic". */
#define ARCH_XMM            BIT_ULL(49)
#define ARCH_GPRS           BIT_ULL(61)
#define ARCH_MEMORY         BIT_ULL(62)
#define ARCH_ENABLE         BIT_ULL(63)
#define ARCH_MODE_64        BIT_ULL(30)

#define INDEX_FULL          BIT_ULL(31)
#define INDEX_ENABLE        BIT_ULL(32)
#define INDEX_UNIT          16

#define SOURCE_L1_HIT       1

typedef struct Record {
    uint64_t word[192];
    unsigned size;              /* in bytes */
} Record;

static void put(Record *record, uint64_t value)
{
    record->word[record->size / 8] = cpu_to_le64(value);
    record->size += 8;
}

static void put_zeroes(Record *record, int count)
{
    while (count--) {
        put(record, 0);
    }
}

static void put_gprs(Record *record, CPUX86State *env, const PMURegs *regs)
{
    static const int fixed_order[] = {
        R_EAX, R_EBX, R_ECX, R_EDX, R_ESI, R_EDI, R_EBP, R_ESP
    };
    bool fixed = pmu_model(env)->pebs_format < 4;

    put(record, regs->flags);
    put(record, regs->ip);
    for (int i = 0; i < 16; i++) {
        put(record, regs->gpr[fixed && i < 8 ? fixed_order[i] : i]);
    }
}

static void put_xmm(Record *record, CPUX86State *env)
{
    for (int i = 0; i < 32; i++) {
        put(record, env->xmm_regs[i / 2].ZMM_Q(i % 2));
    }
}

/* Address, data source and latency, which only memory events report. */
static void put_memory(Record *record, CPUX86State *env, int index)
{
    bool arch = pmu_model(env)->pebs_format == PEBS_ARCHITECTURAL;
    int access = pmu_counter_access(env, index);
    uint64_t latency = access == PMU_LOAD ? PMU_LOAD_LATENCY : 0;

    put(record, access < 0 ? 0 : env->pmu.insn.address[access]);
    put_zeroes(record, arch ? 4 : 0);
    put(record, access < 0 ? 0 : SOURCE_L1_HIT);
    put(record, arch ? latency << 32 | latency : latency);
}

static void put_basic(Record *record, CPUX86State *env, int index)
{
    put(record, env->pmu.insn.ip);
    put(record, pmu_counter_bit(index));
    put(record, pmu_tsc(env));
}

static void fixed_record(Record *record, CPUX86State *env,
                         const PMURegs *regs, int index)
{
    uint8_t format = pmu_model(env)->pebs_format;

    put_gprs(record, env, regs);
    if (format >= 1) {
        put(record, pmu_counter_bit(index));
        put_memory(record, env, index);
    }
    if (format >= 2) {
        put(record, env->pmu.insn.ip);
        put(record, 0);                 /* TSX */
    }
    if (format >= 3) {
        put(record, pmu_tsc(env));
    }
}

/* A snapshot of the counters that the upper half of the groups selects. */
static void put_counters(Record *record, const PMUState *pmu, uint64_t groups)
{
    uint64_t counters = extract64(groups, 32, PMU_MAX_GP) |
                        extract64(groups, 48, PMU_MAX_FIXED) << PMU_FIXED_BIT;

    put(record, counters);
    put(record, 0);                     /* no top-down metrics */
    for (int i = 0; i < PMU_COUNTERS; i++) {
        if (counters & pmu_counter_bit(i)) {
            put(record, pmu->counter[i].value);
        }
    }
}

static void adaptive_record(Record *record, CPUX86State *env,
                            const PMURegs *regs, int index)
{
    const PMUState *pmu = &env->pmu;
    uint64_t groups = pmu_counter_select(pmu, index) & SELECT_ADAPTIVE ?
                      pmu->pebs_data_config : 0;

    put(record, 0);
    put_basic(record, env, index);
    if (groups & ADAPTIVE_MEMORY) {
        put_memory(record, env, index);
        put(record, 0);                 /* TSX */
    }
    if (groups & ADAPTIVE_GPRS) {
        put_gprs(record, env, regs);
    }
    if (groups & ADAPTIVE_XMM) {
        put_xmm(record, env);
    }
    if (groups & ADAPTIVE_LBR) {
        for (unsigned age = 0; age <= extract64(groups, 24, 5); age++) {
            unsigned i = (pmu->lbr_top - age) % pmu_model(env)->lbr_depth;

            put(record, pmu->lbr_from[i]);
            put(record, pmu->lbr_to[i]);
            put(record, pmu->lbr_info[i]);
        }
    }
    if (groups & ADAPTIVE_COUNTERS && pmu_model(env)->pebs_format == 6) {
        put_counters(record, pmu, groups);
    }
    record->word[0] = cpu_to_le64((uint32_t)groups |
                                  (uint64_t)record->size << 48);
}

static void arch_record(Record *record, CPUX86State *env,
                        const PMURegs *regs, int index)
{
    uint64_t groups = env->pmu.counter[index].pebs_config &
                      (ARCH_ENABLE | ARCH_MEMORY | ARCH_XMM |
                       (pmu_model(env)->pebs_gprs ? ARCH_GPRS : 0));

    put_zeroes(record, 2);
    put_basic(record, env, index);
    put_zeroes(record, 3);              /* retire latency, reserved */
    if (groups & ARCH_MEMORY) {
        put_memory(record, env, index);
        put(record, 0);                 /* TSX */
    }
    if (groups & ARCH_GPRS) {
        put_gprs(record, env, regs);
        put_zeroes(record, 2);          /* SSP, reserved */
    }
    if (groups & ARCH_XMM) {
        put(record, XSTATE_SSE_MASK);
        put(record, 0);
        put_xmm(record, env);
    }
    groups |= env->hflags & HF_CS64_MASK ? ARCH_MODE_64 : 0;
    record->word[0] = cpu_to_le64(groups | record->size);
}

/* The debug store is at linear addresses, in whatever CR3 is current. */
static void access_linear(CPUX86State *env, uint64_t address, void *data,
                          size_t size, bool write)
{
    if (cpu_memory_rw_debug(env_cpu(env), address, data, size, write)) {
        cpu_abort(env_cpu(env), "PEBS: debug store address 0x%" PRIx64
                  " is not mapped", address);
    }
}

static uint64_t read_ds(CPUX86State *env, unsigned offset)
{
    uint64_t value;

    access_linear(env, env->pmu.ds_area + offset, &value, 8, false);
    return le64_to_cpu(value);
}

/* These two store a record and return whether the buffer wants draining. */
static bool store_linear(CPUX86State *env, Record *record)
{
    uint64_t start = read_ds(env, DS_INDEX), end = start + record->size;
    uint64_t index = cpu_to_le64(end);

    if (end > read_ds(env, DS_MAXIMUM)) {
        return true;
    }
    access_linear(env, start, record->word, record->size, true);
    access_linear(env, env->pmu.ds_area + DS_INDEX, &index, 8, true);
    return end >= read_ds(env, DS_THRESHOLD);
}

static bool store_physical(CPUX86State *env, Record *record)
{
    PMUState *pmu = &env->pmu;
    uint64_t start = extract64(pmu->pebs_index, 4, 23) * INDEX_UNIT;
    uint64_t end = start + record->size;

    if (end > 4096ULL << extract64(pmu->pebs_base, 0, 4)) {
        pmu->pebs_index |= INDEX_FULL;
    } else {
        cpu_physical_memory_write((pmu->pebs_base & ~0xfffULL) + start,
                                  record->word, record->size);
        pmu->pebs_index = deposit64(pmu->pebs_index, 4, 23, end / INDEX_UNIT);
    }
    return (pmu->pebs_index & INDEX_ENABLE) &&
           end / INDEX_UNIT >= extract64(pmu->pebs_index, 36, 23);
}

bool pmu_pebs_enabled(CPUX86State *env, int index)
{
    if (pmu_model(env)->pebs_format == PEBS_ARCHITECTURAL) {
        return env->pmu.counter[index].pebs_config & ARCH_ENABLE;
    }
    return env->pmu.pebs_enable & pmu_counter_bit(index) &&
           (index < PMU_MAX_GP || pmu_model(env)->pebs_format >= 4);
}

/* Record the instruction that overflowed a counter, and has now retired. */
void pmu_pebs_assist(CPUX86State *env, const PMUBoundary *at, int index)
{
    PMUCounter *counter = &env->pmu.counter[index];
    uint8_t format = pmu_model(env)->pebs_format;
    PMURegs regs = pmu_model(env)->pebs_fault_like ? env->pmu.before
                                                   : pmu_regs(env, at);
    Record record;
    uint64_t status;

    record.size = 0;
    if (format == PEBS_ARCHITECTURAL) {
        uint32_t reload = counter->pebs_config;

        arch_record(&record, env, &regs, index);
        status = store_physical(env, &record) ? STATUS_ARCH_BUFFER : 0;
        counter->value = reload ? deposit64(-1, 0, 32, reload) : 0;
    } else {
        int slot = index < PMU_MAX_GP ? index :
                   DS_GP_RESETS(format) + index - PMU_MAX_GP;

        (format < 4 ? fixed_record : adaptive_record)(&record, env, &regs,
                                                      index);
        status = store_linear(env, &record) ? STATUS_DS_BUFFER : 0;
        counter->value = read_ds(env, DS_RESET + 8 * slot);
    }
    counter->value &= PMU_VALUE_MASK;

    pmu_truth_record(env, regs, 'R', index);
    if (status) {
        env->pmu.global_status |= status;
        pmu_raise(env, PMU_LINE_COUNTER);
    }
}

bool pmu_pebs_msr(CPUX86State *env, uint32_t msr, uint64_t *value, bool write)
{
    const PMUModel *model = pmu_model(env);
    bool arch = model->pebs_format == PEBS_ARCHITECTURAL;
    bool baseline = !arch && model->pebs_format >= 4 && model->pebs_gprs;
    PMUState *pmu = &env->pmu;
    uint64_t fixed;

    switch (msr) {
    case MSR_CAPABILITIES:
        fixed = model->lbr_format | CAP_REGISTERS |
                (model->pebs_fault_like ? 0 : CAP_TRAP) |
                (model->version >= 3 ? CAP_FULL_WIDTH : 0) |
                model->pebs_format << 8 | (baseline ? CAP_BASELINE : 0);
        return !write && pmu_plain_msr(&fixed, value, false);
    case MSR_IA32_MISC_ENABLE:
        fixed = env->msr_ia32_misc_enable | MISC_PERFMON | MISC_NO_BTS;
        return !write && pmu_plain_msr(&fixed, value, false);
    case MSR_LOAD_LATENCY:
        return pmu_plain_msr(&pmu->load_latency, value, write);
    case MSR_DS_AREA:
        return !arch && pmu_plain_msr(&pmu->ds_area, value, write);
    case MSR_PEBS_ENABLE:
        return !arch && pmu_plain_msr(&pmu->pebs_enable, value, write);
    case MSR_PEBS_DATA_CFG:
        return baseline && pmu_plain_msr(&pmu->pebs_data_config, value, write);
    case MSR_PEBS_BASE:
        return arch && pmu_plain_msr(&pmu->pebs_base, value, write);
    case MSR_PEBS_INDEX:
        return arch && pmu_plain_msr(&pmu->pebs_index, value, write);
    default:
        return false;
    }
}
