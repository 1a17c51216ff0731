# SPDX-License-Identifier: GPL-2.0
"""Measure what the kernel series costs, and compare it with refusing the request."""
import resource
import statistics
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from ..build import kernel, perf, programs
from ..host import sources
from ..host.system import Error, output
from ..lab import abi, boot, sampler, truth
from ..lab.abi import Attr
from ..lab.sampler import Job
from ..oracle import profiles, shadow_stacks
from ..oracle.profiles import Recording
from ..queue import series
from . import report

STOCK: list[Path] = []
TICKS_PER_INSTRUCTION = 8
# Where the timer ticks fall moves the result of one run by a few instructions.
REPEATS = 7
# What perf says if the event does not open.
REFUSAL = "Failure to open"
# Asking for a wake-up by count keeps an event from using large PEBS.
PLAIN = Attr(abi.TID | abi.TIME | abi.PERIOD, period=20011, kernel=True, wakeup=1000)
REQUESTS = {"no registers": PLAIN,
            "DWARF": replace(PLAIN, sample=PLAIN.sample | abi.DWARF, stack=8192)}
LARGE = Attr(abi.TID | abi.REGS_USER, period=211, user_mask=abi.GPRS)
# As in lab/guest/shadow_loops.h.
FRAMES = 40
CHAIN = replace(PLAIN, sample=PLAIN.sample | abi.CALLCHAIN)
CALL_GRAPHS = {"dwarf": REQUESTS["DWARF"], "-g": CHAIN, "shstk": replace(CHAIN, shstk=True)}


@dataclass(frozen=True)
class ChainCost:
    instructions: int
    size: int
    frames: int


def sample_cost(image: Path, pmu: str, directory: Path) -> dict[str, int]:
    """Count the instructions from NMI to return, and large PEBS's records an interrupt."""
    jobs = [Job("gaps", (attr,), 101) for attr in REQUESTS.values() for _ in range(REPEATS)]
    jobs += [Job("compute", (LARGE,), 20000, 4)] * (pmu != "ibs")
    # The length of the dump depends on where the stack starts.
    outcomes = sampler.run(boot.Guest(image, pmu, (0, 0), append="norandmaps"), jobs, directory)
    costs = {name: statistics.median_low(each.measured for each in outcomes
                                         if each.job.attrs == (attr,)) // TICKS_PER_INSTRUCTION
             for name, attr in REQUESTS.items()}
    for large in outcomes[len(REQUESTS) * REPEATS:]:
        batches = Counter(record.nmi.instructions for record in large.records if record.nmi)
        costs["large PEBS"] = statistics.median_low(batches.values())
    return costs


def series_cost(directory: Path) -> str:
    rows = []
    for pmu in boot.MAIN_PMUS:
        before, after = (sample_cost(kernel.build("7.3", patches), pmu, directory)
                         for patches in (STOCK, series.patches("7.3")))
        rows += [(pmu, name, "records an NMI" if name == "large PEBS" else "instructions",
                  before[name], after[name], f"{after[name] - before[name]:+}")
                 for name in before]
    return report.table(("PMU", "request", "unit", "stock", "patched", "change"), rows, 3)


def chain_costs(image: Path, pmu: str, directory: Path) -> dict[str, ChainCost]:
    """Measure a sample of a deep stack, in a program with frame pointers and a shadow stack."""
    jobs = [Job("deep_gaps", (replace(attr, max_stack=FRAMES),), 101)
            for attr in CALL_GRAPHS.values()]
    guest = boot.Guest(image, pmu, (0, 0), append="norandmaps", shstk=True)
    return {name: ChainCost(
        outcome.measured // TICKS_PER_INSTRUCTION,
        statistics.mode(8 + len(body) for _, _, body in abi.records(outcome.files[0].read_bytes())),
        statistics.mode(len(sample.user_chain) for sample in outcome.samples()))
        for name, outcome in zip(CALL_GRAPHS, sampler.run(guest, jobs, directory, shadow=True))}


def call_graph_cost(directory: Path) -> str:
    rows = [(pmu, name, cost.instructions, cost.size) for pmu in boot.MAIN_PMUS
            for name, cost in chain_costs(kernel.build(config="recent"), pmu, directory).items()]
    return report.table(("PMU", f"{FRAMES} frames by", "instructions", "bytes"), rows, 2)


def shadow_stack_chains(directory: Path) -> str:
    guest = boot.Guest(kernel.build(config="recent"), "arch", fred=True)
    scores = {name: shadow_stacks.score(guest, program, "cycles:ppu", directory) for name, program
              in (("lua", shadow_stacks.lua()), ("xz", shadow_stacks.xz(directory)))}
    rows = [(name, score.before, score.samples, f"{100 * score.right / score.samples:.2f}%",
             score.false) for name, score in scores.items()]
    return report.table(("--call-graph shstk", "in the loader", "after it", "complete and true",
                         "false"), rows)


def guest_seconds(command: list[str], directory: Path) -> float:
    def children() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    guest, before = boot.Guest(kernel.build()), children()
    boot.run(guest, command, directory)
    return children() - before


def lab_cost(directory: Path) -> str:
    rows = []
    for workload, laps in (("libm", "3000000"), ("chains", "8000000")):
        program, seconds = str(programs.workload(workload)), []
        for event in ("task-clock", "cycles"):
            stat = [str(perf.build(stock=True)), "stat", "-e", event, program]
            seconds.append(guest_seconds([*stat, laps], directory)
                           - guest_seconds([*stat, "0"], directory))
        rows.append((workload, *(f"{time:.1f}" for time in seconds),
                     f"{seconds[1] / seconds[0]:.2f}"))
    return report.table(("host CPU seconds", "PMU idle", "counting", "ratio"), rows)


def outcome(image: Path, event: str, directory: Path) -> tuple[str, str]:
    """Return the shares of samples with the right instruction or address, and a right stack."""
    recording, log = Recording("chains", event), directory / "truth"
    guest = boot.Guest(image, "icelake", boot.LONG_SKID, truth=log)
    try:
        profile = profiles.record(guest, [recording], directory)[recording]
    except Error as error:
        if REFUSAL not in str(error):
            raise
        return "refused", "-"
    records = truth.read(log)[-1]
    if event == profiles.MEMORY:
        field, expected = "addr", [record.load for record in records]
    else:
        field, expected = "ip", [record.sampled_ip for record in records]
    found = [int(word, 16) for word in output(
        perf.build(stock=True), "script", "-i", directory / recording.file, "-G", "-F", field
    ).split()]
    right = truth.agreeing(found, expected)
    return f"{100 * right / len(found):.1f}%", f"{100 - profile.broken:.1f}%"


def lines_changed(patches: list[Path]) -> str:
    """Count what the patches change in the kernel's code, all together."""
    repository = sources.source("7.3").repository
    rows = sources.git(repository, "diff", "--numstat", "base",
                       sources.patched_tree_id(repository, patches, {}),
                       "--", "arch", "include/linux", "kernel").splitlines()
    return " ".join(f"{sign}{sum(int(row.split()[column]) for row in rows)}"
                    for column, sign in enumerate("+-"))


def alternatives(directory: Path) -> str:
    kernels = {"stock": STOCK, "refuse": series.patches("refuse"),
               "fix": series.patches("7.3", part="fix"), "series": series.patches("7.3")}
    rows = [(name, event, *outcome(kernel.build("7.3", patches), event, directory),
             lines_changed(patches))
            for name, patches in kernels.items()
            for event in ("cycles:P", "cycles:pp", profiles.MEMORY)]
    return report.table(("kernel", "event", "right IP or address", "correct stacks", "lines"),
                        rows, 2)


def run() -> None:
    print("All PMUs are emulated. docs/results.md gives the methods.")
    with tempfile.TemporaryDirectory() as scratch:
        for measure in (series_cost, call_graph_cost, shadow_stack_chains, lab_cost,
                        alternatives):
            print(f"\n{measure(Path(scratch))}", flush=True)
