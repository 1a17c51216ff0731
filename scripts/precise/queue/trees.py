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
from ..host.system import ROOT, Error, say, step
from . import series

FORMAT = ("--zero-commit", "--no-signature", "--abbrev=12", "--numbered")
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


def format_patches(tree: Path, backport: str, letter: str, into: Path, *options: str,
                   **identity: str) -> None:
    """Write the commits as patches. Any `letter` is the subject and text of their cover letter.

    `backport` is the stable release that they are for, if any.
    """
    branch = git(tree, "branch", "--show-current").strip()
    if not branch:
        raise Error(f"{tree} is not on a branch")
    git(tree, "-c", f"branch.{branch}.description={letter}", "format-patch", *FORMAT, *options,
        *("--cover-letter", "--cover-from-description=subject") * bool(letter),
        "--subject-prefix=PATCH" + f" {backport}.y" * bool(backport), "-o", into, "base",
        **identity)


def write_folder(tree: Path, backport: str, letter: str, into: Path) -> None:
    """The same, with a quilt series, and alike whoever writes it and whenever."""
    format_patches(tree, backport, letter, into, **sources.IMPORTER)
    patches = series.in_folder(into)
    if not patches:
        raise Error(f"{tree} has no commits on top of 'base'")
    (into / "series").write_text("".join(f"{patch.name}\n" for patch in patches))
    if letter:
        origin = re.compile(r"^From: .*?^Date: .*?$", re.MULTILINE | re.DOTALL)
        (into / series.COVER).write_text(origin.sub(
            lambda _: str(origin.findall(patches[-1].read_text())[0]),
            (into / series.COVER).read_text(), count=1))


def without_positions(folder: Path) -> dict[str, str]:
    """Read a series, less what differs from one point release to the next."""
    return {file.name: re.sub(r"^(index |@@ ).*", "", file.read_text(), flags=re.MULTILINE)
            for file in [*folder.glob("*.patch"), *folder.glob("series")]}


def replace_folder(folder: Path, new: Path) -> None:
    if without_positions(new) != without_positions(folder):
        for old in folder.glob("*.patch"):
            old.unlink()
        shutil.copytree(new, folder, dirs_exist_ok=True)
        folder.chmod(folder.parent.stat().st_mode)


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

    with tempfile.TemporaryDirectory() as scratch:
        cover = folder / series.COVER
        text = series.cover_text(cover) if cover.exists() else ("Subject", "Text")
        write_folder(tree, name * (name in series.BACKPORTS), "\n\n".join(text), Path(scratch))
        # Fail before anything is replaced, if a part has lost its first patch.
        series.divide(name, series.in_folder(Path(scratch)))
        replace_folder(folder, Path(scratch))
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
