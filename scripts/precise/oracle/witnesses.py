# SPDX-License-Identifier: GPL-2.0
"""Oracles for the chains of any runtime: by its source, by its files' code, and by gdb."""
import json
import re
import struct
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path

from ..host.system import Arg, Error, need, output
from .stacks import Chain, Frame, Frames, Oracle
from .unwind_workloads import ENVIRONMENT, SOURCES

# Each function's callees, as the source has them.
Tree = Mapping[str, Collection[str]]
# In a tree, any function that is not in it. In a chain, ANY can be one that is in it, too.
OTHER, ANY = "other", "?"
TREE: Tree = {"trunk": ["left_outer", "right_outer"], "left_outer": ["left_inner"],
              "left_inner": ["leaf"], "right_outer": ["leaf"], "leaf": []}
C_LIBRARY = re.compile(r".*/(libc\.so|ld-)[^/]*")
NAMELESS = re.compile(r"\[unknown\]|.*\+0x[0-9a-f]+")
START = re.compile(r"_start|_dl_start_user|_dl_start|_dl_init|main|start_thread|(__GI_)?_*clone3?"
                   r"|__libc_start_\w+|libc_start_main_stage2|start"
                   r"|runtime\.(goexit|mstart|rt0_go|clone|mcall)(\.abi0)?")
INDIRECT_CALL = re.compile(
    rb"\xff([\xd0-\xd7\x10-\x13\x16\x17]|[\x14\x50-\x53\x55-\x57].|\x54..|"
    rb"[\x15\x90-\x93\x95-\x97].{4}|[\x14\x94].{5})\Z", re.DOTALL)


def all_of(*oracles: Oracle) -> Oracle:
    return lambda frames: next(filter(None, (oracle(frames) for oracle in oracles)), None)


def descends(tree: Tree, root: str, names: Sequence[str]) -> str | None:
    """What is wrong with these names, outermost first, as a path from the tree's root?"""
    possible = {root}
    for name in names:
        name = name if name in tree or name == ANY else OTHER
        fitting = possible if name == ANY else possible & {name}
        if not fitting:
            return f"{name} is where the source has {' or '.join(sorted(possible)) or 'no call'}"
        possible = {callee for each in fitting for callee in tree.get(each, [OTHER])}
    return None


def by_source(frames: Frames) -> str | None:
    """The frames that are named after a function of TREE are a path from its root."""
    names = []
    for frame in reversed(frames):
        if match := re.search(rf"(?:\b|_|zdw)({'|'.join(TREE)})(?:\b|_info)",
                              frame.name.replace("zu", "_")):
            names.append(match[1])
        elif frame.name == "Builtins_InterpreterEntryTrampoline":
            names.append(ANY)
    # Until V8 compiles a function, its frame has no name. The root can be any of the first such.
    nameless = next((n for n, name in enumerate(names) if name != ANY), len(names))
    faults = [descends(TREE, "trunk", names[start:]) for start in range(nameless + 1)]
    return faults[-1] if all(faults) else None


@cache
def elf(file: str) -> bytes:
    """Nothing, for a file of another kind."""
    content = Path(file).read_bytes() if Path(file).is_file() else b""
    return content if content.startswith(b"\x7fELF\x02") else b""


@cache
def entry_point(file: str) -> int:
    entry, headers, size, count = struct.unpack_from("<24xQQ14xHH", elf(file))
    for index in range(count):
        kind, offset, address, length = struct.unpack_from("<I4xQQ8xQ", elf(file),
                                                           headers + index * size)
        if kind == 1 and address <= entry < address + length:
            return int(entry - address + offset)
    return 0


def is_at_entry(frame: Frame) -> bool:
    return bool(elf(frame.file)) and 0 <= frame.offset - entry_point(frame.file) < 64


@cache
def calls_before(frame: Frame) -> set[str]:
    """The kinds of call that the bytes before a return address in a file can be."""
    endings = [elf(frame.file)[frame.offset + early - 7:frame.offset + early] for early in (0, 1)]
    return ({"direct" for code in endings if code[2:3] == b"\xe8"}
            | {"indirect" for code in endings if INDIRECT_CALL.search(code)})


def by_code(frames: Frames) -> str | None:
    """Each return address in an ELF file is behind a call. A signal breaks that rule."""
    for callee, caller in zip(frames, frames[1:]):
        if not caller.is_generated and elf(caller.file) and not calls_before(caller) \
                and "__restore_rt" not in (callee.name, caller.name):
            return f"no call is before {caller.offset:#x} in {caller.file}"
        if caller.file == "[unknown]":
            return f"nothing is mapped at {caller.address:#x}"
    return None


def by_root(frames: Frames) -> str | None:
    """A thread starts in the C library or at an entry point. With -g, main() can be the last."""
    if frames and (START.fullmatch(frames[-1].name) or is_at_entry(frames[-1])):
        return None
    # A C library without symbols, as musl's is, does not say where it starts a thread.
    if frames and NAMELESS.fullmatch(frames[-1].name) and C_LIBRARY.fullmatch(frames[-1].file):
        return None
    return "no thread starts in the outermost frame"


def with_claims(chains: Sequence[Chain], roots: Collection[tuple[str, int]] = ()) -> list[Chain]:
    """A chain that has no reason looks whole if it ends where a thread starts, or at these roots.

    The kernel follows frame pointers one step too far, to an address where nothing is mapped.
    """
    def claim(chain: Chain) -> Chain:
        frames = chain.frames
        while frames and frames[-1].file == "[unknown]":
            frames = frames[:-1]
        if frames and (not by_root(frames) or (frames[-1].file, frames[-1].offset) in roots):
            return Chain(chain.pid, "complete", frames)
        return chain._replace(reason="short")
    return [chain if chain.reason else claim(chain) for chain in chains]


def entered_from(*functions: str) -> Oracle:
    """Only these functions call generated code, and they do so through a pointer."""
    def oracle(frames: Frames) -> str | None:
        for callee, caller in zip(frames, frames[1:]):
            if callee.is_generated and not caller.is_generated and not (
                    caller.name.partition(".")[0] in functions
                    and "indirect" in calls_before(caller)):
                return f"{caller.name} does not call generated code there"
        return None
    return oracle


def without_start(frames: Frames) -> Frames:
    """Unwinders differ in how much they show of what runs before main() or a thread's function."""
    while frames and (C_LIBRARY.fullmatch(frames[-1].file) or is_at_entry(frames[-1])):
        frames = frames[:-1]
    return frames


def gdbs_callers(command: Sequence[Arg], functions: Sequence[str], directory: Path) -> list[Frames]:
    """Run the command again, unless the directory has the answer."""
    log = directory / "gdb.log"
    if not log.exists():
        need("gdb")
        log.write_text(output(
            "gdb", "-batch", "-nx", "-x", SOURCES / "runtimes/callers.py", "-ex",
            f"python watch(*{[*functions]})", "--args", *command, cwd=directory,
            env={**ENVIRONMENT, "HOME": str(directory)}))
    found = {*re.findall(r"^callers (.*)", log.read_text(), re.MULTILINE)}
    if not found:
        raise Error(f"gdb never stopped in {functions[0]}: see {log}")
    return [without_start([Frame(0, "", file, offset) for file, offset in json.loads(line)])
            for line in found]


def by_gdb(callers: Sequence[Frames], between: Collection[int]) -> Oracle:
    """Outside all generated code are so many frames, and then callers that gdb has shown."""
    def same(ours: Frames, theirs: Frames) -> bool:
        return all(our.file == their.file and their.offset - our.offset in (0, 1)
                   for our, their in zip(reversed(ours), reversed(theirs)))

    def oracle(frames: Frames) -> str | None:
        generated = [index for index, frame in enumerate(frames) if frame.is_generated]
        if not generated:
            return None
        outside = without_start(frames[generated[-1] + 1:])
        if any(len(outside) - len(each) in between and same(outside, each) for each in callers):
            return None
        return "gdb shows other callers of the generated code"
    return oracle
