# SPDX-License-Identifier: GPL-2.0
"""Record on a stock and a patched kernel, and show the difference."""
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..build import kernel, perf, qemu
from ..host import sources
from ..host.system import JOBS, say
from ..lab import boot
from ..oracle import profiles
from ..oracle.profiles import WORKLOADS, Profile, Recording
from ..queue import series
from . import report

# The first is what plain `perf record` picks.
PRECISE, CONTROL = "cycles:P", "cycles"
HEADING = ("PMU", "workload", "samples", "broken: stock", "our perf", "patched", "control", "false",
           "absent: stock", "patched", "EXACT_IP")
LEGEND = f"""
Emulated PMUs: the figures show the mechanism, not any real CPU's rates.
A stack is broken unless it reaches the entry point and every edge is a real call.
stock, patched: upstream's perf record -e {PRECISE} --call-graph dwarf, on each kernel.
our perf: the same on the stock kernel, with our perf. control: -e {CONTROL}, patched.
Samples, false and EXACT_IP are the patched kernel's. false counts broken stacks that still reach
the entry point. absent counts samples without user registers, which no percentage includes."""


def measure(pmu: str, label: str, image: Path, events: tuple[str, ...],
            tool: Path) -> dict[Recording, Profile]:
    say(f"Recording on {pmu}, {label}")
    with tempfile.TemporaryDirectory() as scratch:
        return profiles.record(boot.Guest(image, pmu), [
            Recording(workload, event) for workload in WORKLOADS for event in events
        ], Path(scratch), tool)


def run(into: Path, stable: bool, part: str) -> None:
    patches = series.patches("7.3", stable, part)
    qemu.build()
    stock, upstream = kernel.build("7.3", []), perf.build(stock=True)
    plan = {"stock": (stock, (PRECISE,), upstream),
            "our perf": (stock, (PRECISE,), perf.build()),
            "patched": (kernel.build("7.3", patches), (PRECISE, CONTROL), upstream)}
    boots = [(pmu, label) for pmu in boot.MAIN_PMUS for label in plan]

    def record(which: tuple[str, str]) -> dict[Recording, Profile]:
        pmu, label = which
        return measure(pmu, label, *plan[label])

    with ThreadPoolExecutor(JOBS) as pool:
        # If one fails or the user interrupts, map() cancels those that have not started.
        results = dict(zip(boots, pool.map(record, boots)))

    into.mkdir(parents=True, exist_ok=True)
    rows = []
    for pmu in boot.MAIN_PMUS:
        for workload in WORKLOADS:
            before, repaired, after = (results[pmu, label][Recording(workload, PRECISE)]
                                       for label in plan)
            control = results[pmu, "patched"][Recording(workload, CONTROL)]
            rows.append((pmu, workload, len(after.stacks),
                         *(f"{each.unwound.broken:.1f}%"
                           for each in (before, repaired, after, control)),
                         after.lying, before.absent, after.absent, f"{after.exact:.0f}%"))
            for when, label, profile in (("before", "stock", before), ("after", "patched", after)):
                report.flame_graph(profile, f"{workload} on emulated {pmu}, {label} kernel",
                                   into / f"{pmu}-{workload}-{when}.svg")

    names = ", ".join(each.name for each in series.parts("7.3", stable, part))
    text = (f"{sources.source('7.3').name}, patched with: {names}\n"
            f"{report.table(HEADING, rows, labels=2)}\n{LEGEND}\n")
    (into / "table.txt").write_text(text)
    print(f"\n{text}Flame graphs are in {into}")
