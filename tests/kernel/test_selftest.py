# SPDX-License-Identifier: GPL-2.0
"""The kselftest: it fails on stock, passes when patched, and skips where it cannot tell."""
import pytest

import scenarios
from precise.build import selftest
from precise.host.system import output
from precise.lab import boot
from scenarios import SELFTEST_CASES

OTHER_PMUS = ("core2", "haswell", "sierraforest", *boot.HYBRID_PMUS)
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
    assert result.status == 0 and len(passed) == SELFTEST_CASES and not failed, result.stdout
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


def test_too_few_samples_is_a_failure(patched, tmp_path):
    """The kernel allows one sample a second."""
    throttle = ("sh", "-c", "cd /proc/sys/kernel; echo 50 >perf_cpu_time_max_percent; "
                'echo 1 >perf_event_max_sample_rate; exec "$0" "$@"')
    result, passed, _ = scenarios.run_selftest(patched, tmp_path, "skylake", "-v", "chain",
                                               wrapper=throttle)
    assert result.status == 1 and not passed and "Too few samples" in result.stdout


def test_is_static():
    assert "INTERP" not in output("readelf", "-l", selftest.build())
