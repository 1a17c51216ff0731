# SPDX-License-Identifier: GPL-2.0
"""Record real programs with DWARF call chains, and measure `perf script` on the recordings."""
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ..build import perf
from ..host import system
from ..host.system import ROOT, Arg, Error, need, output

SOURCES = ROOT / "tests/perf/workloads"
ENVIRONMENT = {"DEBUGINFOD_URLS": "", "PERF_CONFIG": "/dev/null"}
# A run that is shorter than this is repeated, and the fastest counts.
REPEAT_BELOW_SECONDS = 3.0
ROUNDS = 5
ROOT_FRAME = re.compile(r" (_start|_dl_start_user|(__GI_)?_*clone3?)\+0x")
# A function that only its file and address name. Stock perf calls it [unknown].
UNLISTED = re.compile(r"(?<= )\S+\+0x[0-9a-f]+\+0x[0-9a-f]+(?= \()")


@dataclass(frozen=True)
class Workload:
    """A shell command that is recorded `repeat` times in a row, and the speed-up we want."""
    title: str
    command: str
    repeat: int = 1
    setup: str = ""
    options: tuple[str, ...] = ("--no-inline",)
    over_libdw: float = 1
    over_libunwind: float = 1


PYTHON = '/usr/bin/python3 "$SOURCES/interpreter.py"'
WORKLOADS = {
    "processes": Workload("short processes", "ls /", repeat=300, options=(), over_libdw=10),
    "inlines": Workload("python3, inlines", PYTHON, options=(), over_libdw=2, over_libunwind=2),
    "python": Workload("python3", PYTHON),
    "cc1plus": Workload("cc1plus", 'g++ -O2 -S "$SOURCES/templates.cc" -o /dev/null'),
    "xz": Workload("xz", "xz -T1 -c input", setup="head -c 3000000 /usr/bin/python3 >input"),
    # Stock libdw gives up at the first frame here, so libunwind is the one to beat.
    "rust": Workload("Rust", "./maps", setup='rustc -O "$SOURCES/maps.rs"', over_libdw=0),
    "deep": Workload("dump too small", "./deep", setup='gcc -O2 "$SOURCES/deep.c" -o deep'),
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float


class Chain(NamedTuple):
    complete: bool
    text: int
    text_without_inlines: int
    text_without_leafs_caller: int


class Differences(NamedTuple):
    """How many of stock's complete chains have changed, and in what."""
    frames: int
    leafs_caller: int
    inlines: int


class Result(NamedTuple):
    cost: Cost
    chains: list[Chain]

    @property
    def complete(self) -> int:
        return sum(chain.complete for chain in self.chains)


def install() -> None:
    need("g++", "xz-utils", "libc6-dbg", "python3-dbg", *([] if shutil.which("rustc") else
                                                          ["rustc"]))


def record(workload: Workload, scale: int, directory: Path) -> None:
    """Leave perf.data in the directory. Stock perf records, at its default frequency."""
    env = {**ENVIRONMENT, "SOURCES": str(SOURCES)}
    output("sh", "-c", workload.setup, cwd=directory, env=env)
    loop = f"for i in $(seq {workload.repeat * scale}); do {workload.command}; done >/dev/null"
    output(perf.build(stock=True), "--buildid-dir", directory / "cache", "record", "-q",
           "--no-bpf-event", "-e", "cpu-clock", "-m", "16M", "--call-graph", "dwarf",
           "-o", "perf.data", "sh", "-ec", loop, cwd=directory, env=env)


def run_once(command: Sequence[Arg], directory: Path) -> Cost:
    """A child's peak memory starts at its parent's, so a small program has to be the parent."""
    need("time")
    with (directory / "out").open("w") as out, (directory / "err").open("w") as err:
        child = subprocess.Popen(["/usr/bin/time", "-f%M", "-opeak", *command], cwd=directory,
                                 env={**os.environ, **ENVIRONMENT, "HOME": str(directory)},
                                 stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise Error(f"{command[0]} failed:\n{system.tail(directory / 'err', 5)}")
    return Cost(usage.ru_utime + usage.ru_stime, int((directory / "peak").read_text()) / 1024)


def run_in_turns(commands: Sequence[Sequence[Arg]], directory: Path) -> list[Cost]:
    """The commands take turns, so that a slow spell of the machine does not fall on one alone."""
    best = [run_once(command, directory) for command in commands]
    for _ in range(ROUNDS - 1):
        best = [min(cost, run_once(command, directory)) if cost.seconds < REPEAT_BELOW_SECONDS
                else cost for command, cost in zip(commands, best)]
    return best


def run(command: Sequence[Arg], directory: Path) -> Cost:
    return run_in_turns([command], directory)[0]


def read_chains(path: Path, inlines: bool) -> Iterator[Chain]:
    with path.open(errors="replace") as file:
        for blank, group in groupby(file, str.isspace):
            if blank:
                continue
            lines = [UNLISTED.sub("[unknown]", line) for line in group]
            real = [line for line in lines if not line.endswith("(inlined)\n")]
            if inlines:
                # A function that is inlined into itself is printed twice, and not marked.
                real = [line for line, _ in groupby(real)]
            # A stripped program's _start has no name, but what it calls has.
            complete = bool(ROOT_FRAME.search(real[-1])) or (
                len(real) > 2 and " __libc_start_main" in real[-2])
            caller = 2 + sum(line.startswith("\tffff") for line in real)
            yield Chain(complete, hash("".join(lines)), hash("".join(real)),
                        hash("".join(real[:caller] + real[caller + 1:])))


def reader(tool: Path, command: str, *options: str) -> list[Arg]:
    return [tool, "--buildid-dir", "cache", command, "-i", "perf.data", *options]


def read(tool: Path, directory: Path, command: str, *options: str) -> Cost:
    """Run a perf command on the recording. What it prints is left in the file `out`."""
    return run(reader(tool, command, *options), directory)


def script(workload: Workload, directory: Path, tool: Path, style: str = "") -> Result:
    cost = read(tool, directory, "script", *workload.options,
                *[f"--unwind-style={style}"] * bool(style))
    chains = list(read_chains(directory / "out", "--no-inline" not in workload.options))
    if not chains:
        raise Error(f"{workload.title}: the recording has no samples")
    return Result(cost, chains)


def differences(stock: Result, ours: Result) -> Differences:
    """In a leaf without CFI, stock follows the frame pointer past the leaf's caller."""
    pairs = [(a, b) for a, b in zip(stock.chains, ours.chains, strict=True)
             if a.complete and a != b]
    inlines = sum(a.text_without_inlines == b.text_without_inlines for a, b in pairs)
    skipped = sum(a.text_without_inlines == b.text_without_leafs_caller != b.text_without_inlines
                  for a, b in pairs)
    return Differences(len(pairs) - skipped - inlines, skipped, inlines)
