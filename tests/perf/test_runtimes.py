# SPDX-License-Identifier: GPL-2.0
"""Whole stacks for other runtimes than C's, judged by oracles that trust no unwinder of perf's."""
import shutil
from dataclasses import replace

import pytest
from harness import Stats, need_recording, succeed

from precise.build import perf
from precise.oracle import runtimes, stacks
from precise.oracle.runtimes import Runtime
from precise.oracle.stacks import GAP


def debians_go(*options):
    return runtimes.gos("Go", runtimes.go("pure.go", *options, version=None))


# The others of these languages are from conda-forge.
DEBIAN = {
    "node-debian": Runtime("Node.js", runtimes.node(None), graph="dwarf,16384"),
    "go-debian": debians_go(),
    "go-stripped-debian": debians_go("-ldflags=-s -w"),
}
RUNTIMES = {**runtimes.RUNTIMES, **DEBIAN}
QUICK = ("java17-fp", "java17-library", "grep", *DEBIAN, "musl", "musl-libc")
# A chain of these may be short, if it says why.
REASONS = {
    "luajit": ("JIT code", GAP),
    "php": ("JIT code", GAP),
    "erlang": ("JIT code", "another stack", GAP),
    "haskell": ("no CFI", "another stack", GAP),
    # These lack the function that has switched to the system stack.
    **dict.fromkeys(("go1.20", "go-debian", "go-stripped-debian"), ("another stack", GAP)),
    "cgo": ("another stack",),
    # After a yield, the outer frames are in the heap.
    "java25-virtual": (GAP,),
    "java25-virtual-fp": (GAP,),
}
# The time of these is in the call tree, and something names its functions.
NAMED = ("java17", "java17-fp", "java25", "java25-fp", "node", "node-debian", "python3.12",
         "python3.15", "go", "go-pie", "go-debian", "go-stripped", "go-stripped-debian", "musl",
         "musl-libc", "musl-static")
# A recording with dumps is enough for these: perf does not have to read the process.
FROM_DUMPS = ("java17-fp", "java17-interpreted", "node", "node-interpreted", "python3.12",
              "python3.15", "go", "go-stripped", "go-pie", "musl", "musl-libc", "musl-static",
              *DEBIAN)


def cases(names):
    return [pytest.param(name, marks=() if name in QUICK else pytest.mark.full) for name in names]


def least_share(name):
    if name.startswith(("java", "ruby", "postgres", "grep")):
        return 0.99 if name.startswith("java") and name.endswith("-fp") else 0.95
    return 0.99 if name.startswith("dotnet") or name in REASONS else 0.98


@pytest.fixture
def record():
    """Record a runtime, and return the run and its file."""
    need_recording()
    runs = []
    with runtimes.scratch() as top:
        def start(runtime, graph):
            directory = top / str(len(runs))
            directory.mkdir()
            command = runtime.prepare(directory)
            data = stacks.record(perf.build(), command, directory, graph)
            runs.append(runtimes.Run(command, directory,
                                     stacks.read(perf.build(), data, graph != "fp")))
            return runs[-1], data
        yield start
    for run in runs:
        stacks.remove_maps(run.chains)


def has(chain, function):
    return any(function in frame.name for frame in chain.frames)


def from_tree(run):
    """Leave out the start. Until it is compiled, a function has its interpreter's name."""
    start = next((n for n, chain in enumerate(run.chains) if has(chain, "trunk")), 0)
    return replace(run, chains=run.chains[start:])


def check(name, run, share):
    verdict = RUNTIMES[name].judge(run)
    print(verdict.reasons, len(verdict.false), "false")
    whole = [chain for chain in run.chains if chain.reason == "complete"]
    assert verdict.samples > 500 and verdict.share("complete", *REASONS.get(name, ())) >= share
    assert len(verdict.false) <= 0.001 * verdict.samples, verdict.false[:3]
    if name in NAMED:
        assert sum(has(chain, "leaf") for chain in whole) > 0.5 * len(whole)


def check_reasons(run):
    """A chain that is said to stop in generated code, or in a file's, does."""
    wrong = [chain for chain in run.chains if chain.reason in ("JIT code", "no CFI")
             and chain.frames[-1].is_generated != (chain.reason == "JIT code")]
    assert len(wrong) <= 0.001 * len(run.chains), wrong[:3]


def check_oracle(name, run):
    """The oracle notices a missing caller: one in the tree, or that of the generated code."""
    # Only .NET's own frames are judged, so there the outermost of those goes.
    damaged, outward = [], 0 if name.startswith("dotnet") else 1
    for chain in run.chains:
        frames = [*chain.frames]
        places = ([n for n, frame in enumerate(frames) if "left_outer" in frame.name
                   and any("left_inner" in inner.name for inner in frames[:n])]
                  or [n + outward for n, frame in enumerate(frames) if frame.is_generated][-1:])
        if chain.reason == "complete" and places and (name not in NAMED or has(chain, "left_in")):
            del frames[places[0]]
            damaged.append(chain._replace(frames=frames))
    assert damaged
    assert len(RUNTIMES[name].judge(replace(run, chains=damaged)).false) >= 0.9 * len(damaged)


@pytest.mark.parametrize("name", cases(RUNTIMES))
def test_stacks_are_whole_and_true(name, record):
    run, _ = record(RUNTIMES[name], "unwind")
    check(name, from_tree(run) if name.startswith("node") else run, least_share(name))
    check_reasons(run)
    if name in NAMED or name.startswith(("java", "dotnet", "ruby", "postgres", "grep")):
        check_oracle(name, run)


@pytest.mark.parametrize("name", cases(FROM_DUMPS))
def test_stacks_from_dumps_are_whole_and_true(name, record):
    run, data = record(RUNTIMES[name], RUNTIMES[name].graph)
    check(name, from_tree(run), 0.98)
    if name.startswith("go") and name not in REASONS or name == "musl":
        assert succeed(perf.build(), "script", "-i", data, cwd=data.parent).stderr == ""
    if name.startswith(("java", "node")):
        assert "-fasynchronous" not in Stats(perf.build(), data).text.split("\n\n")[0]


@pytest.mark.full
@pytest.mark.parametrize("name", [name for name in RUNTIMES if name not in FROM_DUMPS])
def test_no_stack_from_a_dump_is_false(name, record):
    """The generated code is gone by then, so a chain may be short."""
    run, _ = record(RUNTIMES[name], RUNTIMES[name].graph)
    verdict = RUNTIMES[name].judge(run)
    assert verdict.samples > 500
    assert len(verdict.false) <= 0.001 * verdict.samples, verdict.false[:3]


@pytest.mark.parametrize("name", cases(["go-stripped-debian", "go-stripped"]))
def test_stripped_go_with_frame_pointers(name, record):
    """A leaf without a frame hides its caller, and perf says so."""
    stats = Stats(perf.build(), record(RUNTIMES[name], "fp")[1])
    assert stats.share("complete") >= 0.8 and stats.share("complete") + stats.share(GAP) >= 0.98


@pytest.mark.full
def test_go_calling_c_is_whole_or_on_another_stack(record):
    stats = Stats(perf.build(), record(RUNTIMES["cgo"], "dwarf")[1])
    assert stats.share("complete") + stats.share("another stack") >= 0.99, stats.text


@pytest.mark.parametrize("graph, reason", [("dwarf", "JIT code"), ("fp", "no frame pointer")])
def test_java_without_frame_pointers_is_told_its_switch(graph, reason, record):
    stats = Stats(perf.build(), record(RUNTIMES["java17"], graph)[1])
    assert stats.share(reason) > 0.8, stats.text
    assert "with --unwind" in stats.remedy(reason)
    assert f"Java with {runtimes.FRAME_POINTERS}." in stats.remedy(reason)
    stats = Stats(perf.build(), record(RUNTIMES["java17-fp"], graph)[1])
    assert stats.share("complete") + stats.share(GAP) >= 0.98, stats.text
    assert runtimes.FRAME_POINTERS not in stats.text


@pytest.mark.full
def test_ruby_is_told_its_switch(record):
    stats = Stats(perf.build(), record(RUNTIMES["ruby"], RUNTIMES["ruby"].graph)[1])
    assert "--yjit-perf" in stats.remedy("JIT code")
    stats = Stats(perf.build(), record(RUNTIMES["ruby-fp"], RUNTIMES["ruby"].graph)[1])
    assert stats.share("complete") >= 0.99 and "--yjit-perf" not in stats.text


@pytest.mark.full
def test_haskell_is_told_no_option_of_gcc(record):
    stats = Stats(perf.build(), record(RUNTIMES["haskell"], "unwind")[1])
    assert "Haskell" in stats.remedy("no CFI") and " -f" not in stats.remedy("no CFI")


@pytest.mark.full
def test_python_is_known_under_any_name(record):
    def renamed(directory):
        python, *arguments = RUNTIMES["python3.12"].prepare(directory)
        return ["env", f"PYTHONHOME={python.parent.parent}",
                shutil.copy(python, directory / "server"), *arguments]

    runtime = replace(RUNTIMES["python3.12"], prepare=renamed)
    check("python3.12", from_tree(record(runtime, runtime.graph)[0]), 0.98)


@pytest.mark.full
def test_python_with_frame_pointers_is_told_to_unwind(record):
    stats = Stats(perf.build(), record(RUNTIMES["python3.12"], "fp")[1])
    assert "with --unwind" in stats.remedy("no frame pointer")
