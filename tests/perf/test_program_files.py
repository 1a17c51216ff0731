# SPDX-License-Identifier: GPL-2.0
"""The files of a profiled program are someone else's, and change under perf."""
import os
import re
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import AS_NOBODY, RECORD, Stats, check_spin, run, script

from precise.build import perf
from precise.host.system import need, output
from precise.oracle.unwind_workloads import ENVIRONMENT, SOURCES

MISSING = "binary missing or changed"


def spin(path, *options):
    output("gcc", "-O2", "-DPAD=16", *options, SOURCES / "spin.c", "-o", path.name, cwd=path.parent)


# Too old to be held in memory, so perf reads the file itself.
@pytest.mark.parametrize("age", ["now", "last year"])
@pytest.mark.parametrize("change", [": >program", "cp /bin/true program", "truncate -s 5k program"])
def test_program_that_shrinks_costs_no_recording(change, age, shell, tmp_path):
    loop = "for ((i = 0; i < 30000; i++)); do x=\\${i/1/2}; done"
    shell(f"cp /bin/bash program; touch -d '{age}' program\n"
          f"{RECORD} -F 4000 --unwind sh -c './program -c \"{loop}\"; {change}'")
    stats = Stats(perf.build(), tmp_path / "perf.data", "--comms", "program")
    assert stats.share("complete") + stats.share(MISSING) * (age != "now") > 0.98, stats.text
    if age == "now":
        assert script(tmp_path / "perf.data", "-F", "ip,sym", stock=True).count(" main\n") > 100


@pytest.mark.parametrize("options", ["--no-inline", "--inline"])
def test_program_that_shrinks_while_it_is_read(options, shell, tmp_path):
    """perf script stops at the full pipe, with the file mapped and most of it not yet read."""
    shell(f"cp /usr/bin/python3 program; {RECORD} -N --call-graph dwarf,32768 -m 64M "
          f"./program {SOURCES}/interpreter.py")
    with subprocess.Popen([perf.build(), "script", options, "-F", "+unwind"], cwd=tmp_path,
                          env={**ENVIRONMENT, "HOME": tmp_path}, text=True, errors="replace",
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as reader:
        before = reader.stdout.read(100000)
        os.truncate(tmp_path / "program", 0)
        after = reader.stdout.read()
        assert reader.stderr.read().count("program has changed") == 1
    assert reader.returncode == 0 and "unwind: complete" in before
    assert MISSING in after[-100000:] and "unwind: complete" not in after[-100000:]


def test_sparse_file_of_code_stays_sparse(shell, tmp_path):
    output("gcc", "-O1", SOURCES / "sparse.c", "-o", tmp_path / "sparse")
    shell(f"{RECORD} --unwind ./sparse >used")
    assert int((tmp_path / "used").read_text()) < 1 << 20
    assert Stats(perf.build(), tmp_path / "perf.data").share("complete") > 0.95


def cached(directory, name):
    return [*directory.glob(f".debug/**/{name}*/*/elf")]


@pytest.mark.parametrize("graph", ["--unwind", "--call-graph dwarf"])
def test_cache_has_a_link_and_no_copy(graph, shell, tmp_path):
    shell(f"{RECORD} {graph} ./spin 200")
    entry, = cached(tmp_path, "spin")
    assert entry.samefile(tmp_path / "spin")


def test_copy_of_a_deleted_program_keeps_its_holes(shell, tmp_path):
    shell(f"truncate -s 4G spin; ./spin 60000 & sleep 0.2; rm spin\n"
          f"{RECORD} --unwind -p $! sleep 0.5; kill $!")
    entry, = cached(tmp_path, "spin")
    assert entry.stat().st_blocks < 2000
    check_spin(tmp_path / "perf.data")


@pytest.fixture
def public():
    """Everyone can enter this directory, unlike pytest's."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        yield Path(directory)


@pytest.mark.parametrize("graph", ["", "--unwind"])
@pytest.mark.parametrize("deleted", [False, True])
@pytest.mark.parametrize("mode, folder_mode, readable", [
    (0o755, 0o755, True), (0o6755, 0o755, True), (0o700, 0o755, False), (0o755, 0o700, False)])
def test_cache_gives_nobody_more_than_the_original(mode, folder_mode, readable, deleted, graph,
                                                   shell, public):
    (public / "folder").mkdir(folder_mode)
    spin(public / "folder/program")
    (public / "folder/program").chmod(mode)
    shell(f"cd {public}; folder/program 60000 & sleep 0.1; {'rm folder/program;' * deleted}\n"
          f"HOME=$PWD {RECORD} {graph} -p $! sleep 0.2; kill $!")
    entry, = cached(public, "program")
    assert not entry.stat().st_mode & (stat.S_ISUID | stat.S_ISGID)

    def others_read(file):
        return not subprocess.run([*AS_NOBODY.split(), "test", "-r", file]).returncode
    assert others_read(entry) == (readable and not deleted)
    assert not [*filter(others_read, public.glob(".debug/**/kallsyms"))]


FIFOS = {
    "program": ("", "rm program; mkfifo program"),
    "device": ("", "rm program; ln -s /dev/zero program"),
    "split DWARF": ("-g -gsplit-dwarf", 'f=$(ls *.dwo); rm $f; mkfifo $f'),
    "package": ("-g -gsplit-dwarf", "rm *.dwo; mkfifo program.dwp"),
    "debug link": ("-g", "objcopy --only-keep-debug program d; strip -g program\n"
                   "objcopy --add-gnu-debuglink=d program; rm d; mkfifo d"),
    "usual debug file": ("", "mkfifo program.debug"),
    "shared DWARF": ("-g", "cp program twin; dwz -m common -M $PWD/common program twin\n"
                     "rm common; mkfifo common"),
    "source": ("-g", "rm program.c; mkfifo program.c"),
}


@pytest.mark.parametrize("kind", FIFOS)
def test_fifo_does_not_block_a_reader(kind, shell, tmp_path):
    need("dwz")
    options, replace = FIFOS[kind]
    shutil.copy(SOURCES / "spin.c", tmp_path / "program.c")
    shell(f"gcc -O2 -DPAD=16 {options} program.c -o program\n"
          f"{RECORD} -N --call-graph dwarf ./program 150; {replace}\n"
          "timeout -s KILL 30 perf script -F +srcline,+srccode >out")
    assert (tmp_path / "out").read_text().count("cpu-clock") > 100


def test_fifo_does_not_block_the_recording(shell, tmp_path):
    shell(f"timeout -s KILL 30 {RECORD} --unwind sh -c './spin 300; rm spin; mkfifo spin'")
    check_spin(tmp_path / "perf.data")


def test_fifo_for_the_symbols_of_generated_code_does_not_block(shell, tmp_path):
    output("gcc", "-O1", "-DANONYMOUS", SOURCES / "sparse.c", "-o", tmp_path / "jit")
    shell(f"timeout -s KILL 30 {RECORD} --unwind sh -c 'echo $$ >pid; mkfifo /tmp/perf-$$.map\n"
          "exec ./jit' >/dev/null; trap 'rm /tmp/perf-$(cat pid).map' EXIT\n"
          "timeout -s KILL 30 perf script >out")
    assert (tmp_path / "out").read_text().count(".map)") > 100


TWINS = """
#include <time.h>
#define noipa __attribute__((noipa))
noipa void leaf(void) { for (volatile long i = 0; i < 100000; i++); }
noipa int mid(void) { volatile char b[PAD]; b[0] = 0; leaf(); return b[0]; }
noipa int outer(void) { return mid() + 1; }
int main(void) { while (clock() < CLOCKS_PER_SEC / 5) outer(); }
"""
# A command to record, one for afterwards, and how many of the runs can still be unwound.
REPLACEMENTS = {
    "written over between runs": ("cp wide app; ./app; cp narrow app; ./app", "", 1),
    "renamed over between runs": ("cp wide app; ./app; cp narrow new; mv new app; ./app", "", 1),
    "renamed over after the run": ("cp wide app; ./app; mv narrow app", "", 0),
    "written over after the run": ("cp wide app; ./app; cp narrow app", "", 0),
    "written over afterwards": ("cp wide app; ./app", "cp narrow app", 0),
    "renamed over afterwards": ("cp wide app; ./app", "mv narrow app", 0),
    "older one written over": ("cp wide app; ./app", "cp -p narrow app", 0),
    "side by side": ("./narrow; ./wide", "", 2),
    "side by side, then gone": ("./narrow; ./wide", "rm narrow wide", 0),
}


@pytest.mark.parametrize("build_id", ["none", "0x0123456789abcdef"])
@pytest.mark.parametrize("graph", ["--unwind", "--call-graph dwarf", "--call-graph dwarf -N"])
@pytest.mark.parametrize("how", REPLACEMENTS)
def test_no_chain_comes_from_another_file_than_ran(how, graph, build_id, shell, tmp_path):
    """The two have their code at the same addresses. By the other's CFI, a chain skips outer()."""
    for name, pad in (("narrow", 16), ("wide", 32)):
        output("gcc", "-O1", "-falign-functions=64", "-no-pie", f"-DPAD={pad}", "-x", "c", "-",
               f"-Wl,--build-id={build_id}", "-o", tmp_path / name, stdin=TWINS)
    symbols = {name: int(address, 16) for address, name in
               re.findall(r"(\w+) T (\w+)", output("nm", tmp_path / "wide"))}
    command, afterwards, runs = REPLACEMENTS[how]
    shell(f"{RECORD} {graph} sh -c '{command}'; sleep 0.02; {afterwards}")

    def function(address):
        return next((name for name in ("leaf", "mid", "outer", "main")
                     if 0 <= int(address, 16) - symbols[name] < 64), "")
    chains = [([*filter(None, map(function, re.findall(r"^\t *(\w+)$", block, re.MULTILINE)))],
               "unwind: complete" in block)
              for block in script(tmp_path / "perf.data", "-F", "ip,unwind").split("\n\n")]
    chains = [(names, complete) for names, complete in chains if names[:1] == ["leaf"]]
    true = ["leaf", "mid", "outer", "main"]
    assert len(chains) > 150
    assert all(names == (true if complete else true[:len(names)]) for names, complete in chains)

    whole = sum(complete for _, complete in chains)
    assert whole == len(chains) if graph == "--unwind" else whole >= 150 * runs


@pytest.mark.parametrize("replace", ["mv other app", "cp other app"])
def test_names_are_not_those_of_a_file_that_never_ran(replace, shell, tmp_path):
    spin(tmp_path / "app", "-Wl,--build-id=0x0123456789abcdef")
    spin(tmp_path / "other", "-Wl,--build-id=0x0123456789abcdef", "-O1", "-Dleaf=stranger")
    shell(f"{RECORD} --unwind sh -c './app 300; {replace}'")
    check_spin(tmp_path / "perf.data")


def test_recording_does_not_use_an_older_file_of_its_path_and_build_id(shell, tmp_path):
    for name, pad in (("narrow", 16), ("wide", 4000)):
        output("gcc", "-O2", f"-DPAD={pad}", "-Wl,--build-id=0x0123456789abcdef",
               SOURCES / "spin.c", "-o", tmp_path / name)
    shell("for each in narrow wide; do mv $each app\n"
          f"{RECORD} --call-graph dwarf,16384 ./app 300; done; rm app")
    assert Stats(perf.build(), tmp_path / "perf.data").share("complete") > 0.98


@pytest.mark.parametrize("afterwards, options", [
    ("", []), ("chmod 700 program", []), ("touch program", []), ("mv program p; cp p program", []),
    ("strip program", []), ("rm -r .debug; mv program p; cp p program", ["--symfs", "/"])])
def test_program_without_a_build_id_unwinds_if_it_is_the_same(afterwards, options, shell, tmp_path):
    spin(tmp_path / "program", "-Wl,--build-id=none")
    shell(f"{RECORD} --call-graph dwarf ./program 300; {afterwards}")
    assert Stats(perf.build(), tmp_path / "perf.data", *options).share("complete") > 0.98


def test_file_that_changes_long_before_its_samples_are_drained(shell, tmp_path):
    for name, pad in (("program", 16), ("other", 32)):
        spin(tmp_path / name, "-Wl,--build-id=none", "-UPAD", f"-DPAD={pad}")
    shell(f"mkfifo go; sh -c 'read x <go; taskset -c 0 ./program 200; cat other >program\n"
          "exec sleep 60' & taskset -p 2 $!\n"
          f"taskset -c 1 {RECORD} -N --call-graph dwarf -m 64M -p $! sh -c 'echo >go; sleep 2'\n"
          "kill $!")
    assert Stats(perf.build(), tmp_path / "perf.data", "--comms", "program").share(MISSING) > 0.95


def test_recording_of_stock_perf_is_not_unwound_by_a_later_file(shell, tmp_path):
    spin(tmp_path / "program", "-Wl,--build-id=none")
    shell(f"{perf.build(stock=True).parent}/{RECORD} --call-graph dwarf ./program 300")
    assert Stats(perf.build(), tmp_path / "perf.data").share("complete") > 0.98
    shell("sleep 0.02; cp program copy; cat copy >program")
    assert Stats(perf.build(), tmp_path / "perf.data").share(MISSING) > 0.95


@pytest.mark.parametrize("user", ["", AS_NOBODY])
@pytest.mark.parametrize("step", ["mv $each conftest; ./conftest 2; rm conftest",
                                  "cp $each conftest; ./conftest 2"])
def test_programs_that_run_for_a_moment_and_go_are_whole(step, user, public):
    for n in range(60):
        spin(public / f"program{n}", f"-Wl,--build-id=0x{n + 1:040x}")
    public.chmod(0o777)
    binary = Path(shutil.copy(perf.build(), public))
    # perf has to get a CPU in time, whatever other tests are running.
    done = run(binary, "nice", "-n", "-15", *user.split(), *RECORD.split(), "-F", "4000",
               "--unwind", "--all-user", "sh", "-c",
               f"for each in program*; do {step}; done; rm -f conftest program*", cwd=public)
    assert done.returncode == 0, done.stderr
    stats = Stats(binary, public / "perf.data", "-f", "--comms", "conftest")
    assert stats.share("complete") >= 0.95, stats.text
    # How much of its time goes into starting depends on the machine, so count only its own code.
    text = script(public / "perf.data", "-f", "--comms", "conftest", "-F", "ip,sym,dso", stock=True)
    names = re.findall(r" (\S+) \(.*/conftest", text)
    assert names.count("middle") > 60 and names.count("[unknown]") < 0.02 * len(names)


@pytest.mark.parametrize("size, wait", [("1K", False), ("20M", True)])
def test_file_system_can_be_unmounted_after_its_program_has_run(size, wait, shell, tmp_path):
    """A program that is too large to be held in memory keeps it busy for a moment."""
    shell(f"truncate -s {size} zeroes; objcopy --add-section .large=zeroes spin large")
    again = "for i in $(seq 100); do umount m && exit; sleep 0.1; done; false"
    shell(f"unshare --mount {RECORD} --unwind sh -ec 'mkdir m; mount -t tmpfs none m\n"
          f"cp large m; touch -d 2020-01-01 m/large; m/large 300; {again if wait else 'umount m'}'")
    check_spin(tmp_path / "perf.data")


@pytest.mark.parametrize("steps", [
    "{record} -o old ./spin 200; strip spin -o new; mv new spin; {record} ./spin 200",
    "perf buildid-cache --add spin; strip spin -o bare; {record} ./bare 200; cp perf.data old"])
def test_stripped_file_takes_no_symbols_from_the_cache(steps, shell, tmp_path):
    shell(steps.format(record=f"{RECORD} --unwind"))
    for name in ("old", "perf.data"):
        assert script(tmp_path / name, "-F", "ip,sym").count(" middle\n") > 150
