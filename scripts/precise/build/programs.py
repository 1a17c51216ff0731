# SPDX-License-Identifier: GPL-2.0
"""Compile the small C programs that run in the guest."""
from collections.abc import Sequence
from pathlib import Path

from ..host import cache
from ..host.system import ROOT, need, need_32_bit, output

WARNINGS = ("-Wall", "-Werror")
# One asm/ serves both word sizes, but gcc -m32 does not look there.
KERNEL_HEADERS = ("-idirafter", "/usr/include/x86_64-linux-gnu")


def build(source: Path, *flags: str, libraries: tuple[str, ...] = (),
          modules: Sequence[Path] = ()) -> Path:
    """Compile a C file and its modules. Headers beside it and in -I directories are inputs too."""
    need("gcc", "libc6-dev")
    if "-m32" in flags:
        need_32_bit()
        flags += KERNEL_HEADERS
    folders = (source.parent, *(Path(flag[2:]) for flag in flags if flag.startswith("-I")))
    headers = [header for folder in folders for header in sorted(folder.glob("*.h"))]
    key = cache.key(source, *modules, *headers, *flags, *libraries, output("gcc", "--version"))
    return cache.entry(f"out/{source.stem}-{key}", lambda into: output(
        "gcc", "-O2", *WARNINGS, *flags, source, *modules, "-o", into / source.stem, *libraries)
    ) / source.stem


def workload(name: str, *flags: str) -> Path:
    """Link with bfd and omit frame pointers, which perf's unwinders handle without fault."""
    return build(ROOT / f"lab/workloads/{name}.c", "-fuse-ld=bfd", "-fomit-frame-pointer",
                 "-fno-optimize-sibling-calls", *flags, libraries=("-lm",))
