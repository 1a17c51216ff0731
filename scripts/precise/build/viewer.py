# SPDX-License-Identifier: GPL-2.0
"""The page for flame graphs: ours around d3-flame-graph, which Debian does not have."""
import hashlib
import os
import re
import shutil
import tarfile
from pathlib import Path

from ..host import cache
from ..host.system import ROOT, Error, need, step, user_path

PAGE = ROOT / "packaging/flamegraph.html"
# Each package's version, and the SHA-256 of its tarball.
PACKAGES = {
    "d3-flame-graph": ("4.1.3", "5b9fd58798daad7515db6e1a2224c1d939c11584f79da108706dbde3942363c4"),
    "d3-selection": ("3.0.0", "a1f872f30dca23b76de89cae9e882f56c325433e7f3aee87b95fa830d12789f3"),
}


def checked(name: str, directory: Path) -> Path:
    version, digest = PACKAGES[name]
    file = directory / f"{name}-{version}.tgz"
    if not file.exists() or hashlib.sha256(file.read_bytes()).hexdigest() != digest:
        raise Error(f"{file} is missing, or is not what 'npm pack {name}@{version}' gives")
    return file


def tarball(name: str) -> Path:
    """Return the package: from the user's directory if they name one, else from npm."""
    version = PACKAGES[name][0]

    def download(into: Path) -> None:
        if not shutil.which("npm"):
            need("npm")
        step(f"Downloading {name} {version}", cache.log("download"),
             "npm", "pack", "--ignore-scripts", f"{name}@{version}", cwd=into)
        checked(name, into)

    return checked(name, user_path("NPM_TARBALLS") if os.environ.get("NPM_TARBALLS")
                   else cache.entry(f"downloads/{name}-{version}", download))


def read(name: str, path: str) -> str:
    with tarfile.open(tarball(name)) as package:
        file = package.extractfile(f"package/{path}")
        assert file
        return file.read().decode()


def template() -> str:
    """Put the file of a package in the place of each '@include PACKAGE PATH'."""
    return re.sub(r"^@include (\S+) (\S+)$", lambda line: read(line[1], line[2]),
                  PAGE.read_text(), flags=re.MULTILINE)
