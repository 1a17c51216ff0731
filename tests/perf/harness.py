# SPDX-License-Identifier: GPL-2.0
"""Run a perf binary in a scratch directory, and read what it says about call chains."""
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from precise.bench import unwind_workloads
from precise.host.system import Arg

OUR_FILES = re.compile(r"util/unwind/|unwind-core|libdw-scope|elf-zstd")


def need_recording() -> None:
    if os.geteuid() and int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) >= 0:
        pytest.skip("this test records on the host, into large buffers. Run it as root, or "
                    "after: sudo sysctl kernel.perf_event_paranoid=-1")


def run(binary: Path, *command: Arg, cwd: Path, timeout: int = 300,
        asan: str = "") -> subprocess.CompletedProcess[str]:
    """Run a command with this perf first on the path, and its cache in the directory."""
    env = {**os.environ, **unwind_workloads.ENVIRONMENT, "HOME": str(cwd),
           "PATH": f"{binary.parent}:{os.environ['PATH']}",
           "ASAN_OPTIONS": f"log_path={cwd}/asan:{asan}", "UBSAN_OPTIONS": f"log_path={cwd}/asan"}
    return subprocess.run(command, cwd=cwd, env=env, timeout=timeout, stdin=subprocess.DEVNULL,
                          capture_output=True, text=True, errors="replace")


def asan_reports(directory: Path) -> str:
    """Upstream's own undefined behaviour, which is one line each, is not ours to fail on."""
    return "".join(line for report in directory.glob("asan.*") for line in report.open()
                   if "runtime error" not in line or OUR_FILES.search(line))


def succeed(binary: Path, *arguments: Arg, cwd: Path) -> subprocess.CompletedProcess[str]:
    done = run(binary, "perf", *arguments, cwd=cwd)
    assert done.returncode == 0 and not asan_reports(cwd), done.stderr + asan_reports(cwd)
    return done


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
