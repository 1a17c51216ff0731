# SPDX-License-Identifier: GPL-2.0
"""Measure what a sample costs while it is recorded, to the program and to the recorder."""
import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..build import shipped
from ..host import system
from ..host.system import Arg, Error, need, output, say
from ..oracle import samply
from ..oracle.unwind_workloads import ENVIRONMENT, SOURCES
from .report import row

RATE = "4000"
TURNS = 2
DEPTHS = (10, 100, 500)
COMPILE = f"g++ -O2 -S {SOURCES}/templates.cc -o /dev/null"
RALLIES = 250000
STAGES = ("Polling", "Draining", "Ordering", "Unwinding", "Writing", "Total")


class Run(NamedTuple):
    recorder: float  # seconds of CPU time, from the program's start to the recorder's end
    samples: int
    printed: str


def perf_record(*options: str, stock: bool = False) -> list[Arg]:
    return [shipped.build(stock), "record", "-q", "--no-bpf-event", "-o", "perf.data", *options]


def recorders() -> dict[str, list[Arg]]:
    clock = ("-e", "cpu-clock", "-F", RATE, "-m", "16M")
    commands = {
        "stock `-g`": perf_record(*clock, "-g", stock=True),
        "`-g`": perf_record(*clock, "-g"),
        "stock `dwarf`": perf_record(*clock, "--call-graph", "dwarf", stock=True),
        "`dwarf`": perf_record(*clock, "--call-graph", "dwarf"),
        "`--unwind`": perf_record(*clock, "--unwind")}
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 1:
        say("samply is left out: even as root, it needs 'sysctl kernel.perf_event_paranoid=1'")
        return commands
    return {**commands, "`samply record`": [samply.import_command()[0], "record", "--save-only",
                                            "-r", RATE, "-o", "profile.json"]}


def count_samples(command: Sequence[Arg], directory: Path) -> int:
    if "profile.json" in command:
        threads = json.loads((directory / "profile.json").read_text())["threads"]
        return sum(thread["samples"]["length"] for thread in threads)
    stats = output(shipped.build(), "report", "-i", directory / "perf.data", "--stats")
    if "LOST" in stats:
        say(f"Samples were lost: {' '.join(map(str, command[1:]))}")
    return int(re.findall(r"SAMPLE events: +(\d+)", stats)[0])


def measure(command: Sequence[Arg], program: str, directory: Path) -> Run:
    """The recorder's start does not depend on the samples, so it is left out."""
    script = f"cat /proc/$PPID/task/*/schedstat >start; {program}"
    with subprocess.Popen([*command, "--", "sh", "-c", script], cwd=directory, text=True,
                          env={**os.environ, **ENVIRONMENT, "HOME": str(directory)},
                          stdout=subprocess.PIPE) as process:
        assert process.stdout
        printed = process.stdout.read()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        used = time.clock_gettime(time_of(process.pid))
    if process.returncode:
        raise Error(f"{command[0]} has failed")
    start = sum(int(line.split()[0]) for line in (directory / "start").read_text().splitlines())
    return Run(used - start / 1e9, count_samples(command, directory), printed)


def time_of(pid: int) -> int:
    """Do what clock_getcpuclockid(3) does. That clock leaves out the process's children."""
    return ~pid << 3 | 2


def microseconds(runs: Sequence[Run]) -> float:
    return min(run.recorder / run.samples for run in runs) * 1e6


def in_turns(commands: dict[str, list[Arg]], program: str, directory: Path) -> dict[str, list[Run]]:
    turns = [{name: measure(command, program, directory) for name, command in commands.items()}
             for _ in range(TURNS)]
    return {name: [turn[name] for turn in turns] for name in commands}


def judge(title: str, runs: dict[str, list[Run]], limit: float) -> None:
    ratio = microseconds(runs["`--unwind`"]) / microseconds(runs["stock `dwarf`"])
    if ratio > limit:
        say(f"Target missed: {title}: --unwind takes {ratio:.2f} times stock dwarf, not {limit}")


def samples(directory: Path) -> None:
    print("\nEach cell: microseconds of CPU time a sample, to the program / to the recorder.\n")
    commands = recorders()
    row("Stack", *commands)
    row(*["---"] * (1 + len(commands)))
    for depth in DEPTHS:
        program = f"./frames {depth} 3000"
        alone = min(int(output("sh", "-c", program, cwd=directory)) for _ in range(TURNS))
        runs = in_turns(commands, program, directory)
        row(f"{depth} frames", *(
            f"{min((int(run.printed) - alone) / run.samples for run in each) / 1e3:.1f} / "
            f"{microseconds(each):.1f}" for each in runs.values()))
        if depth == DEPTHS[0]:
            judge("a shallow stack", runs, 1)
    for times in (2, 15):
        runs = in_turns({name: commands[name] for name in ("stock `dwarf`", "`--unwind`")},
                        f"for i in $(seq {times}); do {COMPILE}; done", directory)
        row(f"g++, {times} times", *(f"- / {microseconds(runs[name]):.1f}" if name in runs else ""
                                     for name in commands))
        judge(f"g++, {times} times", runs, 1.5)


def switches(directory: Path) -> None:
    """The program does nothing but switch, on one CPU."""
    def seconds(printed: str) -> float:
        return sum(map(float, printed.split()))

    program = f"bash -c 'TIMEFORMAT=\"%U %S\"; time taskset -c 0 ./waits rally {RALLIES}' 2>&1"
    alone = min(seconds(output("sh", "-c", program, cwd=directory)) for _ in range(TURNS))
    runs = [measure(perf_record("--off-cpu", "--unwind"), program, directory) for _ in range(TURNS)]
    used = min(seconds(run.printed) for run in runs)
    size = (directory / "perf.data").stat().st_size / runs[-1].samples
    print(f"\nWith --off-cpu, at {2 * RALLIES / used:,.0f} switches in a second of CPU time, each "
          f"takes the program {(used - alone) / 2 / RALLIES * 1e6:.1f} microseconds more, and perf "
          f"{microseconds(runs):.1f}. It takes {size:.0f} bytes.")


def simulate(directory: Path, *options: str) -> str:
    """Slow the machine down until this one keeps up with it, and return the output of that."""
    for slowdown in (1, 2, 4, 8, 16):
        text = output(shipped.build(), "bench", "internals", "unwind", "-s", str(slowdown),
                      "-n", "3000", "-o", "unwound", *options, cwd=directory)
        waiting = float(re.findall(r"at the end: +([\d.]+)", text)[0])
        if re.search(r"lost: +0$", text, re.MULTILINE) and waiting < 100:
            return text
    raise Error("the simulation loses samples at any speed")


def large_machine(directory: Path) -> None:
    print("\n192 simulated CPUs at 999 Hz. Each stage: microseconds of CPU time a sample.\n")
    row("Each CPU runs", "Speed", *STAGES, "Serial", "Of the machine")
    row(*["---"] * (4 + len(STAGES)))
    for title, program, options in (
            ("a process with 10 frames", "./frames 10 500", ()),
            ("a thread with 100 frames", "exec ./frames 100 500", ("--one-process",)),
            ("g++", f"{COMPILE}; {COMPILE}", ())):
        measure(perf_record("-e", "cpu-clock", "-F", "999", "-m", "64M", "--call-graph",
                            "dwarf,65528"), program, directory)
        text = simulate(directory, *options)
        row(title, *(re.findall(pattern, text)[0] for pattern in (
            r"at (1/\d+)", *(rf"{stage}.*: +([\d.]+)" for stage in STAGES),
            r"Serial share: +(\S+)", r"machine: +(\S+)")))


def main() -> None:
    parts = {"samples": samples, "switches": switches, "large-machine": large_machine}
    parser = argparse.ArgumentParser(prog="record_cost", description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="measure only this")
    chosen = parser.parse_args().part

    need("g++")
    with tempfile.TemporaryDirectory(prefix="bench-record-") as scratch:
        directory = Path(scratch)
        output("gcc", "-O2", "-fno-omit-frame-pointer", SOURCES / "frames.c",
               "-o", directory / "frames")
        output("gcc", "-O2", "-pthread", SOURCES / "waits.c", "-o", directory / "waits")
        for name, part in parts.items():
            if chosen in (None, name):
                part(directory)


if __name__ == "__main__":
    system.main(main)
