# SPDX-License-Identifier: GPL-2.0
"""Upstream's perf on the real drivers: how many call chains are broken, and how many lie."""
import re

import pytest

import scenarios
from precise.build import perf, programs
from precise.host.system import output
from precise.lab import boot, truth
from precise.oracle import calls, profiles
from precise.oracle.profiles import WORKLOADS, Recording


@pytest.mark.parametrize("pmu", boot.MAIN_PMUS)
def test_stock_breaks_at_pp_on_intel_only(stock, tmp_path, pmu):
    control, p, pp = scenarios.record_levels(stock, tmp_path, pmu, None, "libm", (0, 1, 2))
    assert control.broken < 0.2 and p.broken < 0.2
    assert pp.broken < 0.2 if pmu == "ibs" else pp.broken > 5


def test_stock_stacks_lie_with_skid(stock, tmp_path):
    pp, = scenarios.record_levels(stock, tmp_path, "skylake", boot.LONG_SKID, "chains", (2,))
    assert pp.lying > len(pp.stacks) / 20


def some_are_quick(pmu, skid, workload):
    """'make test' takes one workload for each PMU and skid, in rotation."""
    quick = WORKLOADS[(boot.MAIN_PMUS.index(pmu) + bool(skid[0])) % len(WORKLOADS)]
    return pytest.param(pmu, skid, workload, id=f"{pmu}-skid{skid[1]}-{workload}",
                        marks=() if workload == quick else pytest.mark.full)


@pytest.mark.parametrize("pmu, skid, workload", [
    some_are_quick(pmu, skid, workload) for pmu in boot.MAIN_PMUS
    for skid in ((0, 0), boot.LONG_SKID) for workload in WORKLOADS])
def test_patched_is_as_good_as_the_control(patched, tmp_path, pmu, skid, workload):
    scenarios.as_good_as_control(patched, tmp_path, pmu, skid, workload)


@pytest.mark.parametrize("pmu", boot.MAIN_PMUS)
def test_sample_ip_is_as_precise_as_on_stock(stock, patched, tmp_path, pmu):
    recording, log = Recording("chains", "cycles:pp"), tmp_path / "truth"
    for image in (stock, patched):
        guest = boot.Guest(image, pmu, boot.LONG_SKID, truth=log)
        profile = profiles.record(guest, [recording], tmp_path)[recording]
        found = [ip for _, ip in profiles.sample_headers(tmp_path / recording.file)]
        assert len(found) > 1500 and profile.exact == 100
        true = [record.sampled_ip for record in truth.read(log)[-1]]
        assert truth.agreeing(found, true) == len(found)


@pytest.mark.parametrize("pmu", ("skylake", "icelake"))
def test_perf_mem_has_true_addresses_and_whole_stacks(patched, tmp_path, pmu):
    recording, log = Recording("chains", profiles.MEMORY), tmp_path / "truth"
    guest = boot.Guest(patched, pmu, boot.LONG_SKID, truth=log)
    profile = profiles.record(guest, [recording], tmp_path)[recording]
    found = output(perf.build(stock=True), "script", "-i", tmp_path / recording.file, "-G",
                   "-F", "addr").split()
    assert len(found) > 400 and profile.broken == 0
    true = [record.load for record in truth.read(log)[-1]]
    assert truth.agreeing([int(word, 16) for word in found], true) == len(found)


def test_lbr_chains_are_true_and_unchanged(stock, patched, tmp_path):
    """With user mode only, the same instructions are sampled on either kernel.

    The LBR has the stack after the sampled instruction. If that was a call or a return, perf
    puts the precise IP on top of a stack that is one frame longer or shorter.
    """
    recording = Recording("chains", "cycles:ppu", ("--call-graph", "lbr"))
    program = str(programs.workload("chains"))
    before, after = ([stack.frames for stack in profiles.record(
        boot.Guest(image, append="norandmaps"), [recording], tmp_path)[recording].stacks]
        for image in (stock, patched))
    assert before == after
    inside = [frames for frames in after if frames[0].path == program]
    turns = {int(at, 16) for at in re.findall(r"^ *(\w+):.*\t(?:call|ret)",
                                              output("objdump", "-d", program), re.MULTILINE)}
    assert len(inside) > 1500
    print(f"{sum(frames[0].offset in turns for frames in inside) / len(inside):.0%} are on a turn")
    for frames in inside:
        assert calls.reaches_entry(frames)
        assert calls.edges_are_calls(frames[frames[0].offset in turns:])


def test_judge_rejects_a_chain_that_skips_or_swaps_a_frame(patched, tmp_path):
    profile, = scenarios.record_levels(patched, tmp_path, "skylake", None, "chains", (0,))
    left, right = (next(stack.frames for stack in profile.stacks
                        if stack.frames and stack.frames[0].symbol == leaf)
                   for leaf in ("left_leaf", "right_leaf"))
    assert calls.edges_are_calls(left) and calls.reaches_entry(left)
    assert not calls.edges_are_calls(left[:1] + left[2:])
    assert not calls.edges_are_calls(left[:2] + right[2:])
    assert not calls.reaches_entry(left[:-1])
