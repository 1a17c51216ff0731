# SPDX-License-Identifier: GPL-2.0
"""Checks of one kernel image. The series must pass each; test_mutations makes each fail."""
import re
from collections import Counter
from dataclasses import replace

import contract
from precise.build import selftest
from precise.lab import abi, boot, sampler
from precise.lab.abi import CALLCHAIN, DWARF, REGS_INTR, REGS_USER, STACK_USER, Attr
from precise.lab.sampler import Job
from precise.oracle import profiles

BOTH = REGS_USER | REGS_INTR
REQUESTS = (REGS_USER, REGS_INTR, BOTH, BOTH | CALLCHAIN, BOTH | STACK_USER, DWARF)
SELFTEST_CASES = 17
# Two more, which skip where the kernel refuses the request.
XMM_CASES = {"xmm_user", "xmm_intr"}
# The cases that come with a later part than `fix`.
ENTRY_CASES = {"entry_chain"}
INTR_CASES = {"unwind_intr_stack", "unwind_intr_chain", "unwind_intr_all"}
ALL_LOADS = 0x81d0
# Run the arguments as nobody, who may not be able to reach the cache.
UNPRIVILEGED = ("sh", "-c", 'cp "$0" /dev/shm/program && exec setpriv --reuid=65534 '
                '--regid=65534 --clear-groups /dev/shm/program "$@"')


def opens(pmu, attr):
    """IBS needs its software filter. Ice Lake without the baseline has no precise cycles."""
    if pmu == "icelake-basic":
        return replace(attr, type=abi.TYPE_RAW, config=ALL_LOADS, period=attr.period // 6)
    return replace(attr, config2=1) if pmu == "ibs" else attr


def levels(pmu):
    return {"ibs": (2,), "core2": (1, 2)}.get(pmu, (1, 2, 3))


def table(image, directory, pmu, skid=(0, 60), parts=contract.WHOLE, filters=True, fuse=False):
    """Every row of the contract's table, at each level, in user mode and in both."""
    # Most instructions are the kernel's, and IBS counts those even if it drops their samples.
    modes = [(True, 1999, 200), (False, 1999, 2000) if pmu == "ibs" else (False, 131, 200)]
    jobs = [Job("syscall", (opens(pmu, Attr(request, level, period, kernel)),), laps)
            for request in REQUESTS for level in levels(pmu)
            for kernel, period, laps in modes[:1 + filters]]
    sources = Counter()
    for outcome in sampler.run(boot.Guest(image, pmu, skid, cpus=1, fuse=fuse), jobs, directory):
        sources += contract.check(pmu, outcome, parts=parts, minimum=20)
    gprs = pmu not in contract.WITHOUT_GPRS
    assert sources["user P"] and sources["user T"]
    assert bool(sources["user R"]) == bool(sources["intr R"]) == gprs
    assert bool(sources["intr P"]) == ("regs-intr" in parts or not gprs)


def kernel_state(image, directory, pmu="icelake"):
    """Records of INT 0x80 hold the kernel's SP; at level 1, those of SYSCALL hold its IP."""
    small = Attr(BOTH, period=307)
    large = replace(small, user_mask=abi.GPRS, intr_mask=abi.GPRS)
    jobs = [Job("int80", (small,), 1500), Job("int80", (large,), 1500),
            Job("syscall", (replace(large, precise=1),), 1500)]
    for outcome in sampler.run(boot.Guest(image, pmu, cpus=1), jobs, directory):
        sources = contract.check(pmu, outcome, large=outcome.job.attrs[0] != small)
        assert sources["intr absent"] and sources["intr R"]


def dump_sizes(image, directory, sizes):
    """Fields after the dump are in place, and the record's size is right."""
    jobs = [Job("compute", (Attr(DWARF | after, level, 20011, stack=size),), 8000, 3)
            for size in sizes for after in (abi.WEIGHT | REGS_INTR, abi.AUX) for level in (0, 2)]
    for outcome in sampler.run(boot.Guest(image), jobs, directory):
        assert contract.check("skylake", outcome, minimum=10)["user P"]


def invalid_rips(image, directory):
    """Without a RIP, the driver reports the interrupt's, and the blocks are as ever."""
    attr = Attr(DWARF | REGS_INTR, period=1999, kernel=True)
    outcome, = sampler.run(boot.Guest(image, "ibs", invalid_rips=3),
                           [Job("syscall", (attr,), 3000)], directory)
    records = [replace(record, regs=record.nmi.regs) for record in outcome.records if record.nmi]
    exact = Counter()
    for sample, record in contract.pair("ibs", attr, outcome.samples(), records):
        source = contract.check_at_pmi(sample, record)
        contract.check_chain(sample)
        assert not contract.differences(sample.intr, record.nmi.regs)
        exact[bool(sample.misc & abi.MISC_EXACT_IP), source] += 1
    assert min(exact[False, "P"], exact[False, "T"]) > 10
    assert abs(3 * (exact[False, "P"] + exact[False, "T"]) - exact.total()) < 10


def record_levels(image, directory, pmu, skid, workload, precise, options=()):
    """Record with real perf at each of these precise levels, in one boot.

    The options are for the precise events only.
    """
    recordings = [profiles.Recording(workload, f"cycles:{'p' * level}".rstrip(":"),
                                     ("--call-graph", "dwarf", *options * bool(level)))
                  for level in precise]
    found = [*profiles.record(boot.Guest(image, pmu, skid), recordings, directory).values()]
    assert all(len(profile.stacks) >= 1500 for profile in found)
    return found


def outside_context_switches(image, profile):
    """Only a CPU's event runs there, where the task's address space is gone already."""
    start, end = (int(address, 16) for address in re.search(
        r"(\w+) T __switch_to\n(\w+)", image.with_name("System.map").read_text()).groups())
    return profiles.Profile([stack for stack in profile.stacks
                             if not start <= stack.first_address < end])


def as_good_as_control(image, directory, pmu, skid, workload, options=()):
    control, *precise = record_levels(image, directory, pmu, skid, workload,
                                      range(3 if pmu == "ibs" else 4), options)
    if "--all-cpus" in options:
        precise = [outside_context_switches(image, profile) for profile in precise]
    assert control.broken < 1
    for profile in precise:
        assert profile.broken <= control.broken + 0.2 and not profile.lying


def run_selftest(image, directory, pmu, *arguments, wrapper=(), program=None, **guest):
    """Return the exit status, and the names of the cases that passed and that failed."""
    result = boot.run(boot.Guest(image, pmu, **guest),
                      [*wrapper, program or selftest.build(), *arguments], directory, check=False)
    verdicts = {True: set(), False: set()}
    for line in result.stdout.splitlines():
        if line.startswith(("ok ", "not ok ")):
            if "SKIP" in line:
                assert "refuses XMM registers" in line, line
            else:
                verdicts[line.startswith("ok")].add(line.split(".")[1])
    return result, verdicts[True], verdicts[False]


def selftest_passes(image, directory, pmu, *arguments, **options):
    result, passed, failed = run_selftest(image, directory, pmu, *arguments, **options)
    assert passed and not failed and result.status == 0, result.stdout + result.stderr
    return passed - XMM_CASES
