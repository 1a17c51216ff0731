# SPDX-License-Identifier: GPL-2.0
"""Each base, configured as a distribution would and with its mitigations forced on."""
import re

import pytest

import entry
import scenarios
from precise.build import kernel, selftest
from precise.lab import boot
from precise.queue import series

pytestmark = pytest.mark.full

BASES = pytest.mark.parametrize("base", series.KERNELS)
# A boot has one kind of return thunk: by its CPU, its parameter, its name and what sysfs says.
STUFF = ("skylake", "retbleed=stuff", "call_depth_return_thunk", "retbleed:Mitigation: Stuffing")
ZEN_2 = ("ibs", "retbleed=unret", "retbleed_return_thunk", "retbleed:.*untrained return")
# 6.1 has no call depth tracking and its IBS cannot follow a task, but it gives Intel AMD's thunk.
UNRET = ("skylake", *ZEN_2[1:])
BOOTS = [pytest.param(base, *kind, id=f"{base}-{kind[2]}") for base in series.KERNELS
         for kind in ([UNRET] if base == "6.1" else [STUFF, ZEN_2])]
EACH_BOOT = pytest.mark.parametrize("base, pmu, parameter, thunk, sign", BOOTS)
# Tracing every function would make the path too long to walk.
TRACED = ("sh", "-ec", 'cd /sys/kernel/tracing; echo __task_pid_nr_ns >set_ftrace_filter; '
          'echo function >current_tracer; cd "$OLDPWD"; exec "$0"')


def guest(base, pmu, parameter=""):
    return boot.Guest(kernel.build(base, config="distro"), pmu,
                      append=f"{boot.MITIGATIONS} {parameter}")


@EACH_BOOT
def test_guest_reports_the_mitigations(tmp_path, base, pmu, parameter, thunk, sign):
    """The kernel clears buffers only on a CPU that has the flaw, which AMD's lacks."""
    machine = guest(base, pmu, parameter)
    report = boot.run(machine, ["sh", "-c", "grep . /sys/devices/system/cpu/vulnerabilities/*; "
                                "grep ^flags /proc/cpuinfo; dmesg"], tmp_path).stdout
    print(*re.findall(r"vulnerabilities/(.*(?:Mitigation|Vulnerable).*)", report), sep="\n")
    for pattern in (sign, "page tables isolation: enabled", "spectre_v2:Mitigation: Retpolines",
                    "mds:.*" + ("Not affected" if pmu == "ibs" else "Clear CPU buffers"),
                    "Dynamic Preempt: full", "Booting paravirtualized kernel on bare hardware"):
        assert re.search(pattern, report), pattern
    # The lab has no IBT. Its instructions are there, and do nothing.
    assert not re.search(r"^flags.* ibt\b", report, re.MULTILINE)
    assert entry.symbol(machine.bzimage, "entry_SYSCALL_64") in entry.entry_instructions(
        machine.bzimage, "endbr64")


@pytest.mark.parametrize("loop", ("syscall", "int80"))
@EACH_BOOT
def test_pmi_on_every_instruction_of_a_system_call(tmp_path, base, pmu, parameter, thunk, sign,
                                                   loop):
    """The PMIs also show that the thunk, the tracer and the random stack offset were in use."""
    machine = guest(base, pmu, parameter)
    # With call depth tracking, 6.18.15 crashes in ftrace's trampoline before any event is opened.
    traced = loop == "syscall" and "stuff" not in parameter
    path = entry.walk(machine, tmp_path, loop, 1200 if traced else 700, wrapper=TRACED * traced)
    assert not entry.absent(path)

    def stack_pointers_at(name):
        address = entry.symbol(machine.bzimage, name)
        return {nmi.regs["sp"] for nmi, _ in path if nmi.regs["ip"] == address}

    # On AMD, 6.12 prefers the thunk for SRSO, which serves for both flaws.
    assert stack_pointers_at("srso_safe_ret" if (base, pmu) == ("6.12", "ibs") else thunk)
    assert len(stack_pointers_at("__task_pid_nr_ns")) > 1
    assert bool(stack_pointers_at("function_trace_call")) == traced


@BASES
def test_iret_from_the_task_stack(tmp_path, base):
    """That is the path without page table isolation, and FRED's padding moves its frame."""
    machine = boot.Guest(kernel.build(base, config="distro"), "icelake", append="pti=off")
    assert not entry.absent(entry.walk(machine, tmp_path, "int80", 500))


@BASES
def test_pmi_on_every_instruction_of_a_page_fault(tmp_path, base):
    machine = guest(base, *(UNRET if base == "6.1" else STUFF)[:2])
    assert not entry.absent(entry.walk_interruption(machine, tmp_path, "fault", 180))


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
