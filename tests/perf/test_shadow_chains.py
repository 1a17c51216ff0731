# SPDX-License-Identifier: GPL-2.0
"""perf record --call-graph shstk."""
import re

import pytest
from harness import Stats

from precise.build import perf, programs
from precise.host.system import ROOT, output
from precise.lab import abi, boot
from precise.oracle import profiles, shadow_stacks
from precise.oracle.shadow_stacks import Program

full = pytest.mark.full

RECORD = ("record", "-N", "--no-bpf-event", "-e", "cycles:ppu", "-c", "7001", "--call-graph",
          "shstk", "-o", "data")
INSTEAD = "Use --unwind or --call-graph dwarf instead."
TUNABLES = "glibc.cpu.x86_shstk=permissive:glibc.cpu.hwcaps=SHSTK"


def record(image, directory, *command, shstk=True, env=()):
    return boot.run(boot.Guest(image, "icelake", shstk=shstk),
                    ["env", *env, perf.build(), *RECORD, *command], directory, check=False)


def marks(directory):
    return [bool(misc & abi.MISC_SHSTK) for misc, _ in profiles.sample_headers(directory / "data")]


def forced(workload, laps):
    force = programs.build(ROOT / "lab/guest/force_shstk.c", "-shared", "-fPIC")
    return Program(["env", f"LD_PRELOAD={force}", str(programs.workload(workload)), laps], outer=1)


def test_chain_is_that_of_the_sampled_instruction_and_stock_reads_it(recent, tmp_path):
    """That workload is mostly calls and returns, and has no frame pointers."""
    score = shadow_stacks.score(boot.Guest(recent, "icelake"), forced("chains", "200000"),
                                "cycles:ppu", tmp_path)
    assert score.samples > 1000 and score.at_sample == score.samples, score

    data, stock = next(tmp_path.glob("*data")), perf.build(stock=True)
    assert "CALLCHAIN" in (attr := output(stock, "evlist", "-v", "-i", data))
    assert "STACK_USER" not in attr and "RAW" not in attr
    # Ours mends the loader's chains, which come first.
    theirs, ours = (output("sh", "-c", '"$0" script --no-inline -F ip -i "$@" 2>&1', *command)
                    .split("\n\n")[score.before + 1:] for command
                    in ((stock, data), (perf.build(), data, "--unwind-at=interrupt")))
    assert len(ours) > 1000 and theirs == ours
    stats = output(perf.build(), "report", "-i", data, "--unwind-stats", "--comms", "chains")
    assert float(re.search(r"([\d.]+)% +\d+ +complete", stats)[1]) > 95


@pytest.mark.parametrize("event", ["cpu-clock:u", "cycles:ppu"])
def test_chain_through_a_signal_handler_is_not_called_complete(recent, tmp_path, event):
    """The shadow stack lacks the function that the signal has interrupted."""
    (tmp_path / "handler.c").write_text("""#include <signal.h>
        void handler(int number) { for (volatile int i = 0; i < 5000000; i++); }
        int main(void) { signal(SIGUSR1, handler); raise(SIGUSR1); return 0; }""")
    output("gcc", "-O2", "handler.c", "-o", "handler", cwd=tmp_path)
    force = programs.build(ROOT / "lab/guest/force_shstk.c", "-shared", "-fPIC")
    boot.run(boot.Guest(recent, "icelake", shstk=True), [
        perf.build(), "record", "-N", "--no-bpf-event", "-e", event, "-c", "100003",
        "--call-graph", "shstk", "-o", "data", "env", f"LD_PRELOAD={force}", "./handler"], tmp_path)
    stats = Stats(perf.build(), tmp_path / "data", "--symbols", "handler")
    assert "user stacks (shstk)" in stats.text and set(+stats.counts) == {"frames may be missing"}


@full
@pytest.mark.parametrize("name, pmu, fred, event", [
    ("lua", "arch", True, "cycles:ppu"), ("lua", "ibs", False, "cycles:pp"),
    ("xz", "arch", True, "cycles:ppu"), ("xz", "skylake", False, "cycles:pp")])
def test_real_program(recent, tmp_path, name, pmu, fred, event):
    program = shadow_stacks.lua() if name == "lua" else shadow_stacks.xz(tmp_path)
    score = shadow_stacks.score(boot.Guest(recent, pmu, fred=fred), program, event, tmp_path)
    print(score)
    assert score.samples > 5000 and not score.false
    # That script calls longjmp() for each of its words, whose end has a gap in its chain.
    assert score.right >= (0.995 if name == "lua" else 0.999) * score.samples


@pytest.mark.parametrize("order", [1, -1])
def test_software_events_do_not_get_each_others_chains(recent, tmp_path, order):
    """The workload has no frame pointers, so only the shadow stack leads to its start."""
    events = ["-e", "page-faults/call-graph=shstk,name=asks/u",
              "-e", "page-faults/call-graph=fp,name=plain/u"]
    force = programs.build(ROOT / "lab/guest/force_shstk.c", "-shared", "-fPIC")
    boot.run(boot.Guest(recent, shstk=True), [
        perf.build(), "record", "-N", "--no-bpf-event", "-c", "1", "-o", "data",
        *(events if order == 1 else events[2:] + events[:2]),
        "env", f"LD_PRELOAD={force}", "sort", "-o", "/dev/null", "/etc/passwd"], tmp_path)
    samples = output(perf.build(stock=True), "script", "--no-inline", "-F", "event,ip",
                     "--comms", "sort", "-i", tmp_path / "data").split("\n\n")
    asks, plain = ([sample.split()[1:] for sample in samples if name in sample]
                   for name in ("asks", "plain"))
    assert len(asks) == len(plain)
    assert sum(len(ours) > len(theirs) for ours, theirs in zip(asks, plain)) > 5


def test_cpu_is_not_ready(recent, tmp_path):
    done = record(recent, tmp_path, "true", shstk=False)
    assert done.status and "this CPU has no shadow stacks" in done.stderr and INSTEAD in done.stderr
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("hidden, words", [
    ("mount -t tmpfs none $PMU", "this kernel cannot take call chains"),
    ("echo 0 >/tmp/no; mount --bind /tmp/no $PMU/shstk_callchain", "CONFIG_X86_USER_SHADOW_STACK")])
def test_kernel_is_not_ready(recent, tmp_path, hidden, words):
    script = f'PMU=/sys/bus/event_source/devices/software; {hidden}; exec "$@"'
    done = record(recent, tmp_path, "true", env=("sh", "-ec", script, "sh"))
    assert done.status and words in done.stderr and INSTEAD in done.stderr


@pytest.mark.parametrize("theirs, ours", [
    (None, TUNABLES), ("glibc.malloc.check=1", TUNABLES + ":glibc.malloc.check=1"),
    ("a=1:glibc.cpu.hwcaps=-AVX",
     "glibc.cpu.x86_shstk=permissive:a=1:glibc.cpu.hwcaps=SHSTK,-AVX")])
def test_old_c_library_and_the_users_tunables(recent, tmp_path, theirs, ours):
    """That is Debian 12's. The script's interpreter is what counts."""
    (tmp_path / "script").write_text('#!/bin/sh\necho "$GLIBC_TUNABLES"\n')
    (tmp_path / "script").chmod(0o755)
    done = record(recent, tmp_path, "./script", env=[f"GLIBC_TUNABLES={theirs}"] * bool(theirs))
    assert done.status == 0 and done.stdout == ours + "\n" and not any(marks(tmp_path))
    assert re.search("older than glibc 2.39|--enable-cet", done.stderr) and INSTEAD in done.stderr


def test_running_task_is_not_ready(recent, tmp_path):
    assert "Task 1 has no shadow stack" in record(recent, tmp_path, "-p", "1", "true").stderr


@full
def test_c_library_of_debian_13_is_not_ready(recent, tmp_path):
    program = programs.workload("chains", "-fcf-protection", "-Wl,-z,shstk",
                                *shadow_stacks.use_libc(shadow_stacks.debian_13()))
    done = record(recent, tmp_path, program, "10000")
    assert done.status == 0 and "was built without --enable-cet" in done.stderr
    assert marks(tmp_path) and not any(marks(tmp_path))


@full
@pytest.mark.parametrize("how", ("marked", "program", "library", "dlopen"))
def test_code_that_is_not_made_for_it_survives(recent, tmp_path, how):
    """The library returns by a push and a RET, which a shadow stack would not let it."""
    (tmp_path / "hop.c").write_text('void hop(void) { asm("lea 1f(%%rip), %%rax; push %%rax; '
                                    'ret; 1:" ::: "rax"); }')
    (tmp_path / "main.c").write_text("""#include <dlfcn.h>
        void hop(void);
        int main(void) { for (volatile int i = 0; i < 1000000; i++); CALL; return 0; }""")
    call = {"marked": "", "dlopen": '((void (*)(void))dlsym(dlopen("./hop.so", 2), "hop"))()'}
    gcc = ("gcc", "-O2", *shadow_stacks.ready_glibc())
    output(*gcc, "-fcf-protection=none", "-shared", "hop.c", "-o", "hop.so", cwd=tmp_path)
    output(*gcc, f"-fcf-protection={'none' if how == 'program' else 'full'}", "main.c",
           f"-DCALL={call.get(how, 'hop()')}", *{"program": ["hop.c"], "library": ["./hop.so"]}.get(
               how, []), "-o", "main", cwd=tmp_path)

    done = record(recent, tmp_path, "./main")
    assert done.status == 0, done
    assert any(marks(tmp_path)) == (how in call) == (INSTEAD not in done.stderr), done
    assert ("hop.so was built without -fcf-protection" in done.stderr) == (how == "library")
    assert ("./main is no 64-bit program that is marked" in done.stderr) == (how == "program")
