# SPDX-License-Identifier: GPL-2.0
"""A sample's chain and reason depend on no filter, field or command."""
import json
import re
from collections import Counter

import pytest
from harness import Stats, script, succeed

from precise.build import perf
from precise.lab import boot
from precise.oracle import profiles
from precise.oracle.profiles import Recording

RECORDINGS = {
    "dwarf": Recording("branches", "cycles:ppu"),
    "fp": Recording("branches", "cycles:ppu", ("--call-graph", "fp"), ("-fno-omit-frame-pointer",)),
    "lbr": Recording("branches", "cycles:ppu", ("--call-graph", "lbr")),
}


@pytest.fixture(scope="module")
def skidding(stock, tmp_path_factory):
    """Some interrupts come at once and more come late, so one sample misleads about the rest."""
    directory = tmp_path_factory.mktemp("skidding")
    profiles.run_recorders(boot.Guest(stock, "icelake", (0, 3)), [
        [str(perf.build()), *each.arguments, "--", *profiles.command(each, directory)]
        for each in RECORDINGS.values()], directory)
    return {name: directory / each.file for name, each in RECORDINGS.items()}


def chains(data, *options):
    """The verdict and the frames of each sample, by its time."""
    samples = script(data, "--ns", "-F", "time,ip,sym,unwind", *options).split("\n\n")
    return dict(sample.strip().split(":", 1) for sample in samples if sample.strip())


def verdicts(data, fields, *options):
    lines = script(data, "-F", fields, *options).splitlines()
    return [found for line in lines if (found := re.findall(r"\[(?:unwind|chain): .*?\]", line))]


@pytest.mark.parametrize("kind", RECORDINGS)
def test_filter_leaves_the_samples_that_pass_it_alone(skidding, kind):
    everything = chains(skidding[kind])
    assert len(everything) > 1000
    for start in [*everything][500:520]:
        rest = chains(skidding[kind], "--time", f"{start},")
        assert len(rest) > 400 and rest.items() <= everything.items(), start


@pytest.mark.parametrize("kind", ["dwarf", "stored"])
def test_verdict_is_the_same_with_any_fields(skidding, kind, tmp_path):
    data = skidding["dwarf"]
    expected = verdicts(data, "ip,sym,unwind", "--max-stack", "2")
    assert sum("[unwind: max stack]" in verdict for verdict in expected) > 50
    if kind == "stored":
        succeed(perf.build(), "inject", "--unwind", "-i", data, "-o", "stored", cwd=tmp_path)
        data = tmp_path / "stored"
    for fields, *options in (["unwind"], ["ip,unwind"], ["ip,sym,unwind", "-G"]):
        assert verdicts(data, fields, "--max-stack", "2", *options) == expected, fields


def test_commands_agree(skidding, tmp_path):
    data = skidding["dwarf"]
    everything = chains(data)
    window, expected = ("--time", f"{[*everything][500]},"), [*everything.values()][500:]
    reasons = Counter(re.search(r"\[unwind: ([^],]*)", chain)[1] for chain in expected)
    assert len(reasons) > 1 and Stats(perf.build(), data, *window).counts == reasons

    succeed(perf.build(), "data", "convert", "-i", data, "--to-json", "out", *window, cwd=tmp_path)
    converted = json.loads((tmp_path / "out").read_text())["samples"]
    assert [[int(frame["ip"], 16) for frame in sample["callchain"]] for sample in converted] == [
        [int(line.split()[0], 16) for line in chain.splitlines()[1:]] for chain in expected]


def test_maps_of_the_old_program_go_whether_or_not_chains_are_printed(shell, tmp_path):
    """The new program has a return address into the old one's _start()."""
    (tmp_path / "old.c").write_text(
        '#include <unistd.h>\nint main(void) { return execl("./new", "new", NULL); }\n')
    (tmp_path / "new.S").write_text(
        ".globl _start\n_start: push $OLD; mov $500000000, %ecx; jmp spin\n"
        "spin: .cfi_startproc; 1: dec %ecx; jnz 1b; mov $60, %eax; xor %edi, %edi; syscall\n"
        ".cfi_endproc\n")
    shell("""gcc -no-pie old.c -o old
             old=$(objdump -d old | awk -F: '/hlt/ { print $1; exit }' | tr -d ' ')
             gcc -nostdlib -static -Wl,-Ttext-segment=0x800000,--defsym=OLD=0x$old new.S -o new
             perf record -q --no-bpf-event -e cpu-clock:u --call-graph dwarf -o perf.data ./old""")
    expected = verdicts(tmp_path / "perf.data", "ip,sym,unwind", "--comms", "new")
    assert expected.count(["[unwind: unknown]"]) > 100
    report = succeed(perf.build(), "report", "--stdio", "-q", "--no-children", "-g", "none",
                     "--comms", "new", "--sort", "unwind", cwd=tmp_path).stdout
    assert re.findall(r"% +(\S.*\S)", report) == ["unknown"], report
