# SPDX-License-Identifier: GPL-2.0
"""Compare a kernel with stock, by the instruction on which the PMI lands."""
import bisect
import functools
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import contract
import entry
from precise.lab import abi, boot, initramfs, sampler
from precise.lab.abi import DWARF, TID, Attr, in_kernel
from precise.lab.sampler import Job

PAGE_OFFSET_32 = 0xc0000000
REGISTERS_32 = 0xfff
# In lab/guest/loops.h.
RIVAL_BX = 0x7ffffff7
SCHED_YIELD = {64: 24, 32: 158}
UNWINDS = {"ip", "sp"}
# x86-64: the slots of pt_regs in the order of their pushes, and where the entry and IST stacks are.
PUSHES = "ss sp flags cs ip orig_ax di si dx cx ax r8 r9 r10 r11 bx bp r12 r13 r14 r15".split()
CPU_ENTRY_AREA = 0xfffffe0000000000
# An instruction that stock has seen this often must have been seen on the other kernel too.
OFTEN = 10
# The code that handles the user's registers, or runs on another stack than the task's.
WATCHED = re.compile(r"entry_|asm_exc_(page_fault|debug)|asm_int80|error_|paranoid_|sync_regs|"
                     r"syscall_return|swapgs_restore|restore_|native_irq_return|handle_exception|"
                     r"__begin_SYSENTER|sysret32|do_SYSENTER|__switch_to|exc_debug|ret_to_user|"
                     r"asm_fred_")
# For each path: its loop, the laps in a round, and where some PMIs must land.
PATHS = {
    "system call": ("syscall", 175, "entry_SYS|__begin_SYSENTER"),
    "INT 0x80": ("int80", 175, "asm_int80|entry_INT80"),
    "page fault": ("faults", 150, "asm_exc_page_fault"),
    "switch away": ("switches_in_mm", 35, "__switch_to$"),
    "switch back": ("switches", 35, "__switch_to$"),
    "watchpoint": ("watched", 300, "exc_debug$"),
}


@dataclass
class Place:
    """The samples with their PMI on one instruction."""
    count: int = 0
    absent: int = 0
    # What all of them have right, and what any has wrong.
    right: set = field(default_factory=lambda: {"chain", *abi.REGISTERS.values()})
    wrong: set = field(default_factory=set)


def text_symbols(image):
    return [(int(address, 16), name) for address, name in re.findall(
        r"^(\w+) [tTW] (\S+)$", image.with_name("System.map").read_text(), re.MULTILINE)]


class Symbols:
    """Names an instruction in the same way in a patched kernel as in stock."""

    def __init__(self, image, stock):
        names = {name for _, name in text_symbols(stock)}
        self.symbols = [symbol for symbol in text_symbols(image) if symbol[1] in names]

    def place(self, ip):
        start, name = self.symbols[bisect.bisect(self.symbols, (ip + 1,)) - 1]
        return name, ip - start


def jobs(path, kind, kernel_bits):
    """The user's precise samples reach entry code by their skid. The others are taken all over."""
    loop, laps, _ = PATHS[path]
    # A counter also counts the end of its own NMI, which is longer in a 32-bit kernel.
    mask, longer = (REGISTERS_32, 600) if kernel_bits == 32 else (abi.GPRS | abi.SEGMENTS, 0)
    attr = Attr(DWARF | TID, kind != "cycles", kernel=True, user_mask=mask, stack=8,
                kernel_chain=False)
    if kind == "user":
        return [Job(loop, (replace(attr, kernel=False, period=29),), 1000, 8)]
    # Without skid, each period falls into step with this loop and keeps missing some instructions.
    periods, rounds = ((range(1009, 1033), 3) if (path, kind) == ("watchpoint", "cycles")
                       else (entry.SWEEP, 12))
    return [Job(loop, (replace(attr, period=period + longer),), laps, rounds,
                whole_cpu="switch" in path) for period in periods]


def pairs(pmu, outcome, kernel_bits):
    """Make the records fit the contract's pairing.

    A sample that is not precise has the NMI's IP, and a kernel's IP is told by its top bit.
    """
    samples, attr = outcome.samples(), outcome.job.attrs[0]
    if not attr.precise:
        for record in outcome.records:
            record.regs = {**(record.nmi or record).regs}
    if kernel_bits == 32:
        def marked(ip):
            return ip | (ip >= PAGE_OFFSET_32) << 63

        for sample in samples:
            sample.ip = marked(sample.ip)
        for record in outcome.records:
            record.sampled_ip = marked(record.sampled_ip)
            record.regs["ip"] = marked(record.regs["ip"])
    return contract.pair(pmu, attr, samples, outcome.records, len(samples) // 50)


def wrong_registers(sample, record, bits, as_stock):
    """Stock's record counts as right, although the stack may have changed since."""
    wrong = contract.wrong_since(sample.user, record.nmi.left_user, bits)
    if as_stock and not in_kernel(record.regs["ip"]):
        # A record holds no segment selectors, so stock takes those from the PMI.
        wrong = min(wrong, contract.differences(sample.user, record.regs, ("cs", "ss")), key=len)
    return {*wrong}


def pushed(sp):
    """Count the words on a task's stack."""
    return -sp % entry.STACK_SIZE // 8


def circumstances(kind, record):
    """Name what stock's answer depends on, apart from the instruction, on x86-64.

    For PEBS it takes the registers of a record in user mode. Otherwise it has none if the
    record's SP is in the upper part of task_pt_regs(), wherever the PMI is.
    """
    regs = (record if kind in ("pebs", "user") else record.nmi).regs
    if not in_kernel(regs["ip"]):
        return "record"
    # The top of the IRQ stack looks the same, which only splits some places in C code.
    if (in_kernel(regs["sp"]) and regs["sp"] < CPU_ENTRY_AREA
            and pushed(regs["sp"]) <= PUSHES.index("r11")):
        return "guarded"
    # The same code enters from user mode and from the kernel, but on another stack.
    return "off the task's stack" if record.nmi.regs["sp"] >= CPU_ENTRY_AREA else "task"


def lucky(name, record, source):
    """Return what stock has right only by luck: its -1s, and slots that SYSCALL has yet to fill."""
    stale = set()
    if name.startswith("entry_SYSCALL_64"):
        stale = {*PUSHES[0 if name == "entry_SYSCALL_64" else pushed(record.nmi.regs["sp"]):]}
    return (({"chain"} if "ip" in stale else set())
            | (set() if source == "record" else stale | {"bx", "r12", "r13", "r14", "r15"}))


def survey(guest, stock, directory, path, kind, bits, lenient, split):
    """Map each kernel instruction that got a PMI, as stock's symbol and an offset, to a Place.

    With `split`, the key also has the circumstances.
    """
    kernel_bits = initramfs.bits(guest.bzimage)
    symbols = Symbols(guest.bzimage, stock)
    places, left_for_good = defaultdict(Place), set()
    sysexit = entry.entry_instructions(guest.bzimage, "sysexit")
    for outcome in sampler.run(guest, jobs(path, kind, kernel_bits), directory, bits):
        for sample, record in pairs(guest.pmu, outcome, kernel_bits):
            left = record.nmi and record.nmi.left_user
            # The log has only the last entry from an address space, which may be another task's.
            if not left or outcome.job.whole_cpu and (
                    sample.thread != outcome.measured or left.regs["bx"] == RIVAL_BX
                    or left.regs["ax"] != SCHED_YIELD[bits]):
                continue
            # An NMI on SYSEXIT lets a tick in, which runs over the user's registers on any kernel.
            if left.instructions in left_for_good:
                continue
            # A tick tends to come just as a system call returns, where a stale IP is right by luck.
            tick = left.detail == entry.LOCAL_TIMER
            if tick and lenient:
                continue
            ip = record.nmi.regs["ip"]
            if ip in sysexit:
                left_for_good.add(left.instructions)
            name, offset = symbols.place(ip)
            source = circumstances(kind, record)
            place = places[(name, offset, source) if split else (name, offset)]
            place.count += 1
            place.absent += not sample.user
            wrong = wrong_registers(sample, record, bits, lenient) if sample.user else set()
            # A 32-bit kernel puts SYSEXIT's return address into DX, which the vDSO then restores.
            if (kernel_bits == 32 and name == "entry_SYSENTER_32" and sample.user
                    and sample.user["dx"] == sample.user["ip"]):
                wrong.discard("dx")
            place.wrong |= wrong
            place.right &= {"chain", *(sample.user or ())} - wrong
            if not tick and contract.wrong_since({"ip": (sample.user_chain or [0])[0]}, left, bits):
                place.right.discard("chain")
            if split and guest.bzimage == stock:
                place.right -= lucky(name, record, source)
    return dict(places)


@functools.cache
def survey_of_stock(guest, path, kind, bits, split):
    with TemporaryDirectory() as directory:
        return survey(guest, guest.bzimage, Path(directory), path, kind, bits, True, split)


def compare(stock, image, directory, path, kind, bits=64, pti="on", complete=True):
    """Assert that whatever stock has right on an instruction, the image has right too.

    `kind` is "cycles", "pebs", "ibs", or "user" for PEBS in user mode only. A complete image has
    the PMI's registers right or absent everywhere. One with only some patches may be like stock,
    so its samples are compared with those that stock had in the same circumstances.
    Return the places of both.
    """
    skid = {"cycles": (0, 0), "user": (0, 110)}.get(kind, (0, 60))
    guest = boot.Guest(stock, "ibs" if kind == "ibs" else "icelake", skid,
                       append=f"pti={pti} norandmaps", timeout=300)
    before = survey_of_stock(guest, path, kind, bits, not complete)
    after = survey(replace(guest, bzimage=image), stock, directory, path, kind, bits,
                   lenient=not complete, split=not complete)
    counts = Counter()
    for key, place in before.items():
        counts[key[:2]] += place.count
    kept = {key: place.right if UNWINDS <= place.right else place.right & {"chain"}
            for key, place in before.items()}
    # Interrupts in the kernel pass through error_entry too, where any kernel has their chain right.
    # And the sampler's own few system calls can come from the place of the one before.
    for key in kept:
        if key[0].startswith(("error_entry", "entry_SYSCALL_64")) and before[key].count < OFTEN:
            kept[key] = kept[key] - {"chain"}
    # On a rare path, such as a repeated fault, stale registers can be right in all of its samples.
    lost = {key: kept[key] - after[key].right for key in kept
            if key in after and (complete or counts[key[:2]] >= OFTEN)}
    assert not {key: names for key, names in lost.items() if names}
    often = {key for key, count in counts.items() if WATCHED.match(key[0]) and count >= OFTEN}
    assert not (unseen := often - {key[:2] for key in after}), sorted(unseen)
    # A skid ends before any C handler starts.
    goal = "(asm_)?" * (kind == "user") + PATHS[path][2]
    if guest.fred and "switch" not in path:
        goal = "asm_fred_entrypoint_user"
    assert len({key[:2] for key in lost if re.match(goal, key[0])}) >= 3
    assert not complete or not {key: place.wrong for key, place in after.items() if place.wrong}
    return before, after
