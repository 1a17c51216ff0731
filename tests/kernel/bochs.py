# SPDX-License-Identifier: GPL-2.0
"""Run a static program on Bochs 3.0, an emulator that shares no code with the lab."""
import os
import pty
import shutil
import subprocess

from precise.build import programs
from precise.host import debian
from precise.host.system import ROOT, need, output
from precise.lab import boot

CONFIG = """
display_library: term
romimage: file={root}/usr/share/bochs/BIOS-bochs-latest
vgaromimage: file={root}/usr/share/vgabios/vgabios.bin
cpu: model=tigerlake, ips=100000000, reset_on_triple_fault=0
memory: guest=256, host=256
clock: sync=none, time0=1767225600
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console
sound: driver=dummy
speaker: enabled=0
log: bochs.log
panic: action=fatal
error: action=ignore
"""
LOADER = ("/usr/lib/ISOLINUX/isolinux.bin", "/usr/lib/syslinux/modules/bios/ldlinux.c32")
# Bochs names the frequency of a real TSC, and runs its own at `ips`.
APPEND = "console=ttyS0 loglevel=5 panic=-1 reboot=t tsc_early_khz=100000 lpj=400000"


def make_disk(image, program, directory):
    need("cpio", "isolinux", "syslinux-common", "xorriso")
    disk = directory / "disk"
    disk.mkdir()
    shutil.copy(programs.build(ROOT / "lab/guest/bare_init.c", "-static"), directory / "init")
    shutil.copy(program, directory / "program")
    output("cpio", "--quiet", "-o", "-H", "newc", "-O", disk / "initrd", stdin="init\nprogram",
           cwd=directory)
    for file in (image, *LOADER):
        shutil.copy(file, disk)
    (disk / "isolinux.cfg").write_text(f"default /bzImage initrd=/initrd {APPEND}\n")
    output("xorriso", "-as", "mkisofs", "-o", directory / "boot.iso", "-b", "isolinux.bin",
           "-no-emul-boot", "-boot-load-size", "4", "-boot-info-table", disk)


def run(image, program, directory):
    """Return the console's output."""
    root = debian.system("trixie", "bochs", "bochs-term", "bochsbios", "vgabios")
    libraries = root / "usr/lib/x86_64-linux-gnu"
    make_disk(image, program, directory)
    (directory / "bochsrc").write_text(CONFIG.format(root=root))
    # Debian's build has no display that does without a terminal or a socket.
    screen, terminal = pty.openpty()
    with subprocess.Popen(["cat"], stdin=screen, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL):
        try:
            subprocess.run([libraries / "ld-linux-x86-64.so.2", "--library-path", libraries,
                            root / "usr/bin/bochs-bin", "-q", "-f", "bochsrc"], cwd=directory,
                           stdin=terminal, stdout=terminal, stderr=terminal, timeout=3000,
                           env={"TERM": "vt100", "LTDL_LIBRARY_PATH": libraries / "bochs/plugins"})
        finally:
            os.close(terminal)
            os.close(screen)
    console = (directory / "console").read_text(errors="replace")
    assert "program ended with 0" in console and not boot.COMPLAINT.search(console), console
    return console
