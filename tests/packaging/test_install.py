# SPDX-License-Identifier: GPL-2.0
"""make install, from a clone, and what the installed perf can do."""
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

import project
from precise.build import selftest, shipped
from precise.host.system import need, output
from precise.oracle import runtimes
from project import contents, succeeds

# perf 7.3 no longer lists these: it cannot be built without them.
ALWAYS_ON = {"glibc", "syscall_table", "get_cpuid"}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """The clone is gone before anything runs, and the files are no longer where they were put."""
    shipped.build()
    top = tmp_path_factory.mktemp("install")
    project.commit(project.copy(top / "origin"), ignored=False)
    output("git", "clone", f"file://{top}/origin", top / "clone")
    succeeds(project.make("install", "PREFIX=/usr", f"DESTDIR={top}/the stage", root=top / "clone"))
    for name in ("origin", "clone"):
        shutil.rmtree(top / name)
    return (top / "the stage/usr").rename(top / "moved")


def shell(prefix, script, cwd):
    return output("bash", "-ec", f"exec </dev/null; {script}", cwd=cwd, env={
        "PATH": f"{prefix}/bin:{os.defpath}", "HOME": str(cwd), "DEBUGINFOD_URLS": ""})


def test_installed_programs_record_unwind_and_explain(prefix, tmp_path):
    assert sorted(contents(prefix / "bin")) == ["precise-check", "precise-perf", "precise_regs"]
    assert (prefix / "bin/precise_regs").read_bytes() == selftest.build().read_bytes()
    project.prepare_tour(tmp_path)
    project.check_tour(shell(prefix, "sh tour", tmp_path))


def test_features_are_those_of_debians_perf_and_more(prefix):
    need("linux-perf")
    theirs = shipped.features(Path("/usr/bin/perf"))
    assert len(theirs) > 10
    assert theirs - ALWAYS_ON <= shipped.features(prefix / "bin/precise-perf")


def test_hardware_events_have_names(prefix, tmp_path):
    assert "Ok" in shell(prefix, "precise-perf test 'PMU event table sanity' 2>&1", tmp_path)
    assert b"mem_load_retired.l1_miss" in (prefix / "lib/precise-stacks/perf").read_bytes()


def test_manuals_have_our_options(prefix, tmp_path):
    need("man-db")
    for command, option in (("man precise-perf-record", "--unwind-keep"),
                            ("precise-perf report --help", "--unwind-stats-json"),
                            ("precise-perf help script", "--mark-truncated"),
                            ("man precise-check", "EXIT STATUS")):
        assert option in shell(prefix, f"LC_ALL=C MANWIDTH=200 {command}", tmp_path), command


def test_shell_completes_our_options(prefix, tmp_path):
    need("bash-completion")
    words = shell(prefix, f"""set +e
        . /usr/share/bash-completion/bash_completion
        . {prefix}/share/bash-completion/completions/precise-perf
        COMP_WORDS=(precise-perf record --unw) COMP_CWORD=2
        COMP_LINE=${{COMP_WORDS[*]}} COMP_POINT=${{#COMP_LINE}}
        $(complete -p precise-perf | grep -o '_perf')
        echo ${{COMPREPLY[*]}}""", tmp_path).split()
    assert {"--unwind", "--unwind-keep"} <= {*words}


def test_jvm_agent_names_java_methods(prefix, tmp_path):
    command = runtimes.java(runtimes.FRAME_POINTERS)(tmp_path)
    command[1:1] = [f"-agentpath:{prefix}/lib/precise-stacks/lib/libperf-jvmti.so"]
    command.remove("-XX:+DumpPerfMapAtExit")
    java = shlex.join(map(str, command))
    text = shell(prefix, f"""
        precise-perf record -q -k 1 -e cpu-clock:u -F 499 --unwind -o raw {java}
        precise-perf inject --jit -i raw -o perf.data
        precise-perf script -F ip,sym""", tmp_path)
    assert len(re.findall(r"Tree.leaf.*\n.*Tree.(left_inner|right_outer)", text)) > 100
