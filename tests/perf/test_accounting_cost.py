# SPDX-License-Identifier: GPL-2.0
"""What it costs `perf script` to count the reasons and to repair chains, in instructions."""
import re
from pathlib import Path

import pytest
from harness import build_through, need_recording, run, succeed

from precise.bench import profiles, true_chains
from precise.bench.unwind_workloads import SOURCES
from precise.build import perf
from precise.host.system import need, output
from precise.lab import boot

LIMIT, REPAIR_LIMIT = 1.03, 1.10
# The cheaper a sample is to unwind and print, the more the accounting weighs.
COMMANDS = {
    "complete": ("/usr/bin/python3", SOURCES / "interpreter.py"),
    "deep": ("./causes", "large", "1500000000"),
    "one frame": ("./no-cfi", "plain", "5000000000"),
}


def instructions(binary: Path, directory: Path, *options: str) -> tuple[int, str]:
    done = run(binary, "valgrind", "--tool=cachegrind", "--cache-sim=no",
               "--cachegrind-out-file=/dev/null", binary, "script", "-i", "perf.data",
               "--unwind-style=libdw", *options, cwd=directory, timeout=900)
    count = re.search(r"I +refs: +([\d,]+)", done.stderr)
    assert done.returncode == 0 and count, done.stderr
    return int(count[1].replace(",", "")), done.stdout


@pytest.mark.full
@pytest.mark.parametrize("name", COMMANDS)
def test_accounting_is_cheap_and_leaves_the_output_alone(name: str, tmp_path: Path) -> None:
    need_recording()
    need("valgrind")
    output("gcc", "-O2", SOURCES / "causes.c", "-o", tmp_path / "causes")
    output("gcc", "-O2", "-fno-asynchronous-unwind-tables", SOURCES / "causes.c",
           "-o", tmp_path / "no-cfi")
    succeed(perf.build(), "record", "-q", "-e", "cpu-clock:u", "-c", "100000", "-m", "64M",
            "--no-bpf-event", "--call-graph", "dwarf", "-o", "perf.data", *COMMANDS[name],
            cwd=tmp_path)

    before, text = instructions(build_through("core"), tmp_path, "--no-inline")
    after, same_text = instructions(build_through("diagnosis"), tmp_path, "--no-inline")
    samples = text.count("cpu-clock:u:")
    print(f"{name}: {samples} samples, {before} instructions, {after / before - 1:+.2%}")
    assert samples > 2000 and text == same_text
    assert after <= before * LIMIT


@pytest.mark.full
@pytest.mark.parametrize("name", ["libm", "xz", "branches"])
def test_repair_is_cheap(name: str, stock: Path, tmp_path: Path) -> None:
    """The target is for plain `perf script`. The manual also has the other share."""
    need("valgrind", "libc6-dbg")
    wanted = profiles.Recording(name, "cycles:ppu")
    true_chains.record(boot.Guest(stock), [wanted], tmp_path, perf.build())
    (tmp_path / wanted.file).rename(tmp_path / "perf.data")
    for option in ("--no-inline", "--inline"):
        without, text = instructions(perf.build(), tmp_path, option, "--no-unwind-repair",
                                     "--unwind-at=interrupt")
        repaired, other_text = instructions(perf.build(), tmp_path, option)
        print(f"{name} {option}: {without} instructions, {repaired / without - 1:+.2%}")
    assert text != other_text and repaired <= without * REPAIR_LIMIT
