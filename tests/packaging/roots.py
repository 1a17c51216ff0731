# SPDX-License-Identifier: GPL-2.0
"""Clean Debian systems, in which nothing of this machine can be seen."""
import shutil
import subprocess

import pytest

from precise.host import cache, debian
from precise.host.system import need, step

SUITES = {11: "bullseye", 12: "bookworm", 13: "trixie"}
ENTER = """mount --rbind /proc "$0/proc"; mount --rbind /sys "$0/sys"; mount --rbind /dev "$0/dev"
exec chroot "$0" sh -ec "cd /root; $1" """


def clean(release, into):
    """Return a copy of a minimal system."""
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("this test makes a clean Debian system, which needs root")
    need("debootstrap", "debian-archive-keyring")
    original = cache.entry(f"roots/{SUITES[release]}", lambda root: step(
        f"Installing Debian {release}", cache.log("roots"), "/usr/sbin/debootstrap",
        "--variant=minbase", SUITES[release], root, debian.mirrors()["Debian"]))
    subprocess.run(["cp", "--archive", original, into], check=True)
    # apt has to reach the mirror in the same way as here.
    for name in ("etc/hosts", "etc/resolv.conf"):
        shutil.copy(f"/{name}", into / name)
    (into / "etc/apt/apt.conf.d/proxy").write_text(subprocess.run(
        ["apt-config", "dump", "Acquire::http"], capture_output=True, text=True).stdout)
    return into


def run(root, script):
    done = subprocess.run(["unshare", "--mount", "sh", "-ec", ENTER, root, script], text=True,
                          stdin=subprocess.DEVNULL, capture_output=True, env={
                              "PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
                              "HOME": "/root", "DEBIAN_FRONTEND": "noninteractive"})
    assert done.returncode == 0, (done.stdout + done.stderr)[-5000:]
    return done.stdout
