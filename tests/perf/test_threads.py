# SPDX-License-Identifier: GPL-2.0
"""`perf record --unwind` on several threads, and with many ring buffers."""
import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import RECORD, Stats, lost, run, script

from precise.build import perf
from precise.oracle.unwind_workloads import SOURCES

PYTHONS = "sh -c 'for i in 1 2 3; do /usr/bin/python3 -c \"import json, unittest\" & done; wait'"


@pytest.mark.parametrize("options", ["--unwind-threads=8", "--unwind-threads=8 --threads"])
def test_chains_are_those_of_one_thread(options, shell, tmp_path):
    """Two perfs sample the same page faults. One is stopped meanwhile, so that it needs help."""
    faults = ("perf record --no-bpf-event -e page-faults:u -c 1 -m 256M --call-graph dwarf,8192 "
              "--unwind")
    (tmp_path / "load").write_text(f"kill -STOP $1; {PYTHONS}; kill -CONT $1")
    log = shell(f"{faults} -v {options} -o many -- "
                f"sh -c '{faults} --unwind-threads=1 -o one -- sh load $PPID'")
    assert re.search(r"[3-8] threads unwind", log)

    def chains(name):
        text = script(tmp_path / name, "--comms", "python3", "-F", "tid,ip,sym,dso,unwind")
        return sorted(text.split("\n\n"), key=lambda sample: sample.split()[:1])
    assert chains("many") == chains("one") and len(chains("one")) > 3000
    times = [*map(float, re.findall(r"([\d.]+):", script(tmp_path / "many", "-F", "time")))]
    assert times == sorted(times) and not lost(tmp_path / "many")


@pytest.mark.parametrize("mode", ["", "--one-process"])
def test_192_rings_give_the_chains_of_one_thread(mode, shell, tmp_path):
    shell(f"{RECORD} --call-graph dwarf -m 16M " + ("./spin 100" if mode else PYTHONS))
    sums = set()
    for threads in ("1", "16"):
        done = run(perf.build(), "perf", "bench", "internals", "unwind", "-v", "-n", "100", "-m",
                   "256", "-F", "1000000", "-t", threads, *mode.split(), cwd=tmp_path)
        assert re.search(r"Samples: +19200\n.*lost: +0\n", done.stdout), done.stdout
        assert ("2 threads unwind" in done.stderr) == (threads != "1")
        sums.add(re.search(r"chains: +(\w+)", done.stdout)[1])
    assert len(sums) == 1


@pytest.mark.parametrize("threads, events", [(1, "-e page-faults/period=1/"), (64, ""), (600, "")])
def test_at_most_256_mib_are_locked(threads, events, shell, tmp_path):
    """With --per-thread, each thread has a ring, as each CPU of a large machine would."""
    program = subprocess.Popen(["/usr/bin/python3", "-c", f"""import threading, time
for _ in range({threads - 1}):
    threading.Thread(target=time.sleep, args=[300]).start()
print(flush=True)
time.sleep(300)"""], stdout=subprocess.PIPE)
    try:
        program.stdout.readline()
        shell(f"ulimit -n 4096; {RECORD} --unwind {events} {'--per-thread' * (threads > 1)} "
              f"-p {program.pid} -- sh -c 'cat /proc/$PPID/maps >maps'")
    finally:
        program.kill()
        program.wait()
    text = (tmp_path / "maps").read_text()
    sizes = [int(end, 16) - int(start, 16) for start, end in re.findall(
        r"^(\w+)-(\w+) .*perf_event", text, re.MULTILINE)]
    allowed = int(Path("/proc/sys/kernel/perf_event_mlock_kb").read_text()) * os.cpu_count() << 10
    assert len(sizes) >= threads and 32 << 20 < sum(sizes) <= (256 << 20) + allowed


@pytest.mark.full
@pytest.mark.parametrize("options", ["", "--threads", "--off-cpu"])
def test_no_race(options, shell, tmp_path):
    """perf is stopped at first, so that it needs help. Generated code can be read only live."""
    (tmp_path / "load").write_text(
        f"kill -STOP $PPID; {PYTHONS} & g++ -O2 -S {SOURCES}/templates.cc -o /dev/null & "
        "gcc -O2 -DNO_FRAME_POINTER " f"{SOURCES}/jit.c -o jit; wait; "
        "kill -CONT $PPID; ./spin 5000; ./jit & ./jit; wait")
    # Upstream's --threads reads two counters of its own without a lock.
    (tmp_path / "upstream").write_text(
        "race_top:record__mmap_read_evlist\nrace_top:record__waking\n")
    # A file's own lock is taken out of order while no other thread can know that file.
    done = run(perf.build(flavour="tsan"), "env",
               "TSAN_OPTIONS=detect_deadlocks=0:suppressions=upstream",
               "setarch", "-R", *RECORD.split(), "-v", "--unwind",
               "--unwind-threads=6", "-m", "256M", *options.split(), "sh", "load", cwd=tmp_path)
    assert "3 threads unwind" in done.stderr and done.returncode == 0
    assert not re.findall(r"SUMMARY: ThreadSanitizer.*", done.stderr)
    stats = Stats(perf.build(), tmp_path / "perf.data", "--comms", "cc1plus,python3,jit")
    assert stats.share("complete") > 0.9
