# SPDX-License-Identifier: GPL-2.0
"""The alternative in patches/refuse does what the comparison says that it does."""
import pytest

from precise.bench import kernel_cost
from precise.build import kernel
from precise.lab import boot, sampler
from precise.lab.abi import CALLCHAIN, DWARF, Attr
from precise.oracle import profiles
from precise.queue import series

pytestmark = pytest.mark.full


@pytest.fixture
def refusing():
    return kernel.build("7.3", series.patches("refuse"))


@pytest.mark.parametrize("pmu", boot.MAIN_PMUS)
def test_refuses_only_pebs_with_a_stack_dump(refusing, tmp_path, pmu):
    jobs = [sampler.Job("compute", (Attr(request, level, kernel=True),), 0, 0)
            for request, level in ((DWARF, 1), (DWARF, 0), (CALLCHAIN, 1))]
    outcomes = sampler.run(boot.Guest(refusing, pmu), jobs, tmp_path)
    assert [bool(outcome.errno) for outcome in outcomes] == [pmu != "ibs", False, False]


@pytest.mark.parametrize("event", ("cycles:P", profiles.MEMORY))
def test_fallback_keeps_the_stacks_and_loses_the_precision(refusing, tmp_path, event):
    right, correct = (float(share[:-1]) for share in kernel_cost.outcome(refusing, event, tmp_path))
    assert right < 10 and correct > 99


def test_explicit_level_fails(refusing, tmp_path):
    assert kernel_cost.outcome(refusing, "cycles:pp", tmp_path)[0] == "refused"
