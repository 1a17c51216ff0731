# SPDX-License-Identifier: GPL-2.0
"""Whole stacks for other runtimes than C's, judged by the call tree that their source has."""
import pytest
from harness import Stats, need_recording, succeed

from precise.build import perf
from precise.oracle import runtimes
from precise.oracle.runtimes import Runtime


def debians_go(*options):
    """Chains end at Go 1.19's switch to the system stack, so this run makes no garbage."""
    build = runtimes.go("pure.go", *options, debian=True)
    return Runtime("Go", lambda directory: ["env", "GOGC=off", *build(directory)])


# The others of these languages are from conda-forge.
DEBIAN = {
    "node-debian": Runtime("Node.js", runtimes.node(None), "dwarf,16384"),
    "go-debian": debians_go(),
    "go-stripped-debian": debians_go("-ldflags=-s -w"),
}
RUNTIMES = {**runtimes.RUNTIMES, **DEBIAN}
QUICK = ("java", *DEBIAN, "musl", "musl-libc")
# Nothing names the functions of these.
NAMELESS = ("java-interpreted", "node-interpreted", "go-stripped", "go-stripped-debian")


@pytest.fixture
def record(tmp_path):
    need_recording()
    yield lambda prepare, graph: runtimes.record(perf.build(), prepare(tmp_path), tmp_path, graph)
    runtimes.remove_maps(perf.build(), tmp_path / "perf.data")


def check(data, share, named=True):
    chains = runtimes.chains(perf.build(), data, "tid,ip,sym,unwind")
    # Until it is compiled, a Java method's frame is named "Interpreter".
    start = next((n for n, (_, names) in enumerate(chains) if "trunk" in " ".join(names)), 0)
    whole = [names for notes, names in chains[start:] if "unwind: complete" in notes]
    false = sum(map(runtimes.is_false, whole))
    print(f"{len(whole)} whole and {false} false of {len(chains) - start}")
    assert len(whole) >= share * (len(chains) - start) > 500 and false <= 0.001 * len(whole)
    assert not named or sum("leaf" in " ".join(names) for names in whole) > 0.5 * len(whole)


@pytest.mark.parametrize("name", [
    pytest.param(name, marks=() if name in QUICK else pytest.mark.full)
    for name in RUNTIMES if name != "cgo"])
def test_stacks_are_whole_and_true(name, record):
    data = record(RUNTIMES[name].prepare, RUNTIMES[name].graph)
    check(data, 0.98, name not in NAMELESS)
    if name.startswith("go") or name == "musl":
        assert succeed(perf.build(), "script", "-i", data, cwd=data.parent).stderr == ""
    if name.startswith(("java", "node")):
        guessed = Stats(perf.build(), data).text.split("\n\n")[0]
        assert "by a guess" in guessed and "-fasynchronous" not in guessed


@pytest.mark.parametrize("name", ["go-stripped-debian",
                                  pytest.param("go-stripped", marks=pytest.mark.full)])
def test_stripped_go_with_frame_pointers(name, record):
    assert Stats(perf.build(), record(RUNTIMES[name].prepare, "fp")).share("complete") >= 0.98


@pytest.mark.full
def test_go_calling_c_is_whole_or_on_another_stack(record):
    stats = Stats(perf.build(), record(RUNTIMES["cgo"].prepare, "dwarf"))
    assert stats.share("complete") + stats.share("another stack") >= 0.99, stats.text


@pytest.mark.parametrize("graph, reason", [("dwarf", "JIT code"), ("fp", "no frame pointer")])
def test_java_without_frame_pointers_is_told_its_switch(graph, reason, record):
    stats = Stats(perf.build(), record(runtimes.java(), graph))
    assert stats.share(reason) > 0.8, stats.text
    assert stats.remedy(reason).startswith(f"Run Java with {runtimes.FRAME_POINTERS}.")
    stats = Stats(perf.build(), record(runtimes.java(runtimes.FRAME_POINTERS), graph))
    assert stats.share("complete") >= 0.98, stats.text


@pytest.mark.full
def test_python_with_frame_pointers_is_told_to_use_dwarf(record):
    stats = Stats(perf.build(), record(RUNTIMES["python3.12"].prepare, "fp"))
    assert "--call-graph dwarf,32768" in stats.remedy("no frame pointer")
    check(record(RUNTIMES["python3.12"].prepare, "dwarf,32768"), 0.99)
