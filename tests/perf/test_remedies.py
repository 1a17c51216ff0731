# SPDX-License-Identifier: GPL-2.0
"""Break chains in each way that needs no PMU, do as perf says, and get them back."""
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import Stats, need_recording, run, succeed

from precise.build import perf
from precise.host.system import output
from precise.oracle.unwind_workloads import SOURCES

# The time that a lap takes differs fivefold between machines, so CPU time ends the program.
LENGTH = ("100000000000", "300000")
FRAME_POINTERS = "-fno-omit-frame-pointer"


class Desk:
    """A directory in which one program is built, recorded and diagnosed."""

    def __init__(self, binary: Path, directory: Path) -> None:
        self.binary, self.directory = binary, directory

    def perf(self, *arguments: str) -> str:
        return succeed(self.binary, *arguments, cwd=self.directory).stderr

    def record(self, case: str, *flags: str, graph: str = "dwarf",
               options: tuple[str, ...] = ()) -> None:
        source = SOURCES / ("jit.c" if case == "jit" else "causes.c")
        output("gcc", "-O2", "-fno-optimize-sibling-calls", "-fno-stack-clash-protection", *flags,
               source, "-o", self.directory / "program")
        # The buffer holds over a second of the program's time, so a busy machine loses nothing.
        period = "600000" if "," in graph else "100000"
        self.perf("record", "-q", "-e", "cpu-clock:u", "-c", period, "-m", "128M", "-o",
                  "perf.data", "--no-bpf-event", "--call-graph", graph, *options, "./program",
                  case, *LENGTH)

    def diagnose(self, reason: str, *options: str) -> str:
        """Return the remedy. At least 99% of the incomplete chains must have the reason."""
        stats = Stats(self.binary, self.directory / "perf.data", *options)
        assert stats.share("complete") < 0.1, stats.text
        assert stats.share(reason) >= 0.99 * (1 - stats.share("complete")), stats.text
        return stats.remedy(reason)

    def assert_cured(self, *options: str, data: str = "perf.data") -> None:
        stats = Stats(self.binary, self.directory / data, *options)
        assert stats.share("complete") >= 0.99, stats.text
        assert self.perf("script", "-i", data, "--no-inline", *options) == ""


@pytest.fixture(params=["both", pytest.param("asan", marks=pytest.mark.full)])
def desk(request: pytest.FixtureRequest, tmp_path: Path) -> Desk:
    need_recording()
    return Desk(perf.build(flavour=request.param), tmp_path)


def suggested(pattern: str, remedy: str) -> str:
    match = re.search(pattern, remedy)
    assert match, remedy
    return match[0]


@pytest.mark.parametrize("case, flags, reason, cure, graph", [
    ("untouched", (), "absent page", FRAME_POINTERS, "fp"),
    ("huge", (), "dump full", FRAME_POINTERS, "fp"),
    ("signal", (), "another stack", FRAME_POINTERS, "fp"),
    ("coroutine", (), "another stack", FRAME_POINTERS, "fp"),
    ("red-zone", ("-mtune=k8",), "below SP", "-mno-red-zone", "dwarf"),
    ("endless", ("-fno-asynchronous-unwind-tables",), "no CFI", "-fasynchronous-unwind-tables",
     "dwarf"),
])
def test_build_option(desk: Desk, case: str, flags: tuple[str, ...], reason: str, cure: str,
                      graph: str) -> None:
    desk.record(case, *flags)
    remedy = desk.diagnose(reason)
    assert cure in remedy and (graph == "dwarf" or "--call-graph fp" in remedy)
    desk.record(case, *flags, cure, graph=graph)
    if reason == "another stack":
        # The C library keeps no frame pointer where it switches stacks, as the remedy says.
        assert "A frame can be missing" in remedy
        stats = Stats(desk.binary, desk.directory / "perf.data")
        assert stats.share("frames may be missing") >= 0.99, stats.text
    else:
        desk.assert_cured()


def test_full_dump_gets_a_size(desk: Desk) -> None:
    desk.record("large")
    desk.record("large", graph=suggested(r"dwarf,\d+", desk.diagnose("dump full")))
    desk.assert_cured()


def test_full_dump_is_cured_by_unwinding_while_recording(desk: Desk) -> None:
    desk.record("large")
    desk.record("large", options=(suggested(r"--unwind\b", desk.diagnose("dump full")),))
    desk.assert_cured()


def test_absent_page_needs_touching(desk: Desk) -> None:
    desk.record("untouched")
    remedy = desk.diagnose("absent page")
    assert "--unwind" in remedy
    desk.record("untouched", suggested(r"-fstack-clash\S+n", remedy), graph="dwarf,65528")
    desk.assert_cured()


def test_max_stack(desk: Desk) -> None:
    desk.record("many")
    assert "Leave out --max-stack" in desk.diagnose("max stack", "--max-stack", "127")
    desk.assert_cured()


def test_user_regs(desk: Desk) -> None:
    desk.record("plain", FRAME_POINTERS, options=("--user-regs=ip,sp",))
    assert "without --user-regs" in desk.diagnose("register not recorded")
    desk.record("plain", FRAME_POINTERS)
    desk.assert_cured()


def test_changed_binary(desk: Desk) -> None:
    desk.record("plain", options=("--no-buildid-cache",))
    program, tree = desk.directory / "program", desk.directory / "tree"
    kept = tree / program.relative_to("/")
    for file in (program, *map(Path, re.findall(r"/\S+", output("ldd", program)))):
        (tree / file.resolve().relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, tree / file.resolve().relative_to("/"))
    output("gcc", "-O1", SOURCES / "causes.c", "-o", program)

    remedy = desk.diagnose("binary missing or changed")
    assert "--symfs" in remedy and "perf buildid-cache --add" in remedy
    desk.assert_cured("--symfs", str(tree))
    desk.perf("buildid-cache", "--add", str(kept))
    desk.assert_cured()


def test_jit_code(desk: Desk) -> None:
    desk.record("jit", "-DNO_FRAME_POINTER", options=("-k", "1"))
    remedy = desk.diagnose("JIT code")
    assert "perf inject --jit" in remedy and "keep frame pointers" in remedy
    desk.perf("inject", "--jit", "-i", "perf.data", "-o", "jit.data")
    for style in ("libdw", "libunwind"):
        desk.assert_cured(f"--unwind-style={style}", data="jit.data")
    desk.record("jit")
    desk.assert_cured()
    desk.record("jit", "-DNO_FRAME_POINTER", options=(suggested(r"--unwind\b", remedy),))
    desk.assert_cured()


def test_jit_code_that_perf_may_not_read(desk: Desk) -> None:
    """Only root may trace a program that is not dumpable, and here root has given that up."""
    output("gcc", "-O2", "-DNO_FRAME_POINTER", "-DSECRETIVE", SOURCES / "jit.c",
           "-o", desk.directory / "program")
    drop = ["setpriv", "--bounding-set=-sys_ptrace"] * (not os.geteuid())
    done = run(desk.binary, *drop, "perf", "record", "-q", "-e", "cpu-clock:u", "--unwind",
               "-o", "perf.data", "./program", cwd=desk.directory)
    assert done.returncode == 0, done.stderr
    remedy = desk.diagnose("JIT code")
    assert "could not be read" in remedy and "Record with --unwind" not in remedy


def test_no_size_is_advised_that_cannot_hold_the_stack(desk: Desk) -> None:
    desk.record("huge")
    remedy = desk.diagnose("dump full")
    assert "dwarf," not in remedy and "--unwind" not in remedy
