# SPDX-License-Identifier: GPL-2.0
"""The series' cost in guest instructions, which the model makes exact."""
import pytest

from precise.bench import kernel_cost
from precise.lab import boot


@pytest.mark.parametrize("pmu", boot.MAIN_PMUS)
def test_cost_of_a_sample(stock, patched, tmp_path, pmu):
    before, after = (kernel_cost.sample_cost(image, pmu, tmp_path) for image in (stock, patched))
    assert all(before.values())
    assert after["no registers"] <= before["no registers"] + 10
    assert after["DWARF"] <= before["DWARF"] * 1.01
    assert pmu == "ibs" or after["large PEBS"] == before["large PEBS"] > 50
