# SPDX-License-Identifier: GPL-2.0
"""The contract, as a check of samples against the model's log, bit for bit."""
from collections import Counter

from precise.lab import abi, truth
from precise.lab.abi import in_kernel

RESUME_FLAG, EXACT_FLAG = 1 << 16, 1 << 3
INT80 = 0x80
SYS_WRITE = 1
WITHOUT_GPRS = ("ibs", "icelake-basic", "arch-basic")
WHOLE = ("sizes", "fix", "entry", "regs-intr")


def sample_ip(sample, record):
    return record.sampled_ip if sample.misc & abi.MISC_EXACT_IP else record.regs["ip"]


def while_saving(record):
    """The sampler writes its records to the host after each round, and sleeps as it does."""
    left = record.nmi and record.nmi.left_user
    return bool(left) and (left.detail, left.regs["ax"]) == (truth.BY_SYSCALL, SYS_WRITE)


def align(attr, samples, records, unsampled):
    """Give each sample the next record that has its IP. Return None if that fails.

    A record gets no sample if the kernel stops the event before the PMI comes, which it
    does at a context switch and at the end. `unsampled` limits how often, apart from the
    sampler's own switches, whose number grows with the job.
    """
    def visible(ip):
        """Where a user's event skids into the kernel, 7.3 hides the IP and older kernels do not."""
        return 0 if in_kernel(ip) and not attr.kernel else ip

    pairs, passed_over = [], 0
    for record in records:
        sample = samples[len(pairs)] if len(pairs) < len(samples) else None
        if sample and visible(sample.ip) == visible(sample_ip(sample, record)):
            pairs.append((sample, record))
        elif record is records[-1] or (attr.kernel and in_kernel(record.sampled_ip)):
            passed_over += not while_saving(record)
        else:
            return None
    return pairs if len(pairs) == len(samples) and passed_over <= unsampled else None


def pair(pmu, attr, samples, records, unsampled=truth.MAX_UNSAMPLED):
    """Match samples with the records of the counter whose IPs they have, in order."""
    for counter in {(record.cpu, record.detail) for record in records}:
        mine = [record for record in records if (record.cpu, record.detail) == counter]
        if pmu == "ibs" and not attr.kernel:
            mine = [record for record in mine if not in_kernel(record.sampled_ip)]
        if (pairs := align(attr, samples, mine, unsampled)) is not None:
            return pairs
    raise AssertionError(f"{len(samples)} samples lack the IPs of the {len(records)} records")


def differences(block, expected, ignore=()):
    """The log has FLAGS from before the interrupt; delivering it may set RF in the frame."""
    return {name: (hex(expected[name]), hex(value)) for name, value in block.items()
            if name not in ignore
            and (value ^ expected[name]) & ~(RESUME_FLAG if name == "flags" else 0)}


def assert_record(block, record, ip):
    expected = {**record.regs, "ip": ip}
    found = {name: value & ~EXACT_FLAG if name == "flags" else value
             for name, value in block.items()}
    assert not differences(found, expected, ignore=("cs", "ss"))


def wrong_since(block, left, bits):
    """Compare with the state in which the task entered the kernel."""
    expected, ignore = dict(left.regs), []
    fast = left.detail in (truth.BY_SYSCALL, truth.BY_SYSENTER)
    if fast or left.detail == INT80:
        ignore.append("ax")
    if fast and bits == 32:
        # The vDSO and the kernel shuffle these between them, to look like INT 0x80.
        ignore += ["cx", "bp", "flags", *(f"r{n}" for n in range(8, 16))]
        ignore += ["ip"] * (0 < block["ip"] < 1 << 32)
        if left.detail == truth.BY_SYSENTER:
            expected["sp"] = expected["bp"]
    return differences(block, expected, ignore)


def check_user(pmu, attr, sample, record, large, bits):
    """Return where REGS_USER came from."""
    ip = sample_ip(sample, record)
    if not (attr.sample & (abi.CALLCHAIN | abi.STACK_USER) or pmu in WITHOUT_GPRS):
        if not in_kernel(ip) and not in_kernel(record.regs["sp"]):
            assert_record(sample.user, record, ip)
            return "R"
        if large:
            assert sample.user is None
            return "absent"
    return check_at_pmi(sample, record, bits)


def check_at_pmi(sample, record, bits=64):
    """Check a REGS_USER that must be of the PMI's instant."""
    if not in_kernel(record.nmi.regs["ip"]):
        assert not differences(sample.user, record.nmi.regs)
        return "P"
    if sample.user is None:
        at_once = record.nmi.instructions == record.instructions
        assert not (at_once and not in_kernel(record.sampled_ip)), "absent at skid 0"
        assert not sample.stack
        return "absent"
    assert not wrong_since(sample.user, record.nmi.left_user, bits)
    return "T"


def check_chain(sample):
    """Once REGS_USER is known to be right or absent, the chain only has to agree with it."""
    assert sample.user_chain[:1] == ([sample.user["ip"]] if sample.user else [])


def check_intr(pmu, attr, sample, record, rule_two):
    """Return where REGS_INTR came from."""
    xmm, gprs = attr.intr_mask & abi.XMM, attr.intr_mask & abi.GPRS
    unwinds = rule_two and attr.sample & (abi.CALLCHAIN | abi.STACK_USER)
    if (unwinds and not xmm) or (pmu in WITHOUT_GPRS and gprs):
        if xmm or (not attr.kernel and in_kernel(record.nmi.regs["ip"])):
            assert sample.intr is None
            return "absent"
        assert not differences(sample.intr, record.nmi.regs)
        return "P"
    ip = sample_ip(sample, record)
    if not attr.kernel and (in_kernel(ip) or in_kernel(record.regs["sp"])):
        assert sample.intr is None
        return "absent"
    assert_record(sample.intr, record, ip)
    return "R"


def check(pmu, outcome, event=0, large=False, bits=64, parts=WHOLE, minimum=50):
    """Check every sample of an event. Count the sources, as "user R", "intr absent" and so on."""
    attr = outcome.job.attrs[event]
    pairs = pair(pmu, attr, outcome.samples(event), outcome.records)
    assert len(pairs) >= minimum, attr
    sources = Counter()
    for sample, record in pairs:
        try:
            ip = sample_ip(sample, record)
            assert sample.misc & abi.MISC_MODE == (abi.MISC_KERNEL if in_kernel(ip)
                                                   else abi.MISC_USER)
            exact = bool(sample.misc & abi.MISC_EXACT_IP)
            sources["exact"] += exact
            # Format 1 has to work the IP out from the LBR, which can fail.
            if exact or pmu != "ivybridge":
                assert exact == (attr.precise > 1 or pmu in WITHOUT_GPRS)
            if attr.sample & abi.REGS_USER:
                sources["user " + check_user(pmu, attr, sample, record, large, bits)] += 1
                assert sample.user is None or sample.user_abi == bits // 32
                if attr.sample & abi.CALLCHAIN and "entry" in parts:
                    check_chain(sample)
            if attr.sample & abi.REGS_INTR:
                sources["intr " + check_intr(pmu, attr, sample, record, "regs-intr" in parts)] += 1
        except (AssertionError, AttributeError) as error:
            raise AssertionError(f"{error}\n{outcome.job.loop}: {attr}\n{sample}\n{record}")
    return sources
