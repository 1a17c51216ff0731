# SPDX-License-Identifier: GPL-2.0
"""From patches/ to a git tree with the series as commits, and back."""
import filecmp
import hashlib
import re
import shutil
import tempfile
from pathlib import Path

from ..host import sources
from ..host.sources import git
from ..host.system import ROOT, Error, need, say, step
from . import folders, series

# Files that these series add are also kept as source, at their upstream paths.
MIRRORED = ("7.3", "perf")
# What patches/ held, and the tree's commit, when the two last agreed.
SYNCED = ("series.patches", "series.commit")


def location(name: str) -> Path:
    series.directory(name)
    return ROOT / "trees" / name


def exported(name: str) -> list[Path]:
    """List the patches even if `parts` already names a commit that is not among them yet."""
    return series.in_folder(series.directory(name))


def author(patch: Path) -> dict[str, str]:
    """Commit as a patch's author, so that the user needs no git identity."""
    match = re.search(r"^From: (.*)\s+<(.*)>$", patch.read_text(), re.MULTILINE)
    if not match:
        raise Error(f"{patch} has no From: line")
    return {"GIT_COMMITTER_NAME": match[1], "GIT_COMMITTER_EMAIL": match[2]}


def added_files(name: str) -> list[str]:
    diffs = "".join(map(series.diff, exported(name))) if name in MIRRORED else ""
    gone = re.findall(r"^(?:--- a/|rename from )(.*)\n(?:\+\+\+ /dev/null|rename to .*)$", diffs,
                      re.MULTILINE)
    new = re.findall(r"^(?:--- /dev/null\n\+\+\+ b/|rename to )(.*)$", diffs, re.MULTILINE)
    return [file for file in new if file not in gone]


def digest(name: str) -> str:
    return hashlib.sha256(b"".join(map(Path.read_bytes, exported(name)))).hexdigest()


def head(tree: Path) -> str:
    return git(tree, "rev-parse", "HEAD").strip()


def mark_synced(tree: Path, name: str) -> None:
    for option, value in zip(SYNCED, (digest(name), head(tree))):
        git(tree, "config", option, value)


def synced(tree: Path) -> list[str]:
    return [git(tree, "config", "--default", "", option).strip() for option in SYNCED]


def require_committed(tree: Path) -> None:
    if any((tree / ".git" / state).exists() for state in ("rebase-merge", "rebase-apply")):
        raise Error(f"{tree} is in the middle of a rebase or 'git am'; finish or abort it")
    if git(tree, "status", "--porcelain"):
        raise Error(f"{tree} has uncommitted changes; commit or remove them first")


def apply_series(tree: Path, name: str) -> None:
    patches = exported(name)
    if patches:
        try:
            git(tree, "am", "--whitespace=nowarn", *patches, **author(patches[0]))
        except BaseException:
            if (tree / ".git/rebase-apply").exists():
                git(tree, "am", "--abort", **author(patches[0]))
            raise
    mark_synced(tree, name)


def checkout(name: str) -> None:
    tree = location(name)
    if tree.exists():
        require_committed(tree)
        if synced(tree)[1] != head(tree):
            raise Error(f"{tree} has commits that are not exported; "
                        f"run 'make export BASE={name}' first")
        before = head(tree)
        try:
            git(tree, "reset", "--hard", "base")
            apply_series(tree, name)
        except BaseException:
            git(tree, "reset", "--hard", before)
            raise
    else:
        origin = sources.source(series.BASES[name])
        partial = tree.with_name(f".{name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        step(f"Checking out {origin.name}", tree.with_name("checkout.log"),
             "git", "clone", origin.repository, partial, env=sources.PLAIN_GIT)
        apply_series(partial, name)
        partial.rename(tree)
    say(f"{tree}: {len(exported(name))} commits on top of the tag 'base'")
    for file in added_files(name):
        if (ROOT / file).exists() and not filecmp.cmp(ROOT / file, tree / file, shallow=False):
            shutil.copy(ROOT / file, tree / file)
            say(f"Your edit to {file} is in that tree, uncommitted")


def fold(name: str) -> None:
    """Put each edit to a file of our own into the patch that last changed those lines."""
    need("git", "git-absorb")
    patches = exported(name)
    committer = author(patches[0])
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch)
        sources.sparse_clone(sources.source(series.BASES[name]), tree, series.files(patches))
        git(tree, "config", "user.name", committer["GIT_COMMITTER_NAME"])
        git(tree, "config", "user.email", committer["GIT_COMMITTER_EMAIL"])
        git(tree, "am", "--whitespace=nowarn", *patches)
        for file in added_files(name):
            if not (ROOT / file).exists():
                raise Error(f"{file} is missing; remove a file in the tree of 'make checkout'")
            shutil.copyfile(ROOT / file, tree / file)
        git(tree, "add", "--update")
        edited = git(tree, "diff", "--cached", "--name-only").split()
        if edited:
            git(tree, "absorb", "--force", "--base", "base")
            require_committed(tree)
            git(tree, "rebase", "--interactive", "--autosquash", "base", GIT_SEQUENCE_EDITOR="true")
            folders.save(tree, name)
    say(f"Folded the edits to {len(edited)} files into {series.directory(name)}")


def export(name: str) -> None:
    tree, folder = location(name), series.directory(name)
    if not tree.exists():
        raise Error(f"there is no {tree}; run 'make checkout BASE={name}' first")
    require_committed(tree)
    patches_then, commit_then = synced(tree)
    if patches_then != digest(name):
        raise Error(f"{folder} changed after {tree} was checked out, and exporting would undo "
                    f"that; move the tree aside, check out again and cherry-pick your commits")
    mirrored = added_files(name)
    for file in mirrored:
        kept = ROOT / file
        if kept.exists() and kept.read_text() not in (
                git(tree, "show", f"{commit_then}:{file}"),
                (tree / file).read_text() if (tree / file).exists() else None):
            raise Error(f"{kept} was edited here, and exporting would undo that; "
                        f"commit the change in {tree}")

    folders.save(tree, name)
    for file in mirrored:
        (ROOT / file).unlink(missing_ok=True)
    for file in added_files(name):
        (ROOT / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(tree / file, ROOT / file)
    mark_synced(tree, name)
    say(f"{folder}: {len(exported(name))} patches")
    if name in series.BACKPORTS:
        say(f"'make apply' does not read that folder, and 'make backports' rewrites it: put your "
            f"change into patches/{series.MAINLINE} or patches/variants too.")
