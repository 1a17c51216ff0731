# SPDX-License-Identifier: GPL-2.0
"""Programs from conda-forge, for those that Debian lacks or has too old."""
import shutil
from pathlib import Path

from . import cache
from .system import Error, step


def program(name: str, *packages: str) -> Path:
    """Install the packages into a prefix in the cache, and return one of their programs."""
    prefix = cache.directory() / "conda" / cache.key(*packages)
    # A prefix holds its own path, so it cannot be made aside and renamed.
    with cache.lock(f"conda-{prefix.name}"):
        if not (prefix / "complete").exists():
            if not shutil.which("micromamba"):
                raise Error(f"installing {', '.join(packages)} from conda-forge needs micromamba")
            shutil.rmtree(prefix, ignore_errors=True)
            step(f"Installing {', '.join(packages)} from conda-forge", cache.log("conda"),
                 "micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
                 "--override-channels", "--channel", "conda-forge", *packages)
            (prefix / "complete").touch()
    return prefix / "bin" / name
