# SPDX-License-Identifier: GPL-2.0
"""Run a command in a guest with an emulated PMU."""
import io
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ..build import programs, qemu
from ..host.system import ROOT, Arg, Error, tail
from . import initramfs

# The drivers choose by family and model number.
INTEL = "vendor=GenuineIntel,family=6,stepping=3,model="
PMUS = {
    "skylake": INTEL + "94",
    "icelake": INTEL + "126",
    "arch": INTEL + "221,level=35",
    "ibs": "vendor=AuthenticAMD,family=23,model=49,stepping=0,xlevel=0x8000001b",
    "ivybridge": INTEL + "58",
    "core2": INTEL + "23",
    "haswell": INTEL + "60",
    "sierraforest": INTEL + "175",
    "hybrid": INTEL + "189,level=35",
    "hybrid-arch": INTEL + "204,level=35",
    "icelake-basic": INTEL + "126",
    "arch-basic": INTEL + "221,level=35",
    "none": INTEL + "94",
}
MAIN_PMUS = ("skylake", "icelake", "arch", "ibs")
# Their even CPUs have one PMU, and their odd CPUs another.
HYBRID_PMUS = ("hybrid", "hybrid-arch")
LONG_SKID = (20, 60)

# Under icount, a byte-wise REP MOVS is the slowest way to copy.
CPU = "max,-la57,-svm,-mpx,-pku,-pks,-monitor,-erms,-fsrm,-fzrm,-fsrs,-fsrc"
FRED_FEATURES = ("fred", "lkgs")
SHSTK_FEATURES = ("cet-ss", "xsavec", "xsaves")
# Linux does not trust the XSAVES of Zen 2, which has no shadow stacks either.
ZEN_3 = "family=25,model=1"
# Linux gives up FRED for page table isolation, and older ones use it only on request.
# Its triple fault needs an IDT to break, so the guest resets itself through the chipset.
FRED_BOOT = "fred=on pti=off reboot=p"
BOOT = ("console=ttyS0 loglevel=5 panic=-1 oops=panic reboot=t nokaslr nmi_watchdog=0 "
        "tsc=reliable tsc_early_khz=1000000 no_timer_check")
# For the "distro" configuration. Call depth tracking also needs the PMU "skylake".
MITIGATIONS = ("pti=on spectre_v2=retpoline retbleed=stuff mds=full spectre_bhi=on "
               "randomize_kstack_offset=on preempt=full")
# Notices about mitigations say WARNING too, so that word alone proves nothing.
COMPLAINT = re.compile(r"cut here|WARNING: (CPU:|possible|suspicious|inconsistent|bad|lock)|"
                       r"\bBUG:|\bOops\b|Kernel panic|NMI received for unknown reason|"
                       r"unchecked MSR access|Call Trace:|^lab init:", re.MULTILINE)


class Timeout(Error):
    pass


@dataclass(frozen=True)
class Guest:
    bzimage: Path
    pmu: str = "skylake"
    skid: tuple[int, int] | None = None
    seed: int = 1
    cpus: int | None = None
    append: str = ""
    truth: Path | None = None
    timeout: float = 900
    fuse: bool = False
    calls: bool = False
    invalid_rips: int = 0
    fred: bool = False
    shstk: bool = False


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str


def escape(path: Path) -> str:
    return str(path).replace(",", ",,")


def cpu_option(guest: Guest) -> str:
    options = [CPU, PMUS[guest.pmu], *[ZEN_3] * (guest.shstk and guest.pmu == "ibs")]
    options += [f"-{name}" for name in
                FRED_FEATURES * (not guest.fred) + SHSTK_FEATURES * (not guest.shstk)]
    if guest.pmu != "none":
        low, high = guest.skid or (LONG_SKID if guest.pmu == "ibs" else (0, 0))
        options.append(f"pmu-model={guest.pmu},pmu-skid-min={low},pmu-skid-max={high},"
                       f"pmu-seed={guest.seed},pmu-fuse={'on' if guest.fuse else 'off'},"
                       f"pmu-invalid-rips={guest.invalid_rips}")
    if guest.truth:
        options.append(f"pmu-log={escape(guest.truth)},pmu-calls={'on' if guest.calls else 'off'}")
    return ",".join(options)


def share(tag: str, path: Path, *options: str) -> list[str]:
    return ["-fsdev", ",".join((f"local,id={tag},path={escape(path)}",
                                "security_model=none,multidevs=remap", *options)),
            "-device", f"virtio-9p-pci,fsdev={tag},mount_tag={tag},ioeventfd=off"]


def qemu_command(guest: Guest, initrd: Path, cwd: Path, job: Path) -> list[Arg]:
    cpus = guest.cpus or (2 if guest.pmu in HYBRID_PMUS else 1)
    append = f"{BOOT} {guest.append}" + f" {FRED_BOOT}" * guest.fred
    return [qemu.build(), "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
            "-L", "/usr/share/seabios", "-L", "/usr/share/qemu", "-machine", "pc,smm=off",
            "-m", "1G", "-smp", f"{cpus},sockets={cpus}", "-cpu", cpu_option(guest),
            "-accel", "tcg", "-icount", "shift=3,sleep=off", "-seed", str(guest.seed),
            "-rtc", "clock=vm,base=2026-01-01",
            "-kernel", guest.bzimage, "-initrd", initrd, "-append", append,
            "-chardev", f"file,id=console,path={escape(job)}/console", "-serial", "chardev:console",
            *share("root", Path("/"), "readonly=on"), *share("cwd", cwd), *share("job", job)]


def requirement(guest: Guest) -> list[Arg]:
    """Return a wrapper that fails unless the kernel uses the features that were asked for."""
    features = ",".join(["fred"] * guest.fred + ["shstk"] * guest.shstk)
    return [programs.build(ROOT / "lab/guest/require.c", "-static"), features] if features else []


def follow(machine: "subprocess.Popen[bytes]", streams: Mapping[Path, BinaryIO],
           timeout: float) -> bool:
    """Copy what the guest appends to these files until it ends. Return whether it did."""
    deadline = time.monotonic() + timeout
    copied = dict.fromkeys(streams, 0)
    while True:
        ended = machine.poll() is not None
        for path, sink in streams.items():
            with path.open("rb") as file:
                file.seek(copied[path])
                copied[path] += sink.write(file.read())
            sink.flush()
        if ended or time.monotonic() > deadline:
            return ended
        time.sleep(0.05)


def stream(guest: Guest, command: Sequence[Arg], cwd: Path, stdout: BinaryIO, stderr: BinaryIO,
           env: Mapping[str, str]) -> int:
    """Run the command, pass its output on as it comes, and return its exit status."""
    cwd = cwd.resolve()
    if cwd == Path("/"):
        raise Error("the guest can write to the current directory; run from another one than /")
    with tempfile.TemporaryDirectory(prefix="lab-") as scratch:
        job = Path(scratch, "job")
        job.mkdir()
        for name in ("stdout", "stderr", "status", "console"):
            (job / name).touch()
        initrd = initramfs.write(Path(scratch), guest.bzimage,
                                 [*map(str, (*requirement(guest), *command))], cwd, env)
        log = Path(scratch, "qemu.log")
        with log.open("wb") as sink, subprocess.Popen(
                qemu_command(guest, initrd, cwd, job), stdin=subprocess.DEVNULL, stdout=sink,
                stderr=sink) as machine:
            try:
                ended = follow(machine, {job / "stdout": stdout, job / "stderr": stderr},
                               guest.timeout)
            finally:
                machine.kill()

        console = (job / "console").read_text(errors="replace")
        if complaint := COMPLAINT.search(console):
            report = console[console.rfind("\n", 0, complaint.start()) + 1:].splitlines()
            raise Error("the guest's kernel reported a problem:\n" + "\n".join(report[:60]))
        if not ended:
            raise Timeout(f"the guest was still running after {guest.timeout:g} seconds "
                          "and was stopped; --timeout allows more")
        status = (job / "status").read_text()
        if machine.returncode or not status:
            raise Error(f"the guest ended before the command did (QEMU's status was "
                        f"{machine.returncode}):\n{tail(log, 30)}\n{tail(job / 'console', 30)}")
        return int(status)


def run(guest: Guest, command: Sequence[Arg], cwd: Path, check: bool = True) -> Result:
    """Run the command in a fixed environment, and collect its output."""
    out, err = io.BytesIO(), io.BytesIO()
    env = {"PATH": os.defpath + ":/usr/sbin", "HOME": "/tmp", "DEBUGINFOD_URLS": ""}
    status = stream(guest, command, cwd, out, err, env)
    result = Result(status, out.getvalue().decode(errors="replace"),
                    err.getvalue().decode(errors="replace"))
    if check and status:
        raise Error(f"{command[0]} ended with status {status} in the guest:\n"
                    f"{result.stdout[-3000:]}{result.stderr[-3000:]}")
    return result
