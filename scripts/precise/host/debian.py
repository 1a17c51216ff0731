# SPDX-License-Identifier: GPL-2.0
"""Downloads from any Debian suite, through an apt that leaves the system's own alone."""
import functools
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import cache, distros
from .system import Error, is_debian, need, output, say, step

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"

Version = tuple[int, ...]


@dataclass(frozen=True)
class Package:
    """The releases of a package whose upstream version starts with `series`.

    Where each release has a name of its own, `names` is a regular expression for them. The
    newest release is preferred, unless `oldest` is set.
    """
    name: str
    series: str
    suites: tuple[str, ...]
    source: bool = True
    names: str = ""
    oldest: bool = False

    @property
    def pattern(self) -> str:
        return "*.orig.tar.*z" if self.source else "*.deb"


def mirrors() -> dict[str, str]:
    """Map "Debian" and "Debian-Security" to the mirrors that this machine uses."""
    rows = output("apt-get", "indextargets", "--format", "$(REPO_URI) $(LABEL)").splitlines()
    return {row.partition(" ")[2]: row.partition(" ")[0] for row in rows}


@contextmanager
def private_apt(package: Package) -> Iterator[list[str]]:
    """Yield the options that point apt at the package's suites."""
    if not is_debian() or "ubuntu" in distros.families():
        variable = ("QEMU_SOURCE" if package.name == "qemu"
                    else f"LINUX_{package.series.replace('.', '_')}")
        raise Error(f"fetching {package.name} {package.series} needs Debian's apt"
                    + f"; name a tarball or a tree of your own with {variable}=" * package.source)
    need("debian-archive-keyring")
    known = mirrors()
    if "Debian" not in known:
        raise Error("apt knows no Debian mirror; run 'apt-get update' as root")
    with tempfile.TemporaryDirectory() as name:
        state = Path(name)
        (state / "lists/partial").mkdir(parents=True)
        kind = "deb-src" if package.source else "deb"
        with (state / "sources.list").open("w") as sources:
            for suite in package.suites:
                mirror = known.get("Debian-Security" if suite.endswith("-security") else "Debian")
                if mirror:
                    print(f"{kind} [signed-by={KEYRING}] {mirror} {suite} main", file=sources)
        options = [f"-o{option}" for option in (
            f"Dir::Etc::sourcelist={state}/sources.list", "Dir::Etc::sourceparts=-",
            f"Dir::State::Lists={state}/lists", f"Dir::Cache={state}",
            "APT::Sandbox::User=root")]
        step(f"Reading the index of {', '.join(package.suites)}", cache.log("download"),
             "apt-get", *options, "update")
        yield options


def upstream_version(version: str) -> Version:
    return tuple(map(int, re.split(r"[-+~]", version.split(":")[-1])[0].split(".")))


def download(package: Package, into: Path) -> None:
    with private_apt(package) as options:
        names = [package.name] if not package.names else [
            name for name in output("apt-cache", *options, "pkgnames", package.name).split()
            if re.fullmatch(package.names, name)]
        rows = output("apt-cache", *options, "madison", *names or [package.name])
        releases = {upstream_version(version): f"{name}={version}" for name, version
                    in sorted(re.findall(r"^ *(\S+) \| +(\S+) \|", rows, re.MULTILINE))
                    if version.split(":")[-1].startswith(package.series + ".")}
        verb = ["source", "--download-only", "--only-source"] if package.source else ["download"]
        for release in sorted(releases, reverse=not package.oldest):
            try:
                step(f"Downloading {releases[release]}", cache.log("download"),
                     "apt-get", *options, *verb, releases[release], cwd=into)
                return
            except Error:
                say("  it is listed but does not download")
                shutil.rmtree(into)
                into.mkdir()
    raise Error(f"no release of {package.name} {package.series} downloads from "
                f"{', '.join(package.suites)}; see {cache.log('download')}")


@functools.cache
def fetch(package: Package) -> Path:
    """Return upstream's tarball, or the .deb, of the preferred release among those that download.

    A cached download is kept, however old.
    """
    name = f"downloads/{package.name}-{package.series}" + "-oldest" * package.oldest
    return next(cache.entry(name, lambda into: download(package, into)).glob(package.pattern))


def unpacked(package: Package) -> Path:
    """Return the files of a binary package, without installing it."""
    deb = fetch(package)
    return cache.entry(f"src/{deb.stem}", lambda into: output("dpkg", "-x", deb, into))


def system(suite: str, *names: str) -> Path:
    """Return the files of some packages of a suite and of all that they need, unconfigured."""
    def make(into: Path) -> None:
        with (private_apt(Package(names[0], "", (suite,), source=False)) as options,
              tempfile.TemporaryDirectory() as debs):
            Path(debs, "partial").mkdir()
            step(f"Downloading {', '.join(names)} from {suite}", cache.log("download"), "apt-get",
                 *options, "-oDir::State::status=/dev/null", f"-oDir::Cache::archives={debs}",
                 "install", "--yes", "--download-only", "--no-install-recommends", *names)
            for deb in Path(debs).glob("*.deb"):
                output("dpkg", "-x", deb, into)

    return cache.entry(f"roots/{suite}-{cache.key(*names)}", make)
