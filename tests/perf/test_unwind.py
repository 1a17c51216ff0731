# SPDX-License-Identifier: GPL-2.0
"""The tools/perf series. Most of what is run here are the tests that the series itself adds."""
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import asan_reports, need_recording, run

from precise.build import perf
from precise.host.system import need, need_32_bit, output
from precise.oracle import unwind_workloads
from precise.queue import series
from project import perf_test_verdicts

PATCHES = series.patches("perf")
FIXES = series.patches("perf", part="fixes")
SKIPPED = 2


def shell_names(patch: Path) -> list[str]:
    return re.findall(r"^\+\+\+ b/tools/perf/tests/shell/unwind_(\w+)\.sh$", patch.read_text(),
                      re.MULTILINE)


SHELL_TESTS = sorted({name for patch in PATCHES for name in shell_names(patch)})


@pytest.fixture(scope="module", autouse=True)
def toolchain() -> None:
    need_recording()
    need("binutils", "bzip2", "dwz", "g++", "lld", "mold", "xz-utils")
    need_32_bit()


def shell_test(binary: Path, name: str, cwd: Path,
               source: Path | None = None) -> subprocess.CompletedProcess[str]:
    script = (source or binary).parent / f"tests/shell/unwind_{name}.sh"
    return run(binary, "bash", script, cwd=cwd)


def assert_passed(done: subprocess.CompletedProcess[str]) -> None:
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", SHELL_TESTS)
def test_series_test_passes(name: str, tmp_path: Path) -> None:
    done = shell_test(perf.build(), name, tmp_path)
    assert_passed(done)
    # gold has no static PIE. Anything else that is left out is a hole in the test.
    assert set(re.findall(r"not supported here: (.*)", done.stdout)) <= {
        "-fuse-ld=gold -fPIE -static-pie"}


@pytest.mark.parametrize("flavour", ["both", pytest.param("asan", marks=pytest.mark.full)])
def test_unit_and_fuzz_tests_pass(flavour: str, tmp_path: Path) -> None:
    done = run(perf.build(flavour=flavour), "perf", "test", "Unwinder core", cwd=tmp_path)
    verdicts = perf_test_verdicts(done.stdout + done.stderr)
    assert "Damaged files and samples" in verdicts and {*verdicts.values()} == {"Ok"}, done.stderr
    assert not asan_reports(tmp_path)


def test_perf_test_finds_the_series_tests(tmp_path: Path) -> None:
    done = run(perf.build(), "perf", "test", "list", cwd=tmp_path)
    assert (done.stdout + done.stderr).count("DWARF unwind: ") == len(SHELL_TESTS)


def record_python(binary: Path, directory: Path) -> Path:
    """Record a copy of a real program, and return the copy."""
    program = Path(shutil.copy("/usr/bin/python3", directory))
    done = run(binary, "perf", "record", "-N", "-o", "perf.data", "-e", "cpu-clock:u",
               "--call-graph", "dwarf", program, "-c", "sorted(map(str, range(300000)))",
               cwd=directory)
    assert done.returncode == 0, done.stderr
    return program


FLAVOURS_FOR_BAD_INPUT = ["both", pytest.param("asan", marks=pytest.mark.full)]


@pytest.mark.parametrize("flavour", FLAVOURS_FOR_BAD_INPUT)
def test_cut_off_recording_gets_a_message(flavour: str, tmp_path: Path) -> None:
    binary = perf.build(flavour=flavour)
    record_python(binary, tmp_path)
    data = (tmp_path / "perf.data").read_bytes()
    for size in (0, 50, 300, 5000, len(data) // 3, len(data) // 2 + 1, len(data) - 100):
        (tmp_path / "cut.data").write_bytes(data[:size])
        done = run(binary, "perf", "script", "-i", "cut.data", cwd=tmp_path, timeout=60,
                   asan="detect_leaks=0")
        assert not asan_reports(tmp_path)
        assert done.returncode >= 0 and done.stderr.strip(), size


@pytest.mark.parametrize("flavour", FLAVOURS_FOR_BAD_INPUT)
def test_damaged_cfi_is_survived(flavour: str, tmp_path: Path) -> None:
    """The build-id still matches, so the unwinder does read the damage.

    This is for libdw only: libunwind 1.6.2 itself reads out of bounds on such input.
    """
    binary = perf.build(flavour=flavour)
    program = record_python(binary, tmp_path)
    original = program.read_bytes()
    sections = re.findall(r" \.eh_frame\w* +\w+ +\w+ (\w+) (\w+)",
                          output("readelf", "-SW", program))
    assert len(sections) == 2
    for seed in range(12):
        dice = random.Random(seed)
        offset, size = (int(field, 16) for field in sections[seed % 4 != 0])
        damaged = bytearray(original)
        for _ in range(size // dice.choice((20, 200))):
            damaged[offset + dice.randrange(size)] = dice.randrange(256)
        program.write_bytes(damaged)
        done = run(binary, "perf", "script", "-i", "perf.data", "--no-inline",
                   "--unwind-style=libdw", cwd=tmp_path, timeout=60, asan="detect_leaks=0")
        assert not asan_reports(tmp_path)
        assert done.returncode == 0 and str(program) in done.stdout, seed


@pytest.mark.full
def test_thousands_of_processes_with_1024_descriptors(tmp_path: Path) -> None:
    binary = perf.build()
    script = (binary.parent / "tests/shell/unwind_crowd.sh").read_text()
    for small, large in (("tee lib/{1..150}.so <libwork.so >/dev/null",
                          "for i in {1..3000}; do cp libwork.so lib/$i.so; done"),
                         ("ulimit -n 64", "ulimit -n 1024"), ("-ge 300", "-ge 6000")):
        assert small in script
        script = script.replace(small, large)
    assert_passed(run(binary, "bash", "-c", script, binary.parent / "tests/shell/crowd",
                      cwd=tmp_path))


@pytest.mark.full
@pytest.mark.parametrize("name", ["python", "xz", "cc1plus", "rust"])
def test_real_program_is_no_worse_than_stock(name: str, tmp_path: Path) -> None:
    unwind_workloads.install()
    workload = unwind_workloads.WORKLOADS[name]
    unwind_workloads.record(workload, 1, tmp_path)
    libdw, libunwind, ours = (
        unwind_workloads.script(workload, tmp_path, perf.build(stock=bool(style)), style)
        for style in ("libdw", "libunwind", ""))
    assert ours.complete >= max(libdw.complete, libunwind.complete, 100)
    changed = unwind_workloads.differences(libdw, ours)
    assert changed.frames == changed.inlines == 0


@pytest.mark.full
@pytest.mark.parametrize("flavour", ["libdw", "libunwind", "asan"])
def test_other_builds_pass(flavour: str, tmp_path: Path) -> None:
    binary = perf.build(flavour=flavour)
    needs_more = {"libdw": ["fallback"], "asan": [],
                  "libunwind": ["fallback", *(
                      name for name in SHELL_TESTS if re.search(r"libdw\S* \|\| skip", (
                          binary.parent / f"tests/shell/unwind_{name}.sh").read_text()))]}[flavour]
    for name in SHELL_TESTS:
        done = shell_test(binary, name, tmp_path)
        assert not asan_reports(tmp_path), name
        assert done.returncode == (SKIPPED if name in needs_more else 0), name + done.stdout


@pytest.mark.full
def test_build_without_unwinder_says_so(tmp_path: Path) -> None:
    record_python(perf.build(), tmp_path)
    done = run(perf.build(flavour="neither"), "perf", "script", "-i", "perf.data", cwd=tmp_path)
    assert done.returncode == 0
    assert done.stderr.count("dwarf unwinding not supported") == 1


@pytest.mark.full
def test_build_without_unwinder_is_quiet_if_no_chain_is_wanted(tmp_path: Path) -> None:
    """The first samples of a thread are unwound for any command, to find its stack."""
    assert_passed(run(perf.build(), "perf", "record", "-N", "-o", "perf.data", "-e", "cpu-clock:u",
                      "--call-graph", "dwarf", "perf", "test", "-w", "thloop", cwd=tmp_path))
    done = run(perf.build(flavour="neither"), "perf", "report", "-i", "perf.data", "--stdio",
               "--no-children", "-g", "none", cwd=tmp_path)
    assert "test_loop" in done.stdout and "not supported" not in done.stderr, done.stderr


@pytest.mark.full
@pytest.mark.parametrize("number", range(1, len(PATCHES) + 1))
def test_patch_builds_and_is_needed_by_its_tests(number: int, tmp_path: Path) -> None:
    # In order, because each build then recompiles only what its patch touches.
    *_, before, after = (perf.build(flavour="unoptimised", count=count)
                         for count in range(number + 1))
    for name in shell_names(PATCHES[number - 1]):
        assert_passed(shell_test(after, name, tmp_path))
        if (before.parent / f"tests/shell/unwind_{name}.sh").exists():
            continue
        # The fixes apply one by one, so their tests come after them all.
        old = perf.build(flavour="unoptimised", count=0) if number == len(FIXES) else before
        assert shell_test(old, name, tmp_path, source=after).returncode == (name != "basic"), name
    done = run(after, "perf", "test", "Unwinder core", cwd=tmp_path)
    assert "FAILED" not in done.stdout + done.stderr


@pytest.mark.full
def test_perf_test_has_no_new_failure(tmp_path: Path) -> None:
    def results(binary: Path, *only: str) -> dict[str, str]:
        done = run(binary, "perf", "test", *only, cwd=binary.parent, timeout=3600)
        return perf_test_verdicts(done.stdout + done.stderr)

    def copy(binary: Path, name: str) -> Path:
        # Some tests write to the current directory, which has to hold tests/shell.
        return Path(shutil.copytree(binary.parent, tmp_path / name)) / "perf"

    ours = copy(perf.build(), "ours")
    before, after = results(copy(perf.build(stock=True), "stock")), results(ours)
    assert list(before.values()).count("Ok") > 50
    worse = [name for name in before if before[name] == "Ok" and after.get(name) != "Ok"]
    # Tests that measure time fail now and then on a busy machine, with any perf.
    assert [name for name in worse if results(ours, name).get(name) != "Ok"] == []
