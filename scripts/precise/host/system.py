# SPDX-License-Identifier: GPL-2.0
"""The machine we run on: its commands, its packages, and how we talk to its user."""
import fcntl
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

from . import distros

ROOT = Path(__file__).resolve().parents[3]
JOBS = len(os.sched_getaffinity(0))
PROGRESS_SECONDS = 30
# These would change a build behind its cache key's back. Some come from the make that called us.
BUILD_VARIABLE = re.compile(r"MAKE.*|.*FLAGS|K(BUILD|CONFIG)_.*|ARCH|CROSS_COMPILE|LLVM|CC|CXX|LD|"
                            r"LOCALVERSION|DEBUG")
# git sets these for its hooks. They would turn every git command of ours on that repository.
GIT_LOCATION = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX",
                "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES")

Arg = str | Path


class Error(Exception):
    """A failure that the user can act on. It is printed without a traceback."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def main(function: Callable[[], int | None], failure: int = 1) -> NoReturn:
    """Run a command's entry point and exit with its status."""
    for name in GIT_LOCATION:
        os.environ.pop(name, None)
    try:
        sys.exit(function())
    except (Error, OSError) as error:
        say(f"error: {error}")
        sys.exit(failure)
    except KeyboardInterrupt:
        sys.exit(130)


def user_path(variable: str) -> Path:
    """Read a path from the environment. As in a shell, ~name stays if there is no such user."""
    return Path(os.path.realpath(os.path.expanduser(os.environ[variable])))


def output(*command: Arg, cwd: Path | None = None, stdin: str = "",
           env: Mapping[str, str] | None = None) -> str:
    """Run a short command and return what it printed."""
    done = subprocess.run(command, cwd=cwd, input=stdin, env={**os.environ, **(env or {})},
                          capture_output=True, text=True, errors="surrogateescape")
    if done.returncode:
        raise Error(f"{shlex.join(map(str, command))} failed:\n"
                    f"{(done.stderr or done.stdout).strip()}")
    return done.stdout


def step(title: str, log: Path, *command: Arg, cwd: Path | None = None,
         env: Mapping[str, str] | None = None) -> None:
    """Run a long command, append its output to the log, and show that it is alive."""
    log.parent.mkdir(parents=True, exist_ok=True)
    say(f"{title} (log: {log})")
    inherited = {name: value for name, value in os.environ.items()
                 if not BUILD_VARIABLE.fullmatch(name)}
    start = time.monotonic()
    with log.open("a") as sink:
        print("$", shlex.join(map(str, command)), file=sink, flush=True)
        with subprocess.Popen(command, cwd=cwd, env={**inherited, **(env or {})},
                              stdin=subprocess.DEVNULL, stdout=sink, stderr=sink) as child:
            while child.returncode is None:
                try:
                    child.wait(PROGRESS_SECONDS)
                except subprocess.TimeoutExpired:
                    say(f"  {time.monotonic() - start:4.0f} s  {tail(log, 1).strip()[:90]}")
    if child.returncode:
        raise Error(f"{title} failed. The end of {log}:\n{tail(log, 30)}")


def tail(path: Path, lines: int) -> str:
    return "\n".join(path.read_text(errors="replace").splitlines()[-lines:])


def is_debian() -> bool:
    return Path("/etc/debian_version").exists() and shutil.which("apt-get") is not None


def missing_packages(packages: tuple[str, ...]) -> list[str]:
    if not shutil.which("dpkg-query"):
        return list(packages)
    listing = subprocess.run(["dpkg-query", "-W", "-f", "${db:Status-Status} ${Package}\n",
                              *packages], capture_output=True, text=True).stdout.splitlines()
    return [name for name in packages if f"installed {name}" not in listing]


def need(*packages: str) -> None:
    """Install those of these Debian packages that are missing."""
    if os.environ.get("SKIP_PACKAGES"):
        return
    if distro := distros.current():
        if names := distro.missing(packages):
            raise Error(f"some packages are missing. Their names on {distro.title} are untested; "
                        f"SKIP_PACKAGES=1 skips this check. As root, run: {distro.install} "
                        + " ".join(names))
        return
    if not missing_packages(packages):
        return
    # Parallel jobs often lack the same package.
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if missing := missing_packages(packages):
            install(missing)


def need_32_bit() -> None:
    """Make gcc -m32 work, without the package gcc-multilib: it conflicts with cross compilers."""
    need("gcc")
    need(f"gcc-{output('gcc', '-dumpversion').strip()}-multilib")


def install(missing: list[str]) -> None:
    names = " ".join(missing)
    if not is_debian():
        raise Error(f"this is not Debian. Install your equivalents of these packages, "
                    f"then set SKIP_PACKAGES=1: {names}")
    if "ubuntu" in distros.families():
        say(f"These packages are missing. Their names on Ubuntu are untested: {names}")
    if os.geteuid() and not shutil.which("sudo"):
        raise Error(f"there is no sudo. As root, run: apt-get install {names}")
    say(f"Installing Debian packages: {names}")
    apt = ["sudo"] * bool(os.geteuid()) + ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get",
                                           "-q", "-o", "DPkg::Lock::Timeout=600"]
    # A third party's source may be down; what counts is whether the install works.
    subprocess.run([*apt, "update"], stdout=subprocess.DEVNULL)
    output(*apt, "install", "-y", "--no-install-recommends", "--no-remove", *missing)
