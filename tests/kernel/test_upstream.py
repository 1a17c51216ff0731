# SPDX-License-Identifier: GPL-2.0
"""Upstream's own tests: whatever passes on the stock kernel passes with the series."""
import re
import shlex

import pytest

from precise.build import perf, selftest
from precise.host import sources
from precise.host.system import output
from precise.lab import boot
from project import perf_test_verdicts

pytestmark = pytest.mark.full

PERF_TESTS = ("PERF_RECORD_", "Sample parsing", "Test dwarf unwind", "AMD IBS via core pmu",
              "AMD IBS software filtering")


def assert_no_worse(before, after):
    print(before, after)
    passed = {name for name in before if before[name]}
    assert len(passed) > 2 and all(after.get(name) for name in passed)


def test_existing_selftests_get_no_worse(stock, patched, tmp_path):
    folder = "tools/testing/selftests"
    tree = sources.excerpt("7.3", f"{folder}/perf_events", *selftest.HARNESS,
                           "include/uapi/linux/perf_event.h")
    tests = sorted((tree / folder / "perf_events").glob("*.c"))
    for test in tests:
        output("gcc", "-O2", "-pthread", "-D_GNU_SOURCE=", f"-I{folder}", "-Iinclude/uapi", test,
               "-o", tmp_path / test.stem, cwd=tree)

    def results(image):
        text = boot.run(boot.Guest(image, "icelake", cpus=2), [
            "sh", "-c", "; ".join(f"./{test.stem}" for test in tests)], tmp_path, False).stdout
        return {name: not failed and not skipped for failed, name, skipped
                in re.findall(r"^(not )?ok \d+ (\S+)( # SKIP)?", text, re.MULTILINE)}

    assert_no_worse(results(stock), results(patched))


@pytest.mark.parametrize("pmu", ("icelake", "ibs"))
def test_perfs_own_tests_get_no_worse(stock, patched, tmp_path, pmu):
    tool = perf.build(stock=True)
    script = f"""
        mount --bind /dev/null /proc/kallsyms
        cp -r {shlex.quote(str(tool.parent))} /dev/shm/perf
        cd /dev/shm/perf
        PATH=$PWD:$PATH
        perf test --sequential {shlex.join(PERF_TESTS)} 2>&1
        # This part is not about precise events, and starts awk for each of its samples.
        sed -i '/^test_leader_sampling$/d' tests/shell/record.sh
        bash tests/shell/record.sh 2>&1"""

    def results(image):
        text = boot.run(boot.Guest(image, pmu, timeout=3600), ["sh", "-c", script], tmp_path,
                        check=False).stdout
        parts = re.findall(r"^(.*) \[Success\]$", text, re.MULTILINE)
        assert {"precise_max attribute test", "Callgraph test"} <= {*parts}, text
        verdicts = {name: verdict == "Ok" for name, verdict in perf_test_verdicts(text).items()}
        return verdicts | dict.fromkeys(parts, True)

    assert_no_worse(results(stock), results(patched))
