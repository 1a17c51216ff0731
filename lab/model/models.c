/*
 * The PMU models on offer, and what CPUID says about each
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "internal.h"

#define TYPE_ATOM           0x20
#define TYPE_CORE           0x40

/* A hybrid model has two rows: one for even CPUs, and the next for odd ones. */
static const PMUModel models[] = {
    /* name, AMD, version, counters, PEBS format, GPRs, LBR format, depth */
    { "core2",         false, 2, 2, 0,                  true,  1, 4,
      .pebs_fault_like = true },
    { "ivybridge",     false, 3, 4, 1,                  true,  3, 16 },
    { "haswell",       false, 3, 4, 2,                  true,  4, 16 },
    { "skylake",       false, 4, 4, 3,                  true,  5, 32 },
    { "icelake",       false, 5, 8, 4,                  true,  5, 32 },
    { "icelake-basic", false, 5, 8, 4,                  false, 5, 32 },
    { "sierraforest",  false, 5, 8, 5,                  true,  0, 0 },
    { "hybrid",        false, 6, 8, 6,                  true,  0, 0,
      .core_type = TYPE_CORE },
    { "hybrid",        false, 6, 8, 5,                  true,  0, 0,
      .core_type = TYPE_ATOM },
    { "hybrid-arch",   false, 6, 8, PEBS_ARCHITECTURAL, true,  0, 0,
      .core_type = TYPE_CORE },
    { "hybrid-arch",   false, 6, 8, PEBS_ARCHITECTURAL, false, 0, 0,
      .core_type = TYPE_ATOM },
    { "arch",          false, 6, 8, PEBS_ARCHITECTURAL, true,  0, 0 },
    { "arch-basic",    false, 6, 8, PEBS_ARCHITECTURAL, false, 0, 0 },
    { "ibs",           true,  0, 4, 0,                  false, 0, 0 },
};

/* Of the architectural events, all but core cycles and instructions. */
#define EVENTS_LISTED       8
#define EVENTS_MISSING      0xfc

#define LEAF_CORE_TYPE      0x1a
#define IS_HYBRID           BIT(15)

#define LEAF_PMU_EXTENDED   0x23
#define HAS_PMU_EXTENDED    BIT(8)
#define GROUP_XMM           BIT(17)
#define GROUP_GPRS          BIT(29)
#define GROUP_MEMORY        BIT(30)

/* Not hardware: lets a program put a mark in the log of true registers. */
#define LEAF_MARK           0x4d41524b

#define LEAF_IBS            0x8000001b
/* Fetch and op sampling; a readable, extended op count; a RIP-invalid bit. */
#define IBS_FEATURES        0xdf

bool x86_pmu_realize(X86CPU *cpu, Error **errp)
{
    PMUConfig *config = &cpu->pmu_config;

    if (!config->name) {
        return true;
    }
    if (config->skid_min > config->skid_max || config->skid_max > INT32_MAX) {
        error_setg(errp, "pmu-skid-min and pmu-skid-max are not a range");
        return false;
    }
    for (int i = 0; i < ARRAY_SIZE(models); i++) {
        if (!strcmp(models[i].name, config->name)) {
            bool second = models[i].core_type && CPU(cpu)->cpu_index % 2;

            config->model = &models[i + second];
            return !config->log || pmu_truth_open(config->log, errp);
        }
    }
    error_setg(errp, "there is no PMU model '%s'", config->name);
    return false;
}

static void extended_leaf(const PMUModel *model, uint32_t subleaf,
                          uint32_t *eax, uint32_t *ebx,
                          uint32_t *ecx, uint32_t *edx)
{
    uint32_t gp = MAKE_64BIT_MASK(0, model->gp_counters);
    uint32_t fixed = MAKE_64BIT_MASK(0, PMU_MAX_FIXED);

    *eax = *ebx = *ecx = *edx = 0;
    switch (subleaf) {
    case 0:
        *eax = BIT(0) | BIT(1) | BIT(4) | BIT(5);
        break;
    case 1:
        *eax = gp;
        *ebx = fixed;
        break;
    case 4:
        *ebx = GROUP_XMM | GROUP_MEMORY | (model->pebs_gprs ? GROUP_GPRS : 0);
        break;
    case 5:
        /* Every counter can do PEBS, with precise distribution. */
        *eax = *ebx = gp;
        *ecx = *edx = fixed;
        break;
    }
}

/* Amend a CPUID result, after TCG has filtered out what it does not know. */
void x86_pmu_cpuid(CPUX86State *env, uint32_t leaf, uint32_t subleaf,
                   uint32_t *eax, uint32_t *ebx, uint32_t *ecx, uint32_t *edx)
{
    const PMUModel *model = pmu_model(env);
    bool arch = model && model->pebs_format == PEBS_ARCHITECTURAL;

    if (!model) {
        return;
    }
    if (leaf == LEAF_MARK) {
        pmu_truth_mark(subleaf);
    } else if (model->amd) {
        if (leaf == 0x80000001) {
            *ecx |= CPUID_EXT3_IBS;
        } else if (leaf == LEAF_IBS) {
            *eax = IBS_FEATURES;
        }
    } else if (leaf == 1) {
        *ecx |= CPUID_EXT_PDCM | (arch ? 0 : CPUID_EXT_DTES64);
        *edx |= arch ? 0 : CPUID_DTS;
    } else if (leaf == 0xa) {
        *eax = model->version | model->gp_counters << 8 | PMU_WIDTH << 16 |
               EVENTS_LISTED << 24;
        *ebx = EVENTS_MISSING;
        *ecx = model->version >= 5 ? MAKE_64BIT_MASK(0, PMU_MAX_FIXED) : 0;
        *edx = PMU_MAX_FIXED | PMU_WIDTH << 5;
    } else if (leaf == LEAF_CORE_TYPE) {
        *eax = model->core_type << 24;
    } else if (leaf == 7 && subleaf == 0) {
        *eax = MAX(*eax, arch);
        *edx |= model->core_type ? IS_HYBRID : 0;
    } else if (arch && leaf == 7 && subleaf == 1) {
        *eax |= HAS_PMU_EXTENDED;
    } else if (arch && leaf == LEAF_PMU_EXTENDED) {
        extended_leaf(model, subleaf, eax, ebx, ecx, edx);
    }
}
