# SPDX-License-Identifier: GPL-2.0
"""The kselftest: it fails on stock, passes when patched, and skips where it cannot tell."""
import pytest

import scenarios
from precise.build import kernel, selftest
from precise.host.system import output
from precise.lab import boot
from scenarios import SELFTEST_CASES, XMM_CASES

OTHER_PMUS = ("core2", "haswell", "sierraforest", *boot.HYBRID_PMUS)
WITH_XMM = ("icelake", "arch", "sierraforest", *boot.HYBRID_PMUS)
# The timeout in kselftest's "settings", in seconds.
LIMIT = 120
# The kernel's default, which the lab otherwise turns off.
THROTTLED = "echo 25 >perf_cpu_time_max_percent"
STARVED = THROTTLED + "; echo 1 >perf_event_max_sample_rate"
BUSY = "for task in 1 2 3; do (while :; do /bin/true; done) & done"
SKIDS = [(0, 0), (1, 1), (2, 2), (0, 5), (3, 3), (7, 7), (0, 20), (13, 13), (20, 60), (31, 31),
         (50, 50), (0, 100), (64, 64), (90, 110), (100, 100), (127, 127), (0, 200), (150, 200),
         (173, 173), (200, 200)]


@pytest.mark.parametrize("pmu", ("skylake", "icelake", "arch", *(
    pytest.param(pmu, marks=pytest.mark.full) for pmu in OTHER_PMUS if pmu != "core2")))
def test_fails_on_stock_and_shows_the_sample(stock, tmp_path, pmu):
    result, _, failed = scenarios.run_selftest(stock, tmp_path, pmu, "-v", "dwarf")
    assert result.status == 1 and failed == {"dwarf"}
    assert "expected" in result.stdout and "<--" in result.stdout


@pytest.mark.parametrize("pmu, fuse", [
    pytest.param(pmu, fuse, marks=() if pmu in boot.MAIN_PMUS and not fuse else pytest.mark.full)
    for pmu, fuse in (*((pmu, False) for pmu in (*boot.MAIN_PMUS, *OTHER_PMUS)),
                      *((pmu, True) for pmu in (*boot.MAIN_PMUS, "hybrid")))])
def test_passes_when_patched(patched, tmp_path, pmu, fuse):
    result, passed, failed = scenarios.run_selftest(patched, tmp_path, pmu, fuse=fuse)
    assert result.status == 0 and not failed, result.stdout
    assert len(passed - XMM_CASES) == SELFTEST_CASES and "Too few" not in result.stdout
    # No 7.3 has XMM registers in REGS_USER.
    assert passed & XMM_CASES == ({"xmm_intr"} if pmu in WITH_XMM else set())
    assert pmu not in boot.HYBRID_PMUS or "is not tested" not in result.stdout


@pytest.mark.full
@pytest.mark.parametrize("seed", range(len(SKIDS)))
@pytest.mark.parametrize("pmu", boot.MAIN_PMUS)
def test_verdict_holds_for_any_seed_and_skid(stock, patched, tmp_path, pmu, seed):
    guest = {"skid": SKIDS[seed], "seed": 100 + seed}
    assert len(scenarios.selftest_passes(patched, tmp_path, pmu, **guest)) == SELFTEST_CASES
    if pmu != "ibs":
        assert scenarios.run_selftest(stock, tmp_path, pmu, "-v", "dwarf", **guest)[0].status == 1


def test_works_unprivileged(stock, patched, tmp_path):
    nobody = {"wrapper": scenarios.UNPRIVILEGED}
    # That case has to sample the kernel.
    assert len(scenarios.selftest_passes(patched, tmp_path, "icelake", "-V", "entry_faults",
                                         **nobody)) == SELFTEST_CASES - 1
    assert scenarios.run_selftest(stock, tmp_path, "icelake", "-v", "dwarf", **nobody)[2]


def test_skips_without_a_pmu(patched, tmp_path):
    result = boot.run(boot.Guest(patched, "none"), [selftest.build()], tmp_path, check=False)
    assert result.status == 4 and "SKIP No PMU with precise sampling" in result.stdout


def test_help_and_list_need_no_pmu(patched, tmp_path):
    command = ["sh", "-c", '"$0" -h; "$0" -l', selftest.build()]
    result = boot.run(boot.Guest(patched, "none"), command, tmp_path, check=False)
    assert "Usage: " in result.stderr and "No PMU" not in result.stdout
    assert "dwarf_syscalls" in result.stderr and "unwind_intr_all" in result.stderr


def test_xmm_case_fails_on_stock(stock, tmp_path):
    assert scenarios.run_selftest(stock, tmp_path, "icelake", "-v", "xmm_intr")[2] == {"xmm_intr"}


def under(image, directory, pmu, script, *arguments, append=""):
    """Run the selftest after a script. Return the result, and the guest's seconds."""
    result = boot.run(boot.Guest(image, pmu, append=append, timeout=1800), [
        "sh", "-c", f'set -e; cd /proc/sys/kernel; {script}; set +e; "$0" "$@"; status=$?; '
        "cat /proc/uptime >&2; exit $status", selftest.build(), *arguments], directory, check=False)
    return result, float(result.stderr.split()[-2])


def test_too_few_samples_is_neither_a_failure_nor_a_pass(patched, tmp_path):
    result, seconds = under(patched, tmp_path, "skylake", STARVED, "-v", "entry_faults")
    assert result.status == 4 and "SKIP Too few samples" in result.stdout and seconds < 17


@pytest.mark.full
def test_ends_in_time_without_samples(patched, tmp_path):
    result, seconds = under(patched, tmp_path, "icelake", STARVED)
    print(f"{seconds} seconds")
    assert "Too few samples" in result.stdout and "not ok" not in result.stdout and seconds < LIMIT


@pytest.mark.parametrize("pmu, script", [
    pytest.param(pmu, script, id=f"{pmu}-{name}",
                 marks=() if (pmu, name) == ("icelake", "throttled") else pytest.mark.full)
    for pmu in ("skylake", "icelake", "ibs")
    for name, script in (("throttled", THROTTLED), ("busy", BUSY))])
def test_passes_on_a_hard_pressed_machine(patched, tmp_path, pmu, script):
    result, seconds = under(patched, tmp_path, pmu, script + "; trap 'dmesg' EXIT")
    print(f"{seconds} seconds")
    assert result.status == 0 and "\nok 1 sampling.dwarf.consistent\n" in result.stdout
    # With a quarter of an emulated CPU, a case can run out of time.
    assert seconds < LIMIT and (script == BUSY or "SKIP Too few" not in result.stdout)
    assert ("lowering kernel.perf_event_max_sample_rate" in result.stdout) == (script == THROTTLED)


@pytest.mark.full
@pytest.mark.parametrize("pmu", ("skylake", "icelake", "ibs"))
def test_passes_with_the_nmi_watchdog(tmp_path, pmu):
    result, _ = under(kernel.build("7.3", config="distro"), tmp_path, pmu,
                      "echo 1 >watchdog_thresh; dmesg", append="nmi_watchdog=1")
    assert "Permanently consumes one hw-PMU counter" in result.stdout
    assert result.status == 0 and "SKIP Too few" not in result.stdout


def test_is_static():
    assert "INTERP" not in output("readelf", "-l", selftest.build())
