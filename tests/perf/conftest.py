# SPDX-License-Identifier: GPL-2.0
import pytest

from precise.build import perf, programs
from precise.host.system import ROOT
from precise.lab import boot


@pytest.fixture(scope="session")
def branches(stock, tmp_path_factory):
    """A directory with a recording of call chains and typed branches, from the model."""
    directory = tmp_path_factory.mktemp("branches")
    program = programs.build(ROOT / "lab/workloads/chains.c")
    boot.run(boot.Guest(stock, "skylake"), [
        perf.build(stock=True), "record", "-N", "-e", "cycles:u", "-c", "20011", "-g",
        "-j", "any,u,save_type", "-o", "perf.data", program, "100000"], directory)
    return directory
