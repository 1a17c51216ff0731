# SPDX-License-Identifier: GPL-2.0
"""Record the workloads with real perf in the lab, and score the call chains."""
import random
import re
import shlex
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..build import perf, programs
from ..host.system import Error, need, output
from ..lab import abi, boot
from . import calls
from .calls import Frame

WORKLOADS = ("libm", "chains", "syscalls", "xz")
# Each runs for about 2,500 periods.
LAPS = {"libm": 85000, "chains": 300000, "syscalls": 28000, "branches": 110000}
PERIOD = 7001
# AMD's core counters run on during their own NMI, which with a stack dump takes up to 13,000
# instructions. With a shorter period they sample nothing else, until the kernel throttles them.
AMD_CORE_PERIOD = 20011
# So that this period yields as many samples.
AMD_CORE_SCALE = 2
RECORD_OPTIONS = ("-q", "--no-buildid", "--no-bpf-event", "-m", "1024")
# In place of an event: `perf mem record`.
MEMORY = "mem"
XZ_INPUT_WORDS = 1800
SAMPLE_IDENTIFIER = 1 << 16

FRAME = re.compile(r"^\s+(\w+) (.*) \((.*?)(?:\+0x(\w+))?\)$", re.MULTILINE)


@dataclass(frozen=True)
class Recording:
    workload: str
    event: str
    options: tuple[str, ...] = ("--call-graph", "dwarf")
    link: tuple[str, ...] = ()

    @property
    def file(self) -> str:
        words = (self.workload, self.event, *self.options[1:], *self.link, "data")
        return re.sub(r"\W+", "-", " ".join(words))

    @property
    def arguments(self) -> list[str]:
        start = (["mem", "record", "-t", "load"] if self.event == MEMORY
                 else ["record", "-e", self.event])
        return [*start, *RECORD_OPTIONS, "-c", str(PERIOD), *self.options, "-o", self.file]


@dataclass(frozen=True)
class Stack:
    """The user frames of a sample, innermost first."""
    frames: tuple[Frame, ...]
    in_kernel: bool
    first_address: int
    exact: bool
    # The kernel said that it had no user registers to unwind from.
    absent: bool

    @property
    def complete(self) -> bool:
        return calls.reaches_entry(self.frames)

    @property
    def correct(self) -> bool:
        return self.complete and calls.edges_are_calls(self.frames)


@dataclass(frozen=True)
class Profile:
    stacks: Sequence[Stack]

    @property
    def broken(self) -> float:
        return 100 * sum(not stack.correct for stack in self.stacks) / len(self.stacks)

    @property
    def absent(self) -> int:
        return sum(stack.absent for stack in self.stacks)

    @property
    def unwound(self) -> "Profile":
        """Leave out the samples that have no user registers."""
        return Profile([stack for stack in self.stacks if not stack.absent])

    @property
    def lying(self) -> int:
        """Count the stacks that reach the entry point by a path that does not exist."""
        return sum(stack.complete and not stack.correct for stack in self.stacks)

    @property
    def exact(self) -> float:
        return 100 * sum(stack.exact for stack in self.stacks) / len(self.stacks)


def command(recording: Recording, directory: Path, scale: int = 1) -> list[str]:
    if recording.workload != "xz":
        return [str(programs.workload(recording.workload, *recording.link)),
                str(LAPS[recording.workload] * scale)]
    need("xz-utils")
    dice = random.Random(1)
    words = ["".join(dice.choices("etaoinshr", k=dice.randint(2, 9))) for _ in range(500)]
    text = directory / f"words-{scale}"
    text.write_text(" ".join(dice.choices(words, k=XZ_INPUT_WORDS * scale)))
    return ["/usr/bin/xz", "--threads=1", "--lzma2=preset=6,dict=64KiB", "--stdout", text.name]


def sample_headers(data: Path) -> list[tuple[int, int]]:
    """Return the misc bits and the IP of each sample, which `perf script` does not show."""
    content = data.read_bytes()
    start, size = struct.unpack_from("QQ", content, 40)
    # With several events, each sample starts with the identifier of its own.
    sample_type, = struct.unpack_from("Q", content, struct.unpack_from("Q", content, 24)[0] + 24)
    at = 8 * bool(sample_type & SAMPLE_IDENTIFIER)
    return [(misc, struct.unpack_from("Q", body, at)[0])
            for kind, misc, body in abi.records(content[start:start + size])
            if kind == abi.RECORD_SAMPLE]


def lacks_registers(data: Path, tool: Path) -> list[bool]:
    """Tell for each sample whether it asked for user registers and has none."""
    if "REGS_USER" not in output(tool, "evlist", "-v", "-i", data):
        return [False] * len(sample_headers(data))
    # Our perf also disowns those that are of an earlier entry into the kernel.
    fields = "tid,uregs" + ",unwind" * (tool != perf.build(stock=True))
    return ["ABI:" not in line or "no user registers" in line for line in
            output(tool, "script", "-i", data, "-G", "-F", fields).splitlines()]


def read(data: Path, program: str, tool: Path) -> Profile:
    """Unwind the samples from the program's first instruction to its last.

    Before that, execve() pairs perf's registers with the new address space.
    """
    text = output(tool, "script", "-i", data, "--no-inline", "-F", "tid,ip,sym,dso,dsoff",
                  env={"DEBUGINFOD_URLS": "", "HOME": str(data.parent)})
    stacks, parts = [], re.split(r"^ *(-?\d+)\b", text, flags=re.MULTILINE)
    threads = parts[1::2]
    for block, (misc, _), absent in zip(parts[2::2], sample_headers(data),
                                        lacks_registers(data, tool), strict=True):
        rows = FRAME.findall(block)
        user = tuple(Frame(path, int(offset or "0", 16), symbol)
                     for address, symbol, path, offset in rows
                     if not abi.in_kernel(int(address, 16)))
        stacks.append(Stack(user, len(user) < len(rows), int(rows[0][0], 16) if rows else 0,
                            bool(misc & abi.MISC_EXACT_IP), absent))
    inside = [n for n, stack in enumerate(stacks)
              if any(frame.path == program for frame in stack.frames)]
    if not inside:
        raise Error(f"{data} has no sample in {program}")
    own = {threads[n] for n in inside}
    return Profile([stacks[n] for n in range(inside[0], inside[-1] + 1) if threads[n] in own])


def run_recorders(guest: boot.Guest, commands: Sequence[Sequence[str]], directory: Path,
                  symbols: bool = False) -> None:
    """With `symbols`, leave the kernel's in the file kallsyms."""
    script = [
        # Reading the kernel's symbols would take perf longer than the recording does.
        "cat /proc/kallsyms >kallsyms; grep -Ew '_text|_stext|_etext|_edata' kallsyms >/tmp/few"
        if symbols else ": >/tmp/few",
        "mount --bind /tmp/few /proc/kallsyms",
        # Lazy binding would put the dynamic linker where the disassembly shows no call.
        "export LD_BIND_NOW=1",
        *(f"{shlex.join(words)} >/dev/null" for words in commands)]
    boot.run(guest, ["sh", "-ec", "\n".join(script)], directory)


def record(guest: boot.Guest, recordings: Sequence[Recording], directory: Path,
           tool: Path | None = None) -> dict[Recording, Profile]:
    """Make the recordings in one boot. The default tool is upstream's perf, unpatched."""
    tool = tool or perf.build(stock=True)
    directory.mkdir(parents=True, exist_ok=True)
    commands, lines = {}, []
    for recording in recordings:
        amd_core = guest.pmu == "ibs" and recording.event == "cycles"
        commands[recording] = command(recording, directory, AMD_CORE_SCALE if amd_core else 1)
        period = ["-c", str(AMD_CORE_PERIOD)] if amd_core else []
        lines.append([str(tool), *recording.arguments, *period, "--", *commands[recording]])
    run_recorders(guest, lines, directory)
    return {recording: read(directory / recording.file, commands[recording][0], tool)
            for recording in recordings}
