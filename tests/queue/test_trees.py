# SPDX-License-Identifier: GPL-2.0
"""make checkout and make export."""
import shutil

import pytest

import project
from precise.host import sources
from precise.host.sources import git
from precise.host.system import ROOT
from precise.queue import folders, series, trees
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


def test_source_files_and_patches_agree():
    """If this fails after an edit in tools/, docs/workflow.md says how to get it into a patch."""
    repository, shipped = sources.source("7.3").repository, {}
    for name in trees.MIRRORED:
        tree = sources.patched_tree_id(repository, series.patches(name), {})
        shipped.update({file: git(repository, "show", f"{tree}:{file}").encode()
                        for file in trees.added_files(name)})
    assert shipped == {f"{top}/{name}": text for top in ("tools", "Documentation")
                       for name, text in contents(ROOT / top).items()}


def own_source():
    """Return a C file that one patch of the perf series adds, and that patch's name."""
    touched = {patch.name: series.files([patch]) for patch in series.patches("perf")}
    for file in trees.added_files("perf"):
        names = [name for name, files in touched.items() if file in files]
        if file.endswith(".c") and len(names) == 1:
            return file, names[0]


def changed(before, folder):
    after = contents(folder)
    return {name for name in {*before, *after} if before.get(name) != after.get(name)}


def test_edit_to_a_source_file_goes_through_the_tree_into_a_patch(tmp_path):
    clone, name = Clone(tmp_path, "perf"), own_source()[0]
    append(clone.root / name, "/* mine */\n")
    assert f"Your edit to {name}" in succeeds(clone.make("checkout"))
    project.commit(clone.tree)
    succeeds(clone.make("export"))
    assert "\n+/* mine */\n" in series.in_folder(clone.patches)[-1].read_text()
    assert (clone.root / name).read_text().endswith("/* mine */\n")


def test_fold_changes_only_the_patch_that_has_the_lines(tmp_path):
    clone, (name, patch) = Clone(tmp_path, "perf"), own_source()
    before = contents(clone.patches)
    append(clone.root / name, "/* mine */\n")
    assert "edits to 1 files" in succeeds(clone.make("fold"))
    assert changed(before, clone.patches) == {patch, series.COVER}
    assert "\n+/* mine */\n" in (clone.patches / patch).read_text()
    assert "edits to 0 files" in succeeds(clone.make("fold"))


def test_new_patch_in_the_middle_rewrites_no_other(tmp_path):
    """It moves all lines of a file that later patches change."""
    clone = Clone(tmp_path, "perf")
    succeeds(clone.make("checkout"))
    before, file = contents(clone.patches), clone.tree / "tools/perf/builtin-script.c"
    first, *rest = git(clone.tree, "rev-list", "--reverse", "base..").split()
    git(clone.tree, "reset", "--hard", first)
    file.write_text("/* mine */\n" + file.read_text())
    project.commit(clone.tree)
    git(clone.tree, "cherry-pick", *rest, **sources.IMPORTER)
    succeeds(clone.make("export"))
    new = series.in_folder(clone.patches)[1].name
    assert new.endswith("A-change.patch")
    assert changed(before, clone.patches) == {new, series.COVER, "series"}


@pytest.mark.parametrize("earlier, expected", [
    ([0, 0], [50, 100]), ([50, 0, 0, 100], [50, 75, 87, 100]), ([150, 50, 100], [25, 50, 100]),
    ([1, 0, 2], [50, 100, 150])])
def test_numbers_stay_while_there_is_room(earlier, expected):
    assert folders.numbers(earlier) == expected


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


def test_export_keeps_a_part_from_losing_its_first_patch(clone):
    before = contents(clone.patches)
    git(clone.tree, "reset", "--hard", f"HEAD~{len(series.parts('7.3')[-1].patches)}")
    assert "that 'shstk' starts with" in refused(clone.make("export"))
    assert contents(clone.patches) == before
