# SPDX-License-Identifier: GPL-2.0
"""Wherever stock has the right user registers or chain, so do the parts and their prefixes."""
import pytest

import entry
import losses
from precise.build import kernel
from precise.queue import series

full = pytest.mark.full

KINDS = ("cycles", "pebs", "ibs", "user")
# A sample in user mode skids only into entry code.
CASES = [(path, kind) for path in losses.PATHS for kind in KINDS
         if kind != "user" or "switch" not in path]
QUICK = (("system call", "ibs"), ("system call", "user"), ("INT 0x80", "cycles"),
         ("switch away", "cycles"), ("watchpoint", "pebs"))


def summary(before, after):
    for label, places in (("stock", before), ("patched", after)):
        right = sum(losses.UNWINDS <= place.right for place in places.values())
        print(f"{label}: right at {right} of {len(places)} instructions")


def absent(places):
    return sorted(key for key, place in places.items() if place.absent)


@pytest.mark.parametrize("path, kind, pti", [
    pytest.param(*case, pti, marks=() if case in QUICK and pti == "on" else full)
    for case in CASES for pti in ("on", "off")])
def test_fix_alone(stock, fix, tmp_path, path, kind, pti):
    before, after = losses.compare(stock, fix, tmp_path, path, kind, pti=pti)
    summary(before, after)
    assert not absent(after)


@pytest.mark.parametrize("pti", ("off", pytest.param("on", marks=full)))
def test_no_registers_after_a_faulting_iret_only_where_stock_leaks(stock, fix, tmp_path, pti):
    """Stock gives the fault's frame, with the kernel's IP and SP, as the user's GPRs."""
    def places(image, wanted):
        iret, symbols = entry.symbol(image, "native_irq_return_iret"), losses.Symbols(image, stock)
        # The same code runs for the user's own exception, but with another SP.
        return {(symbols.place(record.nmi.regs["ip"]), record.nmi.regs["sp"] % 4096)
                for sample, record in entry.after_faulting_iret(image, tmp_path, pti)
                if record.nmi and wanted(sample, entry.has_faults_frame(sample, record, iret))}

    without = places(fix, lambda sample, _: not sample.user)
    leaky = places(stock, lambda _, leaks: leaks)
    # A step of sync_regs() is one instruction, with the same SP as the next.
    right = places(stock, lambda sample, leaks: sample.user and not leaks) - leaky
    assert bool(without) == bool(leaky) == (pti == "off") and not without & right


@full
@pytest.mark.parametrize("path, kind", QUICK)
@pytest.mark.parametrize("part", ("entry", "regs-intr"))
def test_later_part_with_only_fix(stock, tmp_path, part, path, kind):
    image = kernel.build("7.3", series.patches("7.3", part=part))
    after = losses.compare(stock, image, tmp_path, path, kind)[1]
    assert not absent(after)
    assert part != "entry" or all("chain" in place.right for place in after.values())


@full
@pytest.mark.parametrize("path", losses.PATHS)
def test_whole_series(stock, patched, tmp_path, path):
    after = losses.compare(stock, patched, tmp_path, path, "pebs")[1]
    assert not absent(after) and all("chain" in place.right for place in after.values())


@pytest.mark.parametrize("kind", [
    kind if kind in ("user", "ibs") else pytest.param(kind, marks=full) for kind in KINDS])
def test_32_bit_system_call(stock, fix, tmp_path, kind):
    """That is SYSCALL on AMD, and SYSENTER on Intel."""
    before, after = losses.compare(stock, fix, tmp_path, "system call", kind, 32)
    summary(before, after)
    assert not absent(after)


@full
@pytest.mark.parametrize("part, path, kind, pti", [
    *(("fix", *case, "on") for case in CASES),
    *((part, path, "pebs", pti) for part, pti in (("fix", "off"), ("", "on"))
      for path in losses.PATHS)])
def test_32_bit_kernel(tmp_path, part, path, kind, pti):
    """Only the last steps before SYSEXIT have no registers."""
    stock, image = (kernel.build("7.3", patches, "i386")
                    for patches in ([], series.patches("7.3", part=part)))
    before, after = losses.compare(stock, image, tmp_path, path, kind, 32, pti)
    summary(before, after)
    assert {name for name, _ in absent(after)} <= {"entry_SYSENTER_32"}


@full
@pytest.mark.parametrize("count", [
    count for count, patch in enumerate(series.patches("7.3", stable=True), 1)
    if series.code(patch)])
def test_prefix_of_the_parts_for_stable(stock, tmp_path, count):
    image = kernel.build("7.3", series.patches("7.3")[:count])
    for path, kind in QUICK:
        losses.compare(stock, image, tmp_path, path, kind, complete=False)
