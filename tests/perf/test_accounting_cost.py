# SPDX-License-Identifier: GPL-2.0
"""What it costs `perf script` to count the reasons and to repair chains, in instructions."""
import re
from pathlib import Path

import pytest
from harness import need_recording, run, succeed

from precise.build import perf
from precise.host.system import ROOT, need, output
from precise.lab import boot
from precise.oracle import profiles, true_chains
from precise.oracle.unwind_workloads import SOURCES

# The manual's figures, in percent.
ACCOUNTING, REPAIR = 1.5, {"--inline": 2, "--no-inline": 8}
RESTORING = 26
ACCOUNTANTS = ("unwind_sample__explain", "unwind_counts__add", "unwind_counts__warn")
# The cheaper a sample is to unwind and print, the more the accounting weighs.
COMMANDS = {
    "complete": ("/usr/bin/python3", SOURCES / "interpreter.py"),
    "deep": ("./causes", "large", "1500000000"),
    "one frame": ("./no-cfi", "plain", "5000000000"),
}


def instructions(directory: Path, *options: str, within: tuple[str, ...] = ()) -> tuple[int, str]:
    """Count all that `perf script` executes, or only some functions and what they call."""
    done = run(perf.build(), "valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null",
               *(f"--toggle-collect={name}" for name in within), perf.build(), "script",
               "-i", "perf.data", *options, cwd=directory, timeout=900)
    count = re.search(r"I +refs: +([\d,]+)", done.stderr)
    assert done.returncode == 0 and count, done.stderr
    return int(count[1].replace(",", "")), done.stdout


@pytest.mark.full
@pytest.mark.parametrize("name", COMMANDS)
def test_accounting_is_cheap(name: str, tmp_path: Path) -> None:
    need_recording()
    need("valgrind")
    output("gcc", "-O2", SOURCES / "causes.c", "-o", tmp_path / "causes")
    output("gcc", "-O2", "-fno-asynchronous-unwind-tables", SOURCES / "causes.c",
           "-o", tmp_path / "no-cfi")
    succeed(perf.build(), "record", "-q", "-e", "cpu-clock:u", "-c", "100000", "-m", "64M",
            "--no-bpf-event", "--call-graph", "dwarf", "-o", "perf.data", *COMMANDS[name],
            cwd=tmp_path)

    total, text = instructions(tmp_path, "--no-inline")
    part, _ = instructions(tmp_path, "--no-inline", within=ACCOUNTANTS)
    samples, share = text.count("cpu-clock:u:"), 100 * part / (total - part)
    print(f"{name}: {samples} samples, {total} instructions, {share:+.2f}%")
    assert part > samples > 2000 and share <= ACCOUNTING


@pytest.mark.full
def test_restoring_callers_is_cheap(tmp_path: Path) -> None:
    """Many samples of this program are in a leaf, a prologue or an epilogue."""
    need_recording()
    need("valgrind")
    output("gcc", "-O2", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls",
           ROOT / "lab/workloads/chains.c", "-o", tmp_path / "chains")
    succeed(perf.build(stock=True), "record", "-q", "-e", "cpu-clock:u", "-c", "100000",
            "--no-bpf-event", "-g", "-o", "perf.data", "./chains", "100000000", cwd=tmp_path)

    total, text = instructions(tmp_path, "--no-inline")
    part, _ = instructions(tmp_path, "--no-inline", within=("sample__unwind",))
    samples, share = text.count("cpu-clock:u:"), 100 * part / (total - part)
    print(f"{samples} samples, {total} instructions, {share:+.2f}%")
    assert part > samples > 1000 and round(share) <= RESTORING


@pytest.mark.full
@pytest.mark.parametrize("name", ["libm", "xz", "branches"])
def test_repair_is_cheap(name: str, stock: Path, tmp_path: Path) -> None:
    need("valgrind", "libc6-dbg")
    wanted = profiles.Recording(name, "cycles:ppu")
    true_chains.record(boot.Guest(stock), [wanted], tmp_path, perf.build())
    (tmp_path / wanted.file).rename(tmp_path / "perf.data")
    for option, limit in REPAIR.items():
        without, text = instructions(tmp_path, option, "--no-unwind-repair",
                                     "--unwind-at=interrupt")
        repaired, other_text = instructions(tmp_path, option)
        print(f"{name} {option}: {without} instructions, {repaired / without - 1:+.2%}")
        assert text != other_text and 100 * (repaired / without - 1) <= limit
