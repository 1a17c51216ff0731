# SPDX-License-Identifier: GPL-2.0
"""Upstream's sources as git repositories, and the patched trees that builds run in."""
import functools
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import cache, debian
from .debian import Package
from .system import Arg, Error, need, output, say, step, user_path

# Each version of Linux that Debian has, and its suites.
VERSIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("7.3", "7.2", "7.1", "7.0", "6.19", "6.18", "6.17", "6.16"),
                    ("trixie-backports",)),
    "6.12": ("trixie", "trixie-security"),
    "6.1": ("bookworm", "bookworm-security"),
}
UPSTREAM = {
    **{name + "-oldest" * oldest: Package("linux", name, suites, oldest=oldest)
       for name, suites in VERSIONS.items() for oldest in (False, True)},
    "qemu": Package("qemu", "10.0", ("trixie",)),
}

# The user's git settings must not change what we build or export.
PLAIN_GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
IMPORTER = {f"GIT_{role}_{field}": value for role in ("AUTHOR", "COMMITTER") for field, value in
            (("NAME", "upstream"), ("EMAIL", "upstream@invalid"), ("DATE", "@0 +0000"))}


def git(tree: Path, *arguments: Arg, stdin: str = "", **env: str) -> str:
    return output("git", "-C", tree, *arguments, stdin=stdin, env={**PLAIN_GIT, **env})


@dataclass(frozen=True)
class Source:
    """A bare repository in which the tag `base` is upstream's unpatched tree."""
    name: str
    repository: Path

    @property
    def tree_id(self) -> str:
        return git(self.repository, "rev-parse", "base^{tree}").strip()


def import_source(origin: Path, repository: Path) -> None:
    need("git", "xz-utils")
    log = cache.log("import")
    with tempfile.TemporaryDirectory(dir=repository) as scratch:
        tree = origin
        if origin.is_file():
            tree = Path(scratch)
            step(f"Unpacking {origin.name}", log,
                 "tar", "xf", origin, "--strip-components=1", "--no-same-owner", "-C", tree)
        git(repository, "init", "--bare", "-b", "main")
        git(repository, "config", "gc.auto", "0")
        # The threshold sends the files straight into one pack.
        step(f"Importing {origin.name} into git", log, "git", "-c", "core.compression=1",
             "-c", "core.bigFileThreshold=1", "--git-dir", repository, "--work-tree", tree,
             "add", "--force", ".", cwd=tree, env=PLAIN_GIT)
    commit = git(repository, "commit-tree", "-m", origin.name,
                 git(repository, "write-tree").strip(), **IMPORTER).strip()
    git(repository, "branch", "main", commit)
    git(repository, "tag", "base", commit)


def fingerprint(origin: Path) -> str:
    """Identify a source of the user's: a tarball by content, a tree by its files' times."""
    if origin.is_file():
        return cache.key(origin)
    return cache.key(output("find", origin, "-name", ".git", "-prune", "-o", "!", "-type", "d",
                            "-printf", "%p %s %T@\n"))


@functools.cache
def source(base: str) -> Source:
    """Return a release of Linux, or "qemu": the user's own if they name one, else Debian's."""
    variable = "QEMU_SOURCE" if base == "qemu" else f"LINUX_{base.replace('.', '_')}"
    if os.environ.get(variable):
        origin = user_path(variable)
        if not origin.exists():
            raise Error(f"{variable}: {origin} does not exist")
        name = f"{UPSTREAM[base].name}-{base}-own-{fingerprint(origin)}"
    else:
        origin = debian.fetch(UPSTREAM[base])
        name = origin.name.partition(".orig")[0].replace("_", "-").removesuffix("+ds")
    return Source(name, cache.entry(f"src/{name}.git", lambda into: import_source(origin, into)))


def patched_tree_id(repository: Path, patches: Sequence[Path], files: Mapping[str, Path]) -> str:
    """Store base + patches + files as a git tree, without touching any working tree."""
    with tempfile.TemporaryDirectory() as scratch:
        index = {"GIT_INDEX_FILE": f"{scratch}/index"}
        git(repository, "read-tree", "base", **index)
        if patches:
            git(repository, "apply", "--cached", "--whitespace=nowarn", *patches, **index)
        for name, file in files.items():
            blob = git(repository, "hash-object", "-w", file).strip()
            mode = "100755" if os.access(file, os.X_OK) else "100644"
            git(repository, "update-index", "--add", "--cacheinfo", f"{mode},{blob},{name}",
                **index)
        return git(repository, "write-tree", **index).strip()


@contextmanager
def workshop(origin: Source, purpose: str, patches: Sequence[Path],
             files: Mapping[str, Path] | None = None) -> Iterator[tuple[Path, Path]]:
    """Lock and yield a patched source tree, and the object directory for this purpose.

    Both are reused, and git rewrites only the files that differ, so builds are incremental.
    """
    name = f"work/{origin.name}-{purpose}"
    tree, objects, busy = (cache.directory() / name / part for part in ("src", "obj", "busy"))
    with cache.lock(name):
        tree.mkdir(parents=True, exist_ok=True)
        objects.mkdir(exist_ok=True)
        index = tree.with_name("index")
        if busy.exists():
            say("Discarding the output of an unfinished build")
            index.with_suffix(".lock").unlink(missing_ok=True)
            output("find", objects, "-type", "f", "-newer", busy, "-delete")
        busy.touch()
        git(origin.repository, "--work-tree", tree, "read-tree", "--reset", "-u",
            patched_tree_id(origin.repository, patches, files or {}), GIT_INDEX_FILE=str(index))
        try:
            yield tree, objects
        except Error:
            # The build tool saw its own failure, and has removed what was half written.
            busy.unlink()
            raise
        busy.unlink()


def sparse_clone(origin: Source, into: Path, files: Sequence[str]) -> None:
    """Check out only these files of the base, which takes no time."""
    git(origin.repository, "clone", "--shared", "--no-checkout", ".", into)
    git(into, "sparse-checkout", "set", "--no-cone", *(f"/{name}" for name in files))
    git(into, "checkout", "main")


def excerpt(base: str, *paths: str) -> Path:
    """Return a directory with these files and directories of the base, and no others."""
    origin = source(base)

    def extract(into: Path) -> None:
        with tempfile.NamedTemporaryFile() as archive:
            git(origin.repository, "archive", "-o", archive.name, "base", *paths)
            output("tar", "xf", archive.name, "-C", into)

    return cache.entry(f"src/{origin.name}-{cache.key(*paths)}", extract)


def keep(into: Path, *files: Path) -> None:
    for file in files:
        shutil.copy2(file, into)
