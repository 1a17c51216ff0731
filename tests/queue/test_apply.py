# SPDX-License-Identifier: GPL-2.0
"""make apply, as a packager would use it."""
import os
import re
import signal
import subprocess
import time

import pytest

import project
from precise.host import sources
from precise.host.sources import git
from precise.host.system import ROOT, need, output
from precise.queue import apply as applying, series, usertree
from project import append, contents, refused, succeeds

pytestmark = pytest.mark.usefixtures("git_config")

CORE, DS = "kernel/events/core.c", "arch/x86/events/intel/ds.c"
KINDS = pytest.mark.parametrize("kind", ("plain", "git"))


@pytest.fixture
def tree(tmp_path, kind):
    tree = project.small_tree("7.3", tmp_path / "my 'linux' tree")
    if kind == "git":
        project.commit(tree)
    return tree


def apply(tree, *arguments):
    return project.make("apply", f"TREE={tree}", *arguments)


def refused_untouched(tree):
    before = contents(tree)
    line = refused(apply(tree))
    assert contents(tree) == before
    return line


def set_version(tree, major, minor):
    (tree / "Makefile").write_text(f"VERSION = {major}\nPATCHLEVEL = {minor}\nSUBLEVEL = 0\n")
    if (tree / ".git").exists():
        project.commit(tree)


def assert_has(tree, patches):
    repository = sources.source("7.3").repository
    expected = sources.patched_tree_id(repository, patches, {})
    names = git(repository, "ls-tree", "--name-only", expected, *project.needed_files("7.3"))
    assert contents(tree) == {name: git(repository, "show", f"{expected}:{name}").encode()
                              for name in names.split()}
    if (tree / ".git").exists():
        assert sorted(git(tree, "log", "--format=%s").splitlines()[:-1]) == sorted(
            map(series.subject, patches))
        assert not git(tree, "status", "--porcelain")


def put_in(tree, patches):
    """Apply patches as someone else would have."""
    for patch in patches:
        if (tree / ".git").exists():
            output("git", "-C", tree, "am", patch)
        else:
            need("patch")
            output("patch", "-p1", "--no-backup-if-mismatch", "-d", tree, "-i", patch)


def hook(tree, name, script):
    file = tree / ".git/hooks" / name
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"#!/bin/sh\n{script}\n")
    file.chmod(0o755)


@KINDS
def test_applies_once(tree):
    patches = series.patches("7.3")
    assert f"Applied {len(patches)} patches" in succeeds(apply(tree))
    assert "already has" in succeeds(apply(tree))
    assert_has(tree, patches)


@pytest.mark.parametrize("kind, option, selection", [
    ("plain", "STABLE=1", {"stable": True}), ("plain", "PART=entry", {"part": "entry"}),
    *(("git", f"PART={part}", {"part": part}) for part in ("sizes", "fix", "regs-intr"))])
def test_some_parts_and_then_the_rest(tree, option, selection):
    succeeds(apply(tree, option))
    assert_has(tree, series.patches("7.3", **selection))
    assert "already has" in succeeds(apply(tree, option))
    succeeds(apply(tree))
    assert_has(tree, series.patches("7.3"))


@pytest.mark.parametrize("kind, numbers", [("git", [2]), ("plain", [4, 20]), ("git", range(1, 9))])
def test_tree_with_some_patches_gets_the_rest(tree, numbers):
    patches = series.patches("7.3")
    put_in(tree, [patches[number - 1] for number in numbers])
    assert f"it had the other {len(numbers)} already" in succeeds(apply(tree))
    assert_has(tree, patches)


@pytest.mark.parametrize("kind", ["git"])
@pytest.mark.parametrize("hidden", ("--assume-unchanged", "--skip-worktree"))
def test_edits_that_git_status_hides_are_kept(tree, hidden):
    for name in ("Makefile", "MAINTAINERS"):
        git(tree, "update-index", hidden, name)
        append(tree / name, "# mine\n")
    assert "MAINTAINERS" in refused_untouched(tree)
    succeeds(apply(tree, "PART=sizes"))
    for name in ("Makefile", "MAINTAINERS"):
        assert (tree / name).read_text().endswith("# mine\n")


@KINDS
def test_file_in_the_way_is_kept_even_if_git_ignores_it(tree, kind):
    name = "tools/testing/selftests/perf_events/precise_regs.c"
    (tree / name).write_text("mine")
    if kind == "git":
        (tree / ".git/info").mkdir(exist_ok=True)
        (tree / ".git/info/exclude").write_text("*.c\n")
    assert name in refused_untouched(tree)


@pytest.mark.parametrize("kind", ["git"])
@pytest.mark.parametrize("moment, script, lands", [
    ("applypatch-msg", 'grep -q FRED "$1" || exit 0', False),
    ("reference-transaction", "grep -q ORIG_HEAD && [ -e Makefile ] || exit 0", True)])
def test_killed_run_leaves_all_or_nothing(tree, tmp_path, moment, script, lands):
    """A hook holds git up, while it makes the commits or just before it writes the files."""
    held, before = tmp_path / "held", contents(tree)
    hook(tree, moment, f"{script}; [ -e '{held}' ] || {{ touch '{held}'; sleep 2; }}")
    with subprocess.Popen(["make", "-s", "-C", ROOT, "apply", f"TREE={tree}"],
                          start_new_session=True) as run:
        while not held.exists() and run.poll() is None:
            time.sleep(0.05)
        os.killpg(run.pid, signal.SIGKILL)
    assert run.returncode == -signal.SIGKILL
    if not lands:
        assert contents(tree) == before and not (tree / ".git/rebase-apply").exists()
        assert int(git(tree, "rev-list", "--count", "HEAD")) == 1
    assert ("already has" in succeeds(apply(tree))) == lands
    assert_has(tree, series.patches("7.3"))
    assert not (tree / ".git" / usertree.ASIDE).exists()


@pytest.mark.parametrize("kind", ["plain"])
@pytest.mark.parametrize("edited", (False, True))
def test_next_run_finishes_one_that_died_between_two_files(tree, monkeypatch, edited):
    replace, done = os.replace, []

    def die_at_the_third(source, target):
        done.append(target)
        if len(done) == 3:
            raise SystemExit
        replace(source, target)

    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr(os, "replace", die_at_the_third)
        applying.apply(tree, False, "")
    if edited:
        done[-1].write_text("mine")
        assert "has changed since" in refused_untouched(tree)
    else:
        assert "Finished what an earlier run" in succeeds(apply(tree))
        assert_has(tree, series.patches("7.3"))


@pytest.mark.parametrize("kind", ["plain"])
def test_run_from_a_hook_leaves_that_repository_alone(tree, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    (other / "rules").touch()
    project.commit(other)
    before = contents(other / ".git")
    succeeds(project.make("apply", f"TREE={tree}", "PART=sizes", GIT_DIR=other / ".git",
                          GIT_INDEX_FILE=other / ".git/index", GIT_EXTERNAL_DIFF="/bin/true"))
    assert contents(other / ".git") == before
    assert_has(tree, series.patches("7.3", part="sizes"))


@pytest.mark.parametrize("kind", ["git"])
def test_users_git_settings(tree, tmp_path):
    """Their identity and hooks count. The way that they merge does not."""
    (tmp_path / "work").write_text("[user]\nemail = work@example.invalid\n")
    for setting in (("includeIf.onbranch:main.path", tmp_path / "work"), ("pull.twohead", "ours"),
                    ("branch.main.mergeOptions", "-s ours --squash")):
        git(tree, "config", *setting)
    hook(tree, "pre-applypatch", "test -e MAINTAINERS")
    succeeds(apply(tree, "PART=sizes"))
    assert_has(tree, series.patches("7.3", part="sizes"))
    assert git(tree, "log", "-1", "--format=%ce") == "work@example.invalid\n"


@pytest.mark.parametrize("kind", ["git"])
def test_locked_branch_changes_nothing(tree):
    (tree / ".git/refs/heads/main.lock").touch()
    assert "main.lock" in refused_untouched(tree)


@pytest.mark.parametrize("kind", ["plain"])
def test_repository_that_does_not_track_the_kernel(tree):
    git(tree, "init")
    assert "as commits" not in succeeds(apply(tree, "PART=sizes"))
    assert "!regs || !dump_size" in (tree / CORE).read_text()


@pytest.mark.parametrize("kind", ["plain"])
def test_file_keeps_its_mode_and_owner(tree):
    (tree / CORE).chmod(0o440)
    os.chown(tree / CORE, os.geteuid() or 1234, -1)
    before = (tree / CORE).stat()
    succeeds(apply(tree, "PART=sizes"))
    after = (tree / CORE).stat()
    assert (after.st_mode, after.st_uid) == (before.st_mode, before.st_uid)
    assert after.st_size != before.st_size


@KINDS
def test_crlf_tree_gets_a_hint(tree, kind):
    for name, text in contents(tree).items():
        (tree / name).write_bytes(text.replace(b"\n", b"\r\n"))
    if kind == "git":
        project.commit(tree)
    assert "has CRLF line ends" in refused_untouched(tree)


@pytest.mark.parametrize("kind", ["git"])
def test_linked_sparse_worktree_that_converts_line_ends(tree, tmp_path):
    other = tmp_path / "other"
    git(tree, "config", "core.autocrlf", "true")
    git(tree, "worktree", "add", other)
    git(other, "sparse-checkout", "set", "kernel")
    succeeds(apply(other))
    assert b"PERF_SAMPLE_SET_REGS_USER ?\r\n" in (other / CORE).read_bytes()
    assert not (other / "arch").exists() and not git(other, "status", "--porcelain")
    assert int(git(tree, "rev-list", "--count", "HEAD")) == 1


@KINDS
def test_late_conflict_changes_nothing(tree, kind):
    (tree / DS).write_text((tree / DS).read_text().replace("dummy_iregs", "renamed"))
    if kind == "git":
        project.commit(tree)
    assert re.search(f"Use-the-PMI-s-registers.* does not fit .*{DS}", refused_untouched(tree))
    assert kind != "git" or int(git(tree, "rev-list", "--count", "HEAD")) == 2


@pytest.mark.parametrize("kind", ["git"])
def test_git_tree_must_be_ready_for_commits(tree, git_config):
    git_config.write_text("[user]\nuseConfigOnly = true\n")
    assert "no identity" in refused_untouched(tree)
    append(tree / "Makefile", "# mine\n")
    assert "uncommitted changes" in refused_untouched(tree)


@pytest.mark.parametrize("kind", ["git"])
def test_failing_commit_hook_changes_nothing(tree):
    hook(tree, "applypatch-msg", '! grep -q FRED "$1" || { echo not that one; exit 1; }')
    assert "not that one" in refused_untouched(tree)
    assert int(git(tree, "rev-list", "--count", "HEAD")) == 1


@KINDS
@pytest.mark.parametrize("major, minor, remark", [(6, 1, False), (6, 9, True)])
def test_version_number_does_not_choose_the_patches(tree, major, minor, remark):
    set_version(tree, major, minor)
    assert (f"Linux {major}.{minor} is untested" in succeeds(apply(tree))) == remark
    assert "x86_pmu_pick_regs_source" in (tree / "arch/x86/events/core.c").read_text()


@pytest.mark.parametrize("kind", ["plain"])
@pytest.mark.parametrize("name, old, new, expected", [
    (DS, "static void adaptive_pebs_save_regs(", "x86_pmu_update_perf_regs();\nstatic void f(",
     "Take-the-user-registers.* a tree that has commit b84c96283684 .* needs the port"),
    ("include/linux/perf_event.h", "sample_flags;", "other_flags;",
     "Let-a-driver-set.* a tree that lacks commit 3aac580d5cc3"),
    (CORE, "is_user_task(current)", "vendor_test(current)",
     "Let-a-driver-set.* does not fit .*core.c.* the tree lacks commit 76ed27608f7d")])
def test_misfit_names_the_patch_and_the_upstream_commit(tree, name, old, new, expected):
    (tree / name).write_text((tree / name).read_text().replace(old, new))
    line = refused_untouched(tree)
    assert re.search(expected, line) and line.count("commit ") <= 2
    succeeds(apply(tree, "PART=sizes"))


@pytest.mark.parametrize("kind", ["plain"])
def test_hunk_with_two_places_is_not_guessed(tree):
    nmi = tree / "arch/x86/kernel/nmi.c"
    append(nmi, nmi.read_text())
    assert "nmi.c has no single place" in refused_untouched(tree)


def test_edited_patch_is_not_applied_again(tmp_path):
    """Only an empty line precedes the place of this one."""
    tree = project.small_tree("6.12", tmp_path / "linux")
    succeeds(apply(tree))
    ibs = tree / "arch/x86/events/amd/ibs.c"
    ibs.write_text(ibs.read_text().replace("The same goes for an unwinder", "So does one"))
    assert "ibs.c has most of this change already" in refused_untouched(tree)


@KINDS
def test_folder_holds_what_apply_would_add(tree, tmp_path):
    succeeds(apply(tree, "PART=sizes"))
    before, folder = contents(tree), tmp_path / "out" / "patches"
    assert "had the other 2" in succeeds(project.make("patches", f"TREE={tree}", f"OUT={folder}"))
    assert contents(tree) == before
    assert "is not empty" in refused(project.make("patches", f"TREE={tree}", f"OUT={folder}"))
    put_in(tree, [folder / name for name in (folder / "series").read_text().split()])
    assert_has(tree, series.patches("7.3"))


def test_bad_arguments(tmp_path):
    assert "not the top of a Linux source tree" in refused_untouched(tmp_path)
    assert "is not a directory" in refused(apply(tmp_path / "missing"))
    assert "~nosuch/x is not a directory" in refused(apply("~nosuch/x"))
    assert "TREE=dir" in refused(project.make("apply"))
    assert "STABLE must be 0 or 1" in refused(apply(tmp_path, "STABLE=no"))


@pytest.mark.parametrize("kind", ["plain"])
def test_bad_part(tree):
    assert "no part 'all'; choose from sizes, fix" in refused(apply(tree, "PART=all"))
    assert "'entry' is not for stable" in refused(apply(tree, "PART=entry", "STABLE=1"))
