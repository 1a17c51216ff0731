# SPDX-License-Identifier: GPL-2.0
"""The guest's initramfs: its init, its job, and the modules that a foreign kernel needs."""
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ..build import programs
from ..host.system import ROOT, Error, need, output

DRIVERS = ("virtio_pci", "9pnet_virtio", "9p", "overlay")


def boot_header(bzimage: Path) -> bytes:
    with bzimage.open("rb") as file:
        header = file.read(0x10200)
    if header[0x202:0x206] != b"HdrS":
        raise Error(f"{bzimage} is not a bzImage")
    return header


def release(bzimage: Path) -> str:
    header = boot_header(bzimage)
    start = 0x200 + int.from_bytes(header[0x20e:0x210], "little")
    return re.split(rb"[ \0]", header[start:])[0].decode()


def bits(bzimage: Path) -> int:
    """The lowest bit of xloadflags is XLF_KERNEL_64."""
    return 64 if boot_header(bzimage)[0x236] & 1 else 32


def modules(bzimage: Path, scratch: Path) -> list[Path]:
    """List the modules for the caller's files in load order, if the image comes with any."""
    version = release(bzimage)
    for prefix in ("lib", "usr/lib"):
        tree = bzimage.resolve().parent.parent / prefix / "modules" / version
        if tree.is_dir():
            break
    else:
        return []
    need("kmod")
    env = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    # An unpacked package has no modules.dep, and is not ours to write to.
    view = scratch / "lib/modules" / version
    view.mkdir(parents=True)
    for item in tree.iterdir():
        if item.name == "kernel" or item.name.endswith((".builtin", ".order", ".modinfo")):
            (view / item.name).symlink_to(item)
    output("depmod", "-b", scratch, version, env=env)
    plan = output("modprobe", "-C", os.devnull, "-d", scratch, "-S", version, "--show-depends",
                  "-a", *DRIVERS, env=env)
    return [*dict.fromkeys(map(Path, re.findall(r"^insmod (.*\.ko\S*)", plan, re.MULTILINE)))]


def strings(items: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(item) + b"\0" for item in items)


def write(scratch: Path, bzimage: Path, command: Sequence[str], cwd: Path,
          env: Mapping[str, str]) -> Path:
    need("cpio")
    root = scratch / "initramfs"
    root.mkdir()
    shutil.copy(programs.build(ROOT / "lab/guest/init.c", "-static", "-s", f"-m{bits(bzimage)}",
                               "-D_FILE_OFFSET_BITS=64"), root / "init")
    (root / "directory").write_bytes(strings([str(cwd)]))
    (root / "arguments").write_bytes(strings(command))
    (root / "environment").write_bytes(strings(f"{k}={v}" for k, v in sorted(env.items())))
    for number, module in enumerate(modules(bzimage, scratch)):
        shutil.copy(module, root / f"module-{number:02}-{module.name}")

    # The kernel parses every field, so they must not vary if a run is to repeat.
    files = sorted(root.iterdir())
    for file in files:
        os.utime(file, (0, 0))
    archive = scratch / "initramfs.cpio"
    subprocess.run(["cpio", "--quiet", "-o", "-H", "newc", "--reproducible", "-R", "0:0",
                    "-O", archive], cwd=root, check=True,
                   input="\n".join(file.name for file in files).encode())
    return archive
