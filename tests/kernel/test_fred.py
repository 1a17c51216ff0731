# SPDX-License-Identifier: GPL-2.0
"""The series under FRED, on each base that has it."""
import pytest

import contract
import entry
import fred
import losses
import scenarios
from precise.build import kernel, selftest
from precise.lab import abi, boot, sampler
from precise.lab.abi import REGS_USER, STACK_USER, Attr, in_kernel
from precise.lab.sampler import Job
from precise.queue import series

full = pytest.mark.full

BASES = ("7.3", "6.18", "6.12")


@pytest.fixture(autouse=True)
def with_fred():
    with fred.guests():
        yield


@pytest.fixture(params=[BASES[0], *(pytest.param(base, marks=full) for base in BASES[1:])])
def base(request):
    return request.param


@pytest.fixture
def image(base):
    return kernel.build(base, config="recent")


@pytest.fixture
def pmu(base):
    """Architectural PEBS came after the other bases."""
    return "arch" if base == "7.3" else "icelake"


@pytest.mark.parametrize("pmu", ["arch", *(pytest.param(pmu, marks=full)
                                           for pmu in ("skylake", "icelake", "ibs"))])
def test_table(recent, tmp_path, pmu):
    scenarios.table(recent, tmp_path, pmu)


def test_selftest(base, image, pmu, tmp_path):
    passed = scenarios.selftest_passes(image, tmp_path, pmu, program=selftest.build(base=base))
    assert len(passed) == scenarios.SELFTEST_CASES


def test_record_with_kernel_state(recent, tmp_path):
    scenarios.kernel_state(recent, tmp_path, "arch")


@pytest.mark.parametrize("loop, bits", [("syscall", 64), ("int80", 64), ("syscall", 32)])
def test_pmi_on_every_instruction_of_a_system_call(image, pmu, tmp_path, loop, bits):
    path = entry.walk(boot.Guest(image, pmu), tmp_path, loop, bits=bits)
    assert not entry.absent(path)
    assert path[0][0].regs["ip"] == entry.symbol(image, "asm_fred_entrypoint_user")


@pytest.mark.parametrize("cause", ("fault", pytest.param("timer", marks=full)))
def test_pmi_on_every_instruction_of_an_interruption(image, tmp_path, cause):
    entry.every_instruction_of_an_interruption(image, tmp_path, cause)


def test_frame_pointer_chains(image, tmp_path):
    entry.frame_pointer_chains_are_right(image, tmp_path)


def test_faulting_eretu(image, tmp_path):
    """Its frame lies over the user's registers, and is not taken for them."""
    job = Job("bad_iret", (Attr(REGS_USER | STACK_USER, 1, 1009, True, stack=8),), 20, 12)
    outcome, = sampler.run(boot.Guest(image, "icelake", (0, 60)), [job], tmp_path,
                           wrapper=("env", "BX=1"))
    samples = outcome.samples()
    assert 10 < sum(not sample.user for sample in samples) < len(samples) / 4
    assert not any(in_kernel(sample.user[name]) for sample in samples if sample.user
                   for name in ("ip", "sp", "bx", "bp", "r12", "r13", "r14", "r15"))


def test_debug_exception_over_entry_and_exit_code(image, tmp_path):
    fred.debug_exception_keeps_the_registers(image, tmp_path)


@full
def test_debug_exception_needs_the_part_entry(tmp_path):
    """With `fix` alone the GPRs are stale there, as on stock. IP and SP are the CPU's to save."""
    fix = kernel.build("7.3", series.patches("7.3", part="fix"), "recent")
    wrong = {name for sample, record in fred.debug_exception_over_entry(fix, tmp_path)
             if record.nmi.left_user
             for name in contract.wrong_since(sample.user, record.nmi.left_user, 64)}
    assert wrong and not wrong & losses.UNWINDS


@full
def test_stock_has_event_information_in_its_selectors(tmp_path):
    job = Job("compute", (Attr(REGS_USER, 0, 1009, user_mask=abi.SEGMENTS),), 10000)
    outcome, = sampler.run(boot.Guest(kernel.build("7.3", [], "recent")), [job], tmp_path)
    assert {sample.user["ss"] for sample in outcome.samples()} == {0x20200020004002b}


@full
@pytest.mark.parametrize("path, kind", [(path, kind) for path in losses.PATHS
                                        for kind in ("cycles", "pebs", "user")
                                        if kind != "user" or "switch" not in path])
def test_fix_alone_loses_nothing(base, tmp_path, path, kind):
    stock, fix = (kernel.build(base, patches, "recent")
                  for patches in ([], series.patches(base, part="fix")))
    before, after = losses.compare(stock, fix, tmp_path, path, kind, pti="off")
    print([sum(losses.UNWINDS <= place.right for place in each.values())
           for each in (before, after)], len(after))
    assert not any(place.absent for place in after.values())
