// SPDX-License-Identifier: GPL-2.0
/* How x86's kernel and PMUs fill in a sample. */
#include <elf.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>

#include "../../../../arch/x86/include/uapi/asm/perf_regs.h"
#include "unwind/x86/x86.h"

/*
 * The code for system calls has switched stacks within this many bytes. In the
 * instructions that follow, the kernel reports no registers at all.
 */
#define SYSCALL_GAP_SIZE	0x38
/* With page table isolation, it is near the start of a huge page. */
#define ENTRY_TEXT_ALIGN	0x200000
#define SYSCALL_GAP_MAX_OFFSET	0xc0
/* The code for exceptions and interrupts follows it. */
#define IDT_ENTRY_OFFSET	0x200
#define ENTRY_TEXT_SIZE		0x2000

static bool in_syscall_entry(u64 ip, u64 entry)
{
	return entry ? ip - entry < SYSCALL_GAP_SIZE :
		       ip % ENTRY_TEXT_ALIGN < SYSCALL_GAP_MAX_OFFSET;
}

static bool in_other_entry(u64 ip, u64 outermost)
{
	u64 offset = ip % ENTRY_TEXT_ALIGN;

	return offset >= IDT_ENTRY_OFFSET && offset < ENTRY_TEXT_SIZE &&
	       outermost - (ip - offset) < ENTRY_TEXT_SIZE;
}

/* IBS tags an instruction when it is dispatched, and interrupts well after it has retired. */
static bool has_ibs(const char *cpuid)
{
	return strstarts(cpuid, "AuthenticAMD") || strstarts(cpuid, "HygonGenuine");
}

/* Those of IBS are, and those of PEBS before it became adaptive. */
static bool record_is_small(const char *cpuid, const char *pmu_name)
{
	static const char * const names[] = {
		"core2", "nehalem", "westmere", "sandybridge", "ivybridge", "haswell", "broadwell",
		"skylake", "knights-landing", "bonnell", "silvermont", "goldmont", "goldmont_plus",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcmp(pmu_name, names[i]))
			return true;
	}
	return has_ibs(cpuid);
}

const struct unwind_kernel unwind_x86__kernel = {
	.e_machine_32		= EM_386,
	.e_machine_64		= EM_X86_64,
	.flags_reg		= PERF_REG_X86_FLAGS,
	.exact_flag		= 1 << 3,
	.unsaved_reg		= PERF_REG_X86_BX,
	.max_length		= 15,
	.max_call_length	= 8,
	.entry_symbols		= (const char * const[]){
		"entry_SYSCALL_64", "entry_SYSCALL_64_safe_stack", "asm_exc_*", "asm_sysvec_*",
		"asm_common_interrupt", "irq_entries_start", "error_entry", "sync_regs", NULL
	},
	.in_syscall_entry	= in_syscall_entry,
	.in_other_entry		= in_other_entry,
	.record_is_small	= record_is_small,
	.is_always_late		= has_ibs,
};
