# SPDX-License-Identifier: GPL-2.0
"""The part `shstk`: call chains from the shadow stack."""
import re

import pytest

import bochs
import shadow
from precise.bench import kernel_cost
from precise.build import selftest
from precise.host.system import output
from precise.lab import abi, boot, sampler
from precise.lab.sampler import Job
from precise.queue import series

full = pytest.mark.full

MAX_LINES = 150
SYSFS = "/sys/bus/event_source/devices/software/shstk_callchain"
# The laps in a round of each loop of lab/guest/shadow_loops.h.
LOOPS = {"calls": 100, "signals": 60, "threads": 50, "contexts": 150, "longjmps": 3000,
         "exceptions": 5, "forks": 3, "vforks": 8}
MOVES = {"signals": ("setup_signal_shadow_stack", "restore_signal_shadow_stack",
                     "x64_setup_rt_frame", "fpu__clear_user_states"),
         "threads": ("__switch_to", "save_fpregs_to_fpstate", "restore_fpregs_from_fpstate",
                     "switch_fpu_return")}


@pytest.mark.parametrize("loop, pmu, fred", [
    *((loop, "icelake", False) for loop in ("signals", "threads", "contexts")),
    *(pytest.param(loop, "icelake", False, marks=full)
      for loop in ("calls", "longjmps", "exceptions", "forks", "vforks")),
    *(pytest.param(loop, *machine, marks=full) for loop in LOOPS
      for machine in (("arch", True), ("ibs", False), ("skylake", False)))])
def test_chain_is_right_or_absent(recent, tmp_path, loop, pmu, fred):
    """Only the emulated Skylake has page table isolation."""
    guest = boot.Guest(recent, pmu, (0, 60), calls=True, fred=fred, shstk=True)
    shadow.check(guest, tmp_path, loop, LOOPS[loop])


@full
@pytest.mark.parametrize("loop", MOVES)
def test_pmi_on_every_instruction_that_moves_ssp(recent, tmp_path, loop):
    guest = boot.Guest(recent, "icelake", (0, 60), calls=True, shstk=True, timeout=3000)
    shadow.check(guest, tmp_path, loop, LOOPS[loop], MOVES[loop], rounds=24)


def test_task_without_a_shadow_stack_gets_its_frame_pointer_chain(recent, tmp_path):
    """So does one with a shadow stack, if its event does not ask for that."""
    jobs = [Job(loop, (shadow.attr("icelake", kernel=False, shstk=asks),), laps)
            for loop, laps, asks in (("syscall", 5000, True), ("syscall", 5000, False),
                                     ("calls", 1000, False))]
    asked, *others = (outcome.samples() for outcome in sampler.run(
        boot.Guest(recent, "icelake", shstk=True), jobs, tmp_path, shadow=True))
    assert not any(sample.misc & abi.MISC_SHSTK for sample in asked + sum(others, []))
    assert len(asked) > 100 and max(len(sample.user_chain) for sample in asked) > 3
    assert [sample.chain for sample in asked] == [sample.chain for sample in others[0]]


def test_sysfs_says_whether_the_kernel_can(stock, patched, recent, tmp_path):
    def answer(guest):
        return boot.run(guest, ["cat", SYSFS], tmp_path, check=False).stdout

    assert [*map(answer, (boot.Guest(stock), boot.Guest(patched), boot.Guest(recent),
                          boot.Guest(recent, shstk=True)))] == ["", "0\n", "0\n", "1\n"]


@pytest.mark.parametrize("pmu, fred", [("arch", True), *(
    pytest.param(pmu, False, marks=full) for pmu in ("skylake", "icelake", "ibs"))])
def test_selftest(recent, tmp_path, pmu, fred):
    guest = boot.Guest(recent, pmu, fred=fred, shstk=True)
    shadow.selftest_passes(guest, tmp_path)


def test_selftest_skips_without_the_cpu(recent, tmp_path):
    text = boot.run(boot.Guest(recent), [selftest.shstk()], tmp_path).stdout
    assert not shadow.passed(text) and text.count("# SKIP The CPU") == shadow.SELFTEST_CASES


@full
def test_selftest_on_bochs(recent, tmp_path):
    """Its shadow stacks are not ours. It has no PMU."""
    assert shadow.passed(bochs.run(recent, selftest.shstk(), tmp_path)) == shadow.SOFTWARE_CASES


@full
def test_selftest_with_kasan(debug, tmp_path):
    guest = boot.Guest(debug, "icelake", cpus=2, shstk=True, timeout=3000)
    shadow.selftest_passes(guest, tmp_path)


@full
def test_return_probe_leaves_the_chain_alone(debug, tmp_path):
    """The probe puts its trampoline on the shadow stack in place of each return to nested()."""
    program = sampler.program(shadow=True)
    start = int(re.search(r"(\w+) t spin\n", output("nm", program))[1], 16)
    probe = ("sh", "-ec", "mount -t tracefs none /sys/kernel/tracing || :; cd /sys/kernel/tracing; "
             f'echo "r:spin $0:{start - 0x400000:#x}" >uprobe_events; '
             'echo 1 >events/uprobes/enable; cd "$OLDPWD"; "$0"; '
             "grep -q spin: /sys/kernel/tracing/trace")
    job = Job("calls", (shadow.attr("icelake", 101, kernel=False),), 300)
    guest = boot.Guest(debug, "icelake", shstk=True)

    def chains(wrapper):
        outcome, = sampler.run(guest, [job], tmp_path, wrapper=wrapper, shadow=True)
        return {tuple(sample.user_chain[1:]) for sample in outcome.samples()
                if len(sample.user_chain) > 3}

    plain, probed = chains(()), chains(probe)
    assert len(probed) > 8 and max(map(max, probed)) <= max(map(max, plain))


@pytest.mark.parametrize("pmu", ("icelake", pytest.param("ibs", marks=full)))
def test_sample_costs_no_more_than_by_frame_pointers(recent, tmp_path, pmu):
    costs = kernel_cost.chain_costs(recent, pmu, tmp_path)
    print(costs)
    assert costs["shstk"].frames == kernel_cost.FRAMES == costs["-g"].frames
    assert 0 < costs["shstk"].instructions <= costs["-g"].instructions


def test_part_is_small():
    code = "".join(map(series.code, series.parts("7.3", part="shstk")[-1].patches))
    assert 0 < len(re.findall(r"^\+(?!\+\+ )", code, re.MULTILINE)) <= MAX_LINES
