# SPDX-License-Identifier: GPL-2.0
"""Time our perf on DWARF recordings, beside stock perf, samply and hotspot."""
import argparse
import tempfile
from pathlib import Path

from ..build import shipped
from ..host import system
from ..host.system import Arg, Error, need, say
from ..oracle import samply
from ..oracle.unwind_workloads import (WORKLOADS, Cost, Result, Workload, differences, install,
                                       reader, record, run, run_in_turns, run_once, script)
from .report import row

PEER = Path("/usr/lib/x86_64-linux-gnu/libexec/hotspot-perfparser")
LARGE = 10
# For these, `perf script` has targets beside samply.
RACES = ("cc1plus", "python", "processes")
MEGABYTES = 150
REPORT_MEGABYTES = 400
REPORT_OVER_SCRIPT = 3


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


def spent(cost: Cost) -> str:
    return f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB"


def cell(result: Result) -> str:
    return f"{spent(result.cost)}, {result.complete / len(result.chains):.1%}"


def race(name: str, title: str, directory: Path, misses: list[str]) -> list[str]:
    """Return a row of the second table."""
    theirs, plain, inlines, report, stock = run_in_turns([
        samply.import_command(),
        *(reader(shipped.build(), "script", option) for option in ("--no-inline", "--inline")),
        *(reader(shipped.build(stock), "report", "--stdio") for stock in (False, True))], directory)
    for what, cost, limit in (("--no-inline", plain, 1), ("with inlines", inlines, 2)):
        if name in RACES and cost.seconds > limit * theirs.seconds:
            misses.append(f"{title}: {what} takes {cost.seconds / theirs.seconds:.2f} times "
                          f"samply's time, not {limit}")
    if plain.megabytes >= MEGABYTES:
        misses.append(f"{title}: --no-inline takes {plain.megabytes:.0f} MB, not {MEGABYTES}")
    if report.seconds > REPORT_OVER_SCRIPT * inlines.seconds:
        misses.append(f"{title}: perf report takes {report.seconds / inlines.seconds:.2f} times "
                      f"perf script's time, not {REPORT_OVER_SCRIPT}")
    if report.megabytes >= REPORT_MEGABYTES:
        misses.append(f"{title}: perf report takes {report.megabytes:.0f} MB, "
                      f"not {REPORT_MEGABYTES}")
    if report.seconds > stock.seconds:
        misses.append(f"{title}: perf report is slower than stock")
    return [title, f"{(directory / 'perf.data').stat().st_size / 1e6:.0f} MB",
            *map(spent, (theirs, plain, inlines, report, stock))]


def compare(title: str, workload: Workload, directory: Path, misses: list[str]) -> Result:
    """Print a row of the first table."""
    libdw, libunwind, ours = (script(workload, directory, shipped.build(bool(style)), style)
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
    shipped.build(True)
    shipped.build()

    print("Each cell: CPU time, peak resident memory, share of complete chains.\n")
    row("Workload", "Samples", "Stock libdw", "Stock libunwind", "Ours", "hotspot-perfparser",
        "Speed-up over libdw / libunwind",
        "Changed chains: other / leaf's caller found / inlines found")
    row(*["---"] * 8)
    misses: list[str] = []
    races = []

    def measure(name: str, scale: int) -> Result:
        title = WORKLOADS[name].title + f" x{scale}" * (scale > 1)
        with tempfile.TemporaryDirectory(prefix="bench-unwind-") as scratch:
            record(WORKLOADS[name], scale, Path(scratch))
            # That is the same program as "python".
            if name != "inlines":
                races.append(race(name, title, Path(scratch), misses))
            return compare(title, WORKLOADS[name], Path(scratch), misses)

    for name in args.workloads or WORKLOADS:
        usual = measure(name, 1)
        if args.quick:
            continue
        large = measure(name, LARGE)
        growth = len(large.chains) / len(usual.chains)
        for what, before, after in zip(("time", "memory"), usual.cost, large.cost):
            if after > before * growth:
                misses.append(f"{name}: {what} grew {after / before:.1f} times "
                              f"for {growth:.1f} times the samples")
    print()
    row("Workload", "File", "`samply import`", "`script --no-inline`", "`script`", "`report`",
        "Stock `report`")
    for cells in (["---"] * 7, *races):
        row(*cells)
    for miss in misses:
        say(f"Target missed: {miss}")


if __name__ == "__main__":
    system.main(main)
