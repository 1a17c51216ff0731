# SPDX-License-Identifier: GPL-2.0
"""Each base, configured as a distribution would and with its mitigations forced on."""
import re

import pytest

import entry
import scenarios
from precise import kernel, lab, selftest, series

pytestmark = pytest.mark.full

BASES = pytest.mark.parametrize("base", series.KERNELS)
# Call depth tracking and the untrained return thunk exclude each other. 6.1 lacks the first.
THUNKS = {"stuff": "call_depth_return_thunk", "unret": "retbleed_return_thunk"}
BOOTS = pytest.mark.parametrize("base, retbleed", [
    (base, retbleed) for base in series.KERNELS for retbleed in THUNKS
    if (base, retbleed) != ("6.1", "stuff")])
# Tracing every function would make the path too long to walk.
TRACED = ("sh", "-ec", 'cd /sys/kernel/tracing; echo __task_pid_nr_ns >set_ftrace_filter; '
          'echo function >current_tracer; cd "$OLDPWD"; exec "$0"')


def guest(base, retbleed):
    """Of the lab's CPUs, only Skylake is one that the kernel applies these mitigations to."""
    return lab.Guest(kernel.build(base, config="distro"), "skylake",
                     append=f"{lab.MITIGATIONS} retbleed={retbleed}")


@BOOTS
def test_guest_reports_the_mitigations(tmp_path, base, retbleed):
    machine = guest(base, retbleed)
    report = lab.run(machine, ["sh", "-c", "grep . /sys/devices/system/cpu/vulnerabilities/*; "
                               "grep ^flags /proc/cpuinfo; dmesg"], tmp_path).stdout
    print(*re.findall(r"vulnerabilities/(.*(?:Mitigation|Vulnerable).*)", report), sep="\n")
    for sign in ("meltdown:Mitigation: PTI", "spectre_v2:Mitigation: Retpolines",
                 "mds:.*Clear CPU buffers", "Dynamic Preempt: full",
                 "Booting paravirtualized kernel on bare hardware", "ftrace: allocating",
                 "retbleed:.*" + ("Stuffing" if retbleed == "stuff" else "untrained return")):
        assert re.search(sign, report), sign
    # QEMU has no CET to enforce IBT with. Its instructions are there, and do nothing.
    assert not re.search(r"^flags.* ibt\b", report, re.MULTILINE)
    assert entry.symbol(machine.bzimage, "entry_SYSCALL_64") in entry.entry_instructions(
        machine.bzimage, "endbr64")


@pytest.mark.parametrize("loop", ("syscall", "int80"))
@BOOTS
def test_pmi_on_every_instruction_of_a_system_call(tmp_path, base, retbleed, loop):
    """The PMIs also show that the thunk, the tracer and the random stack offset were in use."""
    machine, traced = guest(base, retbleed), (retbleed, loop) == ("unret", "syscall")
    path = entry.walk(machine, tmp_path, loop, 1200 if traced else 700, wrapper=TRACED * traced)
    assert not entry.absent(path)

    def stack_pointers_at(name):
        address = entry.symbol(machine.bzimage, name)
        return {nmi.regs["sp"] for nmi, _ in path if nmi.regs["ip"] == address}

    assert stack_pointers_at(THUNKS[retbleed])
    assert len(stack_pointers_at("__task_pid_nr_ns")) > 1
    assert bool(stack_pointers_at("function_trace_call")) == traced


@BASES
def test_iret_from_the_task_stack(tmp_path, base):
    """That is the path without page table isolation, and FRED's padding moves its frame."""
    machine = lab.Guest(kernel.build(base, config="distro"), "icelake", append="pti=off")
    assert not entry.absent(entry.walk(machine, tmp_path, "int80", 500))


@BOOTS
def test_pmi_on_every_instruction_of_a_page_fault(tmp_path, base, retbleed):
    assert not entry.absent(entry.walk_interruption(guest(base, retbleed), tmp_path, "fault", 180))


@BASES
def test_selftest_passes_with_amds_mitigations(tmp_path, base):
    scenarios.selftest_passes(kernel.build(base, config="distro"), tmp_path, "ibs",
                              program=selftest.build(base=base))


@pytest.mark.parametrize("base, pmu", [
    (base, pmu) for base in series.KERNELS for pmu in ("skylake", "icelake", "ibs")
    if (base, pmu) != ("6.1", "ibs")])
def test_bpf_handler_outputs_a_precise_context(tmp_path, base, pmu):
    """In 6.1, IBS cannot follow a task."""
    entry.bpf_output(kernel.build(base, config="distro"), tmp_path, pmu)
