# SPDX-License-Identifier: GPL-2.0
"""Judge chains from the shadow stack by the model's own log of calls, which knows none."""
import re
from collections import Counter, defaultdict

import contract
import losses
from precise.build import selftest
from precise.host.system import output
from precise.lab import abi, boot, sampler
from precise.lab.abi import CALLCHAIN, REGS_USER, TID, Attr
from precise.lab.sampler import Job

SP = 1 << 7
# These drop frames from the shadow stack, or change it, some instructions before they change SP.
UNWINDERS = re.compile("leave_by_longjmp|_Unwind_RaiseException|_Unwind_Resume")
SWITCHER, HANDLER = "switch_context", "handle_signal"
# As in lab/model/calls.c.
STACK_GAP = 1 << 20
SELFTEST_CASES, SOFTWARE_CASES = 55, 33


class Program:
    def __init__(self):
        rows = re.findall(r"^(\w+) (?:(\w{16}) )?[tTW] (\S+)$",
                          output("nm", "-nS", sampler.program(shadow=True)), re.MULTILINE)
        self.restorer = next(int(at, 16) for at, _, name in rows if name == "__restore_rt")
        self.ranges = [(range(int(at, 16), int(at, 16) + int(size, 16)), name)
                       for at, size, name in rows
                       if UNWINDERS.match(name) or name in (SWITCHER, HANDLER)]

    def special(self, ip):
        return next((name for span, name in self.ranges if ip in span), "")


def attr(pmu, period=1009, **fields):
    return Attr(**{"sample": CALLCHAIN | REGS_USER | TID, "precise": 1 + (pmu == "ibs"),
                   "period": period, "kernel": True, "user_mask": SP, "kernel_chain": False,
                   "shstk": True, **fields})


def place(record):
    """Return the user's IP and SP at the PMI."""
    regs = (record.nmi.left_user or record.nmi).regs
    return regs["ip"], regs["sp"]


def judge(pmu, outcomes):
    """Raise an error for a false chain. Return the others' verdicts, each with its record.

    The log is of the thread that last left user mode, and is empty for a process that starts or
    ends. For those and for other threads, the chain must be one that the log has for that place.
    """
    program, pairs, known = Program(), [], defaultdict(set)
    for outcome in outcomes:
        for record in outcome.records:
            if record.nmi:
                calls = tuple(call for call in record.nmi.calls if call != outcome.measured)
                record.nmi.calls = calls
                known[place(record)] |= {calls} - {()}
                known[program.special(place(record)[0])].add(calls)
        samples = outcome.samples()
        pairs += contract.pair(pmu, outcome.job.attrs[0], samples, outcome.records,
                               len(samples) // 20)

    def verdict(sample, record):
        if not sample.misc & abi.MISC_SHSTK:
            return "no shadow stack"
        assert not any(map(abi.in_kernel, sample.user_chain))
        leaf, *rest = sample.user_chain or [0]
        calls = tuple(call for call in rest if call != program.restorer)
        for inner, outer in zip(sample.user_chain, rest):
            assert (program.special(inner) == HANDLER) == (outer == program.restorer), sample
        sp = sample.user["sp"] if sample.user else 0
        is_logged = abs(sp - place(record)[1]) < STACK_GAP and record.nmi.calls
        true = {record.nmi.calls} if is_logged else set()
        # The parent of vfork() is on the same stack as its child.
        if not is_logged or (leaf, sp) != place(record):
            true |= known[leaf, sp]
        if calls in true:
            return "right"
        if not calls:
            return "absent"
        if not true:
            return "not logged"
        name = program.special(leaf)
        assert (calls in known[name] if name == SWITCHER else
                UNWINDERS.match(name) and any(each[-len(calls):] == calls for each in true)), (
                    f"{[*map(hex, sample.user_chain)]} is none of "
                    f"{[[*map(hex, each)] for each in true]} at {record.nmi.regs['ip']:#x}")
        return "on its way"

    return [(verdict(sample, record), record) for sample, record in pairs]


def check(guest, directory, loop, laps, functions=(), rounds=2, periods=(1009, 1012, 1021)):
    """Sample a whole CPU. What is often sampled in these kernel functions must get a PMI too."""
    jobs = [Job(loop, (attr(guest.pmu, period),), laps, rounds, whole_cpu=True)
            for period in periods]
    verdicts = judge(guest.pmu, sampler.run(guest, jobs, directory, shadow=True))
    counts = Counter(verdict for verdict, _ in verdicts)
    print(loop, counts)
    assert counts["right"] > 1000 and counts["not logged"] < counts["right"] / (
        1 if loop == "forks" else 100)

    symbols = losses.Symbols(guest.bzimage, guest.bzimage)
    sampled = Counter(symbols.place(record.sampled_ip) for verdict, record in verdicts
                      if abi.in_kernel(record.sampled_ip) and verdict != "no shadow stack")
    hit = {symbols.place(record.nmi.regs["ip"]) for _, record in verdicts
           if abi.in_kernel(record.nmi.regs["ip"])}
    for function in functions:
        usual = {key for key, count in sampled.items() if key[0] == function and count >= 5}
        assert usual and usual <= hit, (function, usual - hit)
    in_user_mode = Counter(verdict for verdict, record in verdicts if not record.nmi.left_user
                           and not abi.in_kernel(record.nmi.regs["ip"]))
    assert in_user_mode["absent"] <= in_user_mode["right"] / 50
    return counts


def passed(text):
    assert "not ok" not in text, text
    return len(re.findall(r"^ok \d+ \S+\s*$", text, re.MULTILINE))


def selftest_passes(guest, directory):
    result = boot.run(guest, [selftest.shstk()], directory, check=False)
    assert passed(result.stdout) == SELFTEST_CASES and not result.status
