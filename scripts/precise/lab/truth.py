# SPDX-License-Identifier: GPL-2.0
"""Read the model's log of true registers. docs/model.md describes its lines."""
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..host.system import Error
from .abi import Registers

NAMES = "ip flags cs ss ax cx dx bx sp bp si di r8 r9 r10 r11 r12 r13 r14 r15".split()
XMM_NAMES = [f"xmm{n // 2}.{n % 2}" for n in range(32)]
BY_SYSCALL, BY_SYSENTER = 0x100, 0x101
MAX_UNSAMPLED = 4


@dataclass
class Instant:
    instructions: int
    detail: int
    regs: Registers
    # The return addresses of the user's calls, innermost first. Only --calls logs them.
    calls: list[int] = field(default_factory=list, kw_only=True)


@dataclass
class Nmi(Instant):
    """In kernel mode, it also tells how the task left user mode; the detail there is why."""
    left_user: Instant | None = None


@dataclass
class Record(Instant):
    """The state that a sample records. The detail is the counter."""
    cpu: int
    sampled_ip: int
    load: int
    store: int
    nmi: Nmi | None = None


def read(log: Path) -> dict[int, list[Record]]:
    """Return the records after each mark, each with the next NMI on its CPU."""
    sections: dict[int, list[Record]] = defaultdict(list)
    waiting: dict[int, list[Record]] = defaultdict(list)
    mark, nmi = -1, Nmi(0, 0, {})
    last: Instant = nmi
    with log.open() as lines:
        for line in lines:
            kind, values = line[0], [int(word, 16) for word in line[1:].split()]
            if kind == "M":
                mark = values[0]
                continue
            if kind == "C":
                last.calls = values
                continue
            (cpu, count, detail), rest = values[:3], values[3 + len(NAMES):]
            regs = dict(zip(NAMES, values[3:]))
            if kind == "P":
                last = nmi = Nmi(count, detail, regs)
                while waiting[cpu]:
                    waiting[cpu].pop().nmi = nmi
            elif kind == "U":
                nmi.left_user = Instant(count, detail, regs)
            else:
                regs.update(zip(XMM_NAMES, rest[3:]))
                waiting[cpu].append(Record(count, detail, regs, cpu, rest[0], rest[1], rest[2]))
                sections[mark].append(waiting[cpu][-1])
                last = waiting[cpu][-1]
    return sections


def agreeing(found: Sequence[int], true: Sequence[int]) -> int:
    """Count the samples whose value is that of their record.

    A record gets no sample if a context switch stops the event before its PMI.
    """
    unsampled = len(true) - len(found)
    if not 0 <= unsampled <= MAX_UNSAMPLED:
        raise Error(f"there are {len(found)} samples for {len(true)} records")
    # The best count so far, for each number of records passed over.
    best = [0] * (unsampled + 1)
    for n, value in enumerate(found):
        best = [max(best[:passed + 1]) + (value == true[n + passed]) for passed in range(len(best))]
    return max(best)
