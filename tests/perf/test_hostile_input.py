# SPDX-License-Identifier: GPL-2.0
"""Programs whose files or behaviour could hang or kill perf with its default options."""
import random
import re
import resource
import struct

import pytest
from harness import asan_reports, need_recording, run

from precise.build import perf, programs
from precise.host.system import output
from precise.oracle import unwind_workloads

DEF_CFA_EXPRESSION, EXPRESSION, VAL_EXPRESSION = 0x0f, 0x10, 0x16
RSP, RIP = 7, 16
RECORD_SAMPLE, RECORD_AUXTRACE = 9, 71
LIT0, LIT1, NEG, DIV, MOD, DROP, PICK, CONST8U, SKIP, BREGX, DEREF_SIZE = (
    0x30, 0x31, 0x1f, 0x1b, 0x1d, 0x13, 0x15, 0x0e, 0x2f, 0x92, 0x94)
BAD_EXPRESSIONS = [
    [SKIP, *struct.pack("<h", -3)], [LIT1, SKIP, *struct.pack("<h", -4)], [LIT1, LIT0, DIV],
    [LIT1, LIT0, MOD], [CONST8U, *struct.pack("<Q", 1 << 63), LIT1, NEG, DIV], [DROP, DROP],
    [PICK, 255], [BREGX, 0xff, 0x7f, 0], [LIT0, DEREF_SIZE, 200], [LIT1] * 100]
RECORD = ("perf", "record", "-q", "-m", "16M", "-e", "cpu-clock:u", "--call-graph", "dwarf,1024")


def function(name, rule, laps):
    """Spin under this one rule of call frame information."""
    return (f".type {name}, @function; {name}: .cfi_startproc; "
            f".cfi_escape {', '.join(map(str, rule))}; mov ${laps}, %eax; 1: dec %eax; jnz 1b; "
            f"ret; .cfi_endproc; .size {name}, . - {name}\n")


@pytest.mark.parametrize("flavour", ["both", pytest.param("asan", marks=pytest.mark.full)])
def test_bad_expressions_leave_every_sample_its_leaf(flavour, tmp_path):
    """perf record unwinds too, as it finishes. Random expressions follow the chosen ones."""
    need_recording()
    dice, chosen = random.Random(1), 3 * len(BAD_EXPRESSIONS)
    expressions = BAD_EXPRESSIONS + [
        dice.choices([*range(0x06, 0x34), 0x77, 0xff], k=dice.randint(1, 12)) for _ in range(100)]
    rules = [[*kind, len(expression), *expression] for expression in expressions
             for kind in ([DEF_CFA_EXPRESSION], [EXPRESSION, RIP], [VAL_EXPRESSION, RSP])]
    (tmp_path / "bad.s").write_text(
        "".join(function(f"bad{n}", rule, 40_000_000 if n < chosen else 4_000_000)
                for n, rule in enumerate(rules))
        + ".globl main; main: " + "".join(f"call bad{n}; " for n in range(len(rules)))
        + 'xor %eax, %eax; ret; .section .note.GNU-stack, ""\n')
    output("gcc", "bad.s", "-o", "bad", cwd=tmp_path)

    for command in ((*RECORD, "-c", "250000", "-o", "perf.data", "./bad"),
                    ("perf", "script", "-i", "perf.data", "--no-inline", "-F", "tid,ip,sym")):
        done = run(perf.build(flavour=flavour), *command, cwd=tmp_path, timeout=60,
                   asan="detect_leaks=0")
        assert done.returncode == 0 and not asan_reports(tmp_path), done.stderr
    assert {f"bad{n}" for n in range(chosen)} <= {*done.stdout.split()}


def test_exec_drops_inherited_maps_in_linear_time(tmp_path):
    need_recording()
    binary, program = perf.build(), programs.build(unwind_workloads.SOURCES / "spawner.c")

    def seconds(maps):
        assert not run(binary, *RECORD, "-F", "99", "-o", "perf.data", program, str(maps),
                       cwd=tmp_path).returncode
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        assert not run(binary, "perf", "script", "-i", "perf.data", cwd=tmp_path).returncode
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    assert seconds(32000) < 16 * seconds(4000)


@pytest.fixture
def spin(tmp_path):
    """Record a program that is in no cache, and return a way to read that recording."""
    need_recording()
    output("gcc", "-O2", "-DPAD=16", unwind_workloads.SOURCES / "spin.c", "-o", tmp_path / "spin")
    assert not run(perf.build(), *RECORD, "-N", "-o", "perf.data", "./spin", "100",
                   cwd=tmp_path).returncode
    return lambda command: run(perf.build(), "sh", "-c", f"{command} -i perf.data", cwd=tmp_path)


@pytest.mark.parametrize("limit", ["-v 300000", "-d 200000"])
def test_limit_on_memory_is_no_obstacle(limit, spin):
    assert " leaf+" in spin(f"ulimit {limit}; perf script").stdout


def test_empty_string_table(spin, tmp_path):
    image = bytearray((tmp_path / "spin").read_bytes())
    index = int(re.search(r"(\d+)\] \.strtab", output("readelf", "-S", tmp_path / "spin"))[1])
    headers, = struct.unpack_from("<Q", image, 0x28)
    struct.pack_into("<Q", image, headers + 64 * index + 32, 0)
    (tmp_path / "spin").write_bytes(image)
    done = spin("perf script")
    assert done.returncode == 0 and "/spin)" in done.stdout


def test_trace_that_claims_to_go_on_beyond_the_file(spin, tmp_path):
    data = bytearray((tmp_path / "perf.data").read_bytes())
    at, = struct.unpack_from("<Q", data, 40)
    while struct.unpack_from("<I", data, at) != (RECORD_SAMPLE,):
        at += struct.unpack_from("<H", data, at + 6)[0]
    struct.pack_into("<IHHQ32x", data, at, RECORD_AUXTRACE, 0, 48, 100 << 20)
    (tmp_path / "perf.data").write_bytes(data)
    done = spin("perf report --stats")
    assert done.returncode == 0 and "AUXTRACE" in done.stdout, done.stderr
