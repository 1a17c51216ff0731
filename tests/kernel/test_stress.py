# SPDX-License-Identifier: GPL-2.0
"""A million samples on a kernel with KASAN and lockdep."""
import pytest

from precise.build import programs, selftest
from precise.host.system import ROOT
from precise.lab import boot

pytestmark = pytest.mark.full

# IBS has no cheap samples to make up the million with.
SAMPLES = {"skylake": 325_000, "icelake": 325_000, "arch": 325_000, "ibs": 25_000}


@pytest.mark.parametrize("seed, pmu, features", [
    *((seed, pmu, "") for seed, pmu in enumerate(boot.MAIN_PMUS, 1)),
    (5, "arch", "fred shstk"), (6, "icelake", "shstk"), (7, "ibs", "shstk")])
def test_stress(debug, tmp_path, seed, pmu, features):
    share = SAMPLES[pmu] // (5 if features else 1)
    program = programs.build(ROOT / "lab/guest/stress.c", "-static", "-pthread",
                             f"-I{selftest.SOURCES}", f"-I{selftest.new_header()}",
                             modules=selftest.modules())
    guest = boot.Guest(debug, pmu, (0, 60), seed, cpus=2, timeout=3600,
                       **dict.fromkeys(features.split(), True))
    # Nobody has to be able to exec it again.
    result = boot.run(guest, ["sh", "-c", 'cp "$0" /dev/shm && exec /dev/shm/stress "$@"', program,
                              str(seed), str(share)], tmp_path)
    print(result.stdout)
    tally = {name: int(count) for name, count in map(str.split, result.stdout.splitlines())}
    assert bool(tally.pop("shadow_chains")) == bool(features)
    assert tally["samples"] >= share and tally["checked"] > share / 4 and all(tally.values()), tally
