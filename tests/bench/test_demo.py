# SPDX-License-Identifier: GPL-2.0
"""make demo."""
import pytest

import project
from project import succeeds


@pytest.mark.full
@pytest.mark.parametrize("part", ("", "fix"))
def test_demo_from_an_archive(tmp_path, part):
    root = project.copy(tmp_path / "project")
    text = succeeds(project.make("demo", f"PART={part}", root=root))
    print(text)
    rows = [line.replace("%", "").split() for line in text.splitlines() if line.endswith("%")]
    assert len(rows) == 16 and len([*root.glob("build/demo/*.svg")]) == 32
    for graph in root.glob("build/demo/*-after.svg"):
        assert "[broken]" not in graph.read_text(), graph
    for pmu, workload, samples, before, ours, after, control, false, _, absent, exact in rows:
        assert float(ours) <= 1
        assert int(samples) >= 1500 and float(after) <= float(control) + 0.2 and exact == "100"
        assert pmu == "ibs" or float(before) > float(after)
        assert (false, after, absent) == ("0", "0.0", "0")
