# SPDX-License-Identifier: GPL-2.0
"""Recordings with sample tails, version 1, keep their chains and reasons.

The perf of commit 6a449a1 made those in released/, on the emulated Skylake with a stock kernel.
Beside each is what that perf printed for it.
"""
import lzma
import re
from pathlib import Path

import pytest
from harness import attributes, script, succeed

from precise.build import perf
from precise.host.system import output

RELEASED = Path(__file__).with_name("released")
NAMES = sorted(file.name.removesuffix(".data.xz") for file in RELEASED.glob("*.data.xz"))
LINK = ("-Wl,-z,separate-code,-Ttext=0x401000,--eh-frame-hdr,"
        "--build-id=0x0123456789abcdef0123456789abcdef01234567")


def unpack(name, directory):
    program = directory / "root/tmp/recording/program"
    program.parent.mkdir(parents=True)
    output("gcc", "-nostdlib", "-static", LINK, RELEASED / "program.S", "-o", program)
    (directory / "old.data").write_bytes(lzma.open(RELEASED / f"{name}.data.xz").read())
    return directory / "old.data", lzma.open(RELEASED / f"{name}.txt.xz", "rt").read()


def chains(data):
    return script(data, "--symfs", "root", "-F", "ip,sym,unwind")


def check(name, found, expected):
    """That perf showed no gap, and moved precise chains before any sample had shown the skid."""
    if name == "precise-fp":
        expected = re.sub(r"( large_without_pointer\n)(?=.* _start\n)",
                          rf"\1\t{0:16} [frames may be missing]\n", expected)
    unmoved = 3 * (name in ("precise-dwarf", "precise-fp"))
    *first, rest = found.split("\n\n", unmoved)
    assert all(re.search(r"at the interrupt.* main\n.* _start$", each, re.DOTALL) for each in first)
    assert rest == expected.split("\n\n", unmoved)[-1] and rest.count(" leaf\n") > 20


@pytest.mark.parametrize("name", NAMES)
def test_recording_reads_as_it_did(name, tmp_path):
    data, expected = unpack(name, tmp_path)
    check(name, chains(data), expected)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "precise-fp"])
def test_inject_turns_it_into_a_standard_file(name, tmp_path):
    data, expected = unpack(name, tmp_path)
    succeed(perf.build(), "buildid-cache", "--add", "root/tmp/recording/program", cwd=tmp_path)
    succeed(perf.build(), "inject", "--unwind", "-i", data, "-o", "new.data", cwd=tmp_path)
    check(name, chains(tmp_path / "new.data"), expected)
    assert "_USER" not in attributes(tmp_path / "new.data")
