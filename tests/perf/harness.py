# SPDX-License-Identifier: GPL-2.0
"""Run a perf binary in a scratch directory, and read what it says about call chains."""
import os
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from precise.build import perf
from precise.host.system import Arg
from precise.oracle import unwind_workloads
from precise.queue import series

OUR_FILES = re.compile(r"util/unwind/|unwind-(core|repair|runtimes|fuzz|program)|libdw-scope|"
                       r"elf-zstd|task-file")
RECORD = "perf record --no-bpf-event -e cpu-clock -F 999 -o perf.data"
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"


def need_recording() -> None:
    if os.geteuid() and int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) >= 0:
        pytest.skip("this test records on the host, into large buffers. Run it as root, or "
                    "after: sudo sysctl kernel.perf_event_paranoid=-1")


def run(binary: Path, *command: Arg, cwd: Path, timeout: int = 300,
        asan: str = "") -> subprocess.CompletedProcess[str]:
    """Run a command with this perf first on the path, and its cache in the directory."""
    env = {**os.environ, **unwind_workloads.ENVIRONMENT, "HOME": str(cwd),
           "PATH": f"{binary.parent}:{os.environ['PATH']}",
           # stdbuf preloads a library of its own.
           "ASAN_OPTIONS": f"log_path={cwd}/asan:verify_asan_link_order=0:{asan}",
           "UBSAN_OPTIONS": f"log_path={cwd}/asan"}
    return subprocess.run(command, cwd=cwd, env=env, timeout=timeout, stdin=subprocess.DEVNULL,
                          capture_output=True, text=True, errors="replace")


def build_through(part: str) -> Path:
    """Build the series as far as the end of this part."""
    return perf.build(count=series.patches("perf").index(series.patches("perf", part=part)[-1]) + 1)


def asan_reports(directory: Path) -> str:
    """Upstream's own undefined behaviour, which is one line each, is not ours to fail on."""
    return "".join(line for report in directory.glob("asan.*") for line in report.open()
                   if "runtime error" not in line or OUR_FILES.search(line))


def succeed(binary: Path, *arguments: Arg, cwd: Path) -> subprocess.CompletedProcess[str]:
    done = run(binary, "perf", *arguments, cwd=cwd)
    assert done.returncode == 0 and not asan_reports(cwd), done.stderr + asan_reports(cwd)
    return done


def script(data, *options, stock=False):
    return succeed(perf.build(stock=stock), "script", "-i", data, "--no-inline", *options,
                   cwd=data.parent).stdout


def check_spin(data, samples=100):
    """Stock perf shows the whole chain, and finds no dumps."""
    chains = script(data, "-F", "ip,sym", stock=True)
    leaves = len(re.findall(r" leaf\n", chains))
    whole = re.findall(r" leaf\n.* middle\n.* main\n.*\n.*\n.* _start\n", chains)
    assert len(whole) == leaves >= samples
    assert "ustack" not in script(data, "-D", stock=True)


def lost(data):
    return re.findall(r"LOST.*", succeed(perf.build(), "report", "-fi", data, "--stats",
                                         cwd=data.parent).stdout)


def wait_for(look, pattern):
    deadline = time.monotonic() + 20
    while not re.search(pattern, seen := look()):
        assert time.monotonic() < deadline, seen
        time.sleep(0.05)
    return seen


def attributes(data):
    return succeed(perf.build(stock=True), "evlist", "-v", "-i", data, cwd=data.parent).stdout


class Stats:
    """The output of `perf report --unwind-stats` for a recording of one event."""

    def __init__(self, binary: Path, data: Path, *options: str) -> None:
        self.text = succeed(binary, "report", "-i", data, "--unwind-stats", *options,
                            cwd=data.parent).stdout
        self.counts = Counter({reason: int(count) for count, reason in re.findall(
            r"^ +[\d.]+% +(\d+)  (\S.*)$", self.text, re.MULTILINE)})
        assert self.counts.total() >= 100, self.text

    def share(self, reason: str) -> float:
        return self.counts[reason] / self.counts.total()

    def remedy(self, reason: str) -> str:
        match = re.search(rf"\d  {reason}\n(?:.*%.*\n)+ +Remedy: ((?:.+\n)+)", self.text)
        assert match, self.text
        return " ".join(match[1].split())
