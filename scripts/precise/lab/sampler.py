# SPDX-License-Identifier: GPL-2.0
"""Sample small loops in the lab with any perf_event_attr, beside the model's truth."""
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..build import programs
from ..host.system import ROOT, Error, need
from . import abi, boot, truth
from .abi import Attr, Sample

# The BPF programs of lab/guest/handlers.h.
NO_HANDLER, FILTER, OUTPUT = range(3)


@dataclass(frozen=True)
class Job:
    """Run a loop of lab/guest/loops.h in rounds, each of which must fit the ring buffer."""
    loop: str
    attrs: tuple[Attr, ...]
    laps: int = 0
    rounds: int = 1
    bpf: int = NO_HANDLER
    # Sample the first CPU and not the task, so as to see its context switches.
    whole_cpu: bool = False

    def pack(self) -> bytes:
        return struct.pack("16s5I256s", self.loop.encode(), self.rounds, self.laps, len(self.attrs),
                           self.bpf, self.whole_cpu, b"".join(map(Attr.pack, self.attrs)))


@dataclass(frozen=True)
class Outcome:
    job: Job
    errno: int
    measured: int
    files: list[Path]
    records: list[truth.Record]

    def samples(self, event: int = 0) -> list[Sample]:
        if self.errno:
            raise Error(f"perf_event_open() gave errno {self.errno} for {self.job}")
        found = [*abi.records(self.files[event].read_bytes())]
        if any(kind == abi.RECORD_LOST for kind, _, _ in found):
            raise Error(f"the ring buffer was too small for a round of {self.job}")
        return [abi.parse_sample(self.job.attrs[event], misc, body)
                for kind, misc, body in found if kind == abi.RECORD_SAMPLE]


def program(bits: int = 64, shadow: bool = False) -> Path:
    """With `shadow`, it also has the loops of lab/guest/shadow_loops.h, and frame pointers."""
    source, flags = ROOT / "lab/guest/sampler.c", ("-static", f"-m{bits}",
                                                   "-fno-optimize-sibling-calls")
    if not shadow:
        return programs.build(source, *flags)
    need("g++")
    return programs.build(source, *flags, "-DSHADOW_LOOPS", "-fcf-protection=return",
                          "-fno-omit-frame-pointer", libraries=("-lstdc++",),
                          modules=[source.with_name("shadow_throw.cc")])


def run(guest: boot.Guest, jobs: Sequence[Job], directory: Path, bits: int = 64,
        wrapper: Sequence[str] = (), shadow: bool = False) -> list[Outcome]:
    """Run the jobs in one boot. The wrapper is a command that runs its arguments."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "jobs").write_bytes(b"".join(map(Job.pack, jobs)))
    result = boot.run(replace(guest, truth=directory / "truth"),
                      [*wrapper, program(bits, shadow)], directory)
    sections = truth.read(directory / "truth")
    rows = [[*map(int, line.split())] for line in result.stdout.splitlines()]
    return [Outcome(job, errno, measured,
                    [directory / f"records-{n}-{event}" for event in range(len(job.attrs))],
                    sections[n])
            for n, (job, (errno, measured)) in enumerate(zip(jobs, rows, strict=True))]
