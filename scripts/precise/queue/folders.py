# SPDX-License-Identifier: GPL-2.0
"""Write a tree's commits as a folder of patches."""
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..host import sources
from ..host.sources import git
from ..host.system import Error
from . import series

FORMAT = ("--zero-commit", "--no-signature", "--abbrev=12", "--numbered")
# The files of a long series are numbered with gaps, so that a new one renames no other.
WITH_GAPS = ("perf",)
GAP, LAST_NUMBER = 50, 9999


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


def write_quilt_series(folder: Path) -> None:
    (folder / "series").write_text("".join(f"{each.name}\n" for each in series.in_folder(folder)))


def write_folder(tree: Path, backport: str, letter: str, into: Path, *options: str) -> None:
    """The same, with a quilt series, and alike whoever writes it and whenever."""
    format_patches(tree, backport, letter, into, *options, **sources.IMPORTER)
    patches = series.in_folder(into)
    if not patches:
        raise Error(f"{tree} has no commits on top of 'base'")
    write_quilt_series(into)
    if letter:
        origin = re.compile(r"^From: .*?^Date: .*?$", re.MULTILINE | re.DOTALL)
        (into / series.COVER).write_text(origin.sub(
            lambda _: str(origin.findall(patches[-1].read_text())[0]),
            (into / series.COVER).read_text(), count=1))


def essence(file: Path) -> str:
    """Read a patch, less what differs from one point release to the next."""
    return re.sub(r"^(index |@@ ).*", "", file.read_text(), flags=re.MULTILINE)


def without_positions(folder: Path) -> dict[str, str]:
    return {file.name: essence(file) for file in [*folder.glob("*.patch"), *folder.glob("series")]}


def replace_folder(folder: Path, new: Path) -> None:
    if without_positions(new) != without_positions(folder):
        for old in folder.glob("*.patch"):
            old.unlink()
        shutil.copytree(new, folder, dirs_exist_ok=True)
        folder.chmod(folder.parent.stat().st_mode)


def numbers(earlier: Sequence[int]) -> list[int]:
    """Keep each patch's earlier number where the order allows. A new patch has 0."""
    result = [0]
    for at, number in enumerate(earlier):
        following = next((each for each in earlier[at + 1:] if each > result[-1]), LAST_NUMBER + 1)
        if not result[-1] < number < following:
            number = result[-1] + min(GAP, (following - result[-1]) // 2)
        if number == result[-1]:
            return [*range(GAP, GAP * len(earlier) + 1, GAP)]
        result.append(number)
    return result[1:]


def keep_what_is_unchanged(tree: Path, folder: Path, new: Path) -> None:
    """Give the patches in `new` the names that they have in `folder`, and the same line numbers."""
    earlier = {patch.name[5:]: patch for patch in series.in_folder(folder)}
    patches = series.in_folder(new)
    chosen = numbers([int(earlier[each.name[5:]].name[:4]) if each.name[5:] in earlier else 0
                      for each in patches])
    same = {each: old for each in patches
            if (old := earlier.get(each.name[5:])) and essence(old) == essence(each)}
    # By an old line number, git can take a hunk to the wrong one of two like places.
    result = sources.patched_tree_id(tree, [same.get(each, each) for each in patches], {})
    if result != git(tree, "rev-parse", "HEAD^{tree}").strip():
        same = {}
    texts = {f"{number:04}-{each.name[5:]}": same.get(each, each).read_bytes()
             for number, each in zip(chosen, patches)}
    for each in patches:
        each.unlink()
    for name, text in texts.items():
        (new / name).write_bytes(text)
    write_quilt_series(new)


def save(tree: Path, name: str) -> None:
    """Replace a series' folder by the commits of its tree."""
    folder = series.directory(name)
    cover = folder / series.COVER
    text = series.cover_text(cover) if cover.exists() else ("Subject", "Text")
    with tempfile.TemporaryDirectory() as scratch:
        new = Path(scratch)
        write_folder(tree, name * (name in series.BACKPORTS), "\n\n".join(text), new,
                     *["--no-numbered"] * (name in WITH_GAPS))
        # Fail before anything is replaced, if a part has lost its first patch.
        series.divide(name, series.in_folder(new))
        if name in WITH_GAPS:
            keep_what_is_unchanged(tree, folder, new)
        replace_folder(folder, new)
