# SPDX-License-Identifier: GPL-2.0
"""Build QEMU with the PMU model, FRED and shadow stacks."""
import functools
from pathlib import Path

from ..host import cache, debian, sources
from ..host.system import JOBS, ROOT, need, step

PACKAGES = ("gcc", "libc6-dev", "make", "ninja-build", "pkg-config", "libglib2.0-dev",
            "zlib1g-dev", "python3-venv")
FIRMWARE = ("seabios", "qemu-system-data")
# QEMU 10.0 needs a newer meson than Debian 12 has.
MESON = debian.Package("meson", "1", ("bookworm-backports",), source=False)
# QEMU clears each function's variables and registers to resist a hostile guest. That costs time,
# and the lab's guest runs the user's own command with access to their files.
UNHARDENED = "-ftrivial-auto-var-init=uninitialized -fzero-call-used-regs=skip"
CONFIGURE = ("--target-list=x86_64-softmmu", "--without-default-features",
             "--without-default-devices", "--with-devices-x86_64=lab", "--enable-tcg",
             "--enable-virtfs", "--enable-attr", "--disable-fdt", "--disable-download",
             "--disable-install-blobs", "--disable-debug-info", "--disable-werror",
             "--disable-qom-cast-debug", "--python=/usr/bin/python3",
             f"--extra-cflags={UNHARDENED}")


@functools.cache
def build() -> Path:
    cpu, model = ROOT / "lab/cpu", ROOT / "lab/model"
    patches = [*sorted(cpu.glob("*.patch")), *sorted(model.glob("*.patch"))]
    files = {f"target/i386/{place}/{file.name}": file
             for place, folder in (("tcg/system", cpu), ("pmu", model))
             for file in sorted(folder.glob("*.[ch]*"))}
    files["configs/devices/x86_64-softmmu/lab.mak"] = model / "devices.mak"
    origin = sources.source("qemu")

    def make(into: Path) -> None:
        need(*PACKAGES)
        env = {"PYTHONPATH": f"{debian.unpacked(MESON)}/usr/lib/python3/dist-packages"}
        log = cache.log("qemu")
        with sources.workshop(origin, cache.key(*CONFIGURE), patches, files) as (tree, objects):
            if not (objects / "build.ninja").exists():
                step(f"Configuring {origin.name}", log, tree / "configure", *CONFIGURE,
                     cwd=objects, env=env)
            step(f"Building {origin.name} with the PMU model", log,
                 "ninja", f"-j{JOBS}", "qemu-system-x86_64", cwd=objects, env=env)
            sources.keep(into, objects / "qemu-system-x86_64")

    need(*FIRMWARE)
    key = cache.key(origin.tree_id, *CONFIGURE, *patches, *files, *files.values())
    return cache.entry(f"out/qemu-{key}", make) / "qemu-system-x86_64"
