# SPDX-License-Identifier: GPL-2.0
"""The unwinder's pure folders: their includes, and their results and cost on stored samples."""
import re
from pathlib import Path

import pytest
import replay

from precise.host.system import need

FOLDERS = [*replay.PURE, "sample", "live", "report"]
# Instructions for each file of samples with Debian 12's gcc: with empty tables, and with full ones.
COSTS = {
    "backdate": (134_241, 35_337),
    "cfi": (531_798, 103_177),
    "debug_frame": (41_634, 2_594),
    "generated": (89_689, 49_949),
    "go": (53_170, 18_696),
    "i386": (452_492, 33_527),
    "live": (2_567_207, 84_555),
    "misleading": (2_584_363, 38_458),
    "plt": (111_273, 23_919),
    "reach": (84_281, 17_654),
    "repair": (868_230, 357_591),
    "scan": (2_329_340, 72_287),
    "skid": (443_387, 117_298),
    "wrong": (594_271, 27_995),
}
# Another compiler or libdw moves them a little.
MARGIN = 1.10


@pytest.fixture(scope="module")
def results() -> list[str]:
    lines = replay.run(replay.build("-O2"))
    assert len(lines) == len(replay.samples())
    return lines


def test_includes_go_one_way() -> None:
    assert {path.name for path in replay.UNWIND.iterdir()} == {*FOLDERS, "Build"}
    for file in replay.UNWIND.glob("*/*.[ch]"):
        folder = file.parent.name
        for name in re.findall(r'^#\s*include "(.*)"', file.read_text(), re.MULTILINE):
            if name.startswith("unwind/"):
                assert name.split("/")[1] in FOLDERS[:FOLDERS.index(folder) + 1], (file, name)
            elif folder in replay.PURE:
                assert folder == "x86" and "/arch/x86/include/" in name, (file, name)
            else:
                assert not {*name.split("/")[:-1]} & {"unwind", *FOLDERS}, (file, name)


def test_generic_code_reaches_x86_only_through_its_arch() -> None:
    for file in replay.UNWIND.glob("*/*.[ch]"):
        code = re.sub(r"/\*.*?\*/", "", file.read_text(), flags=re.DOTALL)
        if file.parent.name not in replay.PURE:
            code = re.sub(r"unwind_x86__arch|unwind/x86/x86\.h", "", code)
        assert file.parent.name == "x86" or not re.search("x86|386", code, re.IGNORECASE), file


@pytest.mark.parametrize("number", range(len(replay.samples())),
                         ids=[sample.name for sample in replay.samples()])
def test_sample(number: int, results: list[str]) -> None:
    sample = replay.samples()[number]
    assert sample.found(results[number]) == sample.expected()


def test_each_end_has_a_sample() -> None:
    assert {sample.lines["end"][0] for sample in replay.samples()
            if "end" in sample.lines} == {*replay.ENDS}


@pytest.mark.parametrize("sanitizer", ["thread", "address,undefined"])
def test_four_threads_find_what_one_does(sanitizer: str, results: list[str]) -> None:
    """A report fails the run. gcc 12's sanitizers cannot cope with newer kernels' random maps."""
    program = replay.build("-O1", "-g", f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all",
                           "-fno-sanitize=alignment")
    command = ("setarch", "--addr-no-randomize", program)
    assert replay.run(*command) == results
    assert replay.run(*command, threads=4, loads=25, rounds=2) == results * 4 * 25


@pytest.mark.parametrize("topic", sorted(file.stem for file in replay.CORPUS.glob("*.txt")))
def test_unwinder_is_no_slower(topic: str, tmp_path: Path) -> None:
    def instructions(rounds: int) -> int:
        replay.run("env", "LD_BIND_NOW=1", "valgrind", "--tool=callgrind",
                   "--toggle-collect=replay", f"--callgrind-out-file={tmp_path}/out",
                   replay.build("-O2"), rounds=rounds, topic=f"{topic}:")
        return int(re.findall(r"^totals: (\d+)", (tmp_path / "out").read_text(), re.MULTILINE)[0])

    need("valgrind")
    first = instructions(1)
    counts = first, instructions(2) - first
    print(f'    "{topic}": ({counts[0]:_}, {counts[1]:_}),')
    # A count far below its figure would leave room to get slower again unnoticed.
    for count, figure in zip(counts, COSTS[topic]):
        assert figure / MARGIN**3 < count < figure * MARGIN
