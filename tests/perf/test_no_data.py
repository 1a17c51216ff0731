# SPDX-License-Identifier: GPL-2.0
"""A file from --unwind holds addresses, and none of the program's data."""
import re
import struct

import pytest
from harness import RECORD, Stats, script, succeed

from precise.build import perf
from precise.host.system import output
from precise.oracle.unwind_workloads import SOURCES

# What workloads/secrets.c has in its environment, on its stack, in a register and in its heap.
SECRETS = (b"in-the-environment", b"on-the-stack", struct.pack("I", 0x5ec2e7ab), b"heap")
HIDE = "mv secrets away"


def build(directory, *options):
    output("gcc", "-O2", *options, SOURCES / "secrets.c", "-o", directory / "secrets")


def found(data):
    content = data.read_bytes()
    return {secret for secret in SECRETS if secret in content.replace(b"[heap]", b"")}


def kept(messages):
    return sum(map(int, re.findall(r"Kept the dumps of (\d+) samples", messages)))


@pytest.mark.parametrize("bits", ["-m64", "-m32"])
@pytest.mark.parametrize("keep", ["missing", "broken", "none"])
def test_kept_dump_has_no_data_and_unwinds_later(keep, bits, shell, tmp_path):
    build(tmp_path, bits)
    messages = shell(f"TOKEN=in-the-environment {RECORD} -N --call-graph dwarf,32768 -m 32M "
                     f"-o dumps ./secrets; {HIDE}\n"
                     f"perf inject --unwind --unwind-keep={keep} -i dumps -o perf.data")
    data, dumps = tmp_path / "perf.data", tmp_path / "dumps"
    assert found(dumps) >= {*SECRETS[1:3]} and not found(data)

    missing = Stats(perf.build(), data).counts["binary missing or changed"]
    assert missing > 200 and (kept(messages) == 0 if keep == "none" else kept(messages) >= missing)
    if keep != "none":
        succeed(perf.build(), "buildid-cache", "--add", "away", cwd=tmp_path)
        assert Stats(perf.build(), data).share("complete") > 0.98
        assert script(data, "-F", "+unwind") == script(dumps, "-F", "+unwind")

        assert not kept(shell("perf inject --unwind -i perf.data -o finished"))
        assert script(tmp_path / "finished", "-F", "+unwind") == script(dumps, "-F", "+unwind")
        assert (tmp_path / "finished").stat().st_size < data.stat().st_size / 4


@pytest.mark.parametrize("keep", ["missing", "broken", "none"])
def test_recording_has_no_data_whatever_it_keeps(keep, shell, tmp_path):
    """No dump gets past the large frame, and the kernel's chain goes astray into the heap."""
    build(tmp_path, "-DPAD=70000")
    messages = shell(f"TOKEN=in-the-environment {RECORD} --unwind --unwind-keep={keep} "
                     "sh -c ./secrets")
    broken = Stats(perf.build(), tmp_path / "perf.data").counts["dump full"]
    assert broken > 200 and not found(tmp_path / "perf.data")
    assert kept(messages) >= broken if keep == "broken" else not kept(messages)
