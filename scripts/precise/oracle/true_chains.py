# SPDX-License-Identifier: GPL-2.0
"""Judge the call chains that perf prints by the model's log of true call stacks."""
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..host.system import Error, output
from ..lab import abi, boot, truth
from . import profiles
from .calls import Frame, binary
from .profiles import Recording

# The LBR names a call by its first byte, an unwinder by its last, and -g by the next.
CALL_SIZE = 7
TRAMPOLINE = "__restore_rt"
GAP = "[frames may be missing]"
RECORDER = ("perf", "perf-exec")


@dataclass(frozen=True)
class Chain:
    """A sample as perf prints it, and the model's record of it."""
    frames: tuple[tuple[int, str], ...]
    notes: str
    record: truth.Record
    from_dump: bool
    places: dict[int, Frame]

    @property
    def absent(self) -> bool:
        return "no user registers" in self.notes

    @property
    def complete(self) -> bool:
        """What perf claims. The kernel's and the LBR's chains only have to get to main()."""
        if self.from_dump:
            return "unwind: complete" in self.notes
        names = [name for _, name in self.frames]
        # Frame pointers never show the function that a signal has interrupted, nor does the log.
        gaps = any(name == GAP and inner != TRAMPOLINE for inner, name in zip(names, names[1:]))
        return "caller missing" not in self.notes and not gaps and "main" in names

    @property
    def at_sample(self) -> bool:
        return bool(self.frames) and self.frames[0][0] == self.record.sampled_ip

    def user_addresses(self) -> list[int]:
        """Leave out the frames that no call has made: a signal's, and the interrupted one."""
        user = [frame for frame in self.frames if not abi.in_kernel(frame[0]) and frame[1] != GAP]
        names = [name for _, name in user]
        if not self.from_dump and "main" in names:
            del user[names.index("main") + 1:]
        return [address for n, (address, name) in enumerate(user) if not n or not (
            name == TRAMPOLINE or (self.from_dump and names[n - 1] == TRAMPOLINE))]

    def names_function(self, address: int, behind: int) -> bool:
        """Is a frame that claims no call site at the second byte of the function that called?"""
        if "call site unknown" not in self.notes:
            return False
        place = self.places[address]
        file = binary(place.path)
        shown = file.address(place.offset)
        return file.function(shown + behind - 1 - address) == shown - 1

    @property
    def true(self) -> bool:
        """Is each user frame that of the instant which perf says that the chain is of?"""
        record, nmi, found = self.record, self.record.nmi, self.user_addresses()
        if not found:
            return True
        leaf, calls = record.sampled_ip, record.calls
        if nmi and (abi.in_kernel(leaf) or "at the interrupt" in self.notes):
            leaf, calls = (nmi.left_user or nmi).regs["ip"], nmi.calls
        matches = [0 <= behind - address <= CALL_SIZE for behind, address in zip(calls, found[1:])]
        if matches and not matches[0]:
            matches[0] = self.names_function(found[1], calls[0])
        whole = len(found) - 1 == len(calls) or not (self.from_dump and self.complete)
        return found[0] == leaf and len(matches) == len(found) - 1 and all(matches) and whole


@dataclass(frozen=True)
class Score:
    """The samples that have user registers. The shares are percentages of those."""
    chains: Sequence[Chain]
    absent: int

    def share(self, count: int) -> float:
        return 100 * count / len(self.chains)

    @property
    def right(self) -> float:
        return self.share(sum(chain.complete and chain.true for chain in self.chains))

    @property
    def right_at_sample(self) -> float:
        return self.share(sum(chain.complete and chain.true and chain.at_sample
                              for chain in self.chains))

    @property
    def false(self) -> float:
        """Count the chains that perf calls complete, and that are not true."""
        return self.share(sum(chain.complete and not chain.true for chain in self.chains))

    @property
    def in_user_mode(self) -> "Score":
        """While it delivers a signal, the kernel reports registers that no instruction had."""
        return Score([chain for chain in self.chains
                      if not abi.in_kernel(chain.record.sampled_ip)], self.absent)

    @property
    def interrupted_in_user_mode(self) -> "Score":
        return Score([chain for chain in self.in_user_mode.chains if chain.record.nmi
                      and not abi.in_kernel(chain.record.nmi.regs["ip"])], self.absent)

    def __str__(self) -> str:
        return (f"{len(self.chains)} samples and {self.absent} absent: {self.right:.2f}% right, "
                f"{self.right_at_sample:.2f}% at the sample, {self.false:.2f}% false")


def pair(data: Path, records: Iterator[truth.Record]) -> list[truth.Record]:
    """Find the record of each sample. Some records, as of another privilege level, have none.

    In place of one of its own addresses, the kernel may give a user 0.
    """
    found = []
    for misc, ip in profiles.sample_headers(data):
        exact = misc & abi.MISC_EXACT_IP
        record = next((each for each in records if ip in (0, each.sampled_ip)
                       or (not exact and ip == each.regs["ip"])), None)
        if not record:
            raise Error(f"{data}: the model has no record of the sample at {ip:x}")
        found.append(record)
    return found


def read_chain(block: str, record: truth.Record, from_dump: bool) -> Chain:
    notes, _, lines = block.partition("\n")
    rows = [(int(address, 16), Frame(path, int(offset or "0", 16), name))
            for address, name, path, offset in profiles.FRAME.findall(lines)]
    return Chain(tuple((address, frame.symbol) for address, frame in rows), notes, record,
                 from_dump, dict(rows))


def score(data: Path, records: Sequence[truth.Record], tool: Path, *options: str) -> Score:
    """Judge the workload's samples, from the first that has main() on its stack to the last."""
    symbols = [f"--kallsyms={file}" for file in data.parent.glob("kallsyms")]
    text = output(tool, "script", "-i", data, "--no-inline", "-F",
                  "comm,tid,ip,sym,dso,dsoff,unwind", *symbols, *options,
                  env={"DEBUGINFOD_URLS": "", "HOME": str(data.parent)})
    from_dump = "sample_regs_user" in output(tool, "evlist", "-v", "-i", data)
    pieces = re.split(r"^ *(\S.*?) +-?\d+\b", text, flags=re.MULTILINE)
    commands, blocks = pieces[1::2], pieces[2::2]
    # With -a, perf samples itself. Its first calls were made before the model began to log them.
    chains = [read_chain(block, record, from_dump)
              for command, block, record in zip(commands, blocks, records, strict=True)
              if command not in RECORDER]
    # A stripped program has no symbol for main().
    inside = [n for n, chain in enumerate(chains)
              if {"main", "__libc_start_call_main"} & {*dict(chain.frames).values()}]
    if not inside:
        raise Error(f"{data} has no sample in main()")
    chains = chains[inside[0]:inside[-1] + 1]
    return Score([chain for chain in chains if not chain.absent],
                 sum(chain.absent for chain in chains))


def record(guest: boot.Guest, recordings: Sequence[Recording], directory: Path,
           tool: Path) -> dict[Recording, list[truth.Record]]:
    """Make the recordings in one boot, and return the model's record of each of their samples."""
    log = directory / "truth.log"
    commands = [[str(tool), *each.arguments, "--", *profiles.command(each, directory)]
                for each in recordings]
    profiles.run_recorders(replace(guest, truth=log, calls=True), commands, directory,
                           symbols=any(not each.event.endswith("u") for each in recordings))
    records = (each for section in truth.read(log).values() for each in section)
    return {each: pair(directory / each.file, records) for each in recordings}
