# SPDX-License-Identifier: GPL-2.0
"""The libdw unwinder serves every architecture, so give it real stacks from some others."""
import os
import re
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from precise.bench import unwind_workloads
from precise.build import perf
from precise.host.system import need, output

PAGE = 4096
REGS_SIZE, STACK_SIZE = 512, 2048
RECORD_MMAP, RECORD_SAMPLE, RECORD_ATTR, RECORD_FEATURE = 1, 9, 64, 80
MISC_USER, FEATURE_ARCH = 2, 6
# IP, TID, CALLCHAIN, REGS_USER and STACK_USER
SAMPLE_TYPE = 1 | 1 << 1 | 1 << 5 | 1 << 12 | 1 << 13
ABI_32, ABI_64 = 1, 2


class Machine(NamedTuple):
    uname: str
    qemu: str
    clang: str
    registers: int
    pc: int
    abi: int = ABI_64


MACHINES = {
    "arm64": Machine("aarch64", "aarch64", "--target=aarch64-linux-gnu", 33, 32),
    "riscv64": Machine("riscv64", "riscv64", "--target=riscv64-linux-gnu -mno-relax", 32, 0),
    "ppc64le": Machine("ppc64le", "ppc64le", "--target=powerpc64le-linux-gnu", 44, 32),
    "arm": Machine("armv7l", "arm", "--target=armv7a-linux-gnueabihf", 16, 15, ABI_32),
    "thumb": Machine("armv7l", "arm", "--target=armv7a-linux-gnueabihf -mthumb", 16, 15, ABI_32),
}


def event(kind: int, body: bytes) -> bytes:
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", kind, MISC_USER, 8 + len(body)) + body


def recording(machine: Machine, program: Path, state: bytes) -> bytes:
    """A perf.data in pipe format, with the program's code and one sample."""
    regs, stack = state[:machine.registers * 8], state[REGS_SIZE:]
    attr = struct.pack("<IIQQQ48xQI36x", 1, 128, 0, 1000, SAMPLE_TYPE,
                       (1 << machine.registers) - 1, STACK_SIZE)
    code = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", output("readelf", "-lW", program))
    assert code and len(stack) == STACK_SIZE
    offset, address, size = (int(field, 16) for field in code.groups())
    skip = address % PAGE
    return b"".join([
        b"PERFILE2", struct.pack("<Q", 16),
        event(RECORD_FEATURE, struct.pack("<QI64s", FEATURE_ARCH, 64, machine.uname.encode())),
        event(RECORD_ATTR, attr + struct.pack("<Q", 1)),
        event(RECORD_MMAP, struct.pack("<IIQQQ", 1, 1, address - skip, size + skip, offset - skip)
              + bytes(program) + b"\0"),
        event(RECORD_SAMPLE, regs[machine.pc * 8:][:8] + struct.pack("<IIQQ", 1, 1, 0, machine.abi)
              + regs + struct.pack(f"<Q{STACK_SIZE}sQ", STACK_SIZE, stack, STACK_SIZE))])


@pytest.mark.full
@pytest.mark.parametrize("name", MACHINES)
def test_foreign_chain_is_complete(name: str, tmp_path: Path) -> None:
    need("clang", "lld", "qemu-user")
    machine, program = MACHINES[name], tmp_path / "program"
    output("clang", *machine.clang.split(), "-g", "-O2", "-fno-pic", "-nostdlib", "-static",
           "-fasynchronous-unwind-tables", "-fno-inline", "-fuse-ld=lld",
           unwind_workloads.SOURCES / "foreign.c", "-o", program)
    state = subprocess.check_output([f"qemu-{machine.qemu}", program], timeout=60)
    frames = subprocess.check_output(
        [perf.build(), "script", "-i", "-", "--no-inline", "-F", "ip,sym"], timeout=60,
        input=recording(machine, program, state),
        env={**os.environ, **unwind_workloads.ENVIRONMENT})
    assert frames.decode().split()[1::2] == ["sample", "third", "second", "first", "_start"]
