# SPDX-License-Identifier: GPL-2.0
"""The patches that are for speed change no output, and memory does not follow the file."""
import re

import pytest
from harness import build_through, need_recording, run, succeed

from precise.bench.perf_speed import MEGABYTES
from precise.build import perf
from precise.host.system import output
from precise.oracle import unwind_workloads
from precise.oracle.unwind_workloads import SOURCES, WORKLOADS
from precise.queue import series

pytestmark = pytest.mark.full


def slow():
    return build_through("interfaces")


def mended():
    """The fixes to perf report change its output. This has them, and none of the later patches."""
    subjects = [*map(series.subject, series.patches("perf"))]
    return perf.build(count=subjects.index("perf report: Keep each distinct call chain once"))


def text(tool, directory, *command):
    """The tip is chosen at random, and the slow builds name no function of a stripped file."""
    (directory / "config").write_text("[core]\nunlisted-symbols = false\n")
    done = run(tool, "env", "PERF_CONFIG=config", "perf", "--buildid-dir", "cache", *command,
               cwd=directory)
    assert done.returncode == 0, done.stderr
    return re.sub(r"^# \(.*", "", done.stdout, flags=re.MULTILINE)


@pytest.mark.parametrize("name", ["processes", "python", "cc1plus"])
def test_output_is_the_same_byte_for_byte(name, tmp_path):
    need_recording()
    unwind_workloads.install()
    unwind_workloads.record(WORKLOADS[name], 1, tmp_path)
    scripts = ("script", "script --no-inline", "script -F +srcline,+unwind --max-stack 9")
    reports = ("report --stdio", "report --stdio --no-children -g folded,address")
    graphs = [f"report --stdio {options}" for options in (
        "-g graph,0.1,callee", "-g fractal,5", "-g flat,0.1", "-g graph,1,caller,srcline",
        "--hierarchy", "--sort dso,sym --no-inline")]
    for tools, commands in (((slow(), perf.build()), scripts),
                            ((slow(), build_through("speed")), reports),
                            ((mended(), perf.build()), (*reports, *graphs))):
        for command in commands:
            before, after = (text(tool, tmp_path, *command.split()) for tool in tools)
            same = before == after
            assert same and len(after) > 10000, command


@pytest.mark.parametrize("options", [(), ("-z",)])
def test_memory_for_a_gigabyte_of_dumps(options, tmp_path):
    need_recording()
    output("gcc", "-O2", "-DPAD=30000", SOURCES / "spin.c", "-o", tmp_path / "spin")
    succeed(perf.build(), "record", "--no-bpf-event", "-e", "cpu-clock:u", "-c", "250000", "-m",
            "16M", "--call-graph", "dwarf,32768", *options, "-o", "perf.data", "./spin", "12000",
            cwd=tmp_path)
    cost = unwind_workloads.read(perf.build(), tmp_path, "script", "--no-inline")
    whole = (tmp_path / "out").read_text().count(" _start+")
    (tmp_path / "perf.data").unlink()
    print(whole, cost)
    assert whole * 32768 > 1e9 and cost.megabytes < MEGABYTES


def test_counts_of_branches_are_the_same(branches):
    """As text, a flat graph has no counts."""
    for graph, marks in (("graph", ("(RET", "iter:")), ("flat", ("left_inner +",))):
        for tools in ((slow(), build_through("speed")), (mended(), perf.build())):
            before, after = (text(tool, branches, "report", "-f", "--stdio", "--branch-history",
                                  "-g", graph) for tool in tools)
            assert before == after and all(mark in after for mark in marks)
