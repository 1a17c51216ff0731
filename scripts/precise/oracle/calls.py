# SPDX-License-Identifier: GPL-2.0
"""Judge a call chain by the disassembly of its binaries, without trusting an unwinder."""
import bisect
import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..host.system import need, output

INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t((?:[0-9a-f]{2} )+) *\t(?:bnd |notrack |addr32 )?"
                         r"(call|j[a-z]+) +(?:([0-9a-f]+)\b|\*\S+(?: +# ([0-9a-f]+))?)",
                         re.MULTILINE)

# Where a call or a jump goes: an address, an imported symbol, or anywhere (a pointer).
Target = int | str | None


@dataclass(frozen=True)
class Frame:
    """An offset in a file. For a caller, it is within the call instruction."""
    path: str
    offset: int
    symbol: str


class Binary:
    """The functions of an ELF file, by its unwind tables, and the calls between them."""

    def __init__(self, path: str) -> None:
        need("binutils")
        headers = output("readelf", "-Whlr", "--dyn-syms", path)
        self.entry = int(re.findall(r"Entry point address: +(\w+)", headers)[0], 16)
        self.segments = sorted((int(offset, 16), int(address, 16)) for offset, address
                               in re.findall(r"LOAD +(\w+) (\w+)", headers))
        self.exports: dict[str, set[int | None]] = defaultdict(set)
        for address, kind, name in re.findall(r": (\w+) +\w+ (I?FUNC) +\w+ +\w+ +\d+ (\w+)",
                                              headers):
            self.exports[name].add(int(address, 16) if kind == "FUNC" else None)
        imports = {int(slot, 16): name for slot, name
                   in re.findall(r"^(\w+) +\w+ R_X86_64_(?:JUMP_SLOT|GLOB_DAT) +\w+ (\w+)",
                                 headers, re.MULTILINE)}

        tables = output("readelf", "--debug-dump=frames,no-follow-links", path)
        starts = {int(address, 16) for span in re.findall(r" pc=(\w+)\.\.(\w+)", tables)
                  for address in span}
        listing = output("objdump", "-dw", path)
        starts.update(int(address, 16) for address
                      in re.findall(r"^(\w+) <.*@plt>:", listing, re.MULTILINE))
        self.starts = sorted({0, self.entry, *starts})

        self.calls: dict[int, Target] = {}
        self.jumps: dict[int, set[Target]] = defaultdict(set)
        for at, code, operation, direct, slot in INSTRUCTION.findall(listing):
            target = self.function(int(direct, 16)) if direct else imports.get(int(slot or "0", 16))
            if operation == "call":
                # The LBR gives a call's first byte, and an unwinder its last.
                self.calls[int(at, 16)] = self.calls[int(at, 16) + len(code.split()) - 1] = target
            else:
                self.jumps[self.function(int(at, 16))].add(target)

    def address(self, offset: int) -> int:
        start, address = self.segments[bisect.bisect(self.segments, (offset + 1, 0)) - 1]
        return offset - start + address

    def function(self, address: int) -> int:
        return self.starts[bisect.bisect(self.starts, address) - 1]

    def calls_pointer(self, frame: Frame) -> bool:
        return self.calls.get(self.address(frame.offset), 0) is None

    def tail_calls(self, first: Target) -> set[Target]:
        """Return all that a call of `first` can turn into, within this file and out of it."""
        found, work = {first}, [first]
        while work:
            target = work.pop()
            new = self.jumps.get(target, set()) - found if isinstance(target, int) else set()
            found |= new
            work += new
        return found


@functools.cache
def binary(path: str) -> Binary:
    return Binary(path)


def exported_as(name: str, callee: Binary, function: int) -> bool:
    for address in callee.exports.get(name, ()):
        if address is None or {function, None} & callee.tail_calls(callee.function(address)):
            return True
    return False


@functools.cache
def is_call(caller: Frame, callee: Frame) -> bool:
    """Is the caller at a call instruction that can lead to the callee's function?"""
    source, sink = binary(caller.path), binary(callee.path)
    site = source.address(caller.offset)
    if site not in source.calls:
        return False
    function = sink.function(sink.address(callee.offset))
    return any(target is None or (exported_as(target, sink, function) if isinstance(target, str)
                                  else source is sink and target == function)
               for target in source.tail_calls(source.calls[site]))


def is_file(frame: Frame) -> bool:
    return frame.path.startswith("/") and Path(frame.path).is_file()


def reaches_entry(chain: Sequence[Frame]) -> bool:
    if not chain or not is_file(chain[-1]):
        return False
    root = binary(chain[-1].path)
    return root.function(root.address(chain[-1].offset)) == root.entry


def edges_are_calls(chain: Sequence[Frame]) -> bool:
    """The vDSO has no file to disassemble; all that shows is that libc calls it by pointer."""
    if chain and "vdso" in Path(chain[0].path).name:
        chain = [frame for frame in chain if frame.path != chain[0].path]
        if not (chain and is_file(chain[0]) and binary(chain[0].path).calls_pointer(chain[0])):
            return False
    return all(map(is_file, chain)) and all(map(is_call, chain[1:], chain))
