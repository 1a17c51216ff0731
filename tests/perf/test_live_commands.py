# SPDX-License-Identifier: GPL-2.0
"""Call chains in `perf top`, `perf trace` and `perf sched record`."""
import re
import subprocess

import pytest
from harness import attributes, script
from test_interfaces import terminal

from precise.build import perf, programs, shipped
from precise.host.system import output
from precise.lab import boot
from precise.oracle import profiles
from precise.oracle.unwind_workloads import SOURCES

WITH_TRACEFS = "unshare --mount sh -ec 'mount -t tracefs none /sys/kernel/tracing || true\n{}'"


@pytest.fixture
def deep(shell, tmp_path):
    """Beside the shell is `deep`, which is `spin` with more stack than 8 KiB."""
    output("gcc", "-O2", "-DPAD=20000", SOURCES / "spin.c", "-o", tmp_path / "deep")
    return shell


def test_top_shows_deep_stacks_in_a_terminal(deep, tmp_path):
    shipped.build()
    program = subprocess.Popen(["./deep", "60000"], cwd=tmp_path)
    try:
        with terminal(f"perf top --unwind -d 1 -e cpu-clock:u -p {program.pid}", tmp_path) as press:
            press([], r"(9[5-9]|100)\.\d+% .*\[\.\] _start")
            press(["+"], r" main\n.* middle\n|middle\n.* leaf")
            press(["q"], "ended 0")
    finally:
        program.kill()
        program.wait()


def whole_in_trace(text):
    chains = [[line.split()[0] for line in event.splitlines()[1:]]
              for event in re.split(r"\n(?= +\d+\.\d+ )", text) if " = 0\n" in event]
    return sum({"main", "_start"} <= {*chain} for chain in chains), len(chains)


@pytest.mark.parametrize("options, program", [
    ("--unwind", "deep"), ("--unwind --max-events 50", "deep"), ("--call-graph dwarf", "spin")])
def test_trace_prints_whole_stacks(options, program, deep, tmp_path):
    deep(WITH_TRACEFS.format(f"perf trace {options} -m 16M -e clock_gettime -o lines "
                             f"./{program} 300"))
    whole, calls = whole_in_trace((tmp_path / "lines").read_text())
    assert whole == calls and (calls == 50 if "max-events" in options else calls > 50)


def test_chains_of_a_running_program_get_through_the_vdso(shell, tmp_path):
    shell(WITH_TRACEFS.format("./spin 60000 & trap \"kill $!\" EXIT; sleep 0.2\n"
                              "perf trace --call-graph dwarf --max-events 9 -e clock_gettime "
                              "-o lines -p $!"))
    assert whole_in_trace((tmp_path / "lines").read_text()) == (9, 9)


def test_trace_names_the_frames_in_another_mount_namespace(deep, tmp_path):
    (tmp_path / "inside").write_text("mkdir own; mount -t tmpfs none own; cp deep own/hidden\n"
                                     "exec own/hidden 60000")
    deep(WITH_TRACEFS.format("unshare --mount sh -e inside & trap \"kill $!\" EXIT\n"
                             "until grep -q hidden /proc/$!/comm; do sleep 0.1; done; sleep 0.2\n"
                             "perf trace --unwind --max-events 9 -e clock_gettime -o lines -p $!"))
    assert whole_in_trace((tmp_path / "lines").read_text()) == (9, 9)


def test_trace_leaves_out_its_own_threads(shell, tmp_path):
    shell(WITH_TRACEFS.format("perf trace -a --unwind -e futex,clock_nanosleep -o lines -- "
                              "sh -c \"sleep 0.5; ls /proc/\\$PPID/task >own\""))
    own, lines = (tmp_path / "own").read_text().split(), (tmp_path / "lines").read_text()
    assert len(own) >= 3 and "nanosleep(" in lines
    assert not [tid for tid in own if f"/{tid} " in lines]


@pytest.mark.parametrize("command", ["top --stdio", "trace"])
def test_other_call_graphs_are_refused(command, shell):
    assert "implies --call-graph dwarf" in shell(f"! perf {command} --unwind --call-graph fp")


def test_sched_record_has_whole_stacks_and_room_for_as_many_samples(shell, tmp_path):
    output("gcc", "-O2", "-pthread", SOURCES / "waits.c", "-o", tmp_path / "waits")
    (tmp_path / "load").write_text("grep perf_event /proc/$PPID/maps >rings; ./waits rally 2000")
    shell(WITH_TRACEFS.format("perf sched record --unwind -o perf.data sh load\n"
                              "perf sched latency -i perf.data >latency"))
    assert "waits" in (tmp_path / "latency").read_text()
    chains = script(tmp_path / "perf.data", "-F", "ip,sym")
    whole = re.findall(r" answer\n.* start_thread\n", chains)
    assert chains.count(" answer\n") == len(whole) > 100

    dump = int(re.search(r"sample_stack_user: (\d+)", attributes(tmp_path / "perf.data"))[1])
    ring = max(int(end, 16) - int(start, 16) for start, end in re.findall(
        r"^(\w+)-(\w+)", (tmp_path / "rings").read_text(), re.MULTILINE))
    assert dump > 8192 and ring / dump >= (4 << 20) / 8192


@pytest.mark.parametrize("pmu", ["skylake", pytest.param("icelake", marks=pytest.mark.full)])
def test_precise_chains_are_repaired_in_top(pmu, stock, tmp_path):
    """The kernel is not patched, so stock perf breaks a good part of these."""
    program = programs.workload("chains")
    event = "-e cycles/period=20011/ppu"
    ways = {"stock": (perf.build(stock=True), "--call-graph dwarf"),
            "dwarf": (perf.build(), "--call-graph dwarf"), "unwind": (perf.build(), "--unwind")}
    lines = [f"{program} 2000000000 & pid=$!", "mkfifo /tmp/keys; exec 3<>/tmp/keys"]
    for name, (tool, options) in ways.items():
        lines += [f"stdbuf -oL {tool} top --stdio --no-bpf-event {event} {options} -p $pid -d 1 "
                  f"-E 20 <&3 >top-{name} 2>&1 & top=$!",
                  f"for i in $(seq 30); do sleep 0.5; [ $(grep -c PerfTop top-{name}) -lt 3 ] || "
                  "break; done; kill -KILL $top"]
    profiles.run_recorders(boot.Guest(stock, pmu, (0, 0)), [["sh", "-ec", "\n".join(lines)]],
                           tmp_path)
    rooted = {name: float(re.findall(r"([\d.]+)% .*\] _start",
                                     (tmp_path / f"top-{name}").read_text())[-1]) for name in ways}
    print(rooted)
    assert rooted["stock"] < 95 and min(rooted["dwarf"], rooted["unwind"]) >= 99.5
