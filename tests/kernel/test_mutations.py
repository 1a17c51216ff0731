# SPDX-License-Identifier: GPL-2.0
"""Without any one change, a named check fails. The other tests show that it passes with all."""
import difflib

import pytest

import entry
import fred
import losses
import scenarios
import shadow
from precise.build import kernel
from precise.host import sources
from precise.lab import abi, boot
from precise.queue import series

full = pytest.mark.full

REGS, CORE = "arch/x86/kernel/perf_regs.c", "kernel/events/core.c"
X86, DS = "arch/x86/events/core.c", "arch/x86/events/intel/ds.c"
CALLING, ENTRY = "arch/x86/entry/calling.h", "arch/x86/entry/entry_64.S"
FPU, SHSTK = "arch/x86/kernel/fpu/core.c", "arch/x86/kernel/shstk.c"


def check(function, *arguments, **options):
    return lambda image, directory: function(image, directory, *arguments, **options)


def loses_nothing(path, kind, bits=64, config="lab"):
    return lambda image, directory: losses.compare(kernel.build("7.3", [], config), image,
                                                   directory, path, kind, bits)


def on_shadow_stack(function, *arguments):
    return lambda image, directory: function(
        boot.Guest(image, "icelake", (0, 60), calls=True, shstk=True), directory, *arguments)


# Later patches touch the same lines as most, so those are undone by edits and not by omission.
MUTATIONS = {
    "Do-not-write-dyn_size": (check(scenarios.dump_sizes, [0]),),
    "Leave-room-for-the-fields": (check(scenarios.dump_sizes, [65528]),),
    "Let-a-driver-set": (
        check(scenarios.selftest_passes, "icelake", "-v", "dwarf"),
        (CORE, "data->sample_flags & PERF_SAMPLE_SET_REGS_USER", "false")),
    "Keep-FRED-s-event": (
        fred.guests()(check(scenarios.table, "arch")),
        (REGS, "in_range(idx, PERF_REG_X86_CS, 2)", "false")),
    "Publish-the-NMI-s-frame": (
        check(entry.bpf_output, "icelake"), (REGS, "this_cpu_read(nmi_frame) ?: regs;", "regs;")),
    "at-the-start-of-S": (
        check(entry.at_skid_zero, "syscall"),
        (REGS, "(ip, entry_SYSCALL_64, ", "(ip, entry_SYSCALL_64 + 1, ")),
    "while-SYSCALL-pus": (
        loses_nothing("system call", "cycles"),
        (REGS, "ip_within(ip, entry_SYSCALL_64_after_hwframe, entry_SYSCALL_64_saved)", "0")),
    "in-32-bit-SYSCALL": (
        loses_nothing("system call", "ibs", 32), (REGS, "regs->sp : regs->r8", "regs->sp : 1")),
    "in-32-bit-SYSCALL/rejected": (
        entry.rejected_32_bit_syscall,
        (REGS, "ip_within(ip, entry_SYSCALL32_ignore, __end_entry_SYSCALL32_ignore)", "false")),
    "in-SYSENTER-entry": (
        loses_nothing("system call", "user", 32), (REGS, "!IS_ENABLED(CONFIG_COMPAT_32)", "true")),
    "Report-all-of-task_pt_regs": (
        check(scenarios.table, "skylake"),
        (REGS, "*regs_user_copy = *user_regs;",
         "*regs_user_copy = *user_regs, regs_user_copy->bx = regs_user_copy->r12 = -1;")),
    "in-interrupt-and-": (
        loses_nothing("page fault", "user"),
        (REGS, "return get_idt_regs(", "return 0 && get_idt_regs(")),
    "in-interrupt-and-/on an IST stack": (
        loses_nothing("watchpoint", "pebs"),
        (REGS, "get_entry_regs(user, &outer)", "true")),
    "in-interrupt-and-/on an IST stack, over entry code": (
        entry.ist_in_entry_and_exit, (REGS, "get_entry_regs(user, &outer)", "false")),
    "in-interrupt-and-/on an IST stack, over exit code": (
        entry.ist_in_entry_and_exit,
        (REGS, "get_entry_regs(user, &outer)",
         "ip_within(top->ip, __entry_text_start, __entry_text_end)")),
    "in-interrupt-and-/after a faulting IRET": (
        check(entry.faulting_iret, "off"),
        (REGS, "return faulted_at(&top->si, &top->ip);", "return 0;")),
    "in-interrupt-and-/after a faulting IRET on the entry stack": (
        check(entry.faulting_iret), (REGS, "&& faulted_at(&top->si, &top->ip)", "&& false")),
    "in-interrupt-and-/a guess at the stack": (
        check(entry.guessed_stack_address, "off"),
        (REGS, "offset_in_page(slot[0]) == offset_in_page(sp)", "slot[0] == (unsigned long)sp")),
    "in-the-entry-code": (
        loses_nothing("INT 0x80", "user", 32, "i386"), (REGS, "\t\tframe = top;", "\t\t;")),
    "Take-the-user-registers-from-the-PMI": (
        check(scenarios.selftest_passes, "icelake", "-v", "dwarf"),
        (X86, "if (unwind || !gprs)", "if (!gprs)")),
    "Take-the-user-registers-from-the-PMI/with XMM, as after a careless port to 7.4": (
        check(scenarios.selftest_passes, "icelake", "-v", "xmm_intr"),
        (X86, "if (unwind || !gprs)", "if ((unwind && !event_has_extended_regs(event)) || !gprs)")),
    "Use-the-GPRs-of-PEBS-formats": (
        check(scenarios.selftest_passes, "skylake", "-v", "large_user"),
        (DS, "!(event->hw.flags & PERF_X86_EVENT_PMI_REGS_USER)", "false")),
    "Use-the-PMI-s-registers-if": (
        check(scenarios.table, "arch-basic"), (X86, "bool gprs = ", "bool gprs = true ? true : ")),
    "Handle-PEBS-records-that-hold-kernel": (
        check(scenarios.kernel_state),
        (DS, "user = user_mode(regs) && !kernel_ip(regs->sp);", "user = true;")),
    "Handle-PEBS-records-that-hold-kernel/the task's registers": (
        check(scenarios.selftest_passes, "icelake", "-v", "user_syscalls"),
        (DS, "event->hw.flags & PERF_X86_EVENT_LARGE_PEBS ?\n", "true ?\n")),
    "Start-a-user-call-chain": (
        entry.frame_pointer_chains_are_right, (X86, "if (nmi && !user_mode(nmi)", "if (false")),
    "in-a-DB-or-MC": (
        fred.guests()(fred.debug_exception_keeps_the_registers),
        (REGS, "return get_fred_regs(user, &outer);", "return false;")),
    "Take-the-interrupt-registers": (
        check(scenarios.selftest_passes, "icelake", "-v", "unwind_intr_stack"),
        (X86, "unwind && event->attr.sample_regs_intr", "false")),
    "Let-an-event-take": (
        on_shadow_stack(shadow.selftest_passes), (CORE, "user && !shstk &&", "user &&")),
    "read-the-shadow-stack-pointer": (
        on_shadow_stack(shadow.check, "threads", 50),
        (FPU, "else if (fpregs_state_valid(fpu, smp_processor_id()))", "else")),
    "Take-user-call-chains": (on_shadow_stack(shadow.selftest_passes), (SHSTK, "tokens--;", "")),
}
# These change no behaviour.
EXEMPT = ("Add-labels", "selftests-perf", "Documentation-x86", "MAINTAINERS")
# The lab's own configuration has no BPF, FRED or shadow stacks.
CONFIGS = {"Publish-the-NMI-s-frame": "distro", "in-the-entry-code": "i386", **dict.fromkeys(
    ("Keep-FRED-s-event", "in-a-DB-or-MC", "Let-an-event-take", "read-the-shadow-stack-pointer",
     "Take-user-call-chains"), "recent")}

# Entry code still works after each of these, but no longer as perf_get_regs_user() assumes.
REORDERED = {
    "a register is cleared one push early": (
        CALLING, "	pushq	%r15		/* pt_regs->r15 */\n",
        "	xorl	%r14d, %r14d\n	pushq	%r15\n"),
    "another register holds the return address": (
        CALLING, "	pushq   \\rcx		/* pt_regs->cx */\n",
        "	.if \\save_ret\n	xchgq	%rsi, %rdx\n	.endif\n	pushq	\\rcx\n"
        "	.if \\save_ret\n	xchgq	%rsi, %rdx\n	.endif\n"),
    "SYSCALL borrows a register": (
        ENTRY, "	pushq	%r11					/* pt_regs->flags */\n",
        "	xchgq	%r11, %rax\n	pushq	%rax\n	xchgq	%r11, %rax\n"),
}
# QEMU has no SEV-ES. For a moment, this leaves what a #VC before SYSRET would: a kernel frame.
LIKE_A_VC = (ENTRY, "	swapgs\n	CLEAR_CPU_BUFFERS\n	sysretq\n",
             "	movq	PER_CPU_VAR(cpu_current_top_of_stack), %rsp\n"
             "	movq	$__KERNEL_CS, CS-FRAME_SIZE(%rsp)\n"
             "	movq	$entry_SYSRETQ_unsafe_stack, RIP-FRAME_SIZE(%rsp)\n"
             "	movq	RSP-FRAME_SIZE(%rsp), %rsp\n	swapgs\n	sysretq\n")


def edited(edits, directory, config="lab"):
    """Build the whole series with some text replaced."""
    repository, patches = sources.source("7.3").repository, series.patches("7.3")
    tree, diff = sources.patched_tree_id(repository, patches, {}), ""
    for name, old, new in edits:
        before = sources.git(repository, "show", f"{tree}:{name}")
        assert before.count(old) == 1, old
        diff += f"diff --git a/{name} b/{name}\n" + "".join(difflib.unified_diff(
            before.splitlines(True), before.replace(old, new).splitlines(True),
            f"a/{name}", f"b/{name}"))
    (directory / "edits").write_text(diff)
    return kernel.build("7.3", [*patches, directory / "edits"], config)


def test_every_patch_is_accounted_for():
    for patch in series.patches("7.3"):
        assert sum(name in patch.name for name in (*MUTATIONS, *EXEMPT)) == 1, patch.name


@full
@pytest.mark.parametrize("name", MUTATIONS)
def test_check_fails_without(tmp_path, name):
    (scenario, *edits), config = MUTATIONS[name], CONFIGS.get(name, "lab")
    scenario(kernel.build("7.3", config=config), tmp_path)
    mutant = edited(edits, tmp_path, config) if edits else kernel.build(
        "7.3", [patch for patch in series.patches("7.3") if name not in patch.name])
    with pytest.raises((AssertionError, abi.Malformed)):
        scenario(mutant, tmp_path)


@full
@pytest.mark.parametrize("name", REORDERED)
def test_selftest_notices_a_change_to_the_pushes(tmp_path, name):
    result, _, failed = scenarios.run_selftest(edited([REORDERED[name]], tmp_path), tmp_path,
                                               "icelake", "-v", "entry_faults")
    assert failed and "REGS_USER disagrees with its own IP" in result.stdout


@full
def test_kernel_frame_over_the_users_is_not_reported(tmp_path):
    def walk(*edits):
        guest = boot.Guest(edited([LIKE_A_VC, *edits], tmp_path), "icelake", append="pti=off")
        return entry.walk(guest, tmp_path, "syscall")

    assert len(entry.absent(walk())) == 4
    with pytest.raises(AssertionError, match="'cs': "):
        walk((REGS, "if (!user_mode(regs_user_copy))", "if (false)"))


@full
def test_naive_fix_reports_the_previous_system_call(tmp_path):
    """Pass iregs, and leave perf_get_regs_user() as it is."""
    naive = kernel.build("7.3", [patch for patch in series.patches("7.3", part="fix")
                                 if REGS not in series.files([patch])])
    with pytest.raises(AssertionError, match="'ip': "):
        entry.at_skid_zero(naive, tmp_path, "syscall", parts=("fix",))
    assert scenarios.run_selftest(naive, tmp_path, "icelake", "-v", "dwarf_syscalls")[2]
