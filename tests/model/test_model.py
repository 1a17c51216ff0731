# SPDX-License-Identifier: GPL-2.0
"""The PMU model by itself, on the stock kernel, against loops whose every state is known."""
import re
import shutil

import pytest

from precise.build import perf, programs
from precise.host import cache
from precise.host.system import output
from precise.lab import abi, boot, sampler, truth
from precise.lab.abi import REGS_INTR, Attr
from precise.lab.sampler import Job

INSTRUCTIONS = 1
# The "push" loop: each instruction's offset, and the next one's.
PUSH, POP, DEC, JNZ = 0, 1, 2, 5
NEXT = {PUSH: POP, POP: DEC, DEC: JNZ, JNZ: PUSH}
PEBS = ("haswell", "skylake", "icelake", "sierraforest", "hybrid", "arch")
MSR_FULL_PMC0, MSR_FIXED0 = 0x4c1, 0x309
INVERT, MASK_SHIFT = 1 << 23, 24


def in_loop(outcome, address):
    return address - outcome.measured in NEXT


@pytest.mark.parametrize("pmu", boot.MAIN_PMUS)
def test_counts_are_exact(stock, tmp_path, pmu):
    laps = (1000, 1001, 1234567)
    jobs = [Job("count", (Attr(precise=0, period=0, config=event),), n)
            for event in (0, INSTRUCTIONS) for n in laps]
    overheads = {outcome.measured - 2 * outcome.job.laps
                 for outcome in sampler.run(boot.Guest(stock, pmu), jobs, tmp_path)}
    # What is left is the way out of one read() and into the next.
    assert len(overheads) == 1 and 0 < overheads.pop() < 50


@pytest.mark.parametrize("pmu", PEBS)
def test_record_has_both_ips_and_the_registers_after(stock, tmp_path, pmu):
    period = 1001
    jobs = [Job("push", (Attr(REGS_INTR, level, period),), 50000) for level in (1, 2)]
    for outcome in sampler.run(boot.Guest(stock, pmu, (9, 9), cpus=1), jobs, tmp_path):
        samples = [sample for sample in outcome.samples() if in_loop(outcome, sample.ip)]
        assert len(samples) > 190
        top, positions = max(sample.intr["sp"] for sample in samples), []
        for sample in samples:
            regs, at = sample.intr, sample.ip - outcome.measured
            if outcome.job.attrs[0].precise == 1:
                at = next(before for before in NEXT if NEXT[before] == at)
            assert regs["sp"] == top - 8 * (at == PUSH)
            assert regs["dx"] == regs["cx"] + (at != POP)
            positions.append(4 * -(regs["cx"] + (at in (DEC, JNZ))) + [*NEXT].index(at))
        assert {b - a for a, b in zip(positions, positions[1:])} == {period}


def test_driver_finds_each_format(stock, tmp_path):
    formats = {"core2": "fmt0-", "ivybridge": "fmt1+", "haswell": "fmt2+", "skylake": "fmt3+",
               "sierraforest": "fmt5+", "hybrid": "fmt6+"}
    for pmu, name in formats.items():
        assert f"PEBS {name}" in boot.run(boot.Guest(stock, pmu), ["dmesg"], tmp_path).stdout


def test_hybrid_cpus_differ(stock, tmp_path):
    script = ("cat /sys/bus/event_source/devices/cpu_[ca]*/cpus; for cpu in 0 1; do "
              "dd if=/dev/cpu/$cpu/msr bs=8 count=1 "
              "skip=$((0x345)) iflag=skip_bytes | od -An -tu1 -j1 -N1; done")
    atom, core, *capabilities = map(int, boot.run(boot.Guest(stock, "hybrid"), ["sh", "-c", script],
                                                  tmp_path).stdout.split())
    assert (core, atom) == (0, 1) and [byte & 0xf for byte in capabilities] == [6, 5]


def test_fault_like_record_has_the_registers_before(stock, tmp_path):
    jobs = [Job("push", (Attr(REGS_INTR, level, 1001),), 50000) for level in (1, 2)]
    for outcome in sampler.run(boot.Guest(stock, "core2", (9, 9)), jobs, tmp_path):
        samples = [sample for sample in outcome.samples() if in_loop(outcome, sample.ip)]
        top = max(sample.intr["sp"] for sample in samples)
        assert len(samples) > 150
        assert {sample.ip - outcome.measured for sample in samples} == {*NEXT}
        for sample in samples:
            at = sample.ip - outcome.measured
            assert sample.intr["sp"] == top - 8 * (at == POP)
            assert sample.intr["dx"] == sample.intr["cx"] + (at != DEC)


def test_fused_pair_retires_as_one(stock, tmp_path):
    """Its sample names the first half, and both the record and the PMI come after the second."""
    job = Job("push", (Attr(REGS_INTR | abi.CALLCHAIN, period=1001),), 100000)
    outcome, = sampler.run(boot.Guest(stock, "icelake", fuse=True), [job], tmp_path)
    steps = [(sample.ip - outcome.measured, sample.user_chain[0] - outcome.measured)
             for sample in outcome.samples() if in_loop(outcome, sample.ip)]
    assert 295 < len(steps) <= 300 and {*steps} == {(PUSH, POP), (POP, DEC), (DEC, PUSH)}


def test_format_6_snapshots_the_counters_of_a_group(stock, tmp_path):
    """Read at the PMI instead, the second counter would include the varying skid."""
    tool = perf.build(stock=True)
    boot.run(boot.Guest(stock, "hybrid", (0, 200), cpus=1), [
        tool, "record", "-q", "--no-buildid", "--no-bpf-event", "-c", "5000", "-e",
        "{cpu_core/cycles/ppu,cpu_core/instructions/u}:S", programs.workload("chains"), "20000"],
        tmp_path)
    listing = output(tool, "script", "-i", tmp_path / "perf.data", "-F", "period,event")
    periods = re.findall(r"(\d+) +\S*instructions", listing)
    assert len(periods) > 100 and {*periods} == {"5000"}


def test_counter_mask(stock, tmp_path):
    """Every cycle retires exactly one instruction."""
    counts = {1 << MASK_SHIFT: True, 2 << MASK_SHIFT: False, INVERT: True,
              1 << MASK_SHIFT | INVERT: False, 2 << MASK_SHIFT | INVERT: True}
    jobs = [Job("count", (Attr(precise=0, period=0, type=abi.TYPE_RAW, config=0xc0 | bits),), 1000)
            for bits in counts]
    for outcome, counted in zip(sampler.run(boot.Guest(stock), jobs, tmp_path), counts.values()):
        assert 2000 < outcome.measured < 2050 if counted else outcome.measured == 0


@pytest.mark.parametrize("pmu, msrs", [("skylake", (MSR_FULL_PMC0, MSR_FULL_PMC0 + 3, MSR_FIXED0)),
                                       ("arch", (0x1900, 0x1980))])
def test_counter_write_beyond_its_width_faults(stock, tmp_path, pmu, msrs):
    for bits in (48, 49):
        (tmp_path / str(bits)).write_bytes(((1 << bits) - 1).to_bytes(8, "little"))
    script = "".join(f"dd if={bits} of=/dev/cpu/0/msr bs=8 seek={msr} oflag=seek_bytes "
                     "conv=notrunc; echo $?\n" for msr in msrs for bits in (48, 49))
    result = boot.run(boot.Guest(stock, pmu), ["sh", "-c", script], tmp_path)
    assert result.stdout.split() == ["0", "1"] * len(msrs)
    assert result.stderr.count("Input/output error") == len(msrs)


@pytest.mark.parametrize("skid", (0, 1, 7, 202))
@pytest.mark.parametrize("pmu", boot.MAIN_PMUS)
def test_skid_is_exact(stock, tmp_path, pmu, skid):
    """A call chain starts at the PMI, on a stock kernel too."""
    job = Job("push", (Attr(abi.CALLCHAIN, period=4001, kernel=True),), 200000)
    outcome, = sampler.run(boot.Guest(stock, pmu, (skid, skid)), [job], tmp_path)
    seen = [(sample.ip - outcome.measured, sample.chain[1] - outcome.measured)
            for sample in outcome.samples()
            if in_loop(outcome, sample.ip) and in_loop(outcome, sample.chain[1])]
    order = [*NEXT]
    assert len(seen) > 100
    assert {(order.index(pmi) - order.index(ip)) % 4 for ip, pmi in seen} == {(skid + 1) % 4}
    assert {record.nmi.instructions - record.instructions
            for record in outcome.records[:-1]} == {skid}


def test_skid_range_is_covered_and_seeded(stock, tmp_path):
    job = Job("push", (Attr(abi.CALLCHAIN, period=1001),), 100000)

    def skids(seed):
        guest = boot.Guest(stock, "icelake", (20, 29), seed)
        outcome, = sampler.run(guest, [job], tmp_path)
        return [record.nmi.instructions - record.instructions for record in outcome.records[:300]]

    first, second = skids(1), skids(2)
    assert {*first} == {*second} == {*range(20, 30)} and first != second


@pytest.mark.parametrize("pmu", ("skylake", "ibs"))
def test_run_repeats_exactly(stock, tmp_path, pmu):
    """A file on the host has the host's time, which a sample in write() would find."""
    in_memory = ("sh", "-c", 'cp jobs /dev/shm && cd /dev/shm && "$0" && cp records-* "$OLDPWD"')
    job = Job("syscall", (Attr(abi.TIME | abi.DWARF | REGS_INTR, kernel=True),), 2000)

    def recording():
        shutil.rmtree(tmp_path)
        outcome, = sampler.run(boot.Guest(stock, pmu, boot.LONG_SKID), [job], tmp_path,
                               wrapper=in_memory)
        assert len(outcome.samples()) > 100
        return cache.key(outcome.files[0]), cache.key(tmp_path / "truth")

    assert recording() == recording()


def test_logged_calls_are_those_of_the_source(stock, tmp_path):
    program = programs.workload("chains", "-no-pie")
    starts = sorted((int(address, 16), name) for address, name
                    in re.findall(r"^(\w+) [tT] (\w+)", output("nm", program), re.MULTILINE))
    boot.run(boot.Guest(stock, truth=tmp_path / "log", calls=True),
             [perf.build(stock=True), "record", "-q", "-N", "--no-bpf-event", "-e", "cycles:ppu",
              "-c", "1009", "-o", "/tmp/data", program, "20000"], tmp_path)

    def names(record):
        return tuple(max(each for each in starts if each[0] <= address)[1]
                     for address in (record.sampled_ip, *record.calls[:-3]))

    found = {names(record) for section in truth.read(tmp_path / "log").values()
             for record in section if starts[0][0] <= record.sampled_ip < starts[-1][0]
             and len(record.calls) > 2}
    chains = [(f"{side}_leaf", f"{side}_inner", f"{side}_outer", "main")
              for side in ("left", "right")]
    assert found == {chain[start:] for chain in chains for start in range(4)}
