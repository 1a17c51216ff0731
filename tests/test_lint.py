# SPDX-License-Identifier: GPL-2.0
"""The linters, and upstream's rules for patches."""
import graphlib
import re
import sys

import pytest

from precise.host import sources
from precise.host.system import ROOT
from precise.queue import series
from project import CHECKPATCH, checkpatch, clean

PACKAGES = ["host", "queue", "build", "lab", "oracle", "bench"]
PERF_SCRIPTS = "tools/perf/scripts/python"


def test_flake8():
    clean(sys.executable, "-m", "flake8", "scripts", "tests", "lab/run", PERF_SCRIPTS)


def test_mypy():
    clean(sys.executable, "-m", "mypy", "scripts/precise", "lab/run", PERF_SCRIPTS)


def test_each_package_imports_only_earlier_ones():
    top = ROOT / "scripts/precise"
    assert {file.parent.name for file in top.glob("*/*.py")} == {*PACKAGES}
    for file in top.glob("*/*.py"):
        imported = re.findall(r"(?:from|import) (?:\.\.|precise\.?)(\w*)", file.read_text())
        assert {*imported} <= {*PACKAGES[:PACKAGES.index(file.parent.name)]}, file


def test_files_of_the_model_call_each_other_one_way():
    texts = {file.name: file.read_text() for file in ROOT.glob("lab/model/*.c")}
    homes = {function: name for name, text in texts.items()
             for function in re.findall(r"^(?!static)\w.*?\b(\w+)\(", text, re.MULTILINE)}
    calls = {name: {homes.get(word, name) for word in re.findall(r"\w+", text)} - {name}
             for name, text in texts.items()}
    assert [*graphlib.TopologicalSorter(calls).static_order()][-1] == "retire.c"


def test_shellcheck():
    clean("shellcheck", ".ci/run", "scripts/install-python", "tests/packaging/tour", *(
        f"packaging/{name}"
        for name in ("install", "bundled-perf", "precise-perf", "precise-check")))


@pytest.mark.parametrize("name", series.BASES)
def test_checkpatch_on_patches(name):
    """A tarball has no history to look commits up in.

    perf uses libdw's mixed-case types, and has help texts that are split over lines already.
    """
    ignored = "FILE_PATH_CHANGES,UNKNOWN_COMMIT_ID" + ",CAMELCASE,SPLIT_STRING" * (name == "perf")
    # checkpatch knows that the kernel's UAPI cannot use BIT(), but not that its copy cannot.
    copies = [patch for patch in series.patches(name)
              if "b/tools/include/uapi/" in series.diff(patch)]
    checkpatch("--no-signoff", "--ignore", ignored,
               *(patch for patch in series.patches(name) if patch not in copies))
    for patch in copies:
        checkpatch("--no-signoff", "--ignore", ignored + ",BIT_MACRO", patch)


def test_checkpatch_on_guest_programs():
    """These are user programs, which define functions by macro and keep loops with volatile."""
    ignored = ("VOLATILE,MACRO_WITH_FLOW_CONTROL,MACRO_ARG_REUSE,EMBEDDED_FUNCTION_NAME,"
               "PREFER_DEFINED_ATTRIBUTE_MACRO,AVOID_EXTERNS")
    agent = ROOT / "tests/perf/workloads/runtimes/call-sites.c"
    checkpatch("--ignore", ignored, "--file", *ROOT.glob("lab/guest/*"),
               *ROOT.glob("lab/workloads/*"), *sorted({*ROOT.glob("tests/**/*.[ch]")} - {agent}),
               *ROOT.glob("packaging/*.c"))
    # JVMTI's names are in mixed case.
    checkpatch("--ignore", "CAMELCASE", "--file", agent)


def test_qemus_checkpatch_on_the_model():
    clean("perl", CHECKPATCH[0], "--no-tree", "--terse", "--file",
          *ROOT.glob("lab/model/*.[ch]*"), *ROOT.glob("lab/cpu/*.c"),
          cwd=sources.excerpt("qemu", CHECKPATCH[0]))


@pytest.mark.parametrize("name", series.BASES)
def test_tags_and_quilt_series(name):
    patches = series.patches(name)
    assert patches
    assert (series.directory(name) / "series").read_text().split() == [p.name for p in patches]
    assert len(series.cover_text(series.directory(name) / series.COVER)[1]) > 200
    for patch in patches:
        log = patch.read_text().partition("\n---\n")[0]
        assert "\nAssisted-by: LLM" in log, patch
        assert not re.search(r"^(Signed-off|Reviewed|Tested|Acked)-by:", log, re.MULTILINE), patch


@pytest.mark.parametrize("base", series.BACKPORTS)
def test_backports_say_how_they_differ(base):
    for patch in series.patches(base):
        assert f"\n[ {base}.y: " in patch.read_text(), patch
