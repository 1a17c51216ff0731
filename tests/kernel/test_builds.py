# SPDX-License-Identifier: GPL-2.0
"""The series builds: patch by patch, without new warnings, and with its documentation."""
import re
import shutil
from collections import Counter

import pytest

import project
from precise.build import kernel, selftest
from precise.host import cache, sources
from precise.host.system import ROOT, need, output
from precise.queue import series

full = pytest.mark.full

# Debian 12's sparse predates that keyword.
SPARSE = ("C=2", "CHECK=sparse -D__typeof_unqual__=__typeof__")
ARM_GCC, CLANG = "aarch64-linux-gnu-gcc-12", "clang-19"
X86_OPTIONS = "".join(f"CONFIG_{name}=y\n" for name in (
    "X86_FRED", "X86_KERNEL_IBT", "X86_USER_SHADOW_STACK", "X86_X32_ABI", "BPF_SYSCALL",
    "VIRTUALIZATION", "KVM", "KVM_AMD"))
TARGETS = {
    "x86-64": ("x86", X86_OPTIONS),
    "i386": ("x86", "CONFIG_64BIT=n\n"),
    "intel": ("x86", "CONFIG_CPU_SUP_AMD=n\nCONFIG_IA32_EMULATION=n\n"),
    "amd": ("x86", "CONFIG_CPU_SUP_INTEL=n\n"),
    "arm64": ("arm64", ""),
}


def objects_of(patches, config, arch="x86"):
    """List the touched files that this configuration compiles."""
    needs = {"/intel/": "CPU_SUP_INTEL", "/amd/": "CPU_SUP_AMD", "entry_64": "X86_64",
             "entry_32": "X86_32", "_compat": "IA32_EMULATION", "signal_64": "X86_64",
             "/bpf/": "BPF_SYSCALL", "shstk": "X86_USER_SHADOW_STACK"}
    return [name[:-1] + "o" for name in series.files(patches)
            if re.match(rf"(kernel|arch/{arch})/.*\.[cS]$", name)
            and all(f"CONFIG_{needs[part]}=y" in config for part in needs if part in name)]


def tools(arch, compiler):
    need(*kernel.PACKAGES)
    if arch == "arm64":
        need("gcc-12-aarch64-linux-gnu")
    cross = ("CROSS_COMPILE=aarch64-linux-gnu-",) * (arch == "arm64")
    if compiler == "clang":
        need(CLANG)
        return (f"ARCH={arch}", *cross, f"CC={CLANG}")
    need("sparse")
    return (f"ARCH={arch}", *cross, *[f"CC={ARM_GCC}"] * bool(cross))


def warnings(target, compiler, patches, base="7.3"):
    """Count what W=1 says about the touched files, and sparse too in the run with gcc."""
    (arch, extra), origin = TARGETS[target], sources.source(base)
    settings, options = kernel.settings(base, "lab") + extra, tools(arch, compiler)

    def make(into):
        with sources.workshop(origin, "warnings", patches) as (tree, top):
            objects = top / f"{target}-{compiler}"
            objects.mkdir(exist_ok=True)
            kernel.configure(tree, objects, settings, *options)
            config = (objects / ".config").read_text()
            assert all((f"{line[:-1]}y" in config) == line.endswith("y")
                       for line in ("CONFIG_PERF_EVENTS=y", *extra.split())), extra
            wanted = objects_of(series.patches(base), config, arch)
            for name in wanted:
                (objects / name).unlink(missing_ok=True)
            (into / "log").touch()
            kernel.kbuild("Compiling with W=1", tree, objects, "W=1", *options,
                          *SPARSE * (compiler == "gcc"), *wanted, log=into / "log")
            assert all((objects / name).exists() for name in wanted)

    key = cache.key(origin.tree_id, settings, *options, *map(series.diff, patches))
    log = (cache.entry(f"out/warnings-{key}", make) / "log").read_text()
    assert compiler != "gcc" or re.search(r"CHECK +\S*kernel/events/core.c", log)
    assert "too many" not in log
    return Counter(re.sub(r":\d+", "", line) for line in log.splitlines()
                   if re.search(r"\b(warning|error):", line, re.IGNORECASE))


@pytest.mark.parametrize("target, compiler", [
    pytest.param(target, compiler, marks=() if (target, compiler) == ("x86-64", "gcc") else full)
    for target in TARGETS for compiler in ("gcc", "clang")])
def test_no_new_warning(target, compiler):
    found = warnings(target, compiler, series.patches("7.3"))
    assert not found or not found - warnings(target, compiler, [])


@full
@pytest.mark.parametrize("base", series.BACKPORTS)
def test_backport_builds_without_32_bit_programs(base):
    found = warnings("intel", "gcc", series.patches(base), base)
    assert not found or not found - warnings("intel", "gcc", [], base)


def symbols(*arguments):
    return {line.split()[-1] for line in output("nm", *arguments).splitlines() if " " in line}


@full
@pytest.mark.parametrize("base", series.KERNELS)
def test_every_patch_builds(base):
    """Compile all touched files after each patch, and look up what they would link with."""
    patches, origin = series.patches(base), sources.source(base)
    settings = kernel.settings(base, "lab")
    elsewhere = symbols("--extern-only", kernel.build(base).with_name("vmlinux"))
    names = objects_of(patches, settings + "CONFIG_X86_64=y")

    def make(into, count):
        with sources.workshop(origin, "lab", patches[:count]) as (tree, objects):
            kernel.configure(tree, objects, settings)
            kernel.kbuild(f"Compiling {count} patches", tree, objects, *names,
                          log=into / "log")
            for kind in ("defined", "undefined"):
                (into / kind).write_text(" ".join(symbols(
                    "--extern-only", f"--{kind}-only", *(objects / name for name in names))))

    steps = [cache.entry("out/step-" + cache.key(origin.tree_id, settings, *names,
                                                 *map(series.diff, patches[:count])),
                         lambda into: make(into, count)) for count in range(1, len(patches) + 1)]
    elsewhere -= {*(steps[-1] / "defined").read_text().split()}
    for patch, step in zip(patches, steps):
        defined, used = ({*(step / kind).read_text().split()} for kind in ("defined", "undefined"))
        assert used <= defined | elsewhere and "warning:" not in (step / "log").read_text(), patch


@pytest.mark.parametrize("base, compiler", [
    ("7.3", "gcc"), *(pytest.param("7.3", compiler, marks=full) for compiler in (ARM_GCC, CLANG)),
    *(pytest.param(base, "gcc", marks=full) for base in series.BACKPORTS)])
def test_selftest_builds_with_kselftests_makefile(tmp_path, base, compiler):
    """It is left out for other architectures."""
    need(*{ARM_GCC: ["gcc-12-aarch64-linux-gnu"], CLANG: [CLANG]}.get(compiler, []))
    tree = shutil.copytree(sources.excerpt(
        base, f"{selftest.FOLDER}/perf_events", f"{selftest.FOLDER}/lib.mk", *selftest.HARNESS,
        "tools/scripts"), tmp_path / "linux")
    sources.git(tree, "init")
    for patch in series.patches(base):
        sources.git(tree, "apply", f"--include={selftest.FOLDER}/*", patch)
    folder = tree / selftest.FOLDER / "perf_events"
    options = (f"CC={compiler}", "KHDR_INCLUDES=")
    plan = project.succeeds(project.make("--dry-run", *options, root=folder))
    assert ("precise_regs" in plan) == (compiler != ARM_GCC)
    if compiler != ARM_GCC:
        log = project.succeeds(project.make(*options, folder / "precise_regs", root=folder))
        assert "warning" not in log and (folder / "precise_regs").exists()


def test_documentation_builds_without_warnings(tmp_path):
    need("python3-sphinx")
    shutil.copy(ROOT / "Documentation/arch/x86/precise-sampling.rst", tmp_path / "index.rst")
    output("/usr/bin/python3", "-m", "sphinx", "-C", "-W", "-n", tmp_path, tmp_path / "html")
    assert "<table" in (tmp_path / "html/index.html").read_text()
