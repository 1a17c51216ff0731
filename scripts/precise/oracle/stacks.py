# SPDX-License-Identifier: GPL-2.0
"""Record a command, read its call chains, and count those that an oracle finds false."""
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..host.system import Arg, output
from .unwind_workloads import ENVIRONMENT

GAP = "frames may be missing"
# Generated code is in anonymous memory, which perf names after its map, or in a memfd.
GENERATED = re.compile(r"/tmp/perf-\d+\.map|//anon|/memfd:|/dev/zero|\[(anon|heap|JIT)")
FRAME = re.compile(r"^\t *(\w+) (.*?) \(([/\[].*?|)(?:\+0x(\w+))?\)$", re.MULTILINE)


class Frame(NamedTuple):
    """A caller's address and offset can be one byte before the return address."""
    address: int
    name: str
    file: str
    offset: int

    @property
    def is_generated(self) -> bool:
        return bool(GENERATED.match(self.file))


Frames = Sequence[Frame]


class Chain(NamedTuple):
    pid: int
    # perf script gives none for frame pointers, and stock perf never does.
    reason: str
    # The innermost is first.
    frames: Frames


# It returns what is false about a chain that claims to be whole, or nothing.
Oracle = Callable[[Frames], str | None]


@dataclass(frozen=True)
class Verdict:
    reasons: Counter[str]
    false: list[tuple[str, Chain]]

    @property
    def samples(self) -> int:
        return self.reasons.total()

    @property
    def true_share(self) -> float:
        return (self.reasons["complete"] - len(self.false)) / self.samples

    def share(self, *reasons: str) -> float:
        return sum(self.reasons[reason] for reason in reasons) / self.samples


def record(tool: Path, command: Sequence[Arg], directory: Path, graph: str) -> Path:
    """The graph is "unwind", or an argument of --call-graph."""
    output(tool, "record", "-q", "-e", "cpu-clock:u", "-F", "1999", "-m", "64M", "--no-bpf-event",
           "--unwind" if graph == "unwind" else f"--call-graph={graph}", "-o", "perf.data", "--",
           *command, cwd=directory, env={**ENVIRONMENT, "HOME": str(directory)})
    return directory / "perf.data"


def script(tool: Path, data: Path, *options: str) -> str:
    return output(tool, "script", "-i", data, "--no-inline", *options,
                  env={**ENVIRONMENT, "HOME": str(data.parent)})


def read(tool: Path, data: Path, reasons: bool = True) -> list[Chain]:
    text = script(tool, data, "--max-stack", "1024", "-F",
                  "pid,ip,sym,dso,dsoff" + ",unwind" * reasons)
    chains = []
    for block in text.strip("\n").split("\n\n"):
        frames = [Frame(int(address, 16), name, file, int(offset or "0", 16))
                  for address, name, file, offset in FRAME.findall(block)]
        reason = re.search(r"\[unwind: (complete|[^,\]]+)", block)
        why = reason[1] if reason else ""
        if why in ("complete", "") and f"[{GAP}]" in block:
            why = GAP
        chains.append(Chain(int(block.split()[0]), why, frames))
    return chains


def judge(chains: Sequence[Chain], oracle: Oracle) -> Verdict:
    return Verdict(Counter(chain.reason for chain in chains),
                   [(fault, chain) for chain in chains
                    if chain.reason == "complete" and (fault := oracle(chain.frames))])


def remove_maps(chains: Sequence[Chain]) -> None:
    """The runtimes leave their symbols in /tmp."""
    for pid in {chain.pid for chain in chains}:
        Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
