# SPDX-License-Identifier: GPL-2.0
"""Work out which patches of the kernel series a user's tree lacks, and add them."""
import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..host.sources import git
from ..host.system import Error, need, say
from . import series, usertree

# Enough to order releases by age: no major version had more minor ones.
MINORS_PER_MAJOR = 20
# The point release that each series was written against.
WRITTEN_FOR = {"7.3": 8, "6.18": 15, "6.12": 122, "6.1": 187}
# The point release that brought the upstream commits on which a series builds.
PREREQUISITES = {"7.3": (7, (
    '"perf: Move and enhance has_extended_regs() for arch-specific use"',
    '"perf: Add sampling support for SIMD registers"',
    'b61c12527223 ("perf/amd/ibs: Fix kernel address leak via REGS_USER and REGS_INTR")'))}


def version(tree: Path) -> tuple[str, int]:
    """Return the release, such as 6.12, and its point release."""
    makefile = tree / "Makefile"
    match = re.search(r"^VERSION = (\d+)\nPATCHLEVEL = (\d+)\nSUBLEVEL = (\d+)$",
                      makefile.read_text(errors="replace") if makefile.is_file() else "",
                      re.MULTILINE)
    if not match or not (tree / "kernel/events/core.c").is_file():
        raise Error(f"{tree} is not the top of a Linux source tree")
    return f"{match[1]}.{match[2]}", int(match[3])


def nearest(release: str) -> str:
    def age(name: str) -> int:
        major, minor = map(int, name.split("."))
        return major * MINORS_PER_MAJOR + minor

    return min(series.KERNELS, key=lambda base: abs(age(base) - age(release)))


class Misfit(Exception):
    """Its arguments are a patch and git's reason."""


class Stage:
    """A scratch repository with copies of the files that a series touches."""

    def __init__(self, path: Path, whole: Sequence[Path]) -> None:
        """Find the patches that are there by taking them off, the last one first."""
        self.path, self.whole = path, whole
        git(path, "init")
        git(path, "config", "core.attributesFile", os.devnull)
        git(path, "add", "--force", ".")
        self.original = git(path, "write-tree").strip()
        self.present: set[Path] = set()
        for patch in reversed(whole):
            with suppress(Misfit):
                self.apply(patch, "--reverse")
                self.present.add(patch)
        self.bare = git(path, "write-tree").strip()

    def apply(self, patch: Path, *options: str) -> None:
        try:
            git(self.path, "apply", "--cached", "--whitespace=nowarn", *options, patch, LC_ALL="C")
        except Error as error:
            raise Misfit(patch, str(error).rpartition("error: ")[2]) from None

    def add(self, wanted: Sequence[Path], into: Path) -> list[Path]:
        """Patch the copies. Return the patches again, as they apply after those that are present.

        A patch that belongs before a present one is put in under it, since they may overlap.
        """
        before, rebased = self.original, []
        git(self.path, "read-tree", before)
        for count, patch in enumerate(wanted, 1):
            order = [each for each in self.whole if each in self.present or each in wanted[:count]]
            if order[-1] == patch:
                self.apply(patch)
            else:
                git(self.path, "read-tree", self.bare)
                for each in order:
                    self.apply(each)
            after, file = git(self.path, "write-tree").strip(), into / patch.name
            git(self.path, "diff", "--no-ext-diff", f"--output={file}", before, after)
            changelog = patch.read_bytes().partition(b"\n---\n")[0]
            file.write_bytes(changelog + b"\n---\n" + file.read_bytes())
            before = after
            rebased.append(file)
        git(self.path, "checkout-index", "--all", "--force")
        return rebased


def likely_cause(copies: Path, names: Sequence[str], base: str, point: int | None) -> str:
    """`point` is None if the tree is of another release than the series."""
    for name in names:
        if (copies / name).is_file() and b"\r\n" in (copies / name).read_bytes():
            return f"; {name} has CRLF line ends, so convert the tree to LF or unpack it again"
    if point is None or point >= WRITTEN_FOR[base]:
        return ""
    since, commits = PREREQUISITES.get(base, (0, ()))
    if point < since:
        return f"; a tree older than {base}.{since} needs the upstream commits {', '.join(commits)}"
    return f"; this tree is older than {base}.{WRITTEN_FOR[base]}, which it is for"


def apply(path: Path, stable: bool, part: str) -> None:
    need("git")
    with usertree.opened(path) as tree, tempfile.TemporaryDirectory() as scratch:
        release, point = version(path)
        base = nearest(release)
        untested = f"; there is no series for Linux {release}, so this base is untested" * (
            base != release)
        whole, asked = series.patches(base), series.patches(base, stable, part)
        copies, names = Path(scratch, "copies"), series.files(whole)
        copies.mkdir()
        tree.copy_out(names, copies)

        stage = Stage(copies, whole)
        wanted = [patch for patch in asked if patch not in stage.present]
        if not wanted:
            say(f"{path} already has these {len(asked)} patches of the {base} series; "
                "nothing was changed")
            return
        try:
            rebased = stage.add(wanted, Path(scratch))
        except Misfit as misfit:
            patch, reason = misfit.args
            cause = likely_cause(copies, names, base, point if base == release else None)
            cause += (f"; the tree has {len(stage.present)} of the other patches, so it may have "
                      "this one with changes") * bool(stage.present)
            raise Error(f"patches/{base}/{patch.name} does not fit ({reason})"
                        f"{untested}{cause}; {path} was not changed") from None
        tree.land(rebased, copies)
    had = len(asked) - len(wanted)
    say(f"Applied {len(wanted)} patches of the {base} series to {path}"
        + " as commits" * isinstance(tree, usertree.GitTree)
        + f"; it had the other {had} already" * bool(had) + untested)
