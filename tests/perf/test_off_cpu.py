# SPDX-License-Identifier: GPL-2.0
"""`perf record --off-cpu --unwind`: each thread's time adds up, and each wait has its stack."""
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import AS_NOBODY, lost, run, script, wait_for

from precise.build import perf
from precise.host.system import need, output
from precise.oracle.unwind_workloads import SOURCES

RECORD = "perf record --no-bpf-event --off-cpu --unwind -o perf.data"
UNSEEN = "start of wait not seen"


@pytest.fixture
def waits(shell, tmp_path):
    output("gcc", "-O2", "-pthread", SOURCES / "waits.c", "-o", tmp_path / "waits")
    return shell


def times(data, stock=False):
    """For each thread, the seconds by event and by chain, which starts with its reason."""
    fields = "tid,period,event,ip,sym" + ",unwind" * (not stock)
    threads = defaultdict(lambda: defaultdict(Counter))
    for sample in script(data, "-F", fields, stock=stock).split("\n\n")[:-1]:
        head, *frames = sample.strip("\n").split("\n")
        tid, period, event = head.split()[:3]
        chain = " ".join([head.partition("[")[2], *(frame.split()[1] for frame in frames)])
        threads[int(tid)][event.rstrip(":")][chain] += int(period) / 1e9
    assert not lost(data)
    return threads


def total(thread):
    return sum(chains.total() for chains in thread.values())


def share(thread, pattern):
    chains = thread["offcpu-time"]
    return sum(time for chain, time in chains.items() if re.search(pattern, chain)) / chains.total()


# With -a, the buffers also have to hold what other tests do meanwhile.
@pytest.mark.parametrize("options", ["", "-a -m 512M --call-graph dwarf,2048", "--threads",
                                     "--switch-events", "-z"])
def test_times_add_up_on_sleeps_locks_and_pipes(options, waits, tmp_path):
    waits(f"{RECORD} {options} ./waits 2000 >walls")
    ours, stock = (times(tmp_path / "perf.data", stock) for stock in (False, True))
    walls = [line.split() for line in (tmp_path / "walls").read_text().splitlines()]
    assert len(walls) == 5
    for name, tid, wall in walls:
        thread = ours[int(tid)]
        # Until its first instruction, a thread cannot look at the clock.
        seen = total(thread) - share(thread, UNSEEN) * thread["offcpu-time"].total()
        print(name, f"{seen / int(wall) * 1e9:.2%}")
        assert seen == pytest.approx(int(wall) / 1e9, rel=0.02)
        assert total(stock[int(tid)]) == pytest.approx(total(thread))
        assert share(thread, r"complete.* play start_thread") > 0.97
        # A busy machine adds waits for the CPU.
        assert share(thread, f" {name} play ") > 0.5
    switches = "SWITCH" in script(tmp_path / "perf.data", "--show-switch-events", "-F", "tid")
    assert switches == (options == "--switch-events")


@contextmanager
def running(*command, cwd):
    process = subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def record_while(directory, pid, action, pause=False, between=lambda: None):
    """Attach, and return for how long the events were enabled."""
    for name in ("control", "ack"):
        os.mkfifo(directory / name)
    command = [perf.build(), *RECORD.split()[1:], "-qN", "-D", "-1", "-p", str(pid),
               "--control", "fifo:control,ack"]
    with running(*command, cwd=directory), open(directory / "control", "wb", 0) as control, \
            open(directory / "ack", "rb", 0) as ack:
        def tell(word):
            control.write(word + b"\n")
            assert ack.read(5).startswith(b"ack")
            return time.monotonic()

        length = 0
        for _ in range(1 + pause):
            tell(b"ping")
            time.sleep(0.5 * pause)
            start = tell(b"enable")
            action()
            length += tell(b"disable") - start
            between()
    return length


@pytest.mark.parametrize("pause", [False, True])
def test_waits_that_begin_before_and_end_after(pause, waits, tmp_path):
    with running("./waits", "60000", cwd=tmp_path) as program:
        wait_for(lambda: str(len(os.listdir(f"/proc/{program.pid}/task"))), "6")
        length = record_while(tmp_path, program.pid, lambda: time.sleep(3), pause)
    threads = times(tmp_path / "perf.data")
    assert len(threads) == 6
    for tid, thread in threads.items():
        assert total(thread) == pytest.approx(length, rel=0.02)
        assert share(thread, UNSEEN) == 1 if tid == program.pid else share(thread, UNSEEN) < 0.05


def test_wait_that_outlasts_the_recording_has_its_stack(waits, tmp_path):
    waits(f"{RECORD} sh -c 'sleep 4 >/dev/null 2>&1 & echo $! >pid; sleep 1'")
    sleeper = times(tmp_path / "perf.data")[int((tmp_path / "pid").read_text())]
    assert 0.8 < total(sleeper) < 3.9 and share(sleeper, "complete.*nanosleep") > 0.8


def test_delay_is_no_part_of_a_wait(waits, tmp_path):
    waits(f"{RECORD} -D 1500 ./waits 2500 >walls")
    threads = times(tmp_path / "perf.data")
    assert len(threads) == 6 and all(0.3 < total(thread) < 1.4 for thread in threads.values())


def test_thread_that_has_ended_unseen_does_not_wait(waits, tmp_path):
    (tmp_path / "brief.py").write_text(
        "import threading, time\n"
        "threading.Thread(target=open('leave').read).start()\n"
        "time.sleep(60)\n")
    os.mkfifo(tmp_path / "leave")
    with running("/usr/bin/python3", "brief.py", cwd=tmp_path) as program:
        with open(tmp_path / "leave", "w") as leave:
            wait_for(lambda: str(len(os.listdir(f"/proc/{program.pid}/task"))), "2")
            record_while(tmp_path, program.pid, lambda: time.sleep(0.5), pause=True,
                         between=lambda: time.sleep(0.5) or leave.close())
    first, second = sorted(map(total, times(tmp_path / "perf.data").values()))
    assert first < 0.75 * second


def test_times_add_up_in_a_server(shell, tmp_path):
    need("redis-server")
    socket = ("-s", "redis.sock")
    with running("redis-server", "--port", "0", "--unixsocket", socket[1], "--save", "",
                 cwd=tmp_path) as server:
        wait_for(lambda: str(os.listdir(tmp_path)), "redis.sock")
        output("redis-cli", *socket, "ping", cwd=tmp_path)
        length = record_while(tmp_path, server.pid, lambda: output(
            "redis-cli", *socket, "-r", "3000", "-i", "0.001", "incr", "count", cwd=tmp_path))
    threads = times(tmp_path / "perf.data")
    assert len(threads) > 1
    for thread in threads.values():
        print(f"{total(thread) / length:.2%}")
        assert total(thread) == pytest.approx(length, rel=0.02)
    assert share(threads[server.pid], "complete.* epoll_wait .* aeMain main ") > 0.7


def test_some_of_the_cpus_are_refused(shell):
    assert "could end on a CPU" in shell(f"! {RECORD} -C 0 true")


def test_waits_are_those_of_the_cgroup(shell):
    opened = re.findall(r"sys_perf_event_open: pid (-?\d+) .* flags (0x\w+)",
                        shell(f"{RECORD} -vv -a -e cpu-clock -G / true"))
    assert [flags for _, flags in opened].count("0xc") == 2 * os.cpu_count()


def test_lack_of_permission_is_named():
    with tempfile.TemporaryDirectory() as directory:
        home = Path(directory)
        home.chmod(0o777)
        done = run(Path(shutil.copy(perf.build(), home)), *AS_NOBODY.split() * (not os.geteuid()),
                   *RECORD.split(), "true", cwd=home)
    allowed = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) <= 1
    assert done.returncode == 0 if allowed else "perf_event_paranoid" in done.stderr
    assert allowed or done.returncode
