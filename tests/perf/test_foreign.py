# SPDX-License-Identifier: GPL-2.0
"""Other architectures stay on libdwfl. Compare with stock perf on their real programs."""
import re
import struct
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import Stats, succeed

from precise.build import perf
from precise.host.system import need, output
from precise.oracle import unwind_workloads

PAGE = 4096
STACK_SIZE = 4096
RECORD_MMAP, RECORD_SAMPLE, RECORD_ATTR, RECORD_FEATURE = 1, 9, 64, 80
MISC_USER, FEATURE_ARCH = 2, 6
# IP, TID, CALLCHAIN, REGS_USER and STACK_USER
SAMPLE_TYPE = 1 | 1 << 1 | 1 << 5 | 1 << 12 | 1 << 13
ABI_32, ABI_64 = 1, 2


class Machine(NamedTuple):
    uname: str
    qemu: str
    triple: str
    registers: int
    pc: int
    abi: int = ABI_64


MACHINES = {
    "arm64": Machine("aarch64", "aarch64", "aarch64-linux-gnu", 33, 32),
    "armhf": Machine("armv7l", "arm", "arm-linux-gnueabihf", 16, 15, ABI_32),
    "ppc64el": Machine("ppc64le", "ppc64le", "powerpc64le-linux-gnu", 44, 32),
    "s390x": Machine("s390x", "s390x", "s390x-linux-gnu", 34, 33),
    "riscv64": Machine("riscv64", "riscv64", "riscv64-linux-gnu", 32, 0),
}


def event(kind: int, body: bytes) -> bytes:
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", kind, MISC_USER, 8 + len(body)) + body


def sample(machine, line):
    regs, stack = ([int(word, 16) for word in part.split()] for part in line[1:].split(":"))
    word = "I" if machine.abi == ABI_32 else "Q"
    return event(RECORD_SAMPLE, struct.pack(
        f"<QIIQQ{machine.registers}QQ{len(stack)}{word}Q", regs[machine.pc], 1, 1, 0, machine.abi,
        *regs[:machine.registers], STACK_SIZE, *stack, STACK_SIZE))


def mapping(machine, line):
    *numbers, name = line.split()[1:]
    address, size, offset = (int(number, 16) for number in numbers)
    skip, library = address % PAGE, Path(f"/usr/{machine.triple}/lib", Path(name).name)
    return event(RECORD_MMAP, struct.pack("<IIQQQ", 1, 1, address - skip, size + skip,
                                          offset - skip)
                 + bytes(library if library.exists() else Path(name)) + b"\0")


def record(name, directory, *flags):
    """Build the program with the real C library, and make a perf.data of its samples."""
    machine, program = MACHINES[name], directory / "program"
    need("qemu-user", f"gcc-{machine.triple}", f"libc6-dev-{name}-cross")
    output(f"{machine.triple}-gcc", "-g", "-O2", "-fasynchronous-unwind-tables", *flags,
           unwind_workloads.SOURCES / "foreign.c", "-o", program)
    # The environment is above the stack, and keeps each dump within its mapping.
    lines = output(f"qemu-{machine.qemu}", "-singlestep", "-L", f"/usr/{machine.triple}", program,
                   env={"PADDING": "." * STACK_SIZE}).splitlines()
    attr = struct.pack("<IIQQQ48xQI36x", 1, 128, 0, 1000, SAMPLE_TYPE,
                       (1 << machine.registers) - 1, STACK_SIZE)
    (directory / "perf.data").write_bytes(b"".join([
        b"PERFILE2", struct.pack("<Q", 16),
        event(RECORD_FEATURE, struct.pack("<QI64s", FEATURE_ARCH, 64, machine.uname.encode())),
        event(RECORD_ATTR, attr + struct.pack("<Q", 1)),
        *((mapping if line[0] == "M" else sample)(machine, line) for line in lines)]))


def chains(binary, directory):
    """Stock perf also prints words that are in no file, which are no frames."""
    done = succeed(binary, "script", "-i", "perf.data", "--no-inline", "-F", "tid,ip,sym,dso",
                   cwd=directory)
    return done.stderr, [re.findall(r"^\t *(\w+ \S+) \(/", block, re.MULTILINE)
                         for block in re.split(r"^ +1 $", done.stdout, flags=re.MULTILINE)[1:]]


def reaching(name, found):
    return sum(any(frame.endswith(f" {name}") for frame in chain) for chain in found)


@pytest.mark.full
@pytest.mark.parametrize("name", MACHINES)
def test_no_sample_loses_a_frame(name, tmp_path):
    record(name, tmp_path)
    (_, before), (messages, after) = (chains(perf.build(stock=stock), tmp_path)
                                      for stock in (True, False))
    print(f"{name}: {reaching('main', before)} and {reaching('main', after)} of {len(after)} "
          f"reach main. {messages}")
    assert len(before) == len(after) == 300 and reaching("main", after) >= 30
    assert [old for old, new in zip(before, after) if new[:len(old)] != old] == []
    # Each ABI has its own way to end a chain. Debian's glibc for armhf has no CFI.
    if name != "armhf":
        assert Stats(perf.build(), tmp_path / "perf.data").counts["complete"] >= reaching(
            "main", after)


@pytest.mark.full
def test_code_that_is_packed_in_its_file(tmp_path):
    """lld and mold do this by default."""
    record("arm64", tmp_path, "-Wl,--section-start=.text=0x500000")
    assert reaching("main", chains(perf.build(stock=True), tmp_path)[1]) < 100
    assert reaching("main", chains(perf.build(), tmp_path)[1]) > 250
