# SPDX-License-Identifier: GPL-2.0
"""The cache of sources and builds. An entry exists only once it is complete."""
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .system import say


def directory() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(home).resolve() / "precise-stacks"


def key(*inputs: str | Path) -> str:
    """Digest some strings and the contents of some files."""
    digest = hashlib.sha256()
    for item in inputs:
        content = item.read_bytes() if isinstance(item, Path) else item.encode()
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()[:12]


def log(name: str) -> Path:
    return directory() / "logs" / f"{name}.log"


@contextmanager
def lock(name: str) -> Iterator[None]:
    path = directory() / "locks" / name.replace("/", "-")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Waiting for another process that is making {name}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def entry(name: str, make: Callable[[Path], object]) -> Path:
    """Return the named directory. If it is missing, make() first fills an empty one."""
    path = directory() / name
    if not path.exists():
        with lock(name):
            if not path.exists():
                partial = path.with_name(f".{path.name}.partial")
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir(parents=True)
                make(partial)
                partial.rename(path)
    return path
