# SPDX-License-Identifier: GPL-2.0
"""A recording ends in a readable file, or in a message that says why not."""
import re

import pytest
from harness import RECORD, Stats, check_spin, run, script

from precise.build import perf


def leaves(data):
    return script(data, "-G", "-F", "ip,sym", stock=True).count(" leaf\n")


@pytest.mark.parametrize("graph", ["", "--unwind"])
@pytest.mark.parametrize("signal", ["HUP", "XCPU", "TERM"])
def test_signal_leaves_a_readable_file(signal, graph, shell, tmp_path):
    shell(f"ulimit -c 0; env --default-signal {RECORD} {graph} "
          f"sh -c './spin 300; kill -{signal} $PPID; exec ./spin 60000' || [ $? -gt 128 ]")
    assert 250 < leaves(tmp_path / "perf.data") < 10000


def test_nohup_still_protects_perf_and_its_workload(shell, tmp_path):
    shell(f"nohup {RECORD} --unwind sh -c 'kill -HUP $PPID $$; ./spin 400'")
    check_spin(tmp_path / "perf.data", 350)


def test_file_is_finished_when_nobody_reads_the_messages(shell, tmp_path):
    shell(f"env --default-signal {RECORD} ./spin 300 2>&1 | true")
    assert leaves(tmp_path / "perf.data") > 250


@pytest.mark.parametrize("options", ["", "-g", "--call-graph dwarf", "--call-graph dwarf --aio"])
def test_each_compressed_file_of_a_switched_recording_is_readable(options, shell, tmp_path):
    shell(f"{RECORD} -z {options} --switch-output=1s ./spin 2500")
    counts = [*map(leaves, tmp_path.glob("perf.data.*"))]
    assert len(counts) >= 3 and sum(counts) > 2300


@pytest.mark.parametrize("options", ["--aio", "-z", "--aio -z", "--threads"])
def test_notes_fit_the_buffers_of_a_small_ring(options, shell, tmp_path):
    shell(f"{RECORD} --call-graph dwarf,512 -m 4 {options} ./spin 500")
    stats = Stats(perf.build(), tmp_path / "perf.data")
    assert stats.counts["complete"] > 300


def test_any_limit_on_address_space_gives_a_recording_or_names_the_cause(shell, tmp_path):
    worked = []
    for megabytes in (48, 64, 80, 96, 128, 192, 256, 320, 384, 512):
        done = run(perf.build(), "bash", "-c", f"ulimit -v {megabytes << 10}; "
                   f"{RECORD} -e page-faults/period=1/ --unwind ./spin 200", cwd=tmp_path)
        if done.returncode:
            assert re.search("allocate memory|out of memory", done.stderr), (megabytes, done.stderr)
        else:
            assert script(tmp_path / "perf.data", "-F", "ip,sym").count(" middle\n") > 100
            worked.append(megabytes)
    assert {128, 192, 256, 320, 384, 512} <= {*worked}
