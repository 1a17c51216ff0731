# SPDX-License-Identifier: GPL-2.0
"""Run make and the linters as a user would, and make small stand-ins for kernel trees."""
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from precise.host import cache, sources
from precise.host.system import ROOT, need, output
from precise.queue import series, usertree, variants

IDENTITY = "[user]\nname = Test Sender\nemail = sender@example.invalid\n"
CHECKPATCH = ("scripts/checkpatch.pl", "scripts/spelling.txt", "scripts/const_structs.checkpatch")
STABLE_LINES = 100


def clean(*command, cwd=ROOT):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def checkpatch(*arguments):
    need("perl")
    clean("perl", CHECKPATCH[0], "--strict", "--no-tree", "--show-types", "--terse", *arguments,
          cwd=sources.excerpt("7.3", *CHECKPATCH))


def make(*arguments, root=ROOT, **env):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    return subprocess.run(["make", "-s", "-C", root, *arguments], capture_output=True, text=True,
                          env={**inherited, **{name: str(value) for name, value in env.items()}})


def succeeds(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def refused(done):
    """Return the one line that says why."""
    lines = [line for line in done.stderr.splitlines() if not line.startswith("make: ***")]
    assert done.returncode and len(lines) == 1 and lines[0].startswith("error: "), done.stderr
    return lines[0]


def perf_test_verdicts(text):
    return dict(re.findall(r"^ *[\d.]+: (.*?) *: (Ok|Skip|FAILED)", text, re.MULTILINE))


def copy(into):
    """Copy the project without its git repository, like an unpacked 'git archive'."""
    return shutil.copytree(ROOT, into, ignore=lambda folder, _: [
        "__pycache__", *(".git", "build", "trees") * (folder == str(ROOT))])


def needed_files(name):
    return ["Makefile", *variants.needed_files(), *series.files(series.patches(name))]


def small_tree(name, into):
    """Take just the files that a series touches from its base."""
    base = series.BASES[name]
    present = sources.git(sources.source(base).repository, "ls-tree", "--name-only", "base",
                          *needed_files(name)).split()
    return shutil.copytree(sources.excerpt(base, *present), into)


def part_of_release(archive):
    """Take the files that `make apply` reads from a tarball, without importing it."""
    wanted = ["Makefile", "MAINTAINERS", "Documentation", "arch/x86", "include/linux",
              "include/uapi", "kernel", "tools/perf/Documentation", "tools/testing/selftests"]

    def extract(into):
        with tempfile.TemporaryDirectory(dir=into) as scratch:
            output("tar", "xf", archive, "-C", scratch, "--strip-components=1", "--wildcards",
                   "--no-wildcards-match-slash", *(f"*/{name}" for name in wanted))
            usertree.copy_files(names, Path(scratch), into)

    names = ["Makefile", *variants.needed_files()]
    return cache.entry(f"src/release-{cache.key(archive, *names)}", extract)


def contents(tree):
    return {str(file.relative_to(tree)): file.read_bytes() for file in tree.rglob("*")
            if file.is_file() and ".git" not in file.relative_to(tree).parts}


def commit(tree, message="A change", ignored=True):
    if not (tree / ".git").exists():
        sources.git(tree, "init", "-b", "main")
        # Otherwise git packs a large tree in the background, while the test reads it.
        sources.git(tree, "config", "gc.auto", "0")
    sources.git(tree, "add", *["--force"] * ignored, ".")
    sources.git(tree, "commit", "-m", message, **sources.IMPORTER)


def append(file, text):
    file.write_text(file.read_text() + text)


def prepare_tour(directory):
    """Leave the script `tour`, which uses an installed perf as a newcomer would."""
    output("gcc", "-O2", "-static", "-DPAD=20000", ROOT / "tests/perf/workloads/spin.c",
           "-o", directory / "spin")
    shutil.copy(ROOT / "tests/packaging/tour", directory)


def check_tour(text):
    quiet, unwound, explained, scripted, page, checked = text.split("====\n")
    assert re.fullmatch(r"(\[ perf record: .*\n)+", quiet), quiet
    assert len(re.findall(r" leaf\n.* middle\n.* main\n(?:.+\n)*.* _start\n", unwound)) > 100
    assert re.search(r"dump full\n.*spin\n +Remedy: Record with", explained), explained
    assert re.search(r"^spin;_start;.*;main;middle;leaf \d+$", scripted, re.MULTILINE), scripted
    assert '{"n": "middle"' in page and "flamegraph=" in page and " src=" not in page
    assert "precise-stacks/" in page.partition("# cmdline : ")[2]
    assert "What to do next" in checked, checked
