# SPDX-License-Identifier: GPL-2.0
"""Work out which patches of the kernel series a tree lacks, and add them or write them down."""
import email.policy
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..host import sources
from ..host.sources import git
from ..host.system import ROOT, Error, need, say
from . import folders, hunks, series, usertree, variants
from .hunks import Files, Misfit
from .variants import Patch


def version(tree: Path) -> str:
    """Return a name such as 6.12. It only labels the patches."""
    makefile = tree / "Makefile"
    match = re.search(r"^VERSION = (\d+)\nPATCHLEVEL = (\d+)$",
                      makefile.read_text(errors="replace") if makefile.is_file() else "",
                      re.MULTILINE)
    if not match or not (tree / "kernel/events/core.c").is_file():
        raise Error(f"{tree} is not the top of a Linux source tree")
    return f"{match[1]}.{match[2]}"


def take_off(whole: Sequence[Patch], files: Files) -> tuple[list[Patch], Files]:
    """Find the patches that are there by reversing them. Return those, and the files without."""
    present = []
    for patch in reversed(whole):
        with suppress(Misfit):
            files = hunks.apply(patch.hunks, files, reverse=True)
            present.append(patch)
    return present, files


def put_on(patches: Sequence[Patch], files: Files, others: int) -> Files:
    for patch in patches:
        if patch.obstacle:
            raise Error(f"{patch.source.relative_to(ROOT)} does not fit {patch.obstacle}")
        try:
            files = hunks.apply(patch.hunks, files)
        except Misfit as misfit:
            hunk, reason = misfit.args
            causes = [f"the tree {variant.describe(files)}" for variant in variants.known()
                      if variant.decides(patch, hunk)]
            if "\r\n" in files.get(hunk.file, ""):
                causes = ["it has CRLF line ends, so convert the tree to LF or unpack it again"]
            elif others:
                causes.append(f"the tree has {others} of the other patches, so it may have this "
                              "one with changes")
            raise Error("; ".join([f"{patch.source.relative_to(ROOT)} does not fit ({hunk.file} "
                                   f"{reason})", *causes])) from None
    return files


def commit(repository: Path, patch: Patch, release: str, before: Files, after: Files) -> None:
    changed = [name for name in after if after[name] != before.get(name, "")]
    for name in changed:
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        (repository / name).write_bytes(after[name].encode(errors="surrogateescape"))
    mail = email.message_from_bytes(patch.source.read_bytes(), policy=email.policy.default)
    git(repository, "add", "--force", *changed)
    git(repository, "commit", "--file=-", f"--author={mail['From']}", f"--date={mail['Date']}",
        stdin=f"{patch.subject}\n\n{patch.changelog(release)}", **sources.IMPORTER)


@dataclass(frozen=True)
class Stage:
    """A scratch repository of the files that the series touches, with the missing patches."""
    repository: Path
    release: str
    is_backport: bool
    added: list[Patch]
    had: int

    def write(self, into: Path, letter: str = "") -> list[Path]:
        """Write the patches, their quilt series and their parts."""
        folders.write_folder(self.repository, self.release * self.is_backport, letter, into)
        first = {patch.part: patch.subject for patch in reversed(self.added)}
        series.write_parts(into, first)
        return series.in_folder(into)

    def remarks(self) -> str:
        return (f"; it had the other {self.had} already" * bool(self.had)
                + f"; Linux {self.release} is untested" * (self.release not in sources.VERSIONS))


@contextmanager
def staged(tree: usertree.PlainTree | usertree.GitTree, stable: bool, part: str) -> Iterator[Stage]:
    release, names = version(tree.path), variants.needed_files()
    asked = [each.name for each in series.parts(series.MAINLINE, stable, part)]
    with tempfile.TemporaryDirectory() as scratch:
        repository = Path(scratch)
        tree.copy_out(names, repository)
        files: Files = {name: (repository / name).read_bytes().decode(errors="surrogateescape")
                        for name in names if (repository / name).exists()}
        git(repository, "init")
        (repository / ".git/info").mkdir(exist_ok=True)
        (repository / ".git/info/attributes").write_text("* -text\n*.[ch] diff=cpp\n")
        git(repository, "add", "--force", ".")
        git(repository, "commit", "-m", "base", **sources.IMPORTER)
        git(repository, "tag", "base")
        try:
            holding = variants.that_hold(files)
            whole = variants.resolve(holding, files)
            if part and all(patch.part != part for patch in whole):
                raise Error(f"the part '{part}' is only for Linux {series.MAINLINE}")
            present, bare = take_off(whole, files)
            wanted = [patch for patch in whole if patch.part in asked and patch not in present]
            for count, patch in enumerate(wanted, 1):
                # A patch that belongs before a present one is put in under it: they may overlap.
                order = [each for each in whole if each in present or each in wanted[:count]]
                after = (put_on([patch], files, len(present)) if order[-1] == patch
                         else put_on(order, bare, len(present)))
                commit(repository, patch, release * bool(holding), files, after)
                files = after
        except Error as error:
            raise Error(f"{error}; {tree.path} was not changed") from None
        yield Stage(repository, release, bool(holding), wanted,
                    sum(patch.part in asked for patch in present))


def apply(path: Path, stable: bool, part: str) -> None:
    need("git")
    with usertree.opened(path) as tree, staged(tree, stable, part) as stage:
        if not stage.added:
            say(f"{path} already has these {stage.had} patches; nothing was changed")
            return
        tree.land(stage.write(stage.repository / ".git/patches"), stage.repository)
    say(f"Applied {len(stage.added)} patches to {path}"
        + " as commits" * isinstance(tree, usertree.GitTree) + stage.remarks())


def write_folder(path: Path, stable: bool, part: str, into: Path) -> None:
    """Write the patches that apply() would add, and leave the tree alone."""
    need("git")
    if into.exists() and any(into.iterdir()):
        raise Error(f"{into} is not empty; remove it, or name another directory with OUT=")
    with usertree.opened(path) as tree, staged(tree, stable, part) as stage:
        if not stage.added:
            raise Error(f"{path} already has these {stage.had} patches")
        stage.write(into)
    say(f"Wrote {len(stage.added)} patches for {path} to {into}{stage.remarks()}")


def write_backport(name: str, into: Path) -> None:
    """Write what patches/NAME has to hold. The text of its cover letter comes from there."""
    origin = sources.source(name)
    names = git(origin.repository, "ls-tree", "--name-only", "base", "Makefile",
                *variants.needed_files()).split()
    with staged(usertree.PlainTree(sources.excerpt(name, *names)), False, "") as stage:
        stage.write(into, "\n\n".join(series.cover_text(series.directory(name) / series.COVER)))


def refresh_backports() -> None:
    for name in series.BACKPORTS:
        with tempfile.TemporaryDirectory() as scratch:
            write_backport(name, Path(scratch))
            folders.replace_folder(series.directory(name), Path(scratch))
            shutil.copy(Path(scratch, "parts"), series.directory(name))
        say(f"{series.directory(name)}: {len(series.patches(name))} patches")
