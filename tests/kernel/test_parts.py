# SPDX-License-Identifier: GPL-2.0
"""Each part of the 7.3 series works with only those that it needs, and each prefix is safe."""
from collections import defaultdict

import pytest

import contract
import entry
import scenarios
from precise.build import kernel, selftest
from precise.lab import abi, boot, sampler
from precise.lab.abi import DWARF, REGS_USER, Attr, in_kernel
from precise.lab.sampler import Job
from precise.queue import series
from scenarios import ENTRY_CASES, INTR_CASES, SELFTEST_CASES

full = pytest.mark.full

FIX = ("fix",)


@pytest.mark.parametrize("pmu", [
    pmu if pmu in ("icelake", "ibs") else pytest.param(pmu, marks=full)
    for pmu in ("skylake", "icelake", "arch", "ibs", "icelake-basic", "arch-basic")])
def test_fix_alone_meets_the_contract(fix, tmp_path, pmu):
    scenarios.table(fix, tmp_path, pmu, parts=FIX)


@full
@pytest.mark.parametrize("pmu", boot.MAIN_PMUS)
@pytest.mark.parametrize("part", ("entry", "regs-intr"))
def test_later_part_meets_the_contract_with_only_fix(tmp_path, part, pmu):
    scenarios.table(kernel.build("7.3", series.patches("7.3", part=part)), tmp_path, pmu,
                    parts=(*FIX, part))


@pytest.mark.parametrize("loop, pmu, bits", [
    ("syscall", "icelake", 64), ("int80", "icelake", 64), ("faults", "skylake", 64),
    ("syscall", "ibs", 32)])
def test_fix_alone_loses_no_sample_at_skid_zero(fix, tmp_path, loop, pmu, bits):
    entry.at_skid_zero(fix, tmp_path, loop, pmu, bits, parts=FIX)


@pytest.mark.parametrize("pti", ("on", pytest.param("off", marks=full)))
@pytest.mark.parametrize("loop", ("syscall", "int80"))
def test_fix_alone_is_right_at_every_instruction(fix, tmp_path, loop, pti):
    path = entry.walk(boot.Guest(fix, "icelake", append=f"pti={pti}"), tmp_path, loop, parts=FIX)
    assert not entry.absent(path)


@full
def test_fix_alone_on_odd_entries(fix, tmp_path):
    scenarios.kernel_state(fix, tmp_path)
    for pti in ("on", "off"):
        entry.faulting_iret(fix, tmp_path, pti)
    entry.rejected_32_bit_syscall(fix, tmp_path, chains=False)


@pytest.mark.parametrize("part, pmu, skid", [
    pytest.param(part, pmu, skid, marks=full if (part, pmu, skid) != ("fix", "icelake", 0) else ())
    for part, pmus, skids in (("fix", boot.MAIN_PMUS, (0, 25)), ("entry", ["icelake"], [0]),
                              ("regs-intr", ["icelake"], [0]))
    for pmu in pmus for skid in skids])
def test_selftest_of_a_part_passes_on_it(tmp_path, part, pmu, skid):
    passed = scenarios.selftest_passes(kernel.build("7.3", series.patches("7.3", part=part)),
                                       tmp_path, pmu, skid=(skid, skid),
                                       program=selftest.build(part=part))
    later = {"fix": ENTRY_CASES | INTR_CASES, "entry": INTR_CASES, "regs-intr": ENTRY_CASES}[part]
    assert len(passed) == SELFTEST_CASES - len(later) and not passed & later


@full
def test_later_cases_fail_on_fix(fix, tmp_path):
    assert scenarios.run_selftest(fix, tmp_path, "icelake")[2] == ENTRY_CASES | INTR_CASES


def unwinds(image, directory, pmu):
    """At skid 0, tell for each kind of user-mode sample whether all of them can unwind.

    One can if its SP is where the dump starts and its IP is either instant's. That flatters the
    stock kernel. Further jobs sample all of entry and exit code, where only a crash counts.
    """
    period, laps = (1009, 4000) if pmu == "ibs" else (53, 300)
    jobs = [Job(loop, (scenarios.opens(pmu, Attr(DWARF, level, period, stack=8)),), laps)
            for loop in ("syscall", "int80", "faults") for level in scenarios.levels(pmu)[:2]]
    sweeps = [Job(loop, (Attr(request, 2, each, True, stack=8),), 500)
              for loop, request in (("int80", REGS_USER), ("syscall", DWARF))
              for each in entry.SWEEP]
    outcomes = sampler.run(boot.Guest(image, pmu, (0, 0), append="norandmaps"), jobs + sweeps,
                           directory)
    assert entry.symbol(image, "native_irq_return_iret") in {
        record.sampled_ip for outcome in outcomes[len(jobs):] if outcome.job.loop == "int80"
        for record in outcome.records}
    verdicts = defaultdict(lambda: True)
    for outcome in outcomes[:len(jobs)]:
        attr = outcome.job.attrs[0]
        for sample, record in contract.pair(pmu, attr, outcome.samples(), outcome.records):
            if sample.misc & abi.MISC_MODE == abi.MISC_USER and record.nmi:
                left = record.nmi.left_user if in_kernel(record.nmi.regs["ip"]) else None
                true, user = (left or record.nmi).regs, sample.user
                verdicts[outcome.job.loop, attr.precise, sample.ip, left and left.detail] &= bool(
                    user and user["sp"] == true["sp"] and user["ip"] in (true["ip"], sample.ip))
    return verdicts


@pytest.fixture(scope="module")
def on_stock(stock, tmp_path_factory):
    return {pmu: unwinds(stock, tmp_path_factory.mktemp(pmu), pmu)
            for pmu in ("skylake", "icelake", "ibs")}


@full
@pytest.mark.parametrize("count", [count for count, patch in enumerate(series.patches("7.3"), 1)
                                   if series.code(patch)])
def test_prefix_boots_and_is_no_worse_than_stock(on_stock, tmp_path, count):
    """The lab fails a run in which the kernel logs a warning or an oops."""
    image = kernel.build("7.3", series.patches("7.3")[:count])
    for pmu, before in on_stock.items():
        after = unwinds(image, tmp_path, pmu)
        compared = [kind for kind in before if before[kind] and kind in after]
        assert len(compared) > 30 and not [kind for kind in compared if not after[kind]], pmu
