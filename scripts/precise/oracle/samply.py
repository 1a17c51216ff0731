# SPDX-License-Identifier: GPL-2.0
"""samply, the profiler that we compare ours with."""
import json
from collections.abc import Iterator
from pathlib import Path

from ..host import conda
from ..host.system import Arg, output

PROFILE = "samply.json"

# A file's path, and an address relative to its first segment. Generated code has neither.
Frame = tuple[str, int]


def import_command() -> list[Arg]:
    """It unwinds perf.data, and leaves the symbols to the browser."""
    return [conda.program("samply", "samply=0.13.1"), "import", "--save-only", "--output", PROFILE,
            "perf.data"]


def outermost_frames(directory: Path) -> Iterator[Frame]:
    """Yield where the chain of each sample in perf.data ends."""
    output(*import_command(), cwd=directory, env={"HOME": str(directory)})
    profile = json.loads((directory / PROFILE).read_bytes())
    for thread in profile["threads"]:
        stacks, frames = thread["stackTable"], thread["frameTable"]
        for stack in filter(lambda stack: stack is not None, thread["samples"]["stack"]):
            while stacks["prefix"][stack] is not None:
                stack = stacks["prefix"][stack]
            frame = stacks["frame"][stack]
            resource = thread["funcTable"]["resource"][frames["func"][frame]]
            library = thread["resourceTable"]["lib"][resource] if resource >= 0 else None
            yield ("" if library is None else profile["libs"][library]["path"],
                   frames["address"][frame])
