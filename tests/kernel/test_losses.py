# SPDX-License-Identifier: GPL-2.0
"""Wherever stock has the right user registers or chain, so do the parts and their prefixes."""
import pytest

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
