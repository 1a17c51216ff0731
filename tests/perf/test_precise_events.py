# SPDX-License-Identifier: GPL-2.0
"""Our perf on recordings from the emulated PMUs, with and without the kernel series."""
from pathlib import Path

import pytest
from harness import Stats, succeed

from precise.build import perf, programs
from precise.host.system import need
from precise.lab import boot
from precise.oracle import profiles, unwind_workloads
from precise.oracle.profiles import Profile, Recording
from precise.oracle.unwind_workloads import SOURCES

FULL = pytest.mark.full


def warning(data: Path) -> str:
    return succeed(perf.build(), "script", "-i", data, "--no-inline", cwd=data.parent).stderr


def machines(*quick: tuple[str, int]) -> list[object]:
    return [pytest.param(pmu, skid, marks=() if (pmu, skid) in quick else FULL)
            for pmu in ("skylake", "icelake", "arch") for skid in (0, 60)]


def guest(image: Path, pmu: str, skid: int) -> boot.Guest:
    return boot.Guest(image, pmu, boot.LONG_SKID if skid else (0, 0))


def recordings(workloads: str, events: str) -> list[Recording]:
    return [Recording(workload, event) for workload in workloads.split()
            for event in events.split()]


@pytest.mark.parametrize("pmu, skid", machines(("skylake", 0)))
def test_without_repair_the_kernel_gets_the_blame(stock: Path, pmu: str, skid: int, tmp_path: Path,
                                                  monkeypatch: pytest.MonkeyPatch) -> None:
    """The same programs have whole chains without precision, so there is no other cause."""
    (tmp_path / "config").write_text("[unwind]\nrepair = false\n")
    monkeypatch.setitem(unwind_workloads.ENVIRONMENT, "PERF_CONFIG", str(tmp_path / "config"))
    monkeypatch.setenv("PERF_CONFIG", str(tmp_path / "config"))
    wanted = recordings("libm chains", "cycles:u cycles:ppu") + recordings("syscalls", "cycles:pp")
    # At :p it takes skid. With later PEBS formats, chains are then wrong but still complete.
    wanted += recordings("libm chains", "cycles:pu") if skid and pmu == "skylake" else []
    for recording, profile in profiles.record(guest(stock, pmu, skid), wanted, tmp_path,
                                              perf.build()).items():
        data = tmp_path / recording.file
        stats = Stats(perf.build(), data)
        print(recording.workload, recording.event, dict(stats.counts))
        if recording.event == "cycles:u":
            assert profile.broken < 0.5 and "Kernel:" not in stats.text and not warning(data)
            continue

        # A sample without user registers has no frame, not even the first.
        incomplete = sum(bool(stack.frames) and not stack.complete for stack in profile.stacks)
        frameless = sum(not stack.frames for stack in profile.stacks)
        assert stats.counts["no user registers"] == pytest.approx(frameless, abs=2), stats.text
        stale = stats.counts["stale registers"]
        assert stale >= 0.99 * incomplete > 0, stats.text
        # The profile leaves out the samples before and after the program's own.
        assert stale <= incomplete + stats.counts.total() - len(profile.stacks), stats.text
        assert "unwind.repair=false" in stats.remedy("stale registers")
        assert ("Kernel: affected" if "pp" in recording.event else "undecided") in stats.text
        cause = next(reason for reason, _ in stats.counts.most_common() if reason != "complete")
        assert f"main cause: {cause}" in warning(data)


@FULL
def test_remedy_for_what_repair_cannot_mend(stock: Path, tmp_path: Path) -> None:
    precise, plain = wanted = recordings("chains", "cycles:ppu cycles:u")
    profiles.record(guest(stock, "icelake", 60), wanted, tmp_path, perf.build())
    assert "-e cycles" in Stats(perf.build(), tmp_path / precise.file).remedy("stale registers")
    assert Stats(perf.build(), tmp_path / plain.file).share("complete") >= 0.99


@pytest.mark.parametrize("pmu, skid", [*machines(("skylake", 0)),
                                       pytest.param("ibs", 60, marks=FULL)])
def test_both_series_with_lld(patched: Path, pmu: str, skid: int, tmp_path: Path) -> None:
    need("lld")
    control = Recording("libm", "cycles")
    precise = Recording("libm", "cycles:pp", link=("-fuse-ld=lld",))
    result = profiles.record(guest(patched, pmu, skid), [control, precise], tmp_path, perf.build())
    stats = Stats(perf.build(), tmp_path / precise.file)
    print(result[control].broken, result[precise].broken, stats.text)

    assert len(result[precise].stacks) > 2000 and result[precise].exact > 99
    if skid:
        # Skid can carry the interrupt into kernel entry code, and cost the user registers.
        assert stats.share("no user registers") < 0.01
        result[precise] = Profile([stack for stack in result[precise].stacks if stack.frames])
    assert result[precise].broken <= max(result[control].broken, 0.1)
    assert "Kernel: not affected" in stats.text and "stale registers" not in stats.text
    assert not warning(tmp_path / precise.file)

    # Without skid, only a sample on a call, a return or a tail call changes function.
    skidded = float(stats.text.partition("Skid: ")[2].partition("%")[0])
    assert 30 < skidded if skid else 1 < skidded < 30


def record_causes(machine: boot.Guest, directory: Path, *cases: str) -> list[Path]:
    """Each case is the event, the call graph mode and the arguments of the program."""
    program = programs.build(SOURCES / "causes.c", "-fno-optimize-sibling-calls", "-mtune=k8",
                             "-fno-stack-clash-protection")
    files = [directory / f"{number}.data" for number in range(len(cases))]
    profiles.run_recorders(machine, [
        [str(perf.build()), "record", *profiles.RECORD_OPTIONS, "-e", event,
         "-c", "200003" if event == "cpu-clock" else "20011",
         "--call-graph", graph, "-o", str(file), str(program), *arguments]
        for file, (event, graph, *arguments) in zip(files, map(str.split, cases))], directory)
    return files


@FULL
@pytest.mark.parametrize("kernel", ["stock", "patched"])
def test_other_causes_under_a_precise_event(kernel: str, request: pytest.FixtureRequest,
                                            tmp_path: Path) -> None:
    """After a long skid, the stock kernel's chains are cut before they get as far as these."""
    causes = {"large": "dump full", "untouched": "absent page", "red-zone": "below SP",
              "signal": "another stack", "coroutine": "another stack"}
    skid = 60 if kernel == "patched" else 0
    files = record_causes(guest(request.getfixturevalue(kernel), "icelake", skid), tmp_path,
                          *(f"cycles:ppu dwarf {case} 5000000" for case in causes))
    for file, reason in zip(files, causes.values()):
        stats = Stats(perf.build(), file)
        print(kernel, dict(stats.counts))
        assert stats.share("complete") < 0.1, stats.text
        assert stats.share(reason) >= 0.99 * (1 - stats.share("complete")), stats.text


@FULL
def test_registers_that_the_kernel_leaves_out(stock: Path, patched: Path, tmp_path: Path) -> None:
    broken, cured = record_causes(boot.Guest(stock), tmp_path, "cycles dwarf syscalls 100000",
                                  "cpu-clock dwarf syscalls 100000")
    stats = Stats(perf.build(), broken)
    print(dict(stats.counts))
    assert stats.share("register not recorded") > 0.5, stats.text
    for reason in ("register not recorded", "no user registers"):
        assert "-e cpu-clock" in stats.remedy(reason)
    assert Stats(perf.build(), cured).share("complete") >= 0.99

    cured, = record_causes(boot.Guest(patched), tmp_path, "cycles dwarf syscalls 100000")
    assert Stats(perf.build(), cured).share("complete") >= 0.99


@FULL
def test_lbr_gets_past_the_red_zone(stock: Path, tmp_path: Path) -> None:
    data, = record_causes(boot.Guest(stock), tmp_path, "cycles lbr red-zone 5000000")
    text = succeed(perf.build(), "script", "-i", data, "--no-inline", "-F", "ip,sym",
                   cwd=tmp_path).stdout
    chains = [block.split()[1::2] for block in text.split("\n\n")]
    inside = [chain for chain in chains if chain[:1] == ["clobber"]]
    assert len(inside) > 100
    assert all(chain[1:3] == ["red_zone", "main"] for chain in inside)
