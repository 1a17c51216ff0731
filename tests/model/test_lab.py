# SPDX-License-Identifier: GPL-2.0
"""lab/run, as its user calls it."""
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from precise.build import perf, programs, qemu
from precise.host import cache
from precise.host.system import ROOT, output
from precise.lab import boot


@pytest.fixture
def run(patched, tmp_path):
    qemu.build()

    def call(*arguments, cwd=tmp_path):
        return subprocess.run([ROOT / "lab/run", *arguments], cwd=cwd, capture_output=True,
                              text=True, env={**os.environ, "GREETING": "a b"})
    return call


def test_output_status_environment_and_files(run, tmp_path):
    work = tmp_path / "a directory, with a comma"
    work.mkdir()
    (tmp_path / "outside").write_text("read me")
    done = run("--", "sh", "-c", 'cat ../outside; echo "$GREETING|$1" >&2; echo kept >made; '
               "echo lost >../outside; exit 7", "sh", "it's \"one\"", cwd=work)
    assert (done.returncode, done.stdout, done.stderr) == (7, "read me", "a b|it's \"one\"\n")
    assert (work / "made").read_text() == "kept\n"
    assert (tmp_path / "outside").read_text() == "read me"


def test_perf_data_is_left_behind(run, tmp_path):
    tool = perf.build(stock=True)
    done = run("--pmu", "icelake", "--", tool, "record", "--no-buildid", "--no-bpf-event", "-e",
               "cycles:ppu", "-c", "5000", programs.workload("chains"), "20000")
    assert done.returncode == 0, done.stderr
    assert "left_inner" in output(tool, "script", "-i", tmp_path / "perf.data", "-F", "ip,sym")


def test_guest_has_no_network_device(run):
    done = run("--", "sh", "-c", "cat /sys/bus/pci/devices/*/class")
    classes = done.stdout.split()
    # The file shares say that they are of class 0x0002; network controllers are 0x02xx.
    assert classes and not [name for name in classes if name.startswith("0x02")]


@pytest.mark.parametrize("arguments, status, message", [
    (["--timeout", "5", "--", "sh", "-c", "while :; do :; done"], 124, "after 5 seconds"),
    (["--", "no-such-command"], 127, "no-such-command: No such file"),
    (["--", "sh", "-c", "kill -9 $$"], 137, ""),
    (["--skid", "9-3", "--", "true"], 2, "'9-3' is not N or N-M"),
    (["--bzimage", "/etc/passwd", "--", "true"], 125, "is not a bzImage"),
    (["--bzimage", "/no/such/image", "--", "true"], 125, "No such file"),
    (["--", "sh", "-c", "echo '<4>------------[ cut here ]------------' >/dev/kmsg"], 125,
     "kernel reported a problem"),
    (["--", "sh", "-c", "echo '<0>Uhhuh. NMI received for unknown reason 20' >/dev/kmsg"], 125,
     "unknown reason"),
    (["--append", "rdinit=/missing", "--", "true"], 125, "Kernel panic"),
])
def test_failure_is_reported(run, arguments, status, message):
    done = run(*arguments)
    assert done.returncode == status and message in done.stderr
    assert "Traceback" not in done.stderr


def test_needs_no_root(patched):
    """As root, hand a copy of the project and the built parts to nobody."""
    built = (patched, qemu.build(), programs.build(ROOT / "lab/guest/init.c", "-static", "-s"))
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        for part in ("lab", "scripts"):
            shutil.copytree(ROOT / part, home / part)
        store = home / "precise-stacks"
        for entry in (*(file.parent for file in built), *cache.directory().glob("src/qemu-*"),
                      *cache.directory().glob("downloads/qemu-*")):
            shutil.copytree(entry, store / entry.relative_to(cache.directory()))
        user = None if os.geteuid() else 65534
        if user:
            output("chown", "-R", str(user), home)
        done = subprocess.run(
            ["lab/run", "--bzimage", store / patched.relative_to(cache.directory()), "--",
             "sh", "-c", "uname -s >made"], cwd=home, user=user, capture_output=True, text=True,
            env={**os.environ, "XDG_CACHE_HOME": name, "HOME": name})
        assert done.returncode == 0, done.stderr
        assert (home / "made").read_text() == "Linux\n" and (home / "made").stat().st_uid


def test_mitigation_notice_is_no_complaint():
    assert not boot.COMPLAINT.search("RETBleed: WARNING: Spectre v2 mitigation leaves CPU open")
    assert boot.COMPLAINT.search("WARNING: possible circular locking dependency detected")
