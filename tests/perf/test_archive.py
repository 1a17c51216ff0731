# SPDX-License-Identifier: GPL-2.0
"""With its archive, a recording reads the same in a root that has nothing but perf."""
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import RECORD, need_recording, run

from precise.build import packages, shipped
from precise.host.system import need, output
from precise.oracle.unwind_workloads import SOURCES

BUILD = """
gcc -O2 -DPAD=16 -Wl,--build-id=none "$0/spin.c" -o anonymous
gcc -O2 -DPAD=32 -s "$0/spin.c" -o stripped
for name in shared twin; do
    gcc -O2 -g -Wl,--defsym=$name=0 "$0/mapped.c" -o $name
    objcopy --only-keep-debug $name $name.debug
done
dwz -m "$PWD/common.debug" shared.debug twin.debug
objcopy --strip-all --add-gnu-debuglink=shared.debug shared
"""
WORK = "sh -c './anonymous 100; ./stripped 100; ./shared'"
COMMANDS = ("script --mark-truncated", "report --stdio -q")


def shell(script, directory, *arguments):
    done = run(shipped.build(), "bash", "-ec", script, *arguments, cwd=directory)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def home(tmp_path):
    need_recording()
    need("dwz", "bzip2")
    (tmp_path / "home").mkdir()
    shell(BUILD, tmp_path / "home", SOURCES)
    return tmp_path / "home"


def bare_root(root):
    """Return the command that runs perf there. Its libraries are not where programs have them."""
    if os.geteuid():
        pytest.skip("this test changes its root directory, which needs root")
    for directory in ("perf", "tmp"):
        (root / directory).mkdir(parents=True)
    for file in (shipped.build(), *packages.libraries([shipped.build()])):
        shutil.copy(file, root / "perf")
    return f"HOME=/ chroot '{root}' /perf/ld-linux-x86-64.so.2 --library-path /perf /perf/perf"


@pytest.mark.parametrize("options", [
    "--unwind", "--call-graph dwarf", *(pytest.param(more, marks=pytest.mark.full) for more in (
        "-g", "--unwind -z", "--call-graph dwarf --threads", "--unwind --no-buildid-mmap"))])
def test_recording_reads_the_same_in_a_bare_root(options, home, tmp_path):
    perf_map = Path(shell(f"{RECORD} -m 8M {options} {WORK}", home).stdout.split()[0])
    here = [shell(f"perf {command}", home).stdout for command in COMMANDS]
    assert not shell("perf archive", home).stderr
    perf_map.unlink()
    # These programs have no frame pointers.
    for name in (" leaf" if options == "-g" else " middle", " generated_loop", " stripped+0x",
                 " inlined+0x", "do_syscall_64", "([vdso])"):
        assert name in here[0]

    root = tmp_path / "root"
    perf = bare_root(root)
    (root / perf_map.relative_to("/")).write_text("0 7fffffffffff of_another_process\n")
    shell(f"cp -r perf.data '{root}'; HOME='{root}' perf archive --unpack", home)
    for command, expected in zip(COMMANDS, here):
        same = shell(f"{perf} {command}", home).stdout == expected
        assert same, command


def test_kernel_that_is_not_running_gets_its_names_from_the_cache(home, tmp_path):
    """That is all that an archive of another perf has."""
    shell(f"{RECORD} -g dd if=/dev/zero of=/dev/null bs=1 count=300000", home)
    perf = bare_root(tmp_path / "root")
    shell(f"cp -r perf.data .debug '{tmp_path}/root'", home)
    assert "do_syscall_64" in shell(f"{perf} script", home).stdout


def test_what_is_left_out_is_named(home):
    output("gcc", "-O2", "-g", "-gsplit-dwarf", SOURCES / "mapped.c", "-o", "shared", cwd=home)
    perf_map = Path(shell(f"{RECORD} -N --unwind {WORK}", home).stdout.split()[0])
    perf_map.unlink()
    (home / "secret").write_text("1 1 secret\n")
    perf_map.symlink_to(home / "secret")
    os.lchown(perf_map, 65534, 65534)
    try:
        said = shell("rm stripped; cat twin >anonymous; perf archive", home).stderr
    finally:
        perf_map.unlink()

    for loss in ("stripped was not found", "anonymous has changed", r"shared .* \.dwo files",
                 r"\.map (is a link|cannot be read)"):
        assert re.search(f"^Not in the archive: .*{loss}", said, re.MULTILINE), said
    names = output("tar", "tf", home / "perf.data.tar.bz2")
    assert "/shared\n" in names and ".map\n" not in names


def test_excluded_build_id_is_left_out_even_if_it_was_not_cached(home):
    shell(f"""{RECORD} -N --unwind ./stripped 100
        perf buildid-list | grep libc.so >have
        perf archive --exclude-buildids have""", home)
    names = output("tar", "tf", home / "perf.data.tar.bz2")
    assert "/stripped\n" in names and "libc.so" not in names
