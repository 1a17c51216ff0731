# SPDX-License-Identifier: GPL-2.0
"""What the shipped perf asks debuginfod for, and how it waits. The servers are on the loopback."""
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest
from harness import need_recording, succeed, wait_for

from precise.build import shipped
from precise.host.system import need, output
from precise.oracle.unwind_workloads import ENVIRONMENT, SOURCES

SCRIPT = ("script", "-F", "ip,sym,srcline")
PROGRAMS = ("one", "two", "three")


@pytest.fixture
def recorded(tmp_path):
    """Three stripped programs. served/ has them too, and their debug information."""
    need_recording()
    (tmp_path / "served").mkdir()
    for pad, name in enumerate(PROGRAMS, 16):
        output("sh", "-ec", f'gcc -O2 -g -DPAD={pad} "$0" -o $1; strip $1 -o served/$1\n'
               "objcopy --only-keep-debug $1 served/$1.debug; strip $1", SOURCES / "spin.c", name,
               cwd=tmp_path)
    succeed(shipped.build(), "record", "--no-bpf-event", "-N", "-e", "cpu-clock:u", "-F", "999",
            "-m", "16M", "--call-graph", "dwarf", "-o", "perf.data",
            "sh", "-c", "./one 100; ./two 100; ./three 100", cwd=tmp_path)
    return tmp_path


def remove_programs(directory):
    for name in PROGRAMS:
        (directory / name).unlink()


@contextmanager
def real_server(files):
    need("debuginfod")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = files.with_name("server.log")
    with log.open("w") as sink, subprocess.Popen(
            ["debuginfod", "-vvv", "-d", ":memory:", "-p", str(port), "-F", files], stderr=sink,
            env={"PATH": os.defpath}) as server:
        try:
            wait_for(log.read_text, r"(?s)(recorded buildid.*){6}")
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@contextmanager
def silent_server():
    """Yield its URL, and the connections that it has taken and never answers."""
    def accept():
        with suppress(OSError):
            while True:
                taken.append(server.accept()[0])

    taken = []
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept, daemon=True).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}", taken
        server.shutdown(socket.SHUT_RDWR)


def start(directory, urls, *arguments, **more):
    return subprocess.Popen(
        ["env", "--default-signal", shipped.build(), *arguments], cwd=directory, text=True,
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
        env={**os.environ, **ENVIRONMENT, "HOME": directory, "DEBUGINFOD_URLS": urls,
             "no_proxy": "127.0.0.1", "DEBUGINFOD_CACHE_PATH": directory / "fetched", **more})


def finish(process):
    try:
        return process.communicate(timeout=60)
    finally:
        process.kill()


def whole(text):
    return len(re.findall(r" leaf\n.*\n.* middle\n +spin\.c:20\n.* main\n", text))


@pytest.mark.parametrize("command", [("report", "--stdio", "-g", "none", "--no-children"),
                                     ("report", "--stdio"), SCRIPT])
def test_nothing_is_asked_about_a_file_that_is_there(command, recorded):
    with silent_server() as (url, taken):
        out, _ = finish(start(recorded, url, *command))
    assert not taken and out.count("\n") > 10


def test_missing_file_is_fetched_but_not_its_symbols(recorded):
    remove_programs(recorded)
    with real_server(recorded / "served") as url:
        out, err = finish(start(recorded, url, *SCRIPT, "-F", "+unwind"))
    assert out.count("unwind: complete") > 250 and f"debuginfod at {url} for one" in err
    assert {file.name for file in recorded.glob("fetched/*/*")} == {"executable"}


@pytest.mark.parametrize("programs_are_gone", [False, True])
@pytest.mark.parametrize("choice", ["option", "config"])
def test_symbols_are_fetched_if_the_user_says_so(choice, programs_are_gone, recorded):
    if programs_are_gone:
        remove_programs(recorded)
    (recorded / "config").write_text("[core]\ndebuginfod = true\n" * (choice == "config"))
    with real_server(recorded / "served") as url:
        out, err = finish(start(recorded, url, *SCRIPT, *["--debuginfod"] * (choice == "option"),
                                PERF_CONFIG=recorded / "config"))
    assert whole(out) > 250 and "incomplete" not in err, err + out[:2000]


def test_user_can_forbid_any_question(recorded):
    remove_programs(recorded)
    with silent_server() as (url, taken):
        _, err = finish(start(recorded, url, *SCRIPT, "--no-debuginfod"))
    assert not taken and "was not found" in err


def test_silent_server_is_given_up_once(recorded):
    remove_programs(recorded)
    with silent_server() as (url, taken):
        _, err = finish(start(recorded, url, *SCRIPT, "--debuginfod", DEBUGINFOD_TIMEOUT="2"))
    assert len(taken) == 1 and err.count(f"{url} has failed") == 1


def test_silent_server_does_not_take_a_good_one_with_it(recorded):
    remove_programs(recorded)
    shutil.copy("/bin/true", recorded / "served/one")
    with silent_server() as (bad, taken), real_server(recorded / "served") as good:
        out, err = finish(start(recorded, f"{bad} {good}", *SCRIPT, "--debuginfod",
                                DEBUGINFOD_TIMEOUT="2"))
    assert whole(out) > 150 and len(taken) == 2
    assert re.findall(r"at (\S+) has failed", err) == [bad]


@pytest.mark.parametrize("command", [("report", "--stdio"), SCRIPT])
def test_wait_is_named_and_ends_on_ctrl_c(command, recorded):
    remove_programs(recorded)
    with silent_server() as (url, taken):
        reader = start(recorded, url, *command, DEBUGINFOD_TIMEOUT="3600")
        assert f"debuginfod at {url} for one" in reader.stderr.readline()
        reader.send_signal(signal.SIGINT)
        finish(reader)
    assert len(taken) <= 1
