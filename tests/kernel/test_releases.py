# SPDX-License-Identifier: GPL-2.0
"""Every version of Linux that Debian has, and trees with a vendor's backports."""
import functools
import re
import shutil

import pytest

import entry
import project
import scenarios
from precise.build import kernel
from precise.host import debian, sources
from precise.host.system import need, output
from precise.lab import boot
from precise.queue import hunks, series, variants
from project import contents, succeeds
from scenarios import SELFTEST_CASES

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("git_config")]

RELEASES = [name + age for name in sources.VERSIONS for age in ("", "-oldest")]
# These differ most from the newest release of their version.
BOOTED = [*sources.VERSIONS, "7.3-oldest", "6.12-oldest", "6.1-oldest"]
PMUS = ("skylake", "icelake", "ibs")
CORE, IBS = "kernel/events/core.c", "arch/x86/events/amd/ibs.c"
HEADER, DS = "include/linux/perf_event.h", "arch/x86/events/intel/ds.c"


@functools.cache
def excerpt(release):
    if not release.endswith("-debian"):
        return project.part_of_release(debian.fetch(sources.UPSTREAM[release]))
    name = release.removesuffix("-debian")
    package = debian.Package(f"linux-source-{name}", name, sources.VERSIONS[name], source=False)
    return project.part_of_release(next(debian.unpacked(package).glob("usr/src/linux-source-*.xz")))


def folder(tree, directory):
    succeeds(project.make("patches", f"TREE={tree}", f"OUT={directory / 'patches'}"))
    return series.in_folder(directory / "patches")


def changes(patch):
    """Return the lines that it adds to kernel code and removes, in any order."""
    return sorted(re.findall(r"^[-+](?![-+]{2} ).+", series.code(patch), re.MULTILINE))


def holding(tree):
    return {variant.source.stem for variant in variants.that_hold(
        {name: text.decode() for name, text in contents(tree).items()})}


@pytest.mark.parametrize("release", [*RELEASES, "7.3-debian", "6.12-debian", "6.1-debian"])
def test_series_applies(tmp_path, release):
    """A plain tree, a git tree and a packager's folder all give the same files."""
    plain, git, packaged = (shutil.copytree(excerpt(release), tmp_path / name)
                            for name in ("plain", "git", "packaged"))
    project.commit(git)
    need("patch")
    patches = folder(packaged, tmp_path)
    for patch in patches:
        output("patch", "-p1", "--fuzz=0", "--no-backup-if-mismatch", "-d", packaged, "-i", patch)
    assert "untested" not in succeeds(project.make("apply", f"TREE={plain}"))
    for selection in ("PART=regs-intr", "STABLE=1", "PART="):
        succeeds(project.make("apply", f"TREE={git}", selection))
    assert contents(plain) == contents(git) == contents(packaged) != contents(excerpt(release))
    assert f"already has these {len(patches)}" in succeeds(project.make("apply", f"TREE={plain}"))

    project.checkpatch("--no-signoff", "--ignore", "FILE_PATH_CHANGES,UNKNOWN_COMMIT_ID",
                       *(patch for patch in patches if series.code(patch)))
    for patch in patches:
        assert len(series.code(patch).splitlines()) <= project.STABLE_LINES, patch
        if "same as mainline ]" in patch.read_text():
            original, = (each for each in series.patches("7.3")
                         if series.subject(each) == series.subject(patch))
            assert changes(patch) == changes(original), patch


def test_each_variant_is_booted():
    used = {name for release in BOOTED for name in holding(excerpt(release))}
    assert {variant.source.stem for variant in variants.known()} - used == {
        "00-too-new", "01-too-old", "48-branch-counters"}


def test_call_as_it_was_in_releases_that_debian_lacks(tmp_path):
    tree = shutil.copytree(excerpt("6.12-oldest"), tmp_path / "linux")
    (tree / DS).write_text((tree / DS).read_text().replace("lbr_stack, NULL)", "lbr_stack)"))
    succeeds(project.make("apply", f"TREE={tree}"))
    assert "lbr_stack);\n\tintel_pmu_pebs_set_regs(" in (tree / DS).read_text()


def check_patched(image, directory):
    for pmu in PMUS:
        assert len(scenarios.selftest_passes(image, directory, pmu)) == SELFTEST_CASES
    for loop in ("syscall", "int80"):
        entry.every_instruction(image, directory, loop)
    entry.every_instruction_of_an_interruption(image, directory, "fault")
    guest = boot.Guest(image, "icelake")
    assert not entry.absent(entry.walk(guest, directory, "syscall", bits=32))
    scenarios.table(image, directory, "icelake")


@pytest.mark.parametrize("release", BOOTED)
def test_selftest_fails_on_stock_and_passes_patched(tmp_path, release):
    print(sources.source(release).name)
    if release in sources.VERSIONS:
        for pmu in ("skylake", "icelake"):
            failed = scenarios.run_selftest(kernel.build(release, []), tmp_path, pmu, "-v", "dwarf")
            assert failed[2] == {"dwarf"}
    image = kernel.build(release, folder(excerpt(release), tmp_path))
    check_patched(image, tmp_path)
    if "setup_arch_pebs_sample_data" in (excerpt(release) / DS).read_text():
        assert len(scenarios.selftest_passes(image, tmp_path, "arch")) == SELFTEST_CASES
        scenarios.table(image, tmp_path, "arch-basic")


def with_backports(release, directory, picks):
    """Copy a release, and give it some of the hunks by which a later one differs from an earlier.

    Each pick is those two releases, a file, and a pattern that finds the hunks.
    """
    tree = shutil.copytree(excerpt(release), directory / "vendor")
    project.commit(tree)
    for earlier, later, name, pattern in picks:
        diff = output("sh", "-c", 'diff -U1 "$0" "$1"; [ $? = 1 ]',
                      excerpt(earlier) / name, excerpt(later) / name)
        found = [hunk for hunk in hunks.parse(hunks.from_diff(f"diff --git a/x b/{name}\n{diff}"))
                 if re.search(pattern, "".join(hunk.lines))]
        assert found, pattern
        (tree / name).write_text(hunks.apply(found, {name: (tree / name).read_text()})[name])
    project.commit(tree)
    return tree


SKID = [("7.2", "7.3-oldest", CORE, r"\+.*bool exclude_kernel|\+\t{4} +event->attr.exclude_kernel")]
IBS_FIX = [("7.3-oldest", "7.3", IBS, "perf_sample_regs_user"),
           ("7.3-oldest", "7.3", HEADER, "perf_sample_regs_user")]


@pytest.mark.parametrize("release, picks, brought", [
    ("6.18", SKID, {"13-exclude-kernel"}), ("6.12", SKID, {"13-exclude-kernel"}),
    ("6.18", SKID + IBS_FIX, {"13-exclude-kernel", "10-ibs"})],
    ids=["6.18-skid", "6.12-skid", "6.18-skid-ibs"])
def test_tree_with_only_some_of_the_upstream_commits(tmp_path, release, picks, brought):
    tree = with_backports(release, tmp_path, picks)
    if "10-ibs" in brought:
        # That commit also makes two functions global.
        (tree / CORE).write_text(re.sub(r"static (void perf_sample_regs_)", r"\1",
                                        (tree / CORE).read_text()))
        project.commit(tree)
    assert holding(excerpt(release)) - holding(tree) == brought
    succeeds(project.make("apply", f"TREE={tree}"))
    root = sources.git(tree, "rev-list", "--max-parents=0", "HEAD").strip()
    subjects = sources.git(tree, "log", "--format=%s")
    assert "Give no kernel registers" not in subjects
    assert ("perf/amd/ibs" in subjects) == ("10-ibs" not in brought)
    (tmp_path / "all.patch").write_text(sources.git(tree, "diff", root))
    if "10-ibs" in brought:
        check_patched(kernel.build(release, [tmp_path / "all.patch"]), tmp_path)
