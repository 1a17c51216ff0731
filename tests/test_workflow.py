# SPDX-License-Identifier: GPL-2.0
"""Checkout and export, the cache, missing packages, and installing."""
import os
import shutil
import subprocess

import pytest

import project
from precise import cache, host, perf, selftest, series, sources, trees
from precise.host import ROOT, Error, output
from precise.sources import git
from project import append, contents, refused, succeeds

CORE = "kernel/events/core.c"


class Clone:
    """A copy of the project with a cache of its own, and a small tree as the user's source."""

    def __init__(self, directory, name):
        self.root, self.name = project.copy(directory / "the project"), name
        self.tree, self.patches = self.root / "trees" / name, self.root / "patches" / name
        variable = "LINUX_" + series.BASES[name].replace(".", "_")
        self.env = {"XDG_CACHE_HOME": directory / "cache",
                    variable: project.small_tree(name, directory / "linux")}

    def make(self, target):
        return project.make(target, f"BASE={self.name}", root=self.root, **self.env)


@pytest.fixture
def clone(tmp_path):
    clone = Clone(tmp_path, "7.3")
    succeeds(clone.make("checkout"))
    return clone


@pytest.mark.parametrize("name", [
    pytest.param(name, marks=pytest.mark.full if base != "7.3" else ())
    for name, base in series.BASES.items()])
def test_round_trip_is_byte_for_byte(tmp_path, name):
    clone = Clone(tmp_path, name)
    before = contents(clone.root / "patches")
    succeeds(clone.make("checkout"))
    assert int(git(clone.tree, "rev-list", "--count", "base..")) == len(series.patches(name))
    succeeds(clone.make("export"))
    assert contents(clone.root / "patches") == before


def test_added_files_are_kept_as_source():
    repository = sources.source("7.3").repository
    tree = sources.patched_tree_id(repository, series.patches("7.3"), {})
    kept = {f"{top}/{name}": text for top in ("tools", "Documentation")
            for name, text in contents(ROOT / top).items()}
    assert kept == {name: git(repository, "show", f"{tree}:{name}").encode()
                    for name in trees.added_files("7.3")}


def test_new_commit_is_exported_and_survives(clone):
    append(clone.tree / CORE, "/* mine */\n")
    assert "uncommitted" in refused(clone.make("checkout"))
    assert "uncommitted" in refused(clone.make("export"))
    project.commit(clone.tree)
    assert "not exported" in refused(clone.make("checkout"))
    succeeds(clone.make("export"))
    assert (clone.patches / "series").read_text().endswith("-A-change.patch\n")
    shutil.rmtree(clone.tree)
    succeeds(clone.make("checkout"))
    assert (clone.tree / CORE).read_text().endswith("/* mine */\n")


def test_export_keeps_what_was_edited_outside_the_tree(clone):
    mirrored = clone.root / trees.added_files("7.3")[0]
    append(mirrored, "/* mine */\n")
    assert "was edited here" in refused(clone.make("export"))
    append(next(clone.patches.glob("0001*")), "\n")
    assert "changed after" in refused(clone.make("export"))
    assert mirrored.read_text().endswith("/* mine */\n")


def test_interrupted_checkout_leaves_the_tree_as_it_was(clone, monkeypatch):
    def interrupted(tree, *arguments, **env):
        if arguments[0] == "am":
            raise KeyboardInterrupt
        return git(tree, *arguments, **env)

    before = trees.head(clone.tree)
    monkeypatch.setattr(trees, "location", lambda name: clone.tree)
    monkeypatch.setattr(trees, "git", interrupted)
    with pytest.raises(KeyboardInterrupt):
        trees.checkout("7.3")
    assert trees.head(clone.tree) == before


def test_unknown_series_is_named():
    assert "no series '5.4'" in refused(project.make("checkout", "BASE=5.4"))


def test_interrupted_entry_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def interrupted(into):
        (into / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.entry("thing", interrupted)
    assert [*contents(cache.entry("thing", lambda into: (into / "whole").touch()))] == ["whole"]
    assert cache.entry("thing", interrupted).exists()


def test_interrupted_build_loses_only_its_own_output(tmp_path, monkeypatch):
    monkeypatch.setenv("LINUX_7_3", str(project.small_tree("refuse", tmp_path / "linux")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    origin = sources.source.__wrapped__("7.3")
    with sources.workshop(origin, "test", []) as (_, objects):
        (objects / "whole.o").touch()
    with pytest.raises(KeyboardInterrupt), sources.workshop(origin, "test", []):
        output("touch", "-d", "1 second", objects / "half.o")
        raise KeyboardInterrupt
    with sources.workshop(origin, "test", []):
        assert [*contents(objects)] == ["whole.o"]


def test_users_build_settings_stay_out_of_the_cache(tmp_path, monkeypatch):
    for name in ("ARCH", "CROSS_COMPILE", "KCFLAGS", "KBUILD_OUTPUT", "http_proxy"):
        monkeypatch.setenv(name, "mine")
    host.step("Listing", tmp_path / "log", "env")
    assert [line for line in (tmp_path / "log").read_text().splitlines()
            if line.endswith("=mine")] == ["http_proxy=mine"]


def test_other_distributions_get_a_list_of_packages(monkeypatch):
    monkeypatch.delenv("SKIP_PACKAGES", raising=False)
    monkeypatch.setattr(host, "is_debian", lambda: False)
    with pytest.raises(Error, match="SKIP_PACKAGES=1: no-such-package$"):
        host.need("make", "no-such-package")


def test_installing_never_removes_a_package(monkeypatch):
    commands = []
    monkeypatch.setattr(host, "is_debian", lambda: True)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(subprocess, "run", lambda command, **_: commands.append(command)
                        or subprocess.CompletedProcess(command, 0))
    host.install(["gcc-multilib"])
    assert {"install", "--no-remove", "gcc-multilib"} <= {*commands[-1]}


def test_installed_programs_run_without_the_checkout(tmp_path):
    perf.build()
    selftest.build()
    root, stage = project.copy(tmp_path / "project"), tmp_path / "the stage"
    succeeds(project.make("install", "PREFIX=/usr", f"DESTDIR={stage}", root=root))
    shutil.rmtree(root)
    assert sorted(contents(stage / "usr/bin")) == ["precise-perf", "precise_regs"]
    assert "perf version 7.3" in output(stage / "usr/bin/precise-perf", "version", cwd=tmp_path)
    assert (stage / "usr/bin/precise_regs").read_bytes() == selftest.build().read_bytes()


def test_export_keeps_a_part_from_losing_its_first_patch(clone):
    before = contents(clone.patches)
    git(clone.tree, "reset", "--hard", "HEAD~2")
    assert "that 'regs-intr' starts with" in refused(clone.make("export"))
    assert contents(clone.patches) == before


@pytest.mark.full
@pytest.mark.parametrize("part", ("", "fix"))
def test_demo_from_an_archive(tmp_path, part):
    root = project.copy(tmp_path / "project")
    text = succeeds(project.make("demo", f"PART={part}", root=root))
    print(text)
    rows = [line.replace("%", "").split() for line in text.splitlines() if line.endswith("%")]
    assert len(rows) == 16 and len([*root.glob("build/demo/*.svg")]) == 32
    for pmu, workload, samples, before, after, control, false, absent, exact in rows:
        assert int(samples) >= 1500 and float(after) <= float(control) + 0.2 and exact == "100"
        assert pmu == "ibs" or float(before) > float(after)
        assert false == "0"
        if not part:
            assert (after, absent) == ("0.0", "0")
        elif workload == "syscalls":
            assert int(absent) > 0
