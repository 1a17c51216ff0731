# SPDX-License-Identifier: GPL-2.0
"""The backports, Debian's own kernels, and the packaging route."""
import re

import pytest

import entry
import scenarios
from precise.build import kernel, selftest
from precise.host import cache, debian, sources
from precise.host.system import need, output
from precise.lab import boot
from precise.queue import series
from scenarios import ENTRY_CASES, INTR_CASES, SELFTEST_CASES

pytestmark = pytest.mark.full

BASES = pytest.mark.parametrize("base", series.BACKPORTS)
PMUS = pytest.mark.parametrize("pmu", ("skylake", "icelake", "ibs"))
# In 6.1, IBS cannot follow a task.
SYSTEM_WIDE = ("--all-cpus",)


def per_cpu(base, pmu):
    return (base, pmu) == ("6.1", "ibs")


@PMUS
@BASES
def test_selftest_fails_on_stock_and_passes_patched(tmp_path, base, pmu):
    """The harness of 6.1 cannot select a case, so stock gets mainline's build of the test."""
    assert scenarios.run_selftest(kernel.build(base, []), tmp_path, pmu, "-v", "dwarf")[2]
    assert len(scenarios.selftest_passes(kernel.build(base), tmp_path, pmu,
                                         program=selftest.build(base=base))) == SELFTEST_CASES


@PMUS
@BASES
def test_stable_parts_pass_their_selftest_and_the_contract(tmp_path, base, pmu):
    image = kernel.build(base, series.patches(base, stable=True))
    passed = scenarios.selftest_passes(image, tmp_path, pmu, program=selftest.build(True, "", base))
    assert len(passed) == SELFTEST_CASES - len(ENTRY_CASES | INTR_CASES)
    if pmu == "icelake":
        scenarios.table(image, tmp_path, pmu, parts=("sizes", "fix"))


@PMUS
@BASES
def test_broken_stacks_fall_to_the_controls_level(tmp_path, base, pmu):
    options = SYSTEM_WIDE * per_cpu(base, pmu)
    before, = scenarios.record_levels(kernel.build(base, []), tmp_path, pmu, None, "libm", (2,),
                                      options)
    print(f"stock: {before.broken:.1f}% broken")
    assert before.broken > 5
    for workload in ("libm", "syscalls"):
        scenarios.as_good_as_control(kernel.build(base), tmp_path, pmu, None, workload, options)


@pytest.mark.parametrize("base, pmu", [
    (base, pmu) for base in series.BACKPORTS
    for pmu in ("skylake", "icelake", "icelake-basic", "ibs") if not per_cpu(base, pmu)])
def test_table(tmp_path, base, pmu):
    scenarios.table(kernel.build(base), tmp_path, pmu, filters=pmu != "ibs")


@pytest.mark.parametrize("pti", ("on", "off"))
@BASES
def test_entry_and_exit(tmp_path, base, pti):
    image = kernel.build(base)
    for loop in ("syscall", "int80"):
        entry.every_instruction(image, tmp_path, loop, pti)
    guest = boot.Guest(image, "icelake", append=f"pti={pti}")
    assert not entry.absent(entry.walk(guest, tmp_path, "syscall", bits=32))
    entry.every_instruction_of_an_interruption(image, tmp_path, "fault", pti)
    entry.faulting_iret(image, tmp_path, pti)


@BASES
def test_frame_pointer_chain_of_a_sample_on_syscall(tmp_path, base):
    total, wrong = entry.frame_pointer_chains(kernel.build(base, []), tmp_path)
    assert wrong > 0.9 * total
    entry.frame_pointer_chains_are_right(kernel.build(base), tmp_path)


@pytest.mark.parametrize("base", ("6.18", "6.12"))
def test_rejected_32_bit_syscall(tmp_path, base):
    """6.1 cannot turn 32-bit system calls off at boot."""
    entry.rejected_32_bit_syscall(kernel.build(base), tmp_path)


@pytest.mark.parametrize("base", ("6.18", "6.12"))
def test_ibs_without_a_valid_rip(tmp_path, base):
    scenarios.invalid_rips(kernel.build(base), tmp_path)


@BASES
def test_odd_records(tmp_path, base):
    scenarios.dump_sizes(kernel.build(base), tmp_path, (0, 8, 65528))
    scenarios.kernel_state(kernel.build(base), tmp_path)


@BASES
def test_no_exported_symbol_or_structure_changes(base):
    """Kernel headers gain declarations, macros and inline functions, so no type can differ."""
    repository, patches = sources.source(base).repository, series.patches(base)
    patched = sources.patched_tree_id(repository, patches, {})

    def changes(*paths):
        return re.findall(r"^([-+])(?![-+]{2} )(.*)$", sources.git(
            repository, "diff", "base", patched, "--", *paths), re.MULTILINE)

    assert not [line for _, line in changes("arch", "include", "kernel")
                if re.search(r"EXPORT_|struct \w+ {", line)]
    headers = changes("arch/*.h", "include/*.h")
    assert {sign for sign, _ in headers} == {"+"}
    added = re.sub(r"/\*.*?\*/|#define \w+\s+BIT_ULL\(\d+\)", "",
                   " ".join(line for _, line in headers))
    assert re.fullmatch(r"(\s*(void \w+\(void\);|extern char( \w+\[\][,;])+|"
                        r"DECLARE_PER_CPU\([^()]*\);|static inline [^{}]*{[^{}]*}))+\s*", added)


@PMUS
@pytest.mark.parametrize("base", ("6.12", "6.1"))
def test_debians_own_kernel_has_the_fault(tmp_path, base, pmu):
    package = debian.Package("linux-image", base, sources.UPSTREAM[base].suites, source=False,
                             names=rf"linux-image-{base}\.\d+(-\d+|\+deb\d+)-amd64")
    image, = debian.unpacked(package).glob("boot/vmlinuz-*")
    result, _, failed = scenarios.run_selftest(image, tmp_path, pmu, "-v", "dwarf")
    print(image.name, result.stdout)
    assert failed == {"dwarf"} and "# Sample at " in result.stdout


def test_package_built_with_bindeb_pkg_boots_and_passes(tmp_path):
    need("debhelper", "rsync", "kmod", "cpio", "libssl-dev", "build-essential")
    origin, patches = sources.source("6.12"), series.patches("6.12")
    settings = kernel.settings("6.12", "lab")

    def make(into):
        with sources.workshop(origin, "lab", patches) as (tree, objects):
            kernel.configure(tree, objects, settings)
            kernel.kbuild("Packaging Linux", tree, objects, "bindeb-pkg", "KDEB_COMPRESS=none")
            package, = objects.parent.glob("linux-image-*.deb")
            output("dpkg", "-x", package, into)
            for made in objects.parent.glob("linux-*"):
                made.unlink()

    key = cache.key(origin.tree_id, settings, *map(series.diff, patches))
    image, = cache.entry(f"out/package-{key}", make).glob("boot/vmlinuz-*")
    scenarios.selftest_passes(image, tmp_path, "skylake")
    assert boot.run(boot.Guest(image), ["uname", "-r"], tmp_path).stdout.startswith("6.12.")
