# SPDX-License-Identifier: GPL-2.0
"""A user's kernel tree. A change is built aside and then lands whole; nothing is ever undone."""
import fcntl
import filecmp
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..host.system import Arg, Error, output, say
from . import series

# Directories of ours, in a plain tree or in .git: a change being built, and one that is complete.
ASIDE, READY = ".precise-stacks-aside", ".precise-stacks-ready"
AM_HOOKS = ("applypatch-msg", "pre-applypatch", "post-applypatch")
UNFINISHED_GIT = ("rebase-apply", "rebase-merge", "MERGE_HEAD")


@contextmanager
def uninterrupted() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def aside(parent: Path) -> Iterator[Path]:
    """Yield an empty directory, in place of any that a killed run has left."""
    path = parent / ASIDE
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir()
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def copy_files(names: Sequence[str], source: Path, into: Path) -> None:
    for name in names:
        if (source / name).is_file():
            (into / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, into / name)


def one_line(text: str) -> str:
    return " ".join(text.split())


def reason(error: Error) -> str:
    """Return what a failed command printed, without the command."""
    return one_line(str(error).partition(" failed:\n")[2])


@dataclass(frozen=True)
class PlainTree:
    path: Path

    def copy_out(self, names: Sequence[str], into: Path) -> None:
        copy_files(names, self.path, into)

    def land(self, patches: Sequence[Path], result: Path) -> None:
        """Renaming the complete change to READY commits it, even if we are killed afterwards."""
        names = series.files(patches)
        for name in names:
            folder = next(filter(Path.exists, (self.path / name).parents))
            if not folder.is_dir() or not os.access(folder, os.W_OK):
                raise Error(f"cannot write to {folder}; {self.path} was not changed")
        with aside(self.path) as change:
            copy_files(names, self.path, change / "old")
            copy_files(names, result, change / "new")
            for name in names:
                old, new = self.path / name, change / "new" / name
                if not os.geteuid():
                    owner = next(filter(Path.exists, (old, *old.parents))).stat()
                    os.chown(new, owner.st_uid, owner.st_gid)
                if old.exists():
                    shutil.copymode(old, new)
            with uninterrupted():
                change.rename(self.path / READY)
                self.finish()

    def finish(self) -> None:
        """Move the files in READY into place, unless a target has been edited since."""
        ready = self.path / READY
        names = [file.relative_to(ready / "new") for file in ready.glob("new/**/*")
                 if file.is_file()]
        for name in names:
            target, old = self.path / name, ready / "old" / name
            if target.exists() and not (old.exists() and filecmp.cmp(target, old, shallow=False)):
                raise Error(f"an earlier run was killed, and {target} has changed since; the "
                            f"files that it had yet to replace are in {ready / 'new'}")
        for name in names:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(ready / "new" / name, self.path / name)
        shutil.rmtree(ready)


@dataclass(frozen=True)
class GitTree:
    """Commands use the user's own git settings and hooks: these are their commits."""
    path: Path
    lock: int

    def git(self, *arguments: Arg, **env: str) -> str:
        return output("git", "--no-optional-locks", "-C", self.path, *arguments, env=env)

    def location(self, *option: str) -> Path:
        return Path(self.git("rev-parse", "--path-format=absolute", *option).rstrip("\n"))

    def copy_out(self, names: Sequence[str], into: Path) -> None:
        """Read HEAD, since a sparse checkout lacks files and another may convert line ends."""
        if any(self.location("--git-path", name).exists() for name in UNFINISHED_GIT):
            raise Error(f"{self.path} is in the middle of a merge, a rebase or 'git am'")
        if self.git("status", "--porcelain", "--untracked-files=no"):
            raise Error(f"{self.path} has uncommitted changes; commit or stash them first")
        for name in self.git("ls-tree", "--name-only", "HEAD", *names).splitlines():
            (into / name).parent.mkdir(parents=True, exist_ok=True)
            with (into / name).open("wb") as copy:
                subprocess.run(["git", "-C", self.path, "cat-file", "blob", f"HEAD:{name}"],
                               stdout=copy, check=True)

    def commit_aside(self, patches: Sequence[Path]) -> str:
        """Run 'git am' with a HEAD, an index and a working tree that git does not know of."""
        with aside(self.location("--git-dir")) as state:
            (state / "tree").mkdir()
            (state / "HEAD").write_text(self.git("rev-parse", "HEAD"))
            (state / "commondir").write_text(f"{self.location('--git-common-dir')}\n")
            copy_files(["config.worktree"], state.parent, state)
            hooks = self.location("--git-path", "hooks")
            # A conditional include may hold for the real branch and directory only.
            settings = [word for entry in self.git("config", "--list", "--null").split("\0")
                        if entry.startswith(("user.", "committer.", "commit.", "gpg."))
                        for word in ("-c", entry.replace("\n", "=", 1))]
            git: list[Arg] = [
                "git", "-C", state / "tree", "--git-dir", state, "--work-tree", ".", *settings,
                "-c", f"core.hooksPath={hooks}", "-c", "core.sparseCheckout=false",
                "-c", "core.fsmonitor=false", "-c", "core.splitIndex=false",
                "-c", "maintenance.auto=false"]
            # Only a hook needs the files that no patch touches.
            hooked = any(os.access(hooks / name, os.X_OK) for name in AM_HOOKS)
            output(*git, "read-tree", "--reset", *["-u"] * hooked, "HEAD")
            try:
                output(*git, "am", "--quiet", "--whitespace=nowarn", *patches)
            except Error as error:
                raise Error(f"git am failed ({reason(error) or 'a hook refused'}); "
                            f"{self.path} was not changed") from None
            return output(*git, "rev-parse", "HEAD").strip()

    def land(self, patches: Sequence[Path], result: Path) -> None:
        try:
            self.git("var", "GIT_COMMITTER_IDENT")
        except Error:
            raise Error(f"git has no identity to commit as in {self.path}; "
                        "set user.name and user.email") from None
        self.fast_forward(self.commit_aside(patches))

    def fast_forward(self, tip: str) -> None:
        """git checks every file before it writes one, but moves the branch only afterwards."""
        branch, head = self.git("branch", "--show-current").strip(), self.git("rev-parse", "HEAD")
        try:
            self.git("update-ref", "HEAD", head.strip(), head.strip())
        except Error as error:
            raise Error(f"git cannot move HEAD ({reason(error)}); "
                        f"{self.path} was not changed") from None
        command = ["git", "-C", str(self.path), "-c", "pull.twohead=ort",
                   "-c", f"branch.{branch or 'HEAD'}.mergeOptions=", "merge", "--quiet",
                   "--ff-only", "--no-autostash", "--no-overwrite-ignore",
                   "--no-verify-signatures", tip]
        # In a session of its own and with no pipe to us, it ends even if our whole process group
        # is killed. It keeps the lock until then.
        with uninterrupted(), tempfile.TemporaryFile("w+", errors="replace") as log:
            subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                           start_new_session=True, pass_fds=[self.lock])
            if self.git("rev-parse", "HEAD").strip() != tip:
                log.seek(0)
                raise Error(f"git did not move {self.path} to the patched commit {tip[:12]}: "
                            f"{one_line(log.read())}")


def is_under_git(path: Path) -> bool:
    """A repository around the tree, or one that holds only its packaging, does not count."""
    if not (path / ".git").exists():
        return False
    output("git", "-C", path, "rev-parse", "--git-dir")
    return not subprocess.run(["git", "-C", path, "cat-file", "-e", "HEAD:Makefile"],
                              capture_output=True).returncode


@contextmanager
def opened(path: Path) -> Iterator[PlainTree | GitTree]:
    """Lock a tree, and finish any change to it that was cut short."""
    if not path.is_dir():
        raise Error(f"{path} is not a directory")
    lock = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (path / READY).exists():
            with uninterrupted():
                PlainTree(path).finish()
            say("Finished what an earlier run had begun")
        yield GitTree(path, lock) if is_under_git(path) else PlainTree(path)
    finally:
        # Whatever git has left running in the background has the same lock.
        fcntl.flock(lock, fcntl.LOCK_UN)
        os.close(lock)
