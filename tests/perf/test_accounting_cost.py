# SPDX-License-Identifier: GPL-2.0
"""What it costs `perf script` to find and count the reasons, in instructions."""
import re
from pathlib import Path

import pytest
from harness import need_recording, run, succeed

from precise.bench.unwind_workloads import SOURCES
from precise.build import perf
from precise.host.system import need, output
from precise.queue import series

LIMIT = 1.03
# The cheaper a sample is to unwind and print, the more the accounting weighs.
COMMANDS = {
    "complete": ("/usr/bin/python3", SOURCES / "interpreter.py"),
    "deep": ("./causes", "large", "500000000"),
    "one frame": ("./no-cfi", "plain", "5000000000"),
}


def instructions(binary: Path, directory: Path) -> tuple[int, str]:
    done = run(binary, "valgrind", "--tool=cachegrind", "--cache-sim=no",
               "--cachegrind-out-file=/dev/null", binary, "script", "-i", "perf.data",
               "--no-inline", "--unwind-style=libdw", cwd=directory, timeout=900)
    count = re.search(r"I +refs: +([\d,]+)", done.stderr)
    assert done.returncode == 0 and count, done.stderr
    return int(count[1].replace(",", "")), done.stdout


@pytest.mark.full
@pytest.mark.parametrize("name", COMMANDS)
def test_accounting_is_cheap_and_leaves_the_output_alone(name: str, tmp_path: Path) -> None:
    need_recording()
    need("valgrind")
    core, diagnosis = (len(series.patches("perf", part=part)) for part in ("core", "diagnosis"))
    output("gcc", "-O2", SOURCES / "causes.c", "-o", tmp_path / "causes")
    output("gcc", "-O2", "-fno-asynchronous-unwind-tables", SOURCES / "causes.c",
           "-o", tmp_path / "no-cfi")
    succeed(perf.build(), "record", "-q", "-e", "cpu-clock:u", "-c", "100000", "-m", "64M",
            "--no-bpf-event", "--call-graph", "dwarf", "-o", "perf.data", *COMMANDS[name],
            cwd=tmp_path)

    before, text = instructions(perf.build(count=core), tmp_path)
    after, same_text = instructions(perf.build(count=diagnosis), tmp_path)
    samples = text.count("cpu-clock:u:")
    print(f"{name}: {samples} samples, {before} instructions, {after / before - 1:+.2%}")
    assert samples > 2000 and text == same_text
    assert after <= before * LIMIT
