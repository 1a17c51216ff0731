# SPDX-License-Identifier: GPL-2.0
"""An oracle for Java, from what the JVM tells the agent call-sites.c about its compiled code.

The JVM knows the bytecode of each call in a compiled method, whatever was inlined, and that
bytecode names the callee. An interpreted frame has no name, so it counts only as one frame.
"""
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .stacks import Frames
from .witnesses import ANY, OTHER, Tree, descends

# The sizes of the constant pool's entries by their tags, but for strings.
SIZES = {3: 4, 4: 4, 5: 8, 6: 8, 7: 2, 8: 2, 9: 4, 10: 4, 11: 4, 12: 4, 15: 3, 16: 2, 17: 4, 18: 4,
         19: 2, 20: 2}
INVOKES = range(0xb6, 0xba)
INVOKEDYNAMIC = 0xba
# A call of these classes leads to a method of any name.
HANDLES = (b"java/lang/invoke/MethodHandle", b"java/lang/invoke/VarHandle")
STUB = "stub"
INTRINSIC = re.compile("arraycopy|implCompress|CRC32|_fill|vectorizedMismatch")


@cache
def constants(text: str) -> list[bytes]:
    pool, entries, at = bytes.fromhex(text), [b""], 0
    while at < len(pool):
        tag = pool[at]
        start = at + (3 if tag == 1 else 1)
        at = start + (number(pool, at + 1) if tag == 1 else SIZES[tag])
        entries += [pool[start:at]] * (2 if tag in (5, 6) else 1)
    return entries


def number(content: bytes, at: int) -> int:
    return int.from_bytes(content[at:at + 2], "big")


@dataclass
class Code:
    end: int
    # A method's identifier, or a stub's name.
    what: str
    # The method and the bytecode index of each return address. A stub has none.
    sites: list[str] | None = None


class Jvm:
    def __init__(self, log: Path, own_class: str, tree: Tree) -> None:
        self.own_class, self.tree = f"L{own_class};", tree
        self.methods: dict[str, list[str]] = {}
        self.pools: dict[str, str] = {}
        pages: dict[int, list[tuple[int, Code]]] = defaultdict(list)
        for kind, key, *rest in (line.split(" ") for line in log.read_text().split("\n")[:-1]):
            if kind == "method":
                self.methods[key] = rest
            elif kind == "class":
                self.pools[key] = rest[0]
            else:
                start, end = int(key, 16), int(key, 16) + int(rest[0])
                code = (Code(end, " ".join(rest[1:])) if kind == STUB
                        else Code(end, rest[1], rest[2:]))
                for page in range(start >> 12, (end >> 12) + 1):
                    pages[page].append((start, code))
        self.pages = pages

    def at(self, address: int) -> list[Code]:
        """Memory is used again, so several pieces of code can have been there."""
        return [code for start, code in self.pages[address >> 12] if start <= address < code.end]

    def name(self, code: Code) -> str:
        return self.methods[code.what][1] if code.what in self.methods else ANY

    def callees(self, code: Code, address: int) -> set[str]:
        """The names of the methods that can return to this address."""
        if not code.sites:
            # The wrapper of a native method has no bytecode.
            return {"enter"} if self.name(code) == "enterSpecial" else {ANY}
        names = set()
        for site in code.sites:
            if site.startswith((f"{address:#x}:", f"{address + 1:#x}:")):
                _, method, index = site.split(":")
                names.add(self.invoked(method, int(index)))
        return names

    def invoked(self, method: str, index: int) -> str:
        if method not in self.methods:
            return ANY
        owner, _, text = self.methods[method]
        bytecode = bytes.fromhex(text[2 * index:2 * index + 6]) if index >= 0 else b""
        if not bytecode or bytecode[0] not in INVOKES:
            return ANY if bytecode[:1] == bytes([INVOKEDYNAMIC]) else STUB
        pool = constants(self.pools[owner])
        reference = pool[number(bytecode, 1)]
        if pool[number(pool[number(reference, 0)], 0)] in HANDLES:
            return ANY
        return pool[number(pool[number(reference, 2)], 0)].decode()

    def by_bytecode(self, frames: Frames) -> str | None:
        for callee, caller in zip(frames, frames[1:]):
            inner, outer = self.at(callee.address), self.at(caller.address)
            if any("return barrier" in code.what.replace("_returnB", " return b")
                   for code in outer + self.at(caller.address + 1)):
                return "a virtual thread has frames off the stack"
            if not outer or any(code.sites is None for code in outer):
                continue
            expected = {name for code in outer for name in self.callees(code, caller.address)}
            who = self.name(outer[-1])
            # The JVM keeps no record of a call that cannot reach Java or a safepoint.
            is_leaf = not callee.is_generated or any(
                code.sites is None and INTRINSIC.search(code.what) for code in inner)
            is_java = inner and all(code.sites is not None or code.what == "Interpreter"
                                    for code in inner)
            if is_java and not expected:
                return f"{who} calls no method there"
            if is_leaf and len(outer) == 1 and expected - {ANY, STUB}:
                return f"{who} calls {min(expected)} there, and not native code"
            names = {ANY if code.sites is None else self.name(code) for code in inner} or {ANY}
            if ANY not in names | expected and not names & expected:
                return f"{who} calls {min(expected)} there, and not {min(names)}"
        return None

    def java_name(self, address: int) -> str | None:
        """A frame's name for the tree. A stub is no frame of Java's."""
        codes = self.at(address)
        if len(codes) != 1 or codes[0].what == "Interpreter":
            return ANY
        if codes[0].sites is None:
            return None
        owner, name, _ = self.methods.get(codes[0].what, [self.own_class, ANY, ""])
        return name if owner == self.own_class else OTHER

    def by_source(self, frames: Frames) -> str | None:
        """Java's frames begin with the thread's method, and the program's own follow the tree."""
        first = max((n for n, frame in enumerate(frames) if frame.is_generated), default=-1)
        if first < 0:
            return None
        outside = [frame.name for frame in frames[first + 1:]]
        if not any(name.startswith(("JavaCalls::call_helper", "VM_Version::", "ICache",
                                    "AbstractICache")) for name in outside[:1]):
            return None if first == 0 and self.java_name(frames[0].address) is None else (
                "the JVM does not call Java there")
        names = []
        for frame in reversed(frames[:first + 1]):
            if not frame.is_generated:
                break
            if name := self.java_name(frame.address):
                names.append(name)
        if "jni_CallStaticVoidMethod" in outside:
            return descends(self.tree, "main", names)
        if any(name.startswith("thread_entry") for name in outside):
            codes = self.at(frames[first - 1].address) if first else []
            if codes and all(code.sites and self.name(code) not in ("run", ANY) for code in codes):
                return "the thread does not begin with run()"
        # On another thread, the program's methods are called by the library's.
        tree: Tree = {**self.tree, OTHER: [OTHER, "run"]}
        return descends(tree, OTHER, names)
