# SPDX-License-Identifier: GPL-2.0
"""Other tools read our recordings as they read those of stock perf."""
import json
import re
import shlex
import shutil
import struct
from collections import Counter
from pathlib import Path

import pytest
from harness import attributes, need_recording, run, script, succeed

from precise.build import perf, shipped
from precise.host.system import ROOT, need, output
from precise.lab import abi, boot
from precise.oracle import profiles, samply
from precise.oracle.unwind_workloads import SOURCES

# Our options, and those of the stock perf whose file ours has to be like.
GRAPHS = {"flat": ("", ""), "fp": ("-g", "-g"),
          "dwarf": ("--call-graph dwarf", "--call-graph dwarf"), "unwind": ("--unwind", "-g")}
EVENTS = {"precise": "-e cycles:ppu -c 7001 -m 512", "software": "-e cpu-clock:u -F 999 -m 512"}
CASES = [f"{event}-{graph}-{form}" for event in EVENTS for graph in GRAPHS
         for form in ("file", "pipe")]
DEBIANS_PERF = Path("/usr/bin/perf")
HEADER_BPF_PROG_INFO, HEADER_BPF_BTF = 25, 26


def commands(event, laps):
    for case in (case for case in CASES if case.startswith(event)):
        _, graph, form = case.split("-")
        for who, options in zip(("ours", "stock"), GRAPHS[graph]):
            to = f"- >{who}-{case}" if form == "pipe" else f"{who}-{case}"
            yield ["sh", "-c", f"{shlex.quote(str(perf.build(stock=who == 'stock')))} record -q -N "
                   f"--no-bpf-event {EVENTS[event]} {options} -o {to} ./program {laps}"]


@pytest.fixture(scope="module")
def recordings(stock, tmp_path_factory):
    """The precise ones are from the model."""
    need_recording()
    directory = tmp_path_factory.mktemp("readers")
    output("gcc", "-O2", "-g", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls", "-no-pie",
           ROOT / "lab/workloads/chains.c", "-o", directory / "program")
    profiles.run_recorders(boot.Guest(stock, "skylake"), [*commands("precise", 40000)], directory)
    for command in commands("software", 30000000):
        output(*command, cwd=directory, env={"HOME": str(directory)})
    return directory


def tool(*command, cwd):
    return run(perf.build(stock=True), *command, cwd=cwd)


def perf_script(binary):
    def read(data):
        done = tool(binary(), "script", "-f", "-i", data, "-G", "-F", "comm", cwd=data.parent)
        return len(done.stdout.splitlines()), done.stderr
    return read


def autofdo(data):
    need("autofdo")
    out = data.with_suffix(".afdo")
    done = tool("sample_merger", f"--profile={data}", "--binary=program", f"--output_file={out}",
                cwd=data.parent)
    counts = re.findall(r"^\w+:(\d+)$", out.read_text() if out.exists() else "", re.MULTILINE)
    return sum(map(int, counts)), done.stderr


def hotspot(data):
    need("hotspot")
    parser, = re.findall(r".*/hotspot-perfparser$", output("dpkg", "-L", "hotspot"), re.MULTILINE)
    done = tool("sh", "-c", '"$0" --print-stats <"$1"' if data.name.endswith("pipe") else
                '"$0" --print-stats --input "$1"', parser, data, cwd=data.parent)
    return int(re.search(r"^samples: (\d+)", done.stdout, re.MULTILINE)[1]), done.stderr


def perf2bolt(data):
    need("bolt-16")
    done = tool("/usr/lib/llvm-16/bin/perf2bolt", "-nl", "-p", data, "-o", f"{data}.fdata",
                "program", cwd=data.parent)
    return sum(map(int, re.findall(r"read (\d+) samples", done.stdout))), done.stderr


def samply_import(data):
    out = data.with_suffix(".json")
    done = tool(samply.import_command()[0], "import", "--save-only", "--output", out, data,
                cwd=data.parent)
    if not out.exists():
        return 0, "failed"
    return sum(each["samples"]["length"] for each in json.loads(out.read_text())["threads"]), (
        done.stderr)


READERS = {"stock": perf_script(lambda: perf.build(stock=True)), "autofdo": autofdo,
           "hotspot": hotspot, "perf2bolt": perf2bolt, "samply": samply_import}


def outcome(reader, data):
    """Return how many samples the reader has missed, and the lines that it has complained in."""
    own = script(data, "-f", "-G", "-F", "ip,dso").splitlines()
    assert len(own) > 50
    # AutoFDO counts those in the program.
    wanted = [line for line in own if reader != "autofdo" or line.endswith("/program)")]
    count, complaints = READERS[reader](data)
    return ("all" if not count else len(wanted) - count,
            Counter(re.sub(r"\S*\d\S*|\S*(ours|stock)-\S*", "", line)
                    for line in complaints.splitlines()))


@pytest.mark.parametrize("reader", [
    pytest.param(name, marks=[pytest.mark.full] * (name == "samply")) for name in READERS])
def test_reader_gets_as_much_as_from_stock_and_warns_no_more(reader, recordings):
    whole = []
    for case in CASES:
        (missed, complaints), (usual, usual_complaints) = (
            outcome(reader, recordings / f"{who}-{case}") for who in ("ours", "stock"))
        assert missed == 0 or missed == usual == "all", case
        assert not complaints - usual_complaints, case
        whole += [case] * (missed == 0)
    print(reader, "reads", *whole)
    assert {"precise-flat-file", "software-flat-file"} <= {*whole}


def test_unwound_file_is_an_ordinary_one_with_call_chains(recordings):
    for case in (case for case in CASES if "-unwind-" in case):
        text = attributes(recordings / f"ours-{case}")
        assert "CALLCHAIN" in text and "_USER" not in text and "exclude_callchain_user" not in text


def test_no_sample_has_a_byte_that_its_attribute_does_not_describe(recordings):
    for case in (case for case in CASES if case.endswith("file") and "flat" not in case):
        content = (recordings / f"ours-{case}").read_bytes()
        fields = re.search(r"sample_type: ([\w|]+)", attributes(recordings / f"ours-{case}"))[1]
        fixed = [name for name in fields.split("|") if name in ("IP", "TID", "TIME", "ADDR", "ID",
                                                                "IDENTIFIER", "CPU", "PERIOD")]
        start, size = struct.unpack_from("QQ", content, 40)
        for kind, _, body in abi.records(content[start:start + size]):
            if kind != abi.RECORD_SAMPLE:
                continue
            at = 8 * len(fixed)
            at += 8 + 8 * struct.unpack_from("Q", body, at)[0]
            if "RAW" in fields:
                at += 4 + struct.unpack_from("I", body, at)[0]
            if "REGS_USER" in fields:
                at += 8 + 8 * 20 * bool(struct.unpack_from("Q", body, at)[0])
            if "STACK_USER" in fields:
                dump, = struct.unpack_from("Q", body, at)
                at += 8 + dump + 8 * bool(dump)
            assert at + 8 * ("DATA_SRC" in fields) == len(body), case


@pytest.mark.parametrize("options", ["", "--unwind"])
def test_hotspot_reads_what_inject_pipes(options, recordings):
    piped = recordings / f"injected{options}-pipe"
    done = run(perf.build(), "sh", "-c", f'perf inject {options} -i "$0" -o - >"$1"',
               "ours-software-dwarf-file", piped, cwd=recordings)
    assert done.returncode == 0 and outcome("hotspot", piped)[0] == outcome("stock", piped)[0] == 0


def test_stock_perf_turns_our_pipes_into_files(recordings):
    for case in (case for case in CASES if case.endswith("pipe")):
        for who in ("ours", "stock"):
            assert tool("sh", "-c", 'perf inject -b -i - -o "$0-file" <"$0"', f"{who}-{case}",
                        cwd=recordings).returncode == 0
        ours, usual = (outcome("stock", recordings / f"{who}-{case}-file")
                       for who in ("ours", "stock"))
        assert ours == usual and ours[0] == 0, case


def test_inject_takes_the_addresses_out_of_a_recording_with_notes(recordings):
    for case in ("precise-fp-file", "software-unwind-file"):
        data, hidden = recordings / f"ours-{case}", recordings / f"aslr-{case}"
        succeed(perf.build(), "inject", "-f", "--aslr", "-i", data, "-o", hidden, cwd=recordings)
        assert script(hidden, "-G", "-F", "ip,sym").count("\n") == READERS["stock"](data)[0]
        assert b"dwnu" not in hidden.read_bytes()


def test_debians_perf_reads_our_files(recordings, shell, tmp_path):
    need("linux-perf")
    assert " 6.1" in output(DEBIANS_PERF, "version")
    shutil.copy(recordings / "program", tmp_path)
    shell("perf record -z -g -e cpu-clock -o compressed-file ./program 30000000\n"
          "perf record -a -e cpu-clock,page-faults -o wide-file ./program 30000000\n"
          f"perf inject -f -i {recordings}/stock-software-fp-file -o rewritten-file")
    for data in (*(recordings / f"ours-{case}" for case in CASES), *tmp_path.glob("*-file")):
        count, _ = perf_script(lambda: DEBIANS_PERF)(data)
        assert count == READERS["stock"](data)[0] > 50, data
        if data.name.endswith("file"):
            assert tool(DEBIANS_PERF, "report", "-f", "--stdio", "-i", data,
                        cwd=data.parent).returncode == 0, data


def test_newer_field_is_written_if_an_event_has_it(shell, tmp_path):
    shell("perf record -e software/config=0,config3=5/ -o perf.data ./spin 10")
    content = (tmp_path / "perf.data").read_bytes()
    attribute, = struct.unpack_from("Q", content, 24)
    assert struct.unpack_from("4xI120xQ", content, attribute) == (136, 5)


def test_empty_sections_of_a_perf_without_libbpf_are_read(tmp_path):
    need_recording()
    output("gcc", "-O2", "-DPAD=16", SOURCES / "spin.c", "-o", tmp_path / "spin")
    succeed(shipped.build(), "record", "-e", "cpu-clock:u", "-F", "999", "-o", "perf.data",
            "./spin", "200", cwd=tmp_path)
    data = bytearray((tmp_path / "perf.data").read_bytes())
    table = sum(struct.unpack_from("QQ", data, 40))
    features = int.from_bytes(data[72:104], "little")
    for feature in (HEADER_BPF_PROG_INFO, HEADER_BPF_BTF):
        assert features >> feature & 1
        struct.pack_into("Q", data, table + 16 * (features % (1 << feature)).bit_count() + 8, 0)
    (tmp_path / "perf.data").write_bytes(data)
    assert succeed(shipped.build(), "script", cwd=tmp_path).stdout.count(" leaf") > 100
