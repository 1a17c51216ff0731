# SPDX-License-Identifier: GPL-2.0
"""How the series are divided into parts."""
import re

import pytest

from precise.host import sources
from precise.queue import apply, folders, series, variants
from project import STABLE_LINES

FIX_LINES = 260
PART_PATCHES = 15


@pytest.mark.parametrize("base", ["7.3", *(pytest.param(base, marks=pytest.mark.full)
                                           for base in series.BACKPORTS)])
def test_each_part_applies_with_what_it_needs(base):
    repository = sources.source(base).repository
    parts = {part.name: part.patches for part in series.parts(base)}
    mainline = {"shstk": ["fix", "entry", "shstk"]} if base == series.MAINLINE else {}
    assert tuple(parts) == ("sizes", "fix", "entry", "regs-intr", *mainline)
    assert {name: [part.name for part in series.parts(base, part=name)] for name in parts} == {
        "sizes": ["sizes"], "fix": ["fix"], "entry": ["fix", "entry"],
        "regs-intr": ["fix", "regs-intr"], **mainline}
    assert series.patches(base, stable=True) == [*parts["sizes"], *parts["fix"]]
    for name in parts:
        sources.patched_tree_id(repository, series.patches(base, part=name), {})
    backwards = [*parts["sizes"], *parts["fix"], *parts["regs-intr"], *parts["entry"],
                 *parts.get("shstk", ())]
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


def test_each_variant_names_patches_that_exist():
    subjects = [*map(series.subject, series.patches("7.3") + series.in_folder(variants.FOLDER))]
    for variant in variants.known():
        for verb, words in variant.steps:
            assert verb != "patch" or any(words in subject for subject in subjects), variant.source


def test_all_variants_together_still_change_the_series():
    """A variant fails if the lines that it replaces have left the mainline series.

    One is for the form that a call had between its absence and today.
    """
    usable = [variant for variant in variants.known() if "48-" not in variant.source.name]
    notes = [note for patch in variants.resolve(usable, {}) for note in patch.notes]
    assert len(notes) == sum(verb == "note" for each in usable for verb, _ in each.steps)


@pytest.mark.parametrize("base", [
    pytest.param(base, marks=() if base == "6.12" else pytest.mark.full)
    for base in series.BACKPORTS])
def test_backport_is_what_the_variants_make_of_mainline(tmp_path, base):
    """If this fails, run `make backports`."""
    apply.write_backport(base, tmp_path)
    assert folders.without_positions(tmp_path) == folders.without_positions(series.directory(base))
    assert (tmp_path / "parts").read_text() == (series.directory(base) / "parts").read_text()


def test_perf_parts_are_small_and_apply_with_what_they_need():
    repository, parts = sources.source("7.3").repository, series.parts("perf")
    assert [part.name for part in parts[:3]] == ["fixes", "more-fixes", "files"]
    for part in parts:
        assert len(part.patches) <= PART_PATCHES, part.name
        assert (series.directory("perf") / f"covers/{part.name}.txt").exists(), part.name
        sources.patched_tree_id(repository, series.patches("perf", part=part.name), {})


@pytest.mark.parametrize("part", ("fixes", "more-fixes"))
def test_each_perf_fix_applies_alone(part):
    for patch in series.patches("perf", part=part):
        sources.patched_tree_id(sources.source("7.3").repository, [patch], {})
