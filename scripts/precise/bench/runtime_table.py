# SPDX-License-Identifier: GPL-2.0
"""The share of whole stacks for each runtime, and of false ones, for each way to record it."""
import sys
from pathlib import Path

from ..build import perf
from ..host import system
from ..oracle import runtimes, samply, stacks, witnesses
from .report import row


def measure(runtime: runtimes.Runtime, directory: Path) -> list[str]:
    """Stock perf and samply read the recording with dumps. They do not say which chains are whole,
    so one counts if it ends where a thread starts, or where a complete one of ours does.
    """
    command = runtime.prepare(directory)
    ours, others = [], []
    roots: set[tuple[str, int]] = set()
    for graph in ("unwind", runtime.graph, "fp"):
        data = stacks.record(perf.build(), command, directory, graph)
        chains = stacks.read(perf.build(), data, graph != "fp")
        # Tools differ in whether a caller's address is that of the call, or behind it.
        roots |= {(frame.file, frame.offset + slack) for chain in chains
                  if chain.reason == "complete" for frame in chain.frames[-1:]
                  for slack in (-1, 0, 1)}
        oracle = runtime.witness(runtimes.Run(command, directory, chains))
        ours.append(stacks.judge(witnesses.with_claims(chains, roots), oracle))
        if graph == runtime.graph:
            stock = stacks.read(perf.build(stock=True), data, False)
            others.append(stacks.judge(witnesses.with_claims(stock, roots), oracle).true_share)
            ends = {(Path(file).name, offset) for file, offset in roots}
            others.append(sum((Path(file).name, offset) in ends for file, offset
                              in samply.outermost_frames(directory)) / len(chains))
        stacks.remove_maps(chains)
    return [*(f"{share:.1%}" for share in (*(each.true_share for each in ours), *others)),
            " / ".join(f"{len(each.false) / each.samples:.2%}" for each in ours)]


def main() -> None:
    """The arguments name some runtimes. Without any, all are measured."""
    row("Runtime", "`--unwind`", "`dwarf`", "`-g`", "Stock perf", "samply",
        "False: `--unwind` / `dwarf` / `-g`")
    row(*["---"] * 7)
    for name in sys.argv[1:] or runtimes.RUNTIMES:
        runtime = runtimes.RUNTIMES[name]
        with runtimes.scratch() as directory:
            row(runtime.title, *measure(runtime, directory))


if __name__ == "__main__":
    system.main(main)
