# SPDX-License-Identifier: GPL-2.0
"""One call tree in several languages, and how many of its stacks a profiler gets whole."""
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..host import cache, conda
from ..host.system import Arg, need, output
from .unwind_workloads import ENVIRONMENT, SOURCES

TREES = SOURCES / "runtimes"
# Each function's callers, innermost first, as the source has them.
CALLERS = [("leaf", "left_inner", "left_outer", "trunk"), ("leaf", "right_outer", "trunk")]
TRUE_CHAINS = {chain[start:] for chain in CALLERS for start in range(len(chain))}
FUNCTION = re.compile(r"\b(leaf|left_inner|left_outer|right_outer|trunk)\b")
FRAME_POINTERS = "-XX:+PreserveFramePointer"


@dataclass(frozen=True)
class Runtime:
    title: str
    # Build the program in a directory, and return its command.
    prepare: Callable[[Path], list[Arg]]
    graph: str = "dwarf"


def java(*options: str) -> Callable[[Path], list[Arg]]:
    def prepare(directory: Path) -> list[Arg]:
        need("default-jdk-headless")
        output("javac", "-d", directory, TREES / "Tree.java")
        # Without inlining each method is a frame, and the map names them.
        return ["java", "-XX:-Inline", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit",
                "-XX:-UsePerfData", *options, "-cp", directory, "Tree"]
    return prepare


def node(version: str | None, *options: str) -> Callable[[Path], list[Arg]]:
    """Without a version, it is Debian's."""
    def prepare(_: Path) -> list[Arg]:
        if version:
            start: list[Arg] = [conda.program("node", f"nodejs={version}"), "--no-maglev-inlining"]
        else:
            need("nodejs")
            start = ["/usr/bin/node"]
        return [*start, "--perf-basic-prof", "--no-turbo-inlining", *options, TREES / "tree.js"]
    return prepare


def python(version: str) -> Callable[[Path], list[Arg]]:
    return lambda _: [conda.program("python3", f"python={version}"), "-X", "perf",
                      TREES / "tree.py"]


def go(extra: str, *options: str, debian: bool = False) -> Callable[[Path], list[Arg]]:
    def prepare(directory: Path) -> list[Arg]:
        if debian:
            need("golang-go")
        compiler = Path("/usr/bin/go") if debian else conda.program("go", "go-nocgo")
        output(compiler, "build", "-buildvcs=false", *options,
               "-o", directory / "tree", TREES / "tree.go", TREES / extra, env={
                   "CGO_ENABLED": str(int(extra == "cgo.go")), "CC": "gcc", "GOPROXY": "off",
                   "GOTOOLCHAIN": "local", "GOCACHE": str(cache.directory() / "go")})
        return [directory / "tree"]
    return prepare


def musl(*options: str, in_libc: bool = False) -> Callable[[Path], list[Arg]]:
    def prepare(directory: Path) -> list[Arg]:
        need("musl-tools")
        output("musl-gcc", "-O2", *options, TREES / "tree.c", "-o", directory / "tree")
        return [directory / "tree", *["libc"] * in_libc]
    return prepare


RUNTIMES = {
    "java": Runtime(f"Java 17, `{FRAME_POINTERS}`", java(FRAME_POINTERS)),
    "java-interpreted": Runtime("the same with `-Xint`", java(FRAME_POINTERS, "-Xint")),
    "node": Runtime("Node.js 22", node("22"), "dwarf,16384"),
    "node-interpreted": Runtime("the same with `--jitless`", node("22", "--jitless"),
                                "dwarf,16384"),
    "python3.12": Runtime("Python 3.12, `-X perf`", python("3.12"), "dwarf,16384"),
    "python3.15": Runtime("Python 3.15, `-X perf`", python("3.15"), "dwarf,16384"),
    "go": Runtime("Go", go("pure.go")),
    "go-stripped": Runtime("Go, stripped", go("pure.go", "-ldflags=-s -w")),
    "go-pie": Runtime("Go, position independent", go("pure.go", "-buildmode=pie")),
    "cgo": Runtime("Go calling C", go("cgo.go")),
    "musl": Runtime("C with musl", musl()),
    "musl-libc": Runtime("inside musl's libc", musl(in_libc=True)),
    "musl-static": Runtime("the same, static", musl("-static", in_libc=True)),
}


def record(tool: Path, command: Sequence[Arg], directory: Path, graph: str) -> Path:
    output(tool, "record", "-q", "-e", "cpu-clock:u", "-F", "1999", "-m", "64M", "--no-bpf-event",
           "--call-graph", graph, "-o", "perf.data", "--", *command, cwd=directory,
           env={**ENVIRONMENT, "HOME": str(directory)})
    return directory / "perf.data"


def chains(tool: Path, data: Path, fields: str = "tid,ip,sym") -> list[tuple[str, list[str]]]:
    """Return the first line and the frames' names of each sample."""
    text = output(tool, "script", "-i", data, "--no-inline", "-F", fields,
                  env={**ENVIRONMENT, "HOME": str(data.parent)})
    return [(block.partition("\n")[0], re.findall(r"^\t *\w+ (.*)$", block, re.MULTILINE))
            for block in text.strip("\n").split("\n\n")]


def is_false(names: Sequence[str]) -> bool:
    """Do the tree's functions in a chain that claims to be whole disagree with the source?"""
    own = tuple(match[0] for match in map(FUNCTION.search, names) if match)
    return bool(own) and own not in TRUE_CHAINS


def remove_maps(tool: Path, data: Path) -> None:
    """The runtimes leave their symbols in /tmp."""
    for pid in {line.split()[0] for line, _ in chains(tool, data, "pid,ip,sym")}:
        Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
