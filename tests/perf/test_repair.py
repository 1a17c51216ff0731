# SPDX-License-Identifier: GPL-2.0
"""Our perf's chains for precise events, against the model's log of true call stacks."""
import re

import pytest
from harness import Stats, succeed

from precise.build import kernel, perf, programs
from precise.lab import boot
from precise.oracle import profiles, true_chains
from precise.oracle.profiles import Recording
from precise.oracle.unwind_workloads import SOURCES

FULL = pytest.mark.full
INTEL = ("skylake", "icelake", "arch", "haswell", "sierraforest", "arch-basic")
DWARF = Recording("branches", "cycles:ppu")
FRAME_POINTERS = Recording("branches", "cycles:ppu", ("--call-graph", "fp"),
                           ("-fno-omit-frame-pointer",))
LBR = Recording("branches", "cycles:ppu", ("--call-graph", "lbr"))
SKID = (3, 40)
# The limits here are the figures in docs/precise-events.md, rounded as they are there.
RIGHT_WITH_SKID = {"skylake": {(0, 3): 99.4, SKID: 95, (100, 400): 62}, "ibs": {SKID: 94},
                   **dict.fromkeys(("icelake", "arch"), {(0, 3): 49, SKID: 26, (100, 400): 26})}
RIGHT_BY_ANOTHER_PERF = {
    ("skylake", (0, 0)): (99, 99, 99), ("icelake", (0, 0)): (99, 99, 99),
    ("skylake", (0, 3)): (32, 49, 6), ("icelake", (0, 3)): (99, 99, 99),
    ("skylake", SKID): (6, 4, 1), ("icelake", SKID): (31, 45, 12)}
MOST_FALSE = 0.1


def like(figure, value):
    """Round a value to as many places as the figure has."""
    return round(value, len(str(figure).partition(".")[2]))


def meets(score, right, false=0):
    return like(right, score.right_at_sample) >= right and score.false <= false


def scores(guest, recordings, directory, samples=1500):
    records = true_chains.record(guest, recordings, directory, perf.build())
    for recording in recordings:
        score = true_chains.score(directory / recording.file, records[recording], perf.build())
        print(guest.pmu, guest.skid, recording.file, score)
        assert len(score.chains) > samples
        yield score


def quick(*values, only):
    return [pytest.param(*value, marks=() if value in only else FULL) for value in values]


@pytest.mark.parametrize("pmu", [pytest.param(pmu, marks=FULL) for pmu in INTEL])
def test_stock_kernel_at_skid_0(stock, pmu, tmp_path):
    wanted = [Recording(workload, "cycles:P") for workload in profiles.WORKLOADS]
    for score in scores(boot.Guest(stock, pmu, (0, 0)), wanted, tmp_path):
        assert meets(score, 99.9, 0.05)


@pytest.mark.parametrize("pmu, options", quick(
    *((pmu, options) for pmu in INTEL[:2] for options in ("--unwind", "--user-callchains")),
    only=[("skylake", "--unwind")]))
def test_stock_kernel_with_other_ways_to_record(stock, pmu, options, tmp_path):
    """A user without privileges gets no kernel call chains."""
    wanted = [Recording(workload, "cycles:ppu", ("--call-graph", "dwarf,8192", options))
              for workload in ("branches", "syscalls")]
    for score in scores(boot.Guest(stock, pmu, (0, 0)), wanted, tmp_path, samples=150):
        assert meets(score, 99.9, 0.05)


@pytest.mark.parametrize("which, pmu, fuse", quick(
    ("stock", "skylake", False), ("stock", "icelake", True), ("patched", "skylake", True),
    ("patched", "icelake", False),
    only=[("stock", "skylake", False), ("patched", "icelake", False)]))
def test_chain_is_that_of_the_sampled_instruction(which, pmu, fuse, request, tmp_path):
    guest = boot.Guest(request.getfixturevalue(which), pmu, (0, 0), fuse=fuse)
    dwarf, *others = scores(guest, [DWARF, FRAME_POINTERS, LBR], tmp_path)
    assert meets(dwarf, 99.9, 0.05) if which == "stock" else meets(dwarf, 100)
    assert all(meets(score, 99.6, 0.1) for score in others)


@pytest.mark.parametrize("base, pmu, skid", quick(
    *(("7.3", pmu, skid) for pmu in INTEL[:3] for skid in ((0, 3), SKID, (100, 400))),
    ("6.12", "ibs", SKID), ("6.1", "ibs", SKID), only=[("7.3", "icelake", SKID)]))
def test_stock_kernel_with_skid_gives_no_false_chain(base, pmu, skid, tmp_path):
    # In 6.1, IBS cannot follow a task. It cannot leave out the kernel before 6.14.
    event, options = "cycles:pp" + "u" * (pmu != "ibs"), ("--call-graph", "dwarf")
    wanted = [Recording(workload, event, options + ("-a",) * (base == "6.1"))
              for workload in ("branches", "chains")]
    for score in scores(boot.Guest(kernel.build(base, []), pmu, skid), wanted, tmp_path):
        right = RIGHT_WITH_SKID[pmu][skid]
        assert like(right, score.in_user_mode.right) >= right and not score.in_user_mode.false
        # Where the registers are the interrupt's, its IP makes the chain whole. They are of no
        # use if the skid has carried the interrupt into the kernel.
        if pmu in ("skylake", "ibs"):
            stayed = score.interrupted_in_user_mode
            print("interrupted in user mode:", stayed)
            assert len(stayed.chains) > 1000 and stayed.right >= 99


@FULL
def test_chain_is_not_moved_after_a_long_skid(patched, tmp_path):
    for score in scores(boot.Guest(patched, "skylake", SKID), [DWARF, FRAME_POINTERS, LBR],
                        tmp_path):
        assert round(score.in_user_mode.right) == 100 and not score.in_user_mode.false
        assert sum("at the interrupt" in chain.notes for chain in score.chains) > 1500


@pytest.mark.parametrize("pmu, skid", quick(
    *RIGHT_BY_ANOTHER_PERF, only=[("icelake", (0, 0))]))
def test_recording_without_the_interrupts_ip(stock, pmu, skid, tmp_path):
    wanted = [Recording(workload, "cycles:ppu") for workload in ("branches", "chains", "libm")]
    records = true_chains.record(boot.Guest(stock, pmu, skid), wanted, tmp_path,
                                 perf.build(stock=True))
    gain = 0
    for each, right in zip(wanted, RIGHT_BY_ANOTHER_PERF[pmu, skid]):
        score, raw = (true_chains.score(tmp_path / each.file, records[each], perf.build(), option)
                      for option in ("--unwind-repair", "--no-unwind-repair"))
        print(pmu, skid, each.workload, score, f"({raw.false:.2f}% without repair)")
        assert len(score.chains) > 1500 and score.right_at_sample >= right
        # A chain that is cut has to be true as far as it goes.
        assert score.share(sum(not chain.true for chain in score.chains)) <= MOST_FALSE
        gain += raw.false - score.false
    assert skid != SKID or gain > 30


@FULL
@pytest.mark.parametrize("skid, right", [((0, 0), 92), (SKID, 90)])
def test_frame_pointers_by_another_perf(stock, skid, right, tmp_path):
    """There are no words from the stack, so a leaf's caller has to follow from the code."""
    records = true_chains.record(boot.Guest(stock, "skylake", skid), [FRAME_POINTERS], tmp_path,
                                 perf.build(stock=True))
    score = true_chains.score(tmp_path / FRAME_POINTERS.file, records[FRAME_POINTERS],
                              perf.build()).interrupted_in_user_mode
    print(skid, score)
    assert len(score.chains) > 1000 and score.right >= right and score.false <= MOST_FALSE


@FULL
def test_no_chain_of_ibs_is_moved(stock, tmp_path):
    """Even an interrupt that looks early is not trusted, in the kernel or in user mode."""
    wanted = Recording("branches", "cycles:pp", FRAME_POINTERS.options, FRAME_POINTERS.link)
    true_chains.record(boot.Guest(stock, "ibs", (0, 0)), [wanted], tmp_path, perf.build())
    text = script(tmp_path / wanted.file, "-F", "+unwind")
    assert text.count("at the interrupt") > 1500 and "at the sample" not in text


@pytest.mark.parametrize("link", ["-static", "-no-pie", "-pie"])
def test_return_into_a_function_that_is_called_by_pointer(link, stock, tmp_path):
    """Each kind of program names main() by another kind of instruction."""
    program = programs.build(SOURCES / "twice.c", link)
    boot.run(boot.Guest(stock, "icelake"), [
        perf.build(stock=True), *Recording("twice", "cycles:ppu").arguments, "-o", "perf.data",
        program], tmp_path)
    # The dynamic linker has the first samples, which are cut while nothing shows the skid.
    stats = Stats(perf.build(), tmp_path / "perf.data", "-f", f"--dsos={program.name}")
    assert stats.counts.total() > 1000 and stats.share("complete") >= 0.99, stats.text
    assert Stats(perf.build(), tmp_path / "perf.data", "-f", "--no-unwind-repair").remedy(
        "stale registers").startswith("Let perf repair them")


@pytest.fixture(scope="module")
def recorded(stock, tmp_path_factory):
    """The stock Skylake, recorded by our perf: a precise event, and one that is not."""
    directory, control = tmp_path_factory.mktemp("recorded"), Recording("chains", "cycles:u")
    precise = Recording("chains", "cycles:ppu")
    records = true_chains.record(boot.Guest(stock), [precise, control], directory, perf.build())
    return directory / precise.file, records[precise], directory / control.file


def script(data, *options, stock=False):
    return succeed(perf.build(stock=stock), "script", "-i", data, "--no-inline", "-F", "ip,sym",
                   *options, cwd=data.parent).stdout


def test_options_turn_each_half_off(recorded):
    data, records, control = recorded
    raw = true_chains.score(data, records, perf.build(), "--no-unwind-repair")
    late = true_chains.score(data, records, perf.build(), "--unwind-at=interrupt")
    assert raw.right < 70 and late.right >= 99 and late.right_at_sample < 1
    assert script(control) == script(control, "--no-unwind-repair", "--unwind-at=interrupt")
    assert "[chain:" not in script(control, "-F", "+unwind")


def test_statistics_count_what_the_field_shows(recorded):
    data = recorded[0]
    notes = re.findall(r"\[chain: (.*)\]", script(data, "-F", "+unwind"))
    counts = [sum(text in note for note in notes) for text in ("repaired", "sample", "interrupt")]
    assert counts[0] > 500
    assert ("Chains: {} repaired, {} at the sampled instruction, {} left at the interrupt."
            .format(*counts)) in Stats(perf.build(), data).text


def test_stock_perf_is_no_worse_off_and_reads_what_inject_repairs(recorded):
    data, converted = recorded[0], recorded[0].with_name("converted")
    whole = re.compile(r" main\n.*\n.*\n.* _start\n\n")
    assert len(whole.findall(script(data, stock=True))) == len(
        whole.findall(script(data, "--no-unwind-repair"))) > 1000
    succeed(perf.build(), "inject", "--convert-callchain", "-i", data, "-o", converted,
            cwd=data.parent)
    assert script(converted, stock=True) == script(data)
