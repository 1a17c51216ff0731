# SPDX-License-Identifier: GPL-2.0
"""The share of whole stacks for each runtime, with stock perf, samply and our perf."""
import re
import tempfile
from pathlib import Path

from ..build import perf
from ..host import system
from ..host.system import output
from ..oracle import runtimes, samply
from ..oracle.unwind_workloads import ENVIRONMENT
from .report import row


def outermost_frames(tool: Path, data: Path) -> list[tuple[bool, samply.Frame]]:
    """For each sample: whether our perf calls it complete, and the file and offset of its end."""
    text = output(tool, "script", "-i", data, "--no-inline", "--max-stack", "1024", "-F",
                  "tid,ip,dso,dsoff" + ",unwind" * (tool == perf.build()),
                  env={**ENVIRONMENT, "HOME": str(data.parent)})
    ends = []
    for block in text.strip("\n").split("\n\n"):
        match = re.search(r"\((.*)\+0x(\w+)\)\Z", block)
        ends.append(("unwind: complete" in block, (match[1], int(match[2], 16)) if match
                     else ("", 0)))
    return ends


def measure(runtime: runtimes.Runtime, directory: Path) -> list[str]:
    """All read one recording. A chain of the others is whole if it ends where one of ours does."""
    data = runtimes.record(perf.build(), runtime.prepare(directory), directory, runtime.graph)
    ours = outermost_frames(perf.build(), data)
    # Tools differ in whether a caller's address is that of the call, or behind it.
    roots = {(Path(file).name, offset + slack) for whole, (file, offset) in ours if whole
             for slack in (-1, 0, 1)}
    others = ([frame for _, frame in outermost_frames(perf.build(stock=True), data)],
              samply.outermost_frames(directory))
    counts = [sum((Path(file).name, offset) in roots for file, offset in each) for each in others]
    runtimes.remove_maps(perf.build(), data)
    return [f"{count / len(ours):.1%}" for count in (*counts, sum(whole for whole, _ in ours))]


def main() -> None:
    row("Runtime", "`--call-graph`", "Stock perf", "samply", "Ours")
    row(*["---"] * 5)
    for runtime in runtimes.RUNTIMES.values():
        with tempfile.TemporaryDirectory(prefix="bench-runtime-") as scratch:
            row(runtime.title, f"`{runtime.graph}`", *measure(runtime, Path(scratch)))


if __name__ == "__main__":
    system.main(main)
