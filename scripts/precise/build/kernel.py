# SPDX-License-Identifier: GPL-2.0
"""Build the lab's kernels."""
from collections.abc import Sequence
from pathlib import Path

from ..host import cache, sources
from ..host.system import JOBS, ROOT, Arg, need, step
from ..queue import series

PACKAGES = ("gcc", "libc6-dev", "make", "flex", "bison", "bc", "libelf-dev", "lz4", "perl")
CONFIGS = ROOT / "lab/configs"
FRAGMENTS = {"lab": ("lab",), "debug": ("lab", "debug"), "distro": ("lab", "distro"),
             "i386": ("lab", "i386"), "recent": ("lab", "recent")}
# The same sources give the same image, so a run repeats on a rebuilt kernel too.
STAMP = {"KBUILD_BUILD_TIMESTAMP": "1970-01-01", "KBUILD_BUILD_USER": "lab",
         "KBUILD_BUILD_HOST": "lab", "KBUILD_BUILD_VERSION": "1"}


def kbuild(title: str, tree: Path, objects: Path, *arguments: Arg, log: Path | None = None) -> None:
    step(title, log or cache.log(tree.parent.name), "make", f"-j{JOBS}", "-C", tree,
         f"O={objects}", *arguments, env=STAMP)


def configure(tree: Path, objects: Path, settings: str, *arguments: Arg) -> None:
    """Turn off all that the settings leave open."""
    (objects / "wanted.config").write_text(settings)
    kbuild("Configuring Linux", tree, objects, *arguments,
           f"KCONFIG_ALLCONFIG={objects}/wanted.config", "allnoconfig")


def settings(base: str, config: str) -> str:
    files = [CONFIGS / f"{name}.config" for name in
             (*FRAGMENTS[config], sources.UPSTREAM[base].series)]
    return "".join(file.read_text() for file in files if file.exists())


def build(base: str = "7.3", patches: Sequence[Path] | None = None, config: str = "lab") -> Path:
    """Return a bzImage, with its System.map beside it. The default is the whole series."""
    applied = series.patches(base) if patches is None else patches
    origin = sources.source(base)

    def make(into: Path) -> None:
        need(*PACKAGES)
        with sources.workshop(origin, config, applied) as (tree, objects):
            configure(tree, objects, settings(base, config))
            kbuild(f"Building {origin.name} with {len(applied)} patches", tree, objects, "bzImage")
            sources.keep(into, objects / "arch/x86/boot/bzImage", objects / "System.map",
                         objects / "vmlinux", objects / ".config")

    key = cache.key(origin.tree_id, settings(base, config),
                    *filter(None, map(series.code, applied)))
    return cache.entry(f"out/{origin.name}-{config}-{key}", make) / "bzImage"
