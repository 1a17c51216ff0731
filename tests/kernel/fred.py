# SPDX-License-Identifier: GPL-2.0
"""Checks that need a CPU with FRED."""
import functools
from collections import Counter
from unittest import mock

import contract
import entry
import losses
from precise.lab import boot, sampler
from precise.lab.abi import DWARF, Attr, in_kernel
from precise.lab.sampler import Job

# The size of a FRED frame's event data, above pt_regs.
PADDING = 16


def guests():
    """Give every guest FRED, as a context manager or a decorator."""
    return mock.patch.object(boot, "Guest", functools.partial(boot.Guest, fred=True))


def debug_exception_over_entry(image, directory):
    """Watch the slot of BX, so that #DB comes while the user's registers are half saved."""
    guest = boot.Guest(image, "icelake", (0, 60))
    jobs = [Job("watched_slot", (Attr(DWARF, 2, period, True, stack=8, kernel_chain=False),), 10, 4)
            for period in entry.SWEEP]

    def run(address):
        return sampler.run(guest, jobs, directory, wrapper=("env", f"SLOT={address:#018x}"))

    sp = Counter(record.regs["sp"] for record in run(0)[0].records
                 if in_kernel(record.regs["sp"])).most_common(1)[0][0]
    # The watchpoint makes the NMI's handler so long that it drains some records of its own.
    pairs = [(sample, record)
             for outcome in run((sp | entry.STACK_SIZE - 1) + 1 - PADDING - entry.SLOTS["bx"])
             for sample, record in contract.pair("icelake", outcome.job.attrs[0],
                                                 outcome.samples(), outcome.records)
             if record.nmi and record.nmi.instructions <= record.instructions + 60]
    assert sum(record.nmi.regs["sp"] >= losses.CPU_ENTRY_AREA for _, record in pairs) > 1000
    return pairs


def debug_exception_keeps_the_registers(image, directory):
    for sample, record in debug_exception_over_entry(image, directory):
        assert contract.check_at_pmi(sample, record) != "absent"
        contract.check_chain(sample)
