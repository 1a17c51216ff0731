# SPDX-License-Identifier: GPL-2.0
"""How the series are divided into parts."""
import re

import pytest

from precise.host import sources
from precise.queue import series

FIX_LINES = 260
STABLE_LINES = 100
PART_PATCHES = 15


@pytest.mark.parametrize("base", ["7.3", *(pytest.param(base, marks=pytest.mark.full)
                                           for base in series.KERNELS[1:])])
def test_each_part_applies_with_what_it_needs(base):
    repository = sources.source(base).repository
    parts = {part.name: part.patches for part in series.parts(base)}
    assert tuple(parts) == ("sizes", "fix", "entry", "regs-intr")
    assert {name: [part.name for part in series.parts(base, part=name)] for name in parts} == {
        "sizes": ["sizes"], "fix": ["fix"], "entry": ["fix", "entry"],
        "regs-intr": ["fix", "regs-intr"]}
    assert series.patches(base, stable=True) == [*parts["sizes"], *parts["fix"]]
    for name in parts:
        sources.patched_tree_id(repository, series.patches(base, part=name), {})
    backwards = [*parts["sizes"], *parts["fix"], *parts["regs-intr"], *parts["entry"]]
    assert (sources.patched_tree_id(repository, backwards, {})
            == sources.patched_tree_id(repository, series.patches(base), {}))


@pytest.mark.parametrize("base", series.KERNELS)
def test_fix_is_small_and_adds_only_labels_to_entry_code(base):
    """A line that a later patch replaces counts too."""
    patches = series.patches(base, part="fix")
    added = re.findall(r"^\+(?!\+\+ )", "".join(map(series.code, patches)), re.MULTILINE)
    assert 0 < len(added) < FIX_LINES
    for section in "".join(map(series.code, patches)).split("diff --git a/"):
        if section.startswith("arch/x86/entry/"):
            for line in re.findall(r"^[-+](?![-+]{2} )(.*)", section, re.MULTILINE):
                assert re.match(r"SYM_INNER_LABEL|SYM_CODE_START|\tANNOTATE_NOENDBR$", line), line


@pytest.mark.parametrize("base", series.KERNELS)
def test_stable_tags_agree_with_the_parts(base):
    for part in series.parts(base):
        for text in (patch.read_text() for patch in part.patches if series.code(patch)):
            assert ("\nCc: <stable+noautosel@" in text) != part.stable, text
            assert ("\nCc: stable@" in text) == part.stable, text


@pytest.mark.parametrize("base", series.KERNELS)
def test_patches_for_stable_are_short(base):
    """The limit is for kernel code. No selftest could keep to it."""
    for patch in series.patches(base, stable=True):
        assert len(series.code(patch).splitlines()) <= STABLE_LINES, patch


@pytest.mark.parametrize("base", series.KERNELS[1:])
def test_backports_have_the_selftest_of_mainline(base):
    def selftest(name):
        return [section.partition("\n@@")[2] for patch in series.patches(name)
                for section in series.diff(patch).split("diff --git a/")
                if section.startswith("tools/testing/selftests/perf_events/precise_regs")]

    assert selftest(base) == selftest("7.3") != []


def test_perf_parts_are_small_and_apply_with_what_they_need():
    repository, parts = sources.source("7.3").repository, series.parts("perf")
    assert [part.name for part in parts[:3]] == ["fixes", "core", "diagnosis"]
    for part in parts:
        assert len(part.patches) <= PART_PATCHES, part.name
        assert (series.directory("perf") / f"covers/{part.name}.txt").exists(), part.name
        sources.patched_tree_id(repository, series.patches("perf", part=part.name), {})


def test_each_perf_fix_applies_alone():
    for patch in series.patches("perf", part="fixes"):
        sources.patched_tree_id(sources.source("7.3").repository, [patch], {})
