# SPDX-License-Identifier: GPL-2.0
"""Checks of one kernel image with the PMI in entry and exit code."""
import re
import struct
from collections import Counter, defaultdict
from dataclasses import replace

import contract
from precise.build import perf
from precise.host.system import output
from precise.lab import abi, boot, sampler, truth
from precise.lab.abi import DWARF, REGS_USER, STACK_USER, Attr, in_kernel
from precise.lab.sampler import Job
from precise.oracle import profiles
from scenarios import levels, opens

PAGE_FAULT, LOCAL_TIMER = 14, 0xec
KERNEL_DS = 0x18
# The size of a task's kernel stack, and how far below its end pt_regs and their BX are.
STACK_SIZE, FRAME_SIZE = 1 << 14, 168
# How far below the end of the stack some registers are saved.
SLOTS = {"bx": 128, "r12": 144, "ss": 8}
SYSTEM_CALLS = (contract.INT80, truth.BY_SYSCALL, truth.BY_SYSENTER)
GETPPID = {truth.BY_SYSCALL: 110, contract.INT80: 64}
# A period that shares a factor with a loop's length keeps sampling the same instructions. The
# length of a loop through the kernel depends on the build, so a sweep uses several periods.
SWEEP = range(1009, 1015)
# In the workload `syscalls`. The wrappers in libc make no frame, so their callers are missing.
CALLERS = {"getppid": ["main"], "getuid": ["middle", "main"],
           "getgid": ["deep_inner", "deep", "main"]}


def symbol(image, name):
    return int(re.search(rf"(\w+) . {name}\n", image.with_name("System.map").read_text())[1], 16)


def entry_instructions(image, pattern):
    """Return the addresses of the instructions in entry code that match."""
    listing = output("objdump", "-d", f"--start-address={symbol(image, '__entry_text_start')}",
                     f"--stop-address={symbol(image, '__entry_text_end')}",
                     image.with_name("vmlinux"))
    return {int(at, 16) for at in re.findall(rf"^(\w+):.*\t(?:{pattern})", listing, re.MULTILINE)}


def eretu(image):
    """Older binutils do not know that instruction."""
    start = symbol(image, "asm_fred_exit_user")
    listing = output("objdump", "-d", f"--start-address={start}", f"--stop-address={start + 64}",
                     image.with_name("vmlinux"))
    return int(re.search(r"^(\w+):\tf3 0f 01 ca", listing, re.MULTILINE)[1], 16)


def at_skid_zero(image, directory, loop, pmu="icelake", bits=64, append="", parts=contract.WHOLE):
    """A sample on the last user instruction has its PMI on the first of the kernel's."""
    jobs = [Job(loop, (opens(pmu, Attr(DWARF, level, 1009 if pmu == "ibs" else 53)),),
                10000 if pmu == "ibs" else 600) for level in levels(pmu)[:2]]
    guest = boot.Guest(image, pmu, (0, 0), cpus=1, append=append)
    for outcome in sampler.run(guest, jobs, directory, bits):
        sources = contract.check(pmu, outcome, bits=bits, parts=parts)
        assert sources["user T"] >= 3 and not sources["user absent"], sources


def by_distance(guest, directory, job, causes, bits=64, wrapper=(), parts=contract.WHOLE):
    """Check a job. Map each distance from a kernel entry to the PMIs there, and their samples."""
    outcome, = sampler.run(guest, [job], directory, bits, wrapper)
    contract.check(guest.pmu, outcome, bits=bits, parts=parts)
    found = defaultdict(list)
    for sample, record in contract.pair(guest.pmu, job.attrs[0], outcome.samples(),
                                        outcome.records):
        left = record.nmi.left_user
        if left and left.detail in causes:
            found[record.nmi.instructions - left.instructions].append((record.nmi, sample))
    return found


def walk(guest, directory, loop, length=400, **options):
    """Use the skid to put a PMI on every instruction from a system call to its return.

    Return each PMI with its sample, in the order of the path. INT 0x80 returns the way that
    exceptions and interrupts do.
    """
    job = Job(loop, (Attr(DWARF, 2, 101, stack=8),), 500, length // 14)
    if guest.pmu == "ibs":
        # It samples the kernel anyway, and all over.
        job = Job(loop, (Attr(DWARF, 2, 1009, True, stack=8, kernel_chain=False),), 500, 12)
    found = by_distance(replace(guest, skid=(0, length)), directory, job, SYSTEM_CALLS, **options)
    returns = ({eretu(guest.bzimage)} if guest.fred
               else entry_instructions(guest.bzimage, "iretq|sysret"))
    lengths = Counter(distance for distance in found for nmi, _ in found[distance]
                      if nmi.regs["ip"] in returns)
    # An interrupted call takes longer. Under IBS, so many are that their length can be commonest.
    last = min(length for length, count in lengths.items() if 4 * count > max(lengths.values()))
    assert {*range(last)} <= {*found}
    return [pair for distance in range(last + 1) for pair in found[distance]]


def absent(path):
    return sorted({hex(nmi.regs["ip"]) for nmi, sample in path if sample.user is None})


def every_instruction(image, directory, loop, pti="on"):
    assert not absent(walk(boot.Guest(image, "icelake", append=f"pti={pti}"), directory, loop))


def walk_interruption(guest, directory, cause, length=110, **options):
    """The same, from a page fault or a timer interrupt until well into its C handler."""
    attr = Attr(DWARF, 2, 211, stack=8)
    if cause == "fault":
        job = Job("faults", (replace(attr, period=29),), 1000, length // 11)
        guest, vector = replace(guest, skid=(0, length + 30)), PAGE_FAULT
    else:
        clock = Attr(precise=0, period=30011, type=abi.TYPE_SOFTWARE)
        job = Job("compute", (attr, clock), 20000, 16)
        guest, vector = replace(guest, skid=(length, 2 * length)), LOCAL_TIMER
    found = defaultdict(list)
    # One run has only a few PMIs at each distance from a timer interrupt, and can miss some.
    for seed in range(guest.seed, guest.seed + 4):
        for distance, pairs in by_distance(replace(guest, seed=seed), directory, job, (vector,),
                                           **options).items():
            found[distance] += pairs
        if {*range(length)} <= {*found}:
            break
    assert {*range(length)} <= {*found}
    return [pair for distance in range(length) for pair in found[distance]]


def every_instruction_of_an_interruption(image, directory, cause, pti="on"):
    guest = boot.Guest(image, "icelake", append=f"pti={pti}")
    assert not absent(walk_interruption(guest, directory, cause))


def after_faulting_iret(image, directory, pti):
    """Return each sample with its record. BX looks like a return address."""
    job = Job("bad_iret", (Attr(REGS_USER | STACK_USER, 1, 1009, True, stack=8),), 40, 12)
    outcome, = sampler.run(boot.Guest(image, "icelake", (0, 60), append=f"pti={pti}"), [job],
                           directory, wrapper=("env", f"BX={symbol(image, 'asm_exc_page_fault')}"))
    start = symbol(image, "fixup_bad_iret")
    assert sum(0 <= record.nmi.regs["ip"] - start < 100 for record in outcome.records[:-1]) > 10
    return [*zip(outcome.samples(), outcome.records)]


def has_faults_frame(sample, record, iret):
    """That frame holds the IRET's address and the kernel's SP."""
    return any(value == iret or abs(value - record.nmi.regs["sp"]) <= 1 << 16
               for value in filter(in_kernel, (sample.user or {}).values()))


def faulting_iret(image, directory, pti="on"):
    """The fault's frame is not taken for the user's."""
    iret = symbol(image, "native_irq_return_iret")
    for sample, record in after_faulting_iret(image, directory, pti):
        assert not has_faults_frame(sample, record, iret), sample


def ist_in_entry_and_exit(image, directory, pti="on", parts=contract.WHOLE, slot="bx"):
    """Watch a saved register, so that #DB interrupts the code that stores it and that loads it.

    The user's registers are right all the time, also before they are saved.
    """
    guest = boot.Guest(image, "icelake", (0, 60), append=f"pti={pti}")
    jobs = [Job("watched_slot", (Attr(DWARF, 2, period, True, stack=8, kernel_chain=False),), 30, 8)
            for period in SWEEP]

    def run(address):
        return sampler.run(guest, jobs, directory, wrapper=("env", f"SLOT={address:#018x}"))

    sp = Counter(record.regs["sp"] for record in run(0)[0].records
                 if in_kernel(record.regs["sp"])).most_common(1)[0][0]
    end = (sp | STACK_SIZE - 1) + 1
    found = defaultdict(list)
    for outcome in run(end - SLOTS[slot]):
        contract.check("icelake", outcome, parts=parts)
        for sample, record in contract.pair("icelake", outcome.job.attrs[0], outcome.samples(),
                                            outcome.records):
            if left := record.nmi.left_user:
                found[left.detail, left.regs["ax"]].append(
                    (record.nmi.instructions - left.instructions, record.nmi.regs, sample))
    handler = symbol(image, "exc_debug")
    for call in GETPPID.items():
        ist = next(regs["sp"] for _, regs, _ in found[call] if 0 <= regs["ip"] - handler < 64)
        saved = min(distance for distance, regs, _ in found[call]
                    if end - STACK_SIZE < regs["sp"] < end - FRAME_SIZE)
        assert sum(distance > saved and abs(regs["sp"] - ist) < 1024
                   for distance, regs, _ in found[call]) > 100
        assert all(sample.user for _, _, sample in found[call])


def rejected_32_bit_syscall(image, directory, chains=True):
    """The stub for it runs on the user's SP, which here points into the task's kernel stack.

    The registers are the live ones, as they are for any other SP.
    """
    guest = boot.Guest(image, "ibs", (0, 0), append="ia32_emulation=0")
    jobs = [Job(loop, (Attr(DWARF, 2, 1009, True, stack=8),), laps)
            for loop, laps in (("syscall", 300), ("forged_sp", 60000))]

    def run(sp):
        return sampler.run(guest, jobs, directory, wrapper=("env", f"SP={sp:#018x}"))

    def commonest_kernel_sp(outcome):
        return Counter(filter(in_kernel, (each.regs["sp"] for each in outcome.records))
                       ).most_common(1)[0][0]

    lure = commonest_kernel_sp(run(0)[0])
    calls, forged = run(lure)
    assert abs(commonest_kernel_sp(calls) - lure) < 1024
    start = symbol(image, "entry_SYSCALL32_ignore")
    inside = [sample for sample, record
              in contract.pair("ibs", jobs[1].attrs[0], forged.samples(), forged.records)
              if 0 <= record.nmi.regs["ip"] - start < 32 and record.nmi.regs["sp"] == lure]
    assert len(inside) > 20
    for sample in inside:
        assert sample.user["sp"] == lure and sample.user["ip"] == sample.user["cx"]
        assert not chains or sample.user_chain[:1] == [sample.user["ip"]]


def guessed_stack_address(image, directory, pti):
    """Put the address that a faulting IRET would leave into SI, and then a wrong guess at it."""
    guest = boot.Guest(image, "icelake", (0, 60), append=f"pti={pti}")
    jobs = [Job("guess", (Attr(REGS_USER | STACK_USER, 2, period, True, stack=8),), 1000)
            for period in SWEEP]
    iret = symbol(image, "native_irq_return_iret")

    def run(si, di):
        """Return whether any sample had no registers, and the SP at the IRET."""
        outcomes = sampler.run(guest, jobs, directory,
                               wrapper=("env", f"SI={si:#018x}", f"DI={di:#04x}"))
        frames = Counter(record.nmi.regs["sp"] for outcome in outcomes for record in outcome.records
                         if record.nmi and record.nmi.regs["ip"] == iret)
        return (any(not sample.user for outcome in outcomes for sample in outcome.samples()),
                frames.most_common(1)[0][0])

    frame = run(0, 0)[1]
    for di in (1, KERNEL_DS):
        right, wrong = run(frame, di), run(frame + (1 << 20), di)
        assert right == wrong and right[1] == frame


def bpf_output(image, directory, pmu):
    """A BPF handler passes the record's IP on, with an SP that can be the user's."""
    relay = Attr(DWARF, 0, 1, True, abi.TYPE_SOFTWARE, abi.SOFTWARE_BPF_OUTPUT, stack=8,
                 kernel_chain=False)
    jobs = [Job(loop, (Attr(REGS_USER, 2, period, True), relay), 200, 3, sampler.OUTPUT)
            for loop in ("int80", "syscall") for period in SWEEP]
    sampled = set()
    for outcome in sampler.run(boot.Guest(image, pmu, (0, 3)), jobs, directory):
        # In each context switch, the precise event runs for a while without the other.
        for sample, record in contract.pair(pmu, relay, outcome.samples(1), outcome.records,
                                            len(outcome.records) // 100):
            # A context in user mode is output as it is, and is outside the contract.
            if in_kernel(record.sampled_ip):
                sampled.add(record.sampled_ip)
                contract.check_at_pmi(sample, record)
                contract.check_chain(sample)
    assert {symbol(image, "native_irq_return_iret"), symbol(image, "entry_SYSCALL_64")} <= sampled


def deferred_chains(image, directory, pmu):
    """A chain that follows a sample starts at the user's IP at the PMI, wherever that lands.

    Return the share of samples that no chain follows.
    """
    jobs = [Job("syscall", (Attr(abi.CALLCHAIN, 2, period, True, defer=True),), 150)
            for period in SWEEP]
    kinds = Counter()
    for outcome in sampler.run(boot.Guest(image, pmu, (0, 60)), jobs, directory):
        starts = dict(struct.unpack_from("Q8xQ", body) for kind, _, body
                      in abi.records(outcome.files[0].read_bytes())
                      if kind == abi.RECORD_CALLCHAIN_DEFERRED)
        pairs = contract.pair(pmu, outcome.job.attrs[0], outcome.samples(), outcome.records,
                              len(outcome.records) // 20)
        # The event is off before the last system call returns.
        for sample, record in pairs[:-10]:
            context, cookie = sample.chain[-2:]
            assert context == abi.CONTEXT_USER_DEFERRED
            if cookie in starts:
                assert starts[cookie] == (record.nmi.left_user or record.nmi).regs["ip"]
            kinds["kernel" if record.nmi.left_user else "user", cookie in starts] += 1
    print(kinds)
    assert kinds["user", True] > 10 and kinds["kernel", True] > 1000
    return (kinds["user", False] + kinds["kernel", False]) / kinds.total()


def frame_pointer_chains(image, directory, pmu="icelake", mode="fp"):
    """Record with `perf record`. Count the samples on SYSCALL, and their wrong chains."""
    recording = profiles.Recording("syscalls", "cycles:ppu", ("--call-graph", mode, "-c", "1009"),
                                   ("-fno-omit-frame-pointer",))
    profiles.record(boot.Guest(image, pmu, (0, 0)), [recording], directory)
    script = (perf.build(stock=True), "script", "-i", directory / recording.file, "--no-inline",
              "-F", "tid,ip,sym,symoff")
    right = Counter()
    for line, block in zip(output(*script, "-G").splitlines(),
                           re.split(r"^ *\d+ *$", output(*script), flags=re.MULTILINE)[1:],
                           strict=True):
        # SYSCALL follows the five bytes that load its number.
        if sampled := re.search(rf"({'|'.join(CALLERS)})\S*\+0x5$", line):
            expected = [sampled[1], *CALLERS[sampled[1]]]
            names = re.findall(r"^\s+[0-9a-f]{1,12} (?:__GI_)?_*([a-z_]+)", block, re.MULTILINE)
            right[names[:len(expected)] == expected] += 1
    assert right.total() > 50
    return right.total(), right[False]


def frame_pointer_chains_are_right(image, directory, pmu="icelake"):
    assert frame_pointer_chains(image, directory, pmu)[1] == 0
