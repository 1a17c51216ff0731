# SPDX-License-Identifier: GPL-2.0
"""Time `perf script` on DWARF recordings: stock libdw, stock libunwind, ours and a peer."""
import argparse
import tempfile
from pathlib import Path

from ..build import perf
from ..host import system
from ..host.system import Arg, Error, need, say
from .unwind_workloads import (WORKLOADS, Cost, Result, Workload, differences, install, record, run,
                               run_once, script)

PEER = Path("/usr/lib/x86_64-linux-gnu/libexec/hotspot-perfparser")
LARGE = 10


def peer(directory: Path, samples: int) -> Cost | None:
    """Time hotspot-perfparser, if it finds every sample in the file."""
    command: list[Arg] = [PEER, "--input", "perf.data", "--max-frames", "127"]
    try:
        run_once([*command, "--print-stats"], directory)
        if f"samples: {samples}" not in (directory / "out").read_text().splitlines():
            return None
        return run(command, directory)
    except Error:
        return None


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def cell(result: Result) -> str:
    return (f"{result.cost.seconds:.2f} s, {result.cost.megabytes:.0f} MB, "
            f"{result.complete / len(result.chains):.1%}")


def compare(workload: Workload, scale: int, misses: list[str]) -> Result:
    title = workload.title + (f" x{scale}" if scale > 1 else "")
    with tempfile.TemporaryDirectory(prefix="bench-unwind-") as name:
        directory = Path(name)
        record(workload, scale, directory)
        libdw, libunwind, ours = (script(workload, directory, style)
                                  for style in ("libdw", "libunwind", ""))
        other = peer(directory, len(ours.chains))

    ratios = []
    for style, stock, target in (("libdw", libdw, workload.over_libdw),
                                 ("libunwind", libunwind, workload.over_libunwind)):
        ratios.append(stock.cost.seconds / ours.cost.seconds)
        if ratios[-1] < target:
            misses.append(f"{title}: {ratios[-1]:.2f} times stock {style}, not {target}")
        if ours.complete < stock.complete:
            misses.append(f"{title}: fewer complete chains than stock {style}")
    changed = differences(libdw, ours)
    if changed.frames:
        misses.append(f"{title}: {changed.frames} of stock libdw's complete chains have changed")
    row(title, len(ours.chains), cell(libdw), cell(libunwind), cell(ours),
        f"{other.seconds:.2f} s" if other else "cannot read",
        " / ".join(f"{ratio:.1f}" for ratio in ratios), " / ".join(map(str, changed)))
    return ours


def main() -> None:
    """A missed target is a result like any other. Only a failure to measure is an error."""
    parser = argparse.ArgumentParser(prog="perf_speed", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD",
                        help=f"any of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="leave out the tenfold recordings")
    args = parser.parse_args()
    for name in set(args.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload '{name}'")

    install()
    need("hotspot")
    perf.build(stock=True)
    perf.build()

    print("Each cell: CPU time, peak resident memory, share of complete chains.\n")
    row("Workload", "Samples", "Stock libdw", "Stock libunwind", "Ours", "hotspot-perfparser",
        "Speed-up over libdw / libunwind",
        "Changed chains: other / leaf's caller found / inlines found")
    row(*["---"] * 8)
    misses: list[str] = []
    for name in args.workloads or WORKLOADS:
        usual = compare(WORKLOADS[name], 1, misses)
        if args.quick:
            continue
        large = compare(WORKLOADS[name], LARGE, misses)
        growth = len(large.chains) / len(usual.chains)
        for what, before, after in zip(("time", "memory"), usual.cost, large.cost):
            if after > before * growth:
                misses.append(f"{name}: {what} grew {after / before:.1f} times "
                              f"for {growth:.1f} times the samples")
    for miss in misses:
        say(f"Target missed: {miss}")


if __name__ == "__main__":
    system.main(main)
