# SPDX-License-Identifier: GPL-2.0
"""The kernel's own selftests for x86 judge the lab's FRED and shadow stacks."""
import re

import pytest

from precise.build import kernel, programs
from precise.host import cache, sources
from precise.host.system import JOBS, need_32_bit, output
from precise.lab import boot

FOLDER = "tools/testing/selftests"
# Those that are about entering and leaving the kernel.
ENTRY = ("int_signal", "sigreturn", "single_step_syscall", "syscall_arg_fault", "syscall_nt",
         "sysret_rip", "sigtrap_loop", "fsgsbase", "ptrace_syscall")
RUN = 'for test; do timeout 300 "$test" >/dev/shm/log 2>&1; echo "${test##*/} $?"; done'
# 7.3 refuses userfaultfd on a shadow stack, so that case fails on any CPU unless it has to skip.
NO_USERFAULTFD = ("setpriv", "--bounding-set=-sys_ptrace")
# The test writes to its shadow stack through /proc.
BOOT = "pti=off proc_mem.force_override=always"
EXPLAINED_BELOW = {"sysret_rip_64", "syscall_numbering_64"}


def sources_of_selftests():
    return sources.excerpt("7.3", f"{FOLDER}/x86", f"{FOLDER}/lib.mk", f"{FOLDER}/kselftest.h",
                           f"{FOLDER}/kselftest_harness.h", "tools/include", "include/uapi/linux",
                           "arch/x86/include")


@pytest.fixture(scope="module")
def selftests():
    tree = sources_of_selftests()
    need_32_bit()
    return cache.entry(f"out/x86-selftests-{cache.key(tree.name)}", lambda into: output(
        "make", f"-j{JOBS}", "-C", tree / FOLDER / "x86", f"OUTPUT={into}",
        f"CC=gcc {' '.join(programs.KERNEL_HEADERS)}", "all_32", "all_64"))


def statuses(guest, tests, directory):
    lines = boot.run(guest, [*NO_USERFAULTFD, "sh", "-c", RUN, "sh", *tests], directory).stdout
    return {name: int(status) for name, status in map(str.split, lines.splitlines())}


@pytest.mark.parametrize("pmu, every", [
    ("arch", False), *(pytest.param(pmu, True, marks=pytest.mark.full) for pmu in ("arch", "ibs"))])
def test_selftests_pass_with_fred_as_without(recent, selftests, tmp_path, pmu, every):
    tests = [test for test in sorted(selftests.iterdir()) if every or test.name[:-3] in ENTRY]
    idt, fred = (statuses(boot.Guest(recent, pmu, append=BOOT, fred=fred, shstk=True, timeout=3000),
                          tests, tmp_path) for fred in (False, True))
    print(idt, fred, sep="\n")
    passed = {name for name in idt if not idt[name]}
    assert len(passed) > 0.7 * len(tests)
    assert {name for name in passed if fred[name]} <= EXPLAINED_BELOW


def test_sysret_rip_only_fails_on_what_fred_changes(recent, tmp_path):
    """It asserts that SYSCALL has put the flags into R11, which FRED is specified not to do."""
    source = (sources_of_selftests() / FOLDER / "x86/sysret_rip.c").read_text()
    source, count = re.subn(r"assert\(ctx->uc_mcontext.gregs\[REG_EFL\] ==[^;]*;", "", source)
    output("gcc", "-O2", "-no-pie", f"-I{FOLDER}", f"-I{FOLDER}/x86", "-o", tmp_path / "test",
           f"{FOLDER}/x86/clang_helpers_64.S", "-xc", "-", stdin=source, cwd=sources_of_selftests())
    text = boot.run(boot.Guest(recent, fred=True), ["./test"], tmp_path).stdout
    assert count <= 1 and text.count("[OK]") > 30


@pytest.mark.full
def test_syscall_numbering_only_fails_on_a_fault_of_the_kernel(selftests, tmp_path):
    """With FRED, 7.3 does not ignore the upper half of a system call's number. 6.12 does."""
    guest = boot.Guest(kernel.build("6.12", config="recent"), fred=True)
    assert statuses(guest, [selftests / "syscall_numbering_64"], tmp_path) == {
        "syscall_numbering_64": 0}


def shadow_stack_test(image, selftests, directory, fred):
    text = boot.run(boot.Guest(image, "icelake", append=BOOT, fred=fred, shstk=True),
                    [*NO_USERFAULTFD, selftests / "test_shadow_stack_64"], directory).stdout
    print(text)
    assert "[FAIL]" not in text
    return re.findall(r"^\[SKIP\]\s*(.*)", text, re.MULTILINE), text.count("[OK]")


@pytest.mark.parametrize("fred", (False, True))
def test_shadow_stack_selftest(recent, selftests, tmp_path, fred):
    skipped, passed = shadow_stack_test(recent, selftests, tmp_path, fred)
    assert passed >= 7 and all(re.search("probe|Userfaultfd", line) for line in skipped)


@pytest.mark.full
def test_shadow_stack_selftest_with_probes(debug, selftests, tmp_path):
    skipped, _ = shadow_stack_test(debug, selftests, tmp_path, False)
    assert all("Userfaultfd" in line for line in skipped)


@pytest.mark.parametrize("feature, name", [("fred", "FRED"), ("shstk", "shadow stacks")])
def test_kernel_that_leaves_a_feature_unused_is_an_error(stock, tmp_path, feature, name):
    done = boot.run(boot.Guest(stock, **{feature: True}), ["true"], tmp_path, check=False)
    assert done.status == 125 and f"does not use {name}" in done.stderr
