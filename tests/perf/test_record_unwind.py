# SPDX-License-Identifier: GPL-2.0
"""`perf record --unwind` and `perf inject --unwind`."""
import ctypes
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from harness import AS_NOBODY, RECORD, Stats, check_spin, lost, run, script

from precise.build import perf
from precise.host.system import need, output
from precise.oracle.unwind_workloads import ENVIRONMENT, SOURCES

PROGRAMS = {
    "g++": f"g++ -O2 -S {SOURCES}/templates.cc -o /dev/null",
    "python": f"/usr/bin/python3 {SOURCES}/interpreter.py",
    "openssl": "openssl speed -seconds 1 rsa2048",
    "bash": "bash -c 'f() { (($1 < 2)) || { f $(($1 - 1)); f $(($1 - 2)); }; }; f 24'",
}
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WALL = 17, 0x4206, 0x4207, 0x40000000


@pytest.mark.parametrize("name", ["g++", "python"])
def test_file_is_twenty_times_smaller_and_has_the_same_chains(name, shell, tmp_path, monkeypatch):
    shell(f"{RECORD} --call-graph dwarf -m 16M -o dumps {PROGRAMS[name]}\n"
          f"{RECORD} --unwind -o live {PROGRAMS[name]}\n"
          "perf inject --unwind -i dumps -o injected")
    dumps, live, injected = (tmp_path / name for name in ("dumps", "live", "injected"))
    before, after = (file.stat().st_size / Stats(perf.build(), file).counts.total()
                     for file in (dumps, live))
    print(f"{before / after:.1f} times smaller")
    assert before / after >= 20 and dumps.stat().st_size / injected.stat().st_size >= 20

    for options in (("-F", "+unwind", "--mark-truncated", "--inline"),
                    ("-F", "+unwind", "--max-stack", "5")):
        assert script(injected, *options) == script(dumps, *options)
    assert Stats(perf.build(), injected).text == Stats(perf.build(), dumps).text
    deep = ("--max-stack", "4096")
    (tmp_path / "config").write_text("[core]\nunlisted-symbols = false\n")
    monkeypatch.setitem(ENVIRONMENT, "PERF_CONFIG", str(tmp_path / "config"))
    assert script(live, *deep, stock=True) == script(live, *deep)


def test_each_chain_equals_that_of_the_same_sample_unwound_afterwards(shell, tmp_path):
    """Two perfs that sample every page fault take their samples at the same instants."""
    # All of the outer one's samples fit its buffer, however late it drains that.
    faults = "perf record --no-bpf-event -e page-faults:u -c 1 -m 256M --call-graph dwarf,24576"
    shell(f"{faults} -o dumps -- {faults} --unwind -o live -- "
          "/usr/bin/python3 -c 'import asyncio, json, unittest'")
    live, dumps = (script(tmp_path / name, "--comms", "python3", "-F", "ip,sym,dso,unwind",
                          "--max-stack", "4096").split("\n\n") for name in ("live", "dumps"))
    assert live == dumps and len(live) > 1500 and len({*live}) > 300


@pytest.mark.parametrize("name", PROGRAMS)
def test_unprivileged_user_gets_whole_stacks_on_every_core(name):
    need("g++", "openssl")
    with tempfile.TemporaryDirectory() as directory:
        home = Path(directory)
        home.chmod(0o777)
        shutil.copytree(SOURCES, home, dirs_exist_ok=True, copy_function=shutil.copy)
        home.chmod(0o777)
        user = AS_NOBODY * (not os.geteuid())
        copies = f"{PROGRAMS[name].replace(str(SOURCES), '.')} & " * os.cpu_count() + "wait"
        done = run(Path(shutil.copy(perf.build(), home)), *user.split(), *RECORD.split(),
                   "--unwind", "sh", "-c", copies, cwd=home)
        assert done.returncode == 0 and "behind" not in done.stderr, done.stderr
        stats = Stats(perf.build(), home / "perf.data", "-f", "--max-stack", "4096")
        print(stats.text)
        assert "(dwarf,65528)" in stats.text and stats.share("complete") >= 0.995
        assert not lost(home / "perf.data")


CONTAINER = """unshare --mount sh -ec '
    mkdir root; mount -t tmpfs none root; cp spin root/program
    for library in $(ldd spin | grep -o "/[^ ]*"); do cp --parents $library root; done
    mkdir root/old; cd root; pivot_root . old; exec /program 400'"""
MODES = {
    "-a": "{record} -a ./spin 400",
    "-p": "./spin 60000 & {record} -p $! sleep 1; kill $!",
    "-t": "./spin 60000 & {record} --per-thread -t $! sleep 1; kill $!",
    "pipe": "{record} -o - ./spin 400 | cat >perf.data",
    "-z": "{record} -z ./spin 400",
    "--threads": "{record} --threads ./spin 400",
    "--threads -z": "{record} --threads=numa -z ./spin 400",
    "-g": "{record} -g ./spin 400",
    "two events": "{record} -e page-faults/call-graph=no/ ./spin 400",
    "short processes": "{record} sh -c 'for i in $(seq 150); do ./spin 3; done'",
    "32-bit": "{record} sh -c './spin32 300; ./spin 300'",
    "container": "{record} " + CONTAINER,
    "deleted": "{record} sh -c './spin 400 & sleep 0.01; rm spin; wait'",
    "rebuilt": "{record} sh -c './spin 300 & sleep 0.01; mv other spin; ./spin 300; wait'",
    "overwritten": "{record} sh -c './spin 300; cp other spin; ./spin 300; : >spin'",
    "Ctrl-C": "{record} sh -c './spin 400; kill -INT $PPID; exec ./spin 60000' || [ $? -gt 128 ]",
    "inject, pipes": "{dumps} -o - ./spin 400 | perf inject --unwind | cat >perf.data",
    "inject, -z": "{dumps} -z -o z ./spin 400; perf inject --unwind -i z -o perf.data",
}


@pytest.mark.parametrize("mode", MODES)
def test_works_with(mode, shell, tmp_path):
    shell(MODES[mode].format(record=f"{RECORD} --unwind", dumps=f"{RECORD} --call-graph dwarf"))
    if mode == "-a":
        text = script(tmp_path / "perf.data", "--comms", "spin", "-F", "ip,sym", stock=True)
        assert len(re.findall(r" leaf\n.* middle\n.* main\n", text)) > 100
    else:
        check_spin(tmp_path / "perf.data", 400 if mode in ("32-bit", "rebuilt") else 100)


@pytest.mark.parametrize("options", ["--switch-output=100K", "-z --switch-output=1s"])
def test_each_switched_file_stands_alone(options, shell, tmp_path):
    shell(f"{RECORD} --unwind {options} ./spin 2500")
    files = sorted(tmp_path.glob("perf.data.*"))
    assert len(files) >= 3
    # What a second holds depends on the load.
    for file in files[:-1]:
        check_spin(file, 10 if options.endswith("1s") else 100)


@pytest.mark.parametrize("options, reason", [
    ("--aio", "one stream"), ("--overwrite", "not known in time"),
    ("--tail-synthesize", "not known in time"), ("-e task-clock/overwrite/", "too late"),
    ("--call-graph fp", "implies --call-graph dwarf"), ("--no-timestamp", "time stamps"),
    ("--kernel-callchains", "nothing to unwind"), ("--unwind-keep=some", "takes 'missing'")])
def test_what_cannot_work_is_refused_before_the_old_file_is_touched(options, reason, shell,
                                                                    tmp_path):
    assert reason in shell(f"echo old >perf.data; ! {RECORD} --unwind {options} ./spin 1")
    assert (tmp_path / "perf.data").read_text() == "old\n"


@pytest.mark.parametrize("keep, reason", [("missing", "complete"),
                                          ("none", "binary missing or changed")])
def test_sample_keeps_its_dump_until_the_file_is_there(keep, reason, shell, tmp_path):
    shell(f"{RECORD} -N --call-graph dwarf -o dumps ./spin 400; mv spin away\n"
          f"perf inject --unwind --unwind-keep={keep} -i dumps -o perf.data\n"
          "perf buildid-cache --add away")
    assert Stats(perf.build(), tmp_path / "perf.data").share(reason) > 0.95


@pytest.mark.parametrize("how, registers, shown", [
    ("{record} --unwind ./spin 400", "--user-regs=ax,bp", "AX BP SP IP"),
    ("{record} --unwind ./spin 400", "--user-regs", "AX BX CX .* R15"),
    ("{record} --call-graph dwarf -o d ./spin 400; perf inject --unwind -i d -o perf.data",
     "--user-regs=ax,bp", "AX BP SP IP")])
def test_registers_that_were_asked_for_stay(how, registers, shown, shell, tmp_path):
    shell(how.format(record=f"{RECORD} {registers} --all-user"))
    lines = script(tmp_path / "perf.data", "-F", "uregs", stock=True).splitlines()
    assert len(lines) > 300
    for line in lines:
        assert re.fullmatch(shown, " ".join(re.findall(r"(\w+):0x", line))), line
    check_spin(tmp_path / "perf.data")


def test_tracepoint_keeps_its_fields_beside_the_notes(shell, tmp_path):
    shell("unshare --mount sh -ec 'mount -t tracefs none /sys/kernel/tracing || true\n"
          "perf record --unwind -e raw_syscalls:sys_enter -o perf.data ./spin 100'")
    fields = [script(tmp_path / "perf.data", "-F", "trace", stock=stock) for stock in (True, False)]
    assert fields[0] == fields[1] and fields[0].count("NR 228 ") > 100
    assert Stats(perf.build(), tmp_path / "perf.data").share("complete") > 0.99


BURST = """
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char **argv)
{
    volatile char *pages = malloc(4096L * atoi(argv[1]));
    usleep(100000);
    kill(getppid(), SIGSTOP);
    for (long i = 0; i < atoi(argv[1]); i++)
        pages[4096 * i] = 1;
    return kill(getppid(), SIGCONT);
}"""


@pytest.mark.parametrize("faults, options", [(1800, ""), (55, "-m 512K"), (450, "-m 4M")])
def test_burst_fits_wherever_dumps_of_8_kib_do(faults, options, shell, tmp_path):
    """perf is stopped for the burst, so that the outcome depends on the sizes alone."""
    output("gcc", "-O1", "-x", "c", "-", "-o", tmp_path / "burst", stdin=BURST)
    shell(f"perf record --unwind {options} -e page-faults:u -c 1 -D 50 -o perf.data "
          f"./burst {faults}")
    assert not lost(tmp_path / "perf.data")
    # malloc() has touched the first page.
    assert script(tmp_path / "perf.data", "-F", "ip,sym").count(" main\n") >= faults - 1


def start(directory, *arguments):
    """Return a running perf record, and the ID of its unwinder's thread, which is the last."""
    recorder = subprocess.Popen([perf.build(), *RECORD.split()[1:], "--unwind", *arguments],
                                cwd=directory, env={**os.environ, **ENVIRONMENT, "HOME": directory},
                                stderr=subprocess.PIPE, text=True)
    while len(threads := os.listdir(f"/proc/{recorder.pid}/task")) < 3:
        assert recorder.poll() is None
        time.sleep(0.01)
    return recorder, int(threads[-1])


def megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) / 1024


def on_disk(process, size):
    """List its files without a name that have at least this size."""
    with suppress(FileNotFoundError):
        return [file for file in Path(f"/proc/{process.pid}/fd").iterdir()
                if re.search(r"/#\d+ \(deleted\)", os.readlink(file))
                and file.stat().st_size >= size]
    return []


def stall(directory, enough, *options):
    """Stop the unwinder's thread until `enough` says so. Return the memory that perf had then."""
    output("gcc", "-O2", "-DPAD=40000", SOURCES / "spin.c", "-o", directory / "spin")
    recorder, unwinder = start(directory, *options, "-m", "128M", "./spin", "60000")
    ptrace = ctypes.CDLL(None).ptrace
    time.sleep(0.5)
    assert ptrace(PTRACE_SEIZE, unwinder, 0, 0) == ptrace(PTRACE_INTERRUPT, unwinder, 0, 0) == 0
    os.waitpid(unwinder, WALL)
    deadline = time.monotonic() + 40
    while not (reached := enough(recorder)) and time.monotonic() < deadline:
        time.sleep(0.1)
    used = megabytes(recorder)
    ptrace(PTRACE_DETACH, unwinder, 0, 0)
    recorder.send_signal(signal.SIGINT)

    data = directory / "perf.data"
    assert "Kept" not in recorder.communicate()[1] and reached
    assert not lost(data) and data.stat().st_size < 10e6
    times = [*map(float, re.findall(r"([\d.]+):", script(data, "-F", "time")))]
    assert times == sorted(times)
    return used


def test_stalled_unwinder_costs_neither_samples_nor_chains_nor_memory(shell, tmp_path):
    assert stall(tmp_path, lambda recorder: on_disk(recorder, 150e6), "-F", "2000") < 100
    check_spin(tmp_path / "perf.data", 3000)


def test_no_dump_waits_on_a_disk_if_none_is_to_be_kept(shell, tmp_path):
    def enough(recorder):
        waiting[:] = [file.read_bytes() for file in on_disk(recorder, 1e6)]
        return waiting

    waiting = []
    assert stall(tmp_path, enough, "--unwind-keep=none", "-F", "3000") < 1100
    assert b"HOME=" not in waiting[0]
    stats = Stats(perf.build(), tmp_path / "perf.data")
    assert min(stats.counts["complete"], stats.counts["unwinder behind"]) > 500
    assert stats.share("complete") + stats.share("unwinder behind") > 0.99
    assert "--unwind-keep=none" in stats.remedy("unwinder behind")


def test_memory_does_not_grow_with_the_processes_and_files_that_have_gone(shell, tmp_path):
    (tmp_path / "churn.py").write_text(
        "import itertools, mmap, os\n"
        "for n in itertools.count():\n"
        "    if not os.fork():\n"
        "        for i in range(20):\n"
        "            os.ftruncate(file := os.memfd_create(f'{n}-{i}'), 1)\n"
        "            mmap.mmap(file, 1)\n"
        "        os._exit(0)\n"
        "    os.wait()\n"
        "    if n % 500 == 0:\n"
        "        open(f'done-{n}', 'w').close()\n")
    recorder, _ = start(tmp_path, "/usr/bin/python3", "churn.py")
    used = Counter()
    for processes in (500, 3000):
        while not (tmp_path / f"done-{processes}").exists():
            assert recorder.poll() is None
            time.sleep(0.05)
        used[processes] = megabytes(recorder)
    recorder.send_signal(signal.SIGINT)
    recorder.communicate()
    assert used[3000] < used[500] + 8, used


def test_full_disk_is_a_clear_error(shell):
    assert "No space left on device" in shell(
        "mkdir small; ! unshare --mount sh -c 'mount -t tmpfs -o size=64k none small; "
        f"{RECORD} --unwind -o small/perf.data ./spin 20000'")
