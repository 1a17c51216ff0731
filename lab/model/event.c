/*
 * The events that a counter can be set to count
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "internal.h"

#define EVENT_INSTRUCTIONS  0xc0

/* Describe a fixed counter's controls as those of a general one. */
uint64_t pmu_counter_select(const PMUState *pmu, int index)
{
    uint64_t bits;

    if (index < PMU_MAX_GP) {
        return pmu->counter[index].select;
    }
    bits = pmu->fixed_control >> 4 * (index - PMU_MAX_GP);
    return EVENT_INSTRUCTIONS | SELECT_ENABLE |
           (bits & BIT(0) ? SELECT_KERNEL : 0) |
           (bits & BIT(1) ? SELECT_USER : 0) |
           (bits & BIT(3) ? SELECT_INTERRUPT : 0) |
           (bits & BIT_ULL(32) ? SELECT_ADAPTIVE : 0);
}

/* Return the kind of memory access that a counter counts, or -1. */
int pmu_counter_access(CPUX86State *env, int index)
{
    if (pmu_model(env)->amd) {
        return -1;
    }
    switch (pmu_counter_select(&env->pmu, index) & 0xffff) {
    case 0x01cd:
    case 0x05d0:
    case 0x81d0:
        return PMU_LOAD;
    case 0x02cd:
    case 0x06d0:
    case 0x82d0:
        return PMU_STORE;
    default:
        return -1;
    }
}

/* Each instruction is one micro-op and takes one cycle. */
bool pmu_counts_instructions(CPUX86State *env, uint64_t select)
{
    uint8_t event = select;

    return event == EVENT_INSTRUCTIONS ||
           (pmu_model(env)->amd ? event == 0x76 || event == 0xc1
                                : event == 0x3c || event == 0xc2);
}

/* Whether a cycle counts in which the selected event happens, or does not. */
bool pmu_cycle_counts(uint64_t select, bool happened)
{
    uint8_t threshold = select >> SELECT_MASK_SHIFT;

    if (!threshold) {
        return happened;
    }
    return (happened >= threshold) == !(select & SELECT_INVERT);
}
