# SPDX-License-Identifier: GPL-2.0
"""The Debian package and the tarball. Both hold what packaging/install installs."""
import email.utils
import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ..host import cache, sources
from ..host.system import ROOT, Error, is_debian, need, output, step
from . import programs, selftest, shipped

PACKAGING = ROOT / "packaging"
NAME = "precise-stacks"
SOURCE_FILES = ("CHANGELOG.md", "COPYING", "Documentation", "Makefile", "README.md", "docs", "lab",
                "packaging", "patches", "pytest.ini", "scripts", "setup.cfg", "tests", "tools")
# The parts of Python's library that no perf script can want.
UNUSED_PYTHON = ("__pycache__", "test", "idlelib", "lib2to3", "ensurepip", "venv", "config-*",
                 "distutils", "pydoc_data", "tkinter", "_tkinter*", "_test*", "sitecustomize.py")


def check_workload() -> Path:
    return programs.build(PACKAGING / "check-workload.c", "-static", "-fomit-frame-pointer",
                          "-fno-optimize-sibling-calls", "-Wl,--build-id")


def version() -> str:
    """That of perf, which is that of the kernel's source."""
    return str(re.findall(r"\d+\.\d+(?:\.\d+)?", output(shipped.build(), "version"))[0])


def copy(source: Path, into: Path) -> None:
    """Replace a file or directory, even if it is running."""
    into.mkdir(parents=True, exist_ok=True)
    target = into / source.name
    if source.is_dir():
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(source, target)
    else:
        target.unlink(missing_ok=True)
        shutil.copy(source, target)


def copy_perf(into: Path) -> None:
    # The program comes last: make takes it as the sign that all is there.
    for name in reversed(shipped.CONTENTS):
        copy(shipped.build().with_name(name), into)


def gather(into: Path) -> None:
    """Make a directory from which packaging/install can work, as from the checkout."""
    if not is_debian():
        raise Error("packages are made on Debian; elsewhere, use 'make install'")
    copy_perf(into / "build")
    for program in (selftest.build(), check_workload()):
        copy(program, into / "build")
    for name in ("packaging", "README.md", "CHANGELOG.md", "COPYING", "docs"):
        copy(ROOT / name, into)


def deb(into: Path) -> Path:
    need("debhelper", "dpkg-dev", "build-essential")
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch, NAME)
        gather(top)
        copy(PACKAGING / "debian", top)
        maintainer = re.findall(r"^Maintainer: (.*)", (top / "debian/control").read_text(), re.M)
        (top / "debian/changelog").write_text(
            f"{NAME} ({version()}) unstable; urgency=medium\n\n"
            f"  * Built from {sources.source('7.3').name}.\n\n"
            f" -- {maintainer[0]}  {email.utils.formatdate()}\n")
        step("Making the Debian package", cache.log("deb"),
             "dpkg-buildpackage", "--build=binary", "--no-sign", cwd=top)
        package = next(Path(scratch).glob(f"{NAME}_*.deb"))
        copy(package, into)
    return into / package.name


def libraries(files: Iterable[Path]) -> set[Path]:
    return {Path(name) for name in re.findall(r"(/\S+) \(0x", output("ldd", *files))}


def owner(file: Path) -> str:
    """dpkg knows a file by the name that its package gave, which may lack /usr."""
    real = file.resolve()
    pattern = "*/" + "/".join(real.parts[-2:])
    return output("dpkg-query", "--search", pattern).partition(": ")[0].partition(":")[0]


def bundle_runtime(home: Path) -> set[str]:
    """Give perf its own loader, libraries and Python. Return the packages that they are from."""
    runtime = home / "runtime"
    python = Path(output("/usr/bin/python3", "-c", "import os; print(os.__file__)").strip()).parent
    shutil.copytree(python, runtime / "lib" / python.name,
                    ignore=shutil.ignore_patterns(*UNUSED_PYTHON))
    needed = libraries([home / "perf", *runtime.glob("lib/*/lib-dynload/*.so")])
    for library in needed:
        shutil.copy(library, runtime)
    (home / "perf").rename(runtime / "perf.bin")
    shutil.copy(PACKAGING / "bundled-perf", home / "perf")
    return {*map(owner, needed), owner(python / "os.py"), owner(python / "json/tool.py")}


def describe_source(top: Path, packages: set[str]) -> None:
    """Ship our own source, and say exactly what the rest was built from."""
    (top / "licences").mkdir()
    for package in packages:
        shutil.copy(f"/usr/share/doc/{package}/copyright", top / "licences" / package)
    built_from = output("dpkg-query", "--show", "--showformat",
                        "  ${source:Package}=${source:Version}\n", *packages)
    (top / "SOURCE").write_text((PACKAGING / "SOURCE.in").read_text().format(
        linux=version(), debian=Path("/etc/debian_version").read_text().strip(),
        packages="".join(sorted({*built_from.splitlines(keepends=True)}))))
    shutil.copytree(ROOT, top / "source", ignore=lambda folder, names: [
        name for name in names if name == "__pycache__"
        or (folder == str(ROOT) and name not in SOURCE_FILES)])


def tarball(into: Path) -> Path:
    need("xz-utils", "binutils")
    with tempfile.TemporaryDirectory() as scratch:
        work, top = Path(scratch, "work"), Path(scratch, f"{NAME}-{version()}")
        gather(work)
        output(work / "packaging/install", top)
        output("strip", top / "lib" / NAME / "perf")
        describe_source(top, bundle_runtime(top / "lib" / NAME))
        archive = Path(scratch, f"{top.name}-x86_64.tar.xz")
        step("Making the tarball", cache.log("dist"), "tar", "--create", "--xz", "--owner=0",
             "--group=0", "--sort=name", "--file", archive, "-C", scratch, top.name,
             env={"XZ_OPT": "-T0 -3"})
        copy(archive, into)
    return into / archive.name
