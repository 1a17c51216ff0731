# SPDX-License-Identifier: GPL-2.0
"""Build the series' selftest as a static program."""
import functools
from pathlib import Path

from ..host import cache, sources
from ..host.system import ROOT, Error
from ..queue import series
from . import programs

FOLDER = "tools/testing/selftests"
SOURCES = ROOT / FOLDER / "perf_events"
HARNESS = (f"{FOLDER}/kselftest.h", f"{FOLDER}/kselftest_harness.h")


def sources_after(patches: list[Path]) -> Path:
    """Return a directory with the selftest as these patches leave it."""
    def make(into: Path) -> None:
        sources.git(into, "init")
        for patch in patches:
            sources.git(into, "apply", f"--include={FOLDER}/perf_events/precise_regs*", patch)

    key = cache.key(*map(series.diff, patches))
    return cache.entry(f"src/selftest-{key}", make) / FOLDER / "perf_events"


def modules(folder: Path = SOURCES) -> list[Path]:
    return sorted(folder.glob("precise_regs_*.[cS]"))


@functools.cache
def build(stable: bool = False, part: str = "", base: str = "7.3") -> Path:
    """Build all cases, or only those that come with some parts of a series."""
    folder = SOURCES
    if stable or part or base != "7.3":
        folder = sources_after(series.patches(base, stable, part))
    if not folder.exists():
        raise Error(f"the part '{part}' has no selftest")
    # It includes the harness from the directory above.
    harness = sources.excerpt(base, *HARNESS, f"{FOLDER}/perf_events") / FOLDER
    # A local symbol would have the random name of the assembler's output.
    return programs.build(folder / "precise_regs.c", "-static", f"-I{harness}",
                          f"-iquote{harness}/perf_events", f"-ffile-prefix-map={folder}/=",
                          "-Wl,--discard-all", modules=modules(folder))


def new_header() -> Path:
    """Return a directory with linux/perf_event.h as the part `shstk` leaves it."""
    repository = sources.source("7.3").repository
    tree = sources.patched_tree_id(repository, series.patches("7.3", part="shstk"), {})
    header = sources.git(repository, "show", f"{tree}:include/uapi/linux/perf_event.h")

    def make(into: Path) -> None:
        (into / "linux").mkdir()
        (into / "linux/perf_event.h").write_text(header)

    return cache.entry(f"src/uapi-{cache.key(header)}", make)


@functools.cache
def shstk() -> Path:
    harness = sources.excerpt("7.3", *HARNESS, f"{FOLDER}/perf_events") / FOLDER
    return programs.build(SOURCES / "shstk_callchain.c", "-static", "-fno-inline",
                          "-fno-optimize-sibling-calls", f"-I{new_header()}",
                          f"-I{harness}", f"-iquote{harness}/perf_events")
