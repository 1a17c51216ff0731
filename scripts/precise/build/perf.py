# SPDX-License-Identifier: GPL-2.0
"""Build perf, with or without the tools series."""
import functools
import shutil
from pathlib import Path

from ..host import cache, sources
from ..host.system import JOBS, ROOT, need, need_32_bit, step
from ..queue import series

PACKAGES = ("gcc", "libc6-dev", "make", "flex", "bison", "pkg-config", "libelf-dev", "libdw-dev",
            "libunwind-dev", "libzstd-dev", "liblzma-dev", "zlib1g-dev", "libtraceevent-dev")
OPTIONS = ("WERROR=0", "BUILD_BPF_SKEL=0", "NO_LIBPYTHON=1", "NO_JEVENTS=1", "NO_LIBBPF=1",
           "NO_LIBLLVM=1", "NO_SLANG=1", "NO_JVMTI=1", "NO_LIBNUMA=1", "NO_LIBPFM4=1",
           "NO_CAPSTONE=1", "NO_LIBBABELTRACE=1", "NO_BABELTRACE2=1", "NO_LIBDEBUGINFOD=1",
           "NO_RUST=1", "NO_SHELLCHECK=1", "NO_SDT=1")
# Without the helper next to it, perf cannot unwind a 32-bit task out of a system call.
# `perf archive` is a script, which perf finds on the path.
PROGRAMS = ("perf", "perf-read-vdso32", "perf-archive")
# For the builds that are only tested, and not timed or shipped.
UNOPTIMISED = ("DEBUG=1", "EXTRA_CFLAGS=-O0 -g0")
FLAVOURS = {
    "both": ("LIBUNWIND=1",),
    "unoptimised": ("LIBUNWIND=1", *UNOPTIMISED),
    "libdw": UNOPTIMISED,
    "libunwind": ("LIBUNWIND=1", "NO_LIBDW=1", *UNOPTIMISED),
    "neither": ("NO_LIBDW=1", *UNOPTIMISED),
    "asan": ("LIBUNWIND=1", "DEBUG=1", "EXTRA_CFLAGS=-O1 -fsanitize=address,undefined"),
    "tsan": ("DEBUG=1", "EXTRA_CFLAGS=-O1 -g1 -fsanitize=thread"),
}


def working_copy() -> dict[str, Path]:
    """Return the files that the series adds, as they are in this repository now."""
    return {str(file.relative_to(ROOT)): file for file in sorted(ROOT.glob("tools/perf/**/*"))
            if file.is_file()}


@functools.cache
def build(stock: bool = False, flavour: str = "both", count: int | None = None) -> Path:
    """Return the binary, with no patch, the first `count`, or all and the working copy.

    Its directory also holds the other PROGRAMS, and tests/shell for `perf test`.
    """
    origin = sources.source("7.3")
    patches = [] if stock else series.patches("perf")[:count]
    files = {} if stock or count is not None else working_copy()
    options = (*OPTIONS, *FLAVOURS[flavour])

    def make(into: Path) -> None:
        with sources.workshop(origin, f"perf-{flavour}", patches, files) as (tree, objects):
            step(f"Building perf with {len(patches)} patches", cache.log(f"perf-{flavour}"),
                 "make", f"-j{JOBS}", "-C", tree / "tools/perf", "-f", "Makefile.perf",
                 f"O={objects}", *options, *(objects / name for name in PROGRAMS))
            sources.keep(into, *(objects / name for name in PROGRAMS))
            shutil.copytree(tree / "tools/perf/tests/shell", into / "tests/shell")

    need(*PACKAGES)
    need_32_bit()
    key = cache.key(origin.tree_id, *PROGRAMS, *options, *map(series.diff, patches),
                    *files, *files.values())
    return cache.entry(f"out/perf-{flavour}-{key}", make) / "perf"
