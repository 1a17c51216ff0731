# SPDX-License-Identifier: GPL-2.0
"""The perf that users get: all features, with its scripts and manuals, in one directory."""
import functools
import os
import re
import shutil
from pathlib import Path

from ..host import cache, sources
from ..host.system import JOBS, Error, need, need_32_bit, output, step
from ..queue import series
from . import perf, programs, viewer

PACKAGES = (*perf.PACKAGES, "g++", "libslang2-dev", "python3-dev", "python3-setuptools",
            "libperl-dev", "libnuma-dev", "libdebuginfod-dev", "libbabeltrace2-dev",
            "libopencsd-dev", "libssl-dev", "libcap-dev", "systemtap-sdt-dev", "clang", "llvm",
            "default-jdk-headless", "asciidoctor")
# perf runs objdump to disassemble, so it need not carry LLVM or capstone.
OPTIONS = ("WERROR=0", "LIBUNWIND=1", "LIBPERL=1", "NO_LIBLLVM=1", "NO_CAPSTONE=1",
           "NO_LIBPFM4=1", "NO_RUST=1", "NO_SHELLCHECK=1", "PYTHON=/usr/bin/python3",
           "USE_ASCIIDOCTOR=1", "prefix=/usr", "lib=lib")
# Not every distribution has this decoder, for Arm's hardware traces.
OPENCSD = Path("/usr/include/opencsd")
# Upstream's build leaves out what it cannot find, and says so only in passing.
FEATURES = ("aio", "bpf", "bpf_skeletons", "debuginfod", "dwarf", "libdw-dwarf-unwind", "libelf",
            "libnuma", "libperl", "libpython", "libslang", "libtraceevent", "libunwind", "lzma",
            "zlib", "zstd")
CONTENTS = ("perf", "perf-read-vdso32", "lib", "libexec", "share", "tests")


def features(binary: Path) -> set[str]:
    return {*re.findall(r"(\S+): \[ on ", output(binary, "version", "--build-options"))}


def jdk() -> Path:
    javac = shutil.which("javac")
    if not javac:
        raise Error("the JVM agent needs a JDK, and there is no javac on the path")
    return Path(os.environ.get("JAVA_HOME") or Path(javac).resolve().parents[1])


def arrange(stage: Path, tree: Path, into: Path) -> None:
    """Put the program beside its libexec/ and share/, where it finds them wherever they are."""
    (stage / "usr/bin/perf").rename(into / "perf")
    for name in ("lib", "libexec", "share"):
        (stage / "usr" / name).rename(into / name)
    (stage / "etc/bash_completion.d/perf").rename(into / "share/perf-completion.bash")
    shutil.copytree(tree / "tools/perf/tests/shell", into / "tests/shell")
    # Statically, because few systems have a 32-bit C library.
    output("gcc", "-m32", "-static", "-O2", "-s", *programs.KERNEL_HEADERS,
           tree / "tools/perf/perf-read-vdso.c", "-o", into / "perf-read-vdso32")
    if missing := sorted({*FEATURES} - features(into / "perf")):
        raise Error(f"perf was built without {', '.join(missing)}. Install what "
                    f"{cache.log('perf-shipped')} says is missing.")


@functools.cache
def build(stock: bool = False) -> Path:
    """Return the binary. The rest of CONTENTS is beside it."""
    need(*PACKAGES)
    need_32_bit()
    origin = sources.source("7.3")
    patches, files = ([], {}) if stock else (series.patches("perf"), perf.working_copy())
    page = viewer.template()

    def make(into: Path) -> None:
        log, stage = cache.log("perf-shipped"), into / "stage"
        with sources.workshop(origin, "perf-shipped", patches, files) as (tree, objects):
            step("Building perf with all features", log, "make", f"-j{JOBS}", "-C",
                 tree / "tools/perf", "-f", "Makefile.perf", f"O={objects}", *OPTIONS,
                 f"JDIR={jdk()}", f"DESTDIR={stage}", *["CORESIGHT=1"] * OPENCSD.exists(),
                 "install-tools", "install-man")
            arrange(stage, tree, into)
        (into / "libexec/perf-core/scripts/python/flamegraph.html").write_text(page)
        shutil.rmtree(stage)

    key = cache.key(origin.tree_id, Path(__file__), page, *map(series.diff, patches), *files,
                    *files.values())
    return cache.entry(f"out/perf-shipped-{key}", make) / "perf"
