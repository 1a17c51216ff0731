# SPDX-License-Identifier: GPL-2.0
"""perf_event_attr and PERF_RECORD_SAMPLE, as far as the lab's tests and benchmarks need them."""
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

IP, TID, TIME, ADDR, CALLCHAIN, PERIOD = 1, 2, 4, 8, 1 << 5, 1 << 8
REGS_USER, STACK_USER, WEIGHT, DATA_SRC = 1 << 12, 1 << 13, 1 << 14, 1 << 15
REGS_INTR, AUX = 1 << 18, 1 << 20
DWARF = CALLCHAIN | REGS_USER | STACK_USER

REGISTERS = dict(enumerate("ax bx cx dx si di bp sp ip flags cs ss".split()))
REGISTERS.update({8 + n: f"r{n}" for n in range(8, 16)})
REGISTERS.update({32 + n: f"xmm{n // 2}.{n % 2}" for n in range(32)})
SEGMENTS, GPRS, XMM = 0xc00, 0xff03ff, 0xffffffff << 32

TYPE_HARDWARE, TYPE_SOFTWARE, TYPE_RAW = 0, 1, 4
SOFTWARE_BPF_OUTPUT, PMU_TYPE_SHIFT = 10, 32
RECORD_LOST, RECORD_SAMPLE, RECORD_CALLCHAIN_DEFERRED = 2, 9, 22
MISC_MODE, MISC_KERNEL, MISC_USER, MISC_EXACT_IP = 7, 1, 2, 1 << 14
MISC_SHSTK = 1 << 13
CONTEXT_USER, CONTEXT_USER_DEFERRED = (1 << 64) - 512, (1 << 64) - 640

Registers = dict[str, int]


def in_kernel(address: int) -> bool:
    return address >= 1 << 63


@dataclass(frozen=True)
class Attr:
    sample: int = 0
    precise: int = 2
    period: int = 4999
    kernel: bool = False
    type: int = TYPE_HARDWARE
    config: int = 0
    config2: int = 0
    freq: bool = False
    user_mask: int = GPRS | SEGMENTS
    intr_mask: int = GPRS | SEGMENTS
    stack: int = 64
    kernel_chain: bool = True
    wakeup: int = 0
    defer: bool = False
    shstk: bool = False
    max_stack: int = 0

    def pack(self) -> bytes:
        flags = (1 | (not self.kernel) << 5 | self.freq << 10 | self.precise << 15
                 | (not self.kernel_chain) << 21 | self.defer << 38 | self.defer << 39
                 | self.shstk << 40)
        return struct.pack("IIQQQQQIIQQQQIIQ4xH18x", self.type, 128, self.config, self.period,
                           IP | self.sample, 0, flags, self.wakeup, 0,
                           0, self.config2, 0,
                           self.user_mask if self.sample & REGS_USER else 0,
                           self.stack if self.sample & STACK_USER else 0, 0,
                           self.intr_mask if self.sample & REGS_INTR else 0, self.max_stack)


@dataclass
class Sample:
    misc: int
    ip: int
    thread: int = 0
    address: int = 0
    chain: list[int] = field(default_factory=list)
    user: Registers | None = None
    user_abi: int = 0
    intr: Registers | None = None
    stack: bytes = b""

    @property
    def user_chain(self) -> list[int]:
        return self.chain[self.chain.index(CONTEXT_USER) + 1:] if CONTEXT_USER in self.chain else []


class Malformed(Exception):
    pass


def records(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Yield each record's type, misc bits and body."""
    at = 0
    while at < len(data):
        kind, misc, size = struct.unpack_from("IHH", data, at)
        if size < 8 or at + size > len(data):
            raise Malformed(f"a record of size {size} at offset {at} of {len(data)}")
        yield kind, misc, data[at + 8:at + size]
        at += size


class Reader:
    def __init__(self, body: bytes) -> None:
        self.body, self.at = body, 0

    def take(self, size: int) -> bytes:
        self.at += size
        if self.at > len(self.body):
            raise Malformed(f"a sample of {len(self.body)} bytes ends within a field")
        return self.body[self.at - size:self.at]

    def word(self, present: int = True) -> int:
        return int.from_bytes(self.take(8), "little") if present else 0

    def block(self, present: int, mask: int) -> tuple[int, Registers | None]:
        abi = self.word(present)
        return abi, {name: self.word() for bit, name in REGISTERS.items()
                     if mask >> bit & 1} if abi else None


def parse_sample(attr: Attr, misc: int, body: bytes) -> Sample:
    """Raise Malformed unless the record's size is exactly that of its contents."""
    read, wanted = Reader(body), attr.sample
    sample = Sample(misc, read.word())
    sample.thread = read.word(wanted & TID) >> 32
    read.word(wanted & TIME)
    sample.address = read.word(wanted & ADDR)
    read.word(wanted & PERIOD)
    sample.chain = [read.word() for _ in range(read.word(wanted & CALLCHAIN))]
    sample.user_abi, sample.user = read.block(wanted & REGS_USER, attr.user_mask)
    dump = read.take(read.word(wanted & STACK_USER))
    sample.stack = dump[:read.word(len(dump))]
    read.take(8 * (wanted & (WEIGHT | DATA_SRC)).bit_count())
    # A misplaced field shows as an ABI that does not exist.
    intr_abi, sample.intr = read.block(wanted & REGS_INTR, attr.intr_mask)
    read.take(read.word(wanted & AUX))
    if read.at != len(body) or max(sample.user_abi, intr_abi) > 2:
        raise Malformed(f"a sample of {len(body)} bytes has {read.at} bytes of fields, "
                        f"with register ABIs {sample.user_abi} and {intr_abi}")
    return sample
