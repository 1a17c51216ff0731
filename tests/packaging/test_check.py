# SPDX-License-Identifier: GPL-2.0
"""precise-check, on each emulated PMU."""
import re

import pytest

from precise.build import packages
from precise.host.system import output
from precise.lab import boot

AFFECTED, CANNOT_TELL = 1, 4
HARDWARE = {"skylake": "PEBS fmt3", "icelake": "PEBS fmt4", "arch": "Architectural PEBS",
            "ibs": "IBS"}
NOT_PRECISE = {"none": "there is no PMU", "icelake-basic": "cannot sample cycles precisely"}
# The host's name and the kernel's are the user's to choose, so neither may show.
SCRIPT = """echo private-host >/proc/sys/kernel/hostname; cp -R usr /dev/shm/private-path
USER=private-user exec {} /dev/shm/private-path/bin/precise-check"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    top = tmp_path_factory.mktemp("installed")
    packages.gather(top / "work")
    output(top / "work/packaging/install", top / "usr")
    return top


def check(guest, installed, user=""):
    done = boot.run(guest, ["sh", "-c", SCRIPT.format(user)], installed, check=False)
    print(done.stdout)
    assert not done.stderr and not re.search(r"private|(?<!\w)/\w", done.stdout), done
    assert "\nWhat to do next\n" in done.stdout
    return done.status, done.stdout


@pytest.mark.parametrize("which, pmu", [
    pytest.param(which, pmu, marks=() if (which, pmu) == ("stock", "skylake") else pytest.mark.full)
    for which in ("stock", "patched") for pmu in boot.PMUS if pmu not in NOT_PRECISE])
def test_verdict_and_figures(which, pmu, installed, request):
    status, text = check(boot.Guest(request.getfixturevalue(which), pmu), installed)
    affected = which == "stock"
    assert status == AFFECTED * affected
    assert re.search(f"Affected: +{'yes' if affected else 'no'}", text)
    assert re.search(f"Precise: +{HARDWARE.get(pmu, '.*PEBS')}", text)
    raw, repaired = map(float, re.findall(r"([\d.]+)% of \d{3,} with", text))
    assert repaired >= 99 and (affected or raw >= 99)
    skid = dict(re.findall(r"([\d+-]+): ([\d.]+)%, ", text))
    assert float(skid["8-63" if pmu == "ibs" else "0"]) > 95


@pytest.mark.full
def test_skid_is_measured(stock, installed):
    text = check(boot.Guest(stock, "icelake", (3, 6)), installed)[1]
    assert float(re.search(r" 2-7: ([\d.]+)%", text)[1]) > 95


@pytest.mark.parametrize("pmu", NOT_PRECISE)
def test_without_the_hardware(pmu, stock, installed):
    status, text = check(boot.Guest(stock, pmu), installed)
    assert status == CANNOT_TELL and NOT_PRECISE[pmu] in text


def test_without_permission(stock, installed):
    """Upstream's strictest setting still lets a user sample with PEBS, but not with IBS."""
    status, text = check(boot.Guest(stock, "ibs"), installed,
                         "setpriv --reuid=1000 --regid=1000 --clear-groups")
    assert status == CANNOT_TELL and "no permission" in text and "perf_event_paranoid" in text


@pytest.mark.parametrize("shstk, answer", [(False, "no: the CPU has none"),
                                           (True, "ready, but the C library is not")])
def test_shadow_stacks(recent, installed, shstk, answer):
    assert re.search(f"Shadow stack: .*{answer}",
                     check(boot.Guest(recent, "none", shstk=shstk), installed)[1])
