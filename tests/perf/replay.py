# SPDX-License-Identifier: GPL-2.0
"""Read the stored samples in corpus/, and build the program that unwinds them.

docs/unwinder.md describes their format.
"""
import functools
import re
from dataclasses import dataclass
from pathlib import Path

from precise.host import cache, sources
from precise.host.system import ROOT, need, output

CORPUS = Path(__file__).with_name("corpus")
UNWIND = ROOT / "tools/perf/util/unwind"
PURE = ("table", "walk", "x86")

# These follow replay.c and the unwinder's enums.
SLOT, FIRST_FILE, MAX_FRAMES = 0x1000000, 3, 32
PLACES = {"jit": SLOT, "missing": 2 * SLOT, "probe": 0x7e000000, "stack": 0x7ff00000}
REGISTERS = {62: "ax dx cx bx si di bp sp r8 r9 r10 r11 r12 r13 r14 r15 ip".split(),
             3: "ax cx dx bx sp bp si di ip".split()}
RUNTIMES = ("hotspot", "v8", "python")
REGS_FROM = ("interrupt", "mixed", "record")
DONE = ("repaired", "at-sample", "at-interrupt", "vague", "no-caller", "only-leaf", "lbr-skip",
        "gap", "gap-behind-caller")
ENDS = [name.lower().replace("_", "-") for name in re.findall(
    r"^\tUNWIND_END_(\w+),", (UNWIND / "walk/walk.h").read_text(), re.MULTILINE)]

KEYS = {"options", "precise", "kernel", "regs", "stack", "frames", "guessed", "done", "end"}
SETTINGS = {"options": {"max", "doubted", "generated", *RUNTIMES},
            "precise": {"exact", "in-kernel", "long-skid", "want-interrupt", "regs", "interrupt"},
            "kernel": {"fp", "outer", "stale-entry", "lbr", "of-record"},
            "regs": {*REGISTERS[62]}}


@dataclass
class Sample:
    name: str
    programs: list[str]
    lines: dict[str, list[str]]

    def settings(self, key: str) -> dict[str, str]:
        found = dict(word.partition("=")[::2] for word in self.lines.get(key, []))
        assert {*found} <= SETTINGS[key], f"{self.name}: unknown word behind '{key}'"
        return found

    @functools.cached_property
    def labels(self) -> dict[str, int]:
        return PLACES | {label: address for program in self.programs
                         for label, address in labels(program).items()}

    def value(self, word: str) -> int:
        return sum(int(term, 0) if term[0].isdigit() else self.labels[term]
                   for term in word.split("+"))

    def numbers(self) -> list[int]:
        """Return the fields of replay.c's struct sample."""
        options, precise = self.settings("options"), self.settings("precise")
        kernel, stack = self.settings("kernel"), self.lines.get("stack", [])
        regs = {"sp": "stack"} | self.settings("regs")
        machine = (programs() / self.programs[0]).read_bytes()[18]
        known = {REGISTERS[machine].index(name): self.value(word) for name, word in regs.items()}
        return [machine, sum(1 << names().index(name) for name in self.programs),
                1 << names().index(options["generated"]) if "generated" in options else 0,
                min(int(options.get("max", MAX_FRAMES)), MAX_FRAMES),
                sum(1 << bit for bit, name in enumerate(RUNTIMES) if name in options),
                "doubted" in options, bool(precise), self.value(precise.get("interrupt", "0")),
                REGS_FROM.index(precise.get("regs", "interrupt")), "exact" in precise,
                "in-kernel" in precise, "want-interrupt" in precise,
                100 * ("long-skid" in precise), bool(kernel), self.value(kernel.get("outer", "0")),
                "stale-entry" in kernel, "lbr" in kernel, "of-record" in kernel,
                self.value(kernel.get("lbr", "0")), self.value(regs["ip"]),
                sum(1 << reg for reg in known), *(known.get(reg, 0) for reg in range(17)),
                len(stack), *map(self.value, stack)]

    def frame(self, word: str) -> str:
        """Spell an address in one way, whether it comes as a label or as a number."""
        address = self.value(word.lstrip("!?"))
        start, label = max((at, name) for name, at in self.labels.items() if at <= address)
        return word.removesuffix(word.lstrip("!?")) + f"{label}+{address - start}"

    def expected(self) -> dict[str, object]:
        return {"frames": [*map(self.frame, self.lines["frames"])],
                "end": self.lines.get("end", ["unknown"])[0],
                "guessed": int(self.lines.get("guessed", ["0"])[0]),
                "done": sorted(self.lines.get("done", []))}

    def found(self, line: str) -> dict[str, object]:
        end, guessed, done, *frames = line.split()
        return {"frames": [*map(self.frame, frames)], "end": ENDS[int(end)],
                "guessed": int(guessed),
                "done": sorted(name for bit, name in enumerate(DONE) if int(done) >> bit & 1)}


@functools.cache
def samples() -> list[Sample]:
    found: list[Sample] = []
    for file in sorted(CORPUS.glob("*.txt")):
        mapped: list[str] = []
        for key, *words in filter(None, map(str.split, file.read_text().splitlines())):
            if key == "map":
                mapped = words
            elif key == "sample":
                found.append(Sample(f"{file.stem}: {' '.join(words)}", mapped, {}))
            elif not key.startswith("#"):
                assert key in KEYS, f"{file}: unknown line '{key}'"
                found[-1].lines.setdefault(key, []).extend(words)
    return found


def names() -> list[str]:
    return sorted(file.stem for file in CORPUS.glob("*.S"))


@functools.cache
def programs() -> Path:
    """Return a directory with each program, linked as the comment at its top says."""
    def make(into: Path) -> None:
        flags = {name: re.findall(r"link: (.*) \*/", (CORPUS / f"{name}.S").read_text())[0].split()
                 for name in names()}
        for name in sorted(flags, key=lambda name: "-shared" not in flags[name]):
            output("gcc", "-nostdlib", "-Wl,-z,noexecstack", f"-I{CORPUS}", CORPUS / f"{name}.S",
                   *flags[name], "-o", name, cwd=into)

    need("gcc")
    return cache.entry(f"out/corpus-{cache.key(*sorted(CORPUS.glob('*.[Si]*')))}", make)


@functools.cache
def labels(program: str) -> dict[str, int]:
    base = (FIRST_FILE + names().index(program)) * SLOT
    return {name: base + int(address, 16) for address, name in re.findall(
        r"^(\w+) [tT] (\S+)$", output("nm", programs() / program), re.MULTILINE)}


@functools.cache
def build(*flags: str) -> Path:
    """Link replay.c with the pure folders and the kernel's decoder. No header of perf is seen."""
    tools = sources.excerpt("7.3", "tools/include", "tools/arch/x86") / "tools"
    x86 = tools / "arch/x86"
    files = sorted(file for folder in PURE for file in (UNWIND / folder).glob("*.[ch]"))

    def make(into: Path) -> None:
        (into / "inat-tables.c").write_text(output(
            "awk", "-f", x86 / "tools/gen-insn-attr-x86.awk", x86 / "lib/x86-opcode-map.txt"))
        (into / "unwind").mkdir()
        for folder in PURE:
            (into / "unwind" / folder).symlink_to(UNWIND / folder)
        # The last directory is as deep as x86/, which names insn.h by a relative path.
        includes = (into, tools / "include", x86 / "include", x86 / "include/asm")
        output("gcc", *flags, "-std=gnu11", "-Wall", "-Werror=implicit-function-declaration",
               "-fno-strict-aliasing", "-D_GNU_SOURCE", "-DHAVE_LIBDW_SUPPORT",
               "-DHAVE_DWARF_UNWIND_SUPPORT", *(f"-I{folder}" for folder in includes),
               CORPUS / "replay.c", *(file for file in files if file.suffix == ".c"),
               x86 / "lib/insn.c", x86 / "lib/inat.c", "-pthread", "-ldw", "-lelf",
               "-o", into / "replay")

    need("gcc", "libc6-dev", "libelf-dev", "libdw-dev")
    key = cache.key(str(tools), *flags, Path(__file__), CORPUS / "replay.c", *files)
    return cache.entry(f"out/replay-{key}", make) / "replay"


def run(*command: str | Path, threads: int = 1, loads: int = 1, rounds: int = 1,
        topic: str = "") -> list[str]:
    """Return a line for each load, thread and sample. The command ends with a build of replay."""
    text = "\n".join(" ".join(f"{number:x}" for number in each.numbers()) for each in samples()
                     if each.name.startswith(topic))
    return output(*command, str(threads), str(loads), str(rounds),
                  *(programs() / name for name in names()), stdin=text).splitlines()
