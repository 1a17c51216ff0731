# SPDX-License-Identifier: GPL-2.0
"""Workloads for each runtime, and the oracle that judges the call chains of each."""
import json
import os
import re
import shutil
import tempfile
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..host import cache, conda
from ..host.system import Arg, need, output
from . import hotspot, stacks, witnesses
from .stacks import Chain, Frames, Oracle, Verdict
from .unwind_workloads import SOURCES
from .witnesses import OTHER, TREE, Tree, all_of, by_code, by_root, by_source

TREES = SOURCES / "runtimes"
FRAME_POINTERS = "-XX:+PreserveFramePointer"
JAVA_TREES: dict[str, Tree] = {
    "Tree": {**TREE, "main": ["trunk", OTHER]},
    "Library": {"main": ["configure", "startVirtual", "run"], "run": ["round", "compiles"],
                "round": ["sorts", "matches", "zips"],
                **dict.fromkeys(["configure", "startVirtual", "compiles", "sorts", "matches",
                                 "zips"], [OTHER])},
}
DOTNET_TREE: Tree = {**TREE, "Main": ["round"], "round": ["trunk", "sorts", "matches", "zips"],
                     **dict.fromkeys(["sorts", "matches", "zips"], [OTHER])}

# Build the program in a directory, and return its command.
Prepare = Callable[[Path], list[Arg]]


@dataclass(frozen=True)
class Run:
    """A program that was recorded."""
    command: Sequence[Arg]
    directory: Path
    chains: Sequence[Chain]


@dataclass(frozen=True)
class Runtime:
    title: str
    prepare: Prepare
    witness: Callable[[Run], Oracle] = lambda _: all_of(by_root, by_code, by_source)
    # The argument of --call-graph whose dump holds its stacks.
    graph: str = "dwarf"

    def judge(self, run: Run) -> Verdict:
        return stacks.judge(witnesses.with_claims(run.chains), self.witness(run))


@contextmanager
def scratch() -> Iterator[Path]:
    """A directory for a workload, which another user can reach."""
    with tempfile.TemporaryDirectory(prefix="runtime-") as directory:
        os.chmod(directory, 0o711)
        yield Path(directory)


def jdk(version: str | None) -> Path:
    """Without a version, it is Debian's."""
    if version:
        return conda.program("javac", f"openjdk={version}").resolve().parents[1]
    need("default-jdk-headless")
    return Path("/usr/lib/jvm/default-java")


def java(*options: str, version: str | None = None, work: str = "") -> Prepare:
    """Without work for Library.java, it runs the call tree."""
    def prepare(directory: Path) -> list[Arg]:
        home, name = jdk(version), "Library" if work else "Tree"
        output(home / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-d", directory,
               TREES / f"{name}.java")
        output("gcc", "-O2", "-shared", "-fPIC", f"-I{home}/include", f"-I{home}/include/linux",
               TREES / "call-sites.c", "-o", directory / "call-sites.so")
        sources: list[Arg] = ["-d", directory / "compiled", *sorted(TREES.glob("*.java"))]
        # The agent would turn DebugNonSafepoints on. Each method of our own stays a frame.
        return [home / "bin/java", f"-agentpath:{directory}/call-sites.so={directory}/call-sites",
                "-XX:+UnlockDiagnosticVMOptions", "-XX:-DebugNonSafepoints",
                "-XX:+DumpPerfMapAtExit", "-XX:-UsePerfData", "-XX:CompileCommand=quiet",
                f"-XX:CompileCommand=dontinline,{name}::*", *options, "-cp", directory, name,
                *[work] * bool(work), *sources * (work == "javac")]
    return prepare


def java_witness(run: Run) -> Oracle:
    name = "Library" if "Library" in run.command else "Tree"
    jvm = hotspot.Jvm(run.directory / "call-sites", name, JAVA_TREES[name])
    return all_of(by_root, by_code, jvm.by_bytecode, jvm.by_source)


def javas() -> dict[str, Runtime]:
    switches: list[list[str]] = [[], [FRAME_POINTERS]]
    works = {"": "our call tree", "library": "the JDK's library", "javac": "javac",
             "virtual": "a virtual thread"}
    return {
        "-".join(filter(None, [f"java{version or 17}", work, "fp" * len(options)])): Runtime(
            ", ".join([f"Java {version or 17}", title, *(f"`{each}`" for each in options)]),
            java(*options, version=version, work=work), java_witness,
            "dwarf,32768" if work == "javac" else "dwarf")
        for version in (None, "25") for work, title in works.items()
        for options in switches if version or work != "virtual"}


def dotnet(*settings: str) -> Prepare:
    def prepare(directory: Path) -> list[Arg]:
        root = conda.program("dotnet", "dotnet-sdk").parents[1] / "lib/dotnet"
        libraries = max(root.glob("shared/Microsoft.NETCore.App/*"))
        start: list[Arg] = ["env", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1",
                            "DOTNET_EnableDiagnostics_IPC=0", "DOTNET_EnableDiagnostics_Debugger=0"]
        output(*start, root / "dotnet", max(root.glob("sdk/*/Roslyn/bincore/csc.dll")), "-nologo",
               "-o+", f"-out:{directory}/Library.dll", TREES / "Library.cs",
               *(f"-r:{libraries}/System.{name}.dll" for name in (
                   "Private.CoreLib", "Runtime", "Linq", "Collections", "IO.Compression",
                   "Text.RegularExpressions")))
        (directory / "Library.runtimeconfig.json").write_text(json.dumps({"runtimeOptions": {
            "framework": {"name": "Microsoft.NETCore.App", "version": libraries.name}}}))
        return [*start, "DOTNET_PerfMapEnabled=3", *settings, root / "dotnet",
                directory / "Library.dll"]
    return prepare


def dotnet_witness(run: Run) -> Oracle:
    """The methods that the runtime's map names follow the tree. It names no precompiled one."""
    lines = Path(f"/tmp/perf-{run.chains[-1].pid}.map").read_text().splitlines()
    methods = sorted((int(start, 16), int(size, 16), name)
                     for start, size, name in (line.split(" ", 2) for line in lines))

    def name(address: int) -> str | None:
        start, size, text = methods[bisect_right(methods, (address + 1,)) - 1]
        if not start <= address < start + size or "::" not in text or "stub" in text.lower():
            return None
        own = re.search(r" Library::(\w+)\(", text)
        return own[1] if own else OTHER

    def oracle(frames: Frames) -> str | None:
        names: list[str] = []
        for frame in reversed(frames):
            found = (OTHER if frame.file.endswith(".dll")
                     else name(frame.address) if frame.is_generated else None)
            if found and found in DOTNET_TREE and [found] == names[-1:]:
                # A method that is replaced while it loops runs on top of its old frame.
                continue
            if found:
                names.append(found)
            elif names and witnesses.elf(frame.file):
                # The runtime can call any method, such as a class's constructor.
                break
        if {*names} & {*DOTNET_TREE} or any(
                re.search(r"Regex|Linq|Compression", frame.file + frame.name) for frame in frames):
            return witnesses.descends(DOTNET_TREE, "Main", names)
        return None
    return all_of(by_root, by_code, oracle)


def gdb_witness(functions: Sequence[str], between: Collection[int], *more: Oracle,
                skip: int = 0) -> Callable[[Run], Oracle]:
    """The functions' callers, but for the first few, are also those of the generated code."""
    def witness(run: Run) -> Oracle:
        callers = witnesses.gdbs_callers(
            [os.fspath(each).replace("jit_debugging_support=off", "jit_debugging_support=on")
             for each in run.command], functions, run.directory)
        return all_of(by_root, by_code, *more,
                      witnesses.by_gdb([each[skip:] for each in callers], between))
    return witness


def ruby(*options: str) -> Prepare:
    return lambda _: [conda.program("ruby", "ruby=4.0"), "--disable-gems", "--yjit", *options,
                      TREES / "library.rb"]


def postgres(directory: Path) -> list[Arg]:
    """It refuses to run as root, so it needs a directory from scratch()."""
    need("postgresql")
    programs, data = max(Path("/usr/lib/postgresql").glob("*/bin")), directory / "database"
    data.mkdir()
    user = []
    if not os.geteuid():
        os.chown(data, 65534, 65534)
        user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    output(*user, programs / "initdb", "--no-sync", "--no-locale", data, cwd=data)
    single: list[Arg] = [*user, programs / "postgres", "--single", "-F", "-D", data,
                         "-c", "exit_on_error=on"]
    output(*single, "postgres", cwd=data, stdin=(
        "CREATE UNLOGGED TABLE numbers AS SELECT a, a % 1009 b, a % 997 c, a::text t "
        "FROM generate_series(1, 500000) a\nVACUUM ANALYZE numbers\n"))
    # One long query is compiled once: the view reads the table again and again.
    output(*single, "postgres", cwd=data, stdin=(
        "CREATE VIEW many AS SELECT numbers.* FROM generate_series(1, 32), numbers\n"))
    shutil.copy(TREES / "query.sql", directory)
    return ["sh", "-c", f'exec "$@" <{directory}/query.sql', "sh", *single,
            *(f"--{setting}" for setting in (
                "jit_above_cost=0", "jit_optimize_above_cost=0", "jit_inline_above_cost=-1",
                "enable_material=off", "enable_sort=off", "jit_debugging_support=off")),
            "postgres"]


def grep(directory: Path) -> list[Arg]:
    (directory / "numbers").write_text(output("seq", "2000000"))
    return ["env", "LC_ALL=C", "grep", "-cP", r"(\d)(\d)\2\1\d*7", *[directory / "numbers"] * 10]


def luajit(_: Path) -> list[Arg]:
    need("luajit")
    return ["luajit", TREES / "library.lua"]


def php(_: Path) -> list[Arg]:
    need("php-cli")
    return ["php", "-n", "-dzend_extension=opcache", "-dopcache.enable_cli=1",
            "-dopcache.jit=tracing", "-dopcache.jit_buffer_size=16M", TREES / "library.php"]


def erlang(directory: Path) -> list[Arg]:
    need("erlang-base")
    output("erlc", "-o", directory, TREES / "tree.erl")
    # gdb cannot start a script, which erl is.
    return ["env", "erl", "+JPperf", "map", "+S", "1", "+sbwt", "none", "-noshell", "-pa",
            directory, "-s", "tree", "main"]


def haskell(directory: Path) -> list[Arg]:
    need("ghc")
    output("ghc", "-O", "-outputdir", directory, "-o", directory / "tree", TREES / "tree.hs")
    return [directory / "tree"]


def node(version: str | None, *options: str) -> Prepare:
    """Without a version, it is Debian's."""
    def prepare(_: Path) -> list[Arg]:
        if version:
            start: list[Arg] = [conda.program("node", f"nodejs={version}"), "--no-maglev-inlining"]
        else:
            need("nodejs")
            start = ["/usr/bin/node"]
        return [*start, "--perf-basic-prof", "--no-turbo-inlining", *options, TREES / "tree.js"]
    return prepare


def python(version: str) -> Prepare:
    return lambda _: [conda.program("python3", f"python={version}"), "-X", "perf",
                      TREES / "tree.py"]


def go(extra: str, *options: str, version: str | None = "") -> Prepare:
    """The version is conda-forge's newest if it is empty, and Debian's if there is none."""
    def prepare(directory: Path) -> list[Arg]:
        if version is None:
            need("golang-go")
        compiler = Path("/usr/bin/go") if version is None else conda.program(
            "go", f"go-nocgo={version}".rstrip("="))
        output(compiler, "build", "-buildvcs=false", *options,
               "-o", directory / "tree", TREES / "tree.go", TREES / extra, env={
                   "CGO_ENABLED": str(int(extra == "cgo.go")), "CC": "gcc", "GOPROXY": "off",
                   "GOTOOLCHAIN": "local", "GOCACHE": str(cache.directory() / "go")})
        return [directory / "tree"]
    return prepare


def musl(*options: str, in_libc: bool = False) -> Prepare:
    def prepare(directory: Path) -> list[Arg]:
        need("musl-tools")
        output("musl-gcc", "-O2", *options, TREES / "tree.c", "-o", directory / "tree")
        return [directory / "tree", *["libc"] * in_libc]
    return prepare


def gos(title: str, prepare: Prepare) -> Runtime:
    return Runtime(title, prepare, lambda _: all_of(by_root, by_source))


RUBYS_WITNESS = gdb_witness(["ruby_run_node"], range(2, 1024), witnesses.entered_from(
    "vm_exec", "rb_vm_exec", "vm_exec_core", "vm_exec_loop", "jit_exec", "jit_exec_exception"))
RUNTIMES = {
    **javas(),
    "java17-interpreted": Runtime("Java 17, `-Xint`", java("-Xint"), java_witness),
    "dotnet": Runtime(".NET", dotnet(), dotnet_witness, "dwarf,32768"),
    "dotnet-rwx": Runtime(".NET, `DOTNET_EnableWriteXorExecute=0`",
                          dotnet("DOTNET_EnableWriteXorExecute=0"), dotnet_witness, "dwarf,32768"),
    "ruby": Runtime("Ruby 4.0, `--yjit`", ruby(), RUBYS_WITNESS, "dwarf,16384"),
    "ruby-fp": Runtime("the same with `--yjit-perf`", ruby("--yjit-perf"), RUBYS_WITNESS,
                       "dwarf,16384"),
    "postgres": Runtime("PostgreSQL with its JIT", postgres,
                        gdb_witness([f"evalexpr_0_{n}" for n in range(16)], [0])),
    "grep": Runtime("`grep -P`", grep, gdb_witness(["pcre2_jit_match_8"], [2]), "dwarf,65528"),
    "node": Runtime("Node.js 22", node("22"), graph="dwarf,16384"),
    "node-interpreted": Runtime("the same with `--jitless`", node("22", "--jitless"),
                                graph="dwarf,16384"),
    "python3.12": Runtime("Python 3.12, `-X perf`", python("3.12"), graph="dwarf,16384"),
    "python3.15": Runtime("Python 3.15, `-X perf`", python("3.15"), graph="dwarf,16384"),
    # The generated code of these two runs in the interpreter's frame, which may be shown too.
    "luajit": Runtime("LuaJIT", luajit, gdb_witness(["lua_pcall"], [1, 2])),
    "php": Runtime("PHP with its JIT", php, gdb_witness(["zend_execute"], [1, 2])),
    "erlang": Runtime("Erlang", erlang,
                      gdb_witness(["erts_sched_init_time_sup"], [1], by_source, skip=1)),
    "haskell": Runtime("Haskell", haskell),
    "go": gos("Go", go("pure.go")),
    "go1.20": gos("Go 1.20", go("pure.go", version="1.20")),
    "go-stripped": gos("Go, stripped", go("pure.go", "-ldflags=-s -w")),
    "go-pie": gos("Go, position independent", go("pure.go", "-buildmode=pie")),
    "cgo": gos("Go calling C", go("cgo.go")),
    "musl": Runtime("C with musl", musl()),
    "musl-libc": Runtime("inside musl's libc", musl(in_libc=True)),
    "musl-static": Runtime("the same, static", musl("-static", in_libc=True)),
}
