# SPDX-License-Identifier: GPL-2.0
"""The graphs of `perf report --children` are those that the samples of `perf script` make."""
import re
from collections import Counter, defaultdict

import pytest
from harness import need_recording, succeed

from precise.build import perf
from precise.host.system import output
from precise.oracle.unwind_workloads import SOURCES


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Two processes share a program, in which each function has a name of its own."""
    need_recording()
    directory = tmp_path_factory.mktemp("report")
    output("gcc", "-O2", "-static", "-fno-optimize-sibling-calls", SOURCES / "runtimes/tree.c",
           "-o", directory / "tree")
    succeed(perf.build(), "record", "-q", "-e", "cpu-clock:u", "-c", "1000000", "--unwind", "-o",
            "perf.data", "sh", "-c", "./tree & ./tree; wait", cwd=directory)
    return directory


def expected(directory):
    """A sample's own function gets the whole chain, and a caller the part from itself on."""
    text = succeed(perf.build(), "script", "-F", "comm,ip,sym", cwd=directory).stdout
    graphs, samples = defaultdict(Counter), text.strip().split("\n\n")
    for sample in (sample for sample in samples if sample.startswith("tree")):
        chain = re.findall(r"^\t +\w+ (.*)", sample, re.MULTILINE)[::-1]
        for name in {*chain}:
            graphs[name][";".join(chain[0 if name == chain[-1] else chain.index(name):])] += 1
    return graphs, len(samples)


@pytest.mark.parametrize("threshold", [0, 5, 60])
def test_each_function_has_the_chains_that_are_above_the_threshold(threshold, recording):
    text = succeed(perf.build(), "report", "--stdio", "--children", "--sort", "comm,sym", "-g",
                   f"folded,{threshold},caller,function,count", cwd=recording).stdout
    shown = {name: {chain: int(count) for count, chain in re.findall(r"(\d+) (.*)", lines)}
             for name, lines in re.findall(r"% +tree +\[\.\] (\S+).*\n((?:\d.*\n)*)", text)}
    graphs, samples = expected(recording)
    assert len(graphs["trunk"]) > 1
    for name in ("main", "trunk", "left_outer", "left_inner", "right_outer", "leaf"):
        assert shown[name] == {chain: count for chain, count in graphs[name].items()
                               if 100 * count >= threshold * samples}
