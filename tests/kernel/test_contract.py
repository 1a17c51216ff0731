# SPDX-License-Identifier: GPL-2.0
"""Every register of every sample on the patched 7.3, against the model's log."""
import itertools
from dataclasses import replace

import pytest

import contract
import entry
import scenarios
from precise.lab import abi, boot, sampler
from precise.lab.abi import CALLCHAIN, DWARF, REGS_INTR, REGS_USER, STACK_USER, Attr
from precise.lab.sampler import Job
from scenarios import BOTH

PMUS = [pmu for pmu in boot.PMUS if pmu != "none"]
FULL = pytest.mark.full
PEBS = ("skylake", "icelake", "arch",
        *(pytest.param(pmu, marks=FULL) for pmu in ("haswell", "sierraforest", "hybrid")))
LARGE = Attr(BOTH, period=211, user_mask=abi.GPRS, intr_mask=abi.GPRS)


@pytest.mark.parametrize("pmu", PMUS)
def test_table(patched, tmp_path, pmu):
    """For format 1, upstream's driver finds the IP with the LBR, which only works without skid."""
    scenarios.table(patched, tmp_path, pmu, (0, 0 if pmu == "ivybridge" else 60))


@pytest.mark.parametrize("pmu", [pmu if pmu == "icelake" else pytest.param(pmu, marks=FULL)
                                 for pmu in PMUS if pmu != "ivybridge"])
def test_table_with_fused_branches(patched, tmp_path, pmu):
    scenarios.table(patched, tmp_path, pmu, fuse=True)


@pytest.mark.parametrize("pmu, atom", [("hybrid", "hybrid"), ("hybrid-arch", "arch-basic")])
def test_task_migrates_between_two_pmus(patched, tmp_path, pmu, atom):
    """Each PMU has an event of its own, and the rule for the one without GPRs differs."""
    guest = boot.Guest(patched, pmu, (0, 60))
    units = boot.run(guest, ["sh", "-c", "cd /sys/bus/event_source/devices; "
                             "cat cpu_core/type cpu_atom/type"], tmp_path).stdout.split()
    jobs = [Job("migrates", tuple(Attr(request, level, 131, config=int(unit) << abi.PMU_TYPE_SHIFT)
                                  for unit in units), 20)
            for request in scenarios.REQUESTS for level in (1, 2, 3)]
    for outcome in sampler.run(guest, jobs, tmp_path):
        for cpu, model in enumerate((pmu, atom)):
            mine = [record for record in outcome.records if record.cpu == cpu]
            contract.check(model, replace(outcome, records=mine), cpu)


@pytest.mark.parametrize("pmu", PEBS)
def test_record_with_kernel_state(patched, tmp_path, pmu):
    scenarios.kernel_state(patched, tmp_path, pmu)


@pytest.mark.parametrize("size", (0, 8, 65528))
def test_dump_size(patched, tmp_path, size):
    scenarios.dump_sizes(patched, tmp_path, [size])


@pytest.mark.parametrize("pmu", PEBS)
def test_large_pebs_shares_a_buffer_with_a_dwarf_event(patched, tmp_path, pmu):
    job = Job("compute", (LARGE, Attr(DWARF | REGS_INTR, period=4999)), 10000, 4)
    outcome, = sampler.run(boot.Guest(patched, pmu, (0, 0), cpus=1), [job], tmp_path)
    assert {*contract.check(pmu, outcome, 0, large=True)} == {"exact", "user R", "intr R"}
    assert {"user P", "intr P"} <= {*contract.check(pmu, outcome, 1)}


@pytest.mark.parametrize("loop, laps", [("reads", 1000), ("sleeps", 10)])
@pytest.mark.parametrize("pmu", PEBS)
def test_large_pebs_drained_without_a_pmi(patched, tmp_path, pmu, loop, laps):
    outcome, = sampler.run(boot.Guest(patched, pmu, cpus=1), [Job(loop, (LARGE,), laps)],
                           tmp_path)
    assert not any(record.nmi for record in outcome.records)
    sources = contract.check(pmu, outcome, large=True)
    assert sources["user R"] > 200 and sources["intr R"] > 200


@pytest.mark.parametrize("pmu", PEBS)
def test_dwarf_event_drained_by_read(patched, tmp_path, pmu):
    """With this much skid, read() finds a record before its PMI has come."""
    job = Job("reads", (Attr(DWARF | REGS_INTR, period=4001, kernel=True),), 1500)
    outcome, = sampler.run(boot.Guest(patched, pmu, (3000, 3000), cpus=1), [job], tmp_path)
    drained = [sample for sample in outcome.samples() if sample.intr is None]
    assert len(drained) > 50
    # These are the user's registers in read(): the same place each time, and its arguments.
    assert {(sample.user["ip"], sample.user["dx"]) for sample in drained} == {
        (drained[0].user_chain[0], 8)}


@pytest.mark.parametrize("pmu", ("icelake", "arch"))
def test_xmm_block_is_wholly_the_records(patched, tmp_path, pmu):
    job = Job("compute", (Attr(DWARF | REGS_INTR, period=1009, intr_mask=abi.GPRS | abi.XMM),),
              20000)
    outcome, = sampler.run(boot.Guest(patched, pmu, boot.LONG_SKID), [job], tmp_path)
    sources = contract.check(pmu, outcome)
    assert sources["user P"] > 200 and sources["intr R"] > 200 and not sources["intr P"]
    assert len({sample.intr["xmm0.0"] for sample in outcome.samples() if sample.intr}) > 100


@pytest.mark.parametrize("pmu", ("icelake", "arch"))
def test_xmm_alone_survives_a_pmi_in_the_kernel(patched, tmp_path, pmu):
    job = Job("syscall", (Attr(REGS_INTR, period=131, intr_mask=abi.XMM),), 300)
    outcome, = sampler.run(boot.Guest(patched, pmu, boot.LONG_SKID), [job], tmp_path)
    assert sum(abi.in_kernel(record.nmi.regs["sp"]) for record in outcome.records[:-1]) > 50
    assert all(sample.intr for sample in outcome.samples())


@pytest.mark.parametrize("pmu", boot.MAIN_PMUS)
def test_data_address_stays_the_records(patched, tmp_path, pmu):
    attr = Attr(DWARF | abi.ADDR | abi.DATA_SRC | abi.WEIGHT, period=1009, kernel=True)
    if pmu != "ibs":
        attr = replace(attr, type=abi.TYPE_RAW, config=scenarios.ALL_LOADS, period=307)
    outcome, = sampler.run(boot.Guest(patched, pmu, boot.LONG_SKID),
                           [Job("syscall", (attr,), 600)], tmp_path)
    contract.check(pmu, outcome)
    loads = [(sample.address, record.load) for sample, record
             in contract.pair(pmu, attr, outcome.samples(), outcome.records) if record.load]
    assert len({*loads}) > 20 and all(found == true for found, true in loads)


def test_ibs_without_a_valid_rip(patched, tmp_path):
    scenarios.invalid_rips(patched, tmp_path)


@pytest.mark.parametrize("pmu", ("icelake", "ibs"))
def test_deferred_chain_is_that_of_the_kernel_entry(stock, patched, tmp_path, pmu):
    """Upstream's unwinder loses the chains of some samples, with the series or without."""
    before, after = (entry.deferred_chains(image, tmp_path, pmu) for image in (stock, patched))
    assert after < before + 0.02


def test_ibs_fetch(patched, tmp_path):
    guest = boot.Guest(patched, "ibs")
    unit = int(boot.run(guest, ["cat", "/sys/bus/event_source/devices/ibs_fetch/type"],
                        tmp_path).stdout)
    jobs = [Job("syscall", (Attr(request, 0, 2000, True, unit),), 1000)
            for request in (BOTH, DWARF | REGS_INTR)]
    for outcome in sampler.run(guest, jobs, tmp_path):
        assert {record.detail for record in outcome.records} == {0}
        assert {"user P", "user T", "intr P"} <= {*contract.check("ibs", outcome)}


@pytest.mark.parametrize("pmu", boot.MAIN_PMUS)
def test_32_bit_task(patched, tmp_path, pmu):
    jobs = [Job("compute", (Attr(request, period=1009, kernel=True),), 10000)
            for request in (BOTH, DWARF | REGS_INTR)]
    for outcome in sampler.run(boot.Guest(patched, pmu, boot.LONG_SKID), jobs, tmp_path, 32):
        assert contract.check(pmu, outcome, bits=32)["exact"] > 100


@FULL
@pytest.mark.parametrize("pmu", boot.MAIN_PMUS)
def test_bpf_handler_sees_the_precise_ip(debug, tmp_path, pmu):
    """The handler keeps the samples whose context has an odd IP."""
    job = Job("compute", (Attr(DWARF | REGS_INTR, period=20011, kernel=True),), 400000,
              bpf=sampler.FILTER)
    outcome, = sampler.run(boot.Guest(debug, pmu, boot.LONG_SKID), [job], tmp_path)
    kept = [record for record in outcome.records if record.sampled_ip & 1]
    assert len(kept) < len(outcome.records) - 20
    assert contract.check(pmu, replace(outcome, records=kept), minimum=20)["user P"]


def attr_matrix():
    fields = (REGS_USER, REGS_INTR, STACK_USER, CALLCHAIN)
    requests = [sum(chosen) for count in range(5)
                for chosen in itertools.combinations(fields, count)]
    masks = (abi.GPRS, abi.GPRS | abi.SEGMENTS, abi.GPRS | abi.XMM, abi.XMM)
    return [Job("compute", (Attr(request, level, 5000, kernel, freq=freq, intr_mask=mask),), 0, 0)
            for request in requests for level in range(4) for kernel in (False, True)
            for freq in (False, True) for mask in masks[:4 if request & REGS_INTR else 1]]


@pytest.mark.parametrize("pmu", PMUS)
def test_the_same_attrs_open(stock, patched, tmp_path, pmu):
    before, after = ([outcome.errno for outcome
                      in sampler.run(boot.Guest(image, pmu, cpus=1), attr_matrix(), tmp_path)]
                     for image in (stock, patched))
    assert before == after and before.count(0) > 50 and any(before)


def test_unprivileged_call_chain_must_exclude_the_kernel(stock, patched, tmp_path):
    """This is upstream's rule, and perf obeys it. The series leaves it as it is."""
    jobs = [Job("compute", (Attr(DWARF, kernel_chain=chain),), 0, 0) for chain in (True, False)]
    tmp_path.chmod(0o777)
    for image in (stock, patched):
        outcomes = sampler.run(boot.Guest(image), jobs, tmp_path, wrapper=scenarios.UNPRIVILEGED)
        assert [outcome.errno for outcome in outcomes] == [13, 0]
