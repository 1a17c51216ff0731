# SPDX-License-Identifier: GPL-2.0
import pytest
from harness import need_recording, run

from precise.build import perf, programs
from precise.host.system import ROOT, need_32_bit, output
from precise.lab import boot
from precise.oracle.unwind_workloads import SOURCES


@pytest.fixture(scope="session")
def branches(stock, tmp_path_factory):
    """A directory with a recording of call chains and typed branches, from the model."""
    directory = tmp_path_factory.mktemp("branches")
    program = programs.build(ROOT / "lab/workloads/chains.c")
    boot.run(boot.Guest(stock, "skylake"), [
        perf.build(stock=True), "record", "-N", "-e", "cycles:u", "-c", "20011", "-g",
        "-j", "any,u,save_type", "-o", "perf.data", program, "100000"], directory)
    return directory


@pytest.fixture
def shell(tmp_path):
    """Run a script beside `spin`, which works for as many milliseconds as it is told."""
    need_recording()
    need_32_bit()
    for name, pad, bits in (("spin", 16, 64), ("other", 400, 64), ("spin32", 16, 32)):
        output("gcc", "-O2", f"-DPAD={pad}", f"-m{bits}", SOURCES / "spin.c", "-o", tmp_path / name)

    def shell(script, status=0):
        done = run(perf.build(), "bash", "-ec", script, cwd=tmp_path)
        assert done.returncode == status, done.stderr
        return done.stderr
    return shell
