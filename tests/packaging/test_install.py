# SPDX-License-Identifier: GPL-2.0
"""make install."""
import shutil

import project
from precise.build import perf, selftest
from precise.host.system import output
from project import contents, succeeds


def test_installed_programs_run_without_the_checkout(tmp_path):
    perf.build()
    selftest.build()
    root, stage = project.copy(tmp_path / "project"), tmp_path / "the stage"
    succeeds(project.make("install", "PREFIX=/usr", f"DESTDIR={stage}", root=root))
    shutil.rmtree(root)
    assert sorted(contents(stage / "usr/bin")) == ["precise-perf", "precise_regs"]
    assert "perf version 7.3" in output(stage / "usr/bin/precise-perf", "version", cwd=tmp_path)
    assert (stage / "usr/bin/precise_regs").read_bytes() == selftest.build().read_bytes()
