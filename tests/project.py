# SPDX-License-Identifier: GPL-2.0
"""Run make as a user would, and make small stand-ins for kernel trees."""
import os
import re
import shutil
import subprocess

from precise.host import sources
from precise.host.system import ROOT
from precise.queue import series

IDENTITY = "[user]\nname = Test Sender\nemail = sender@example.invalid\n"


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
    return ["Makefile", "kernel/events/core.c", *series.files(series.patches(name))]


def small_tree(name, into, also=()):
    """Take just the files that a series touches from its base."""
    base = series.BASES[name]
    present = sources.git(sources.source(base).repository, "ls-tree", "--name-only", "base",
                          *needed_files(name), *also).split()
    return shutil.copytree(sources.excerpt(base, *present), into)


def contents(tree):
    return {str(file.relative_to(tree)): file.read_bytes() for file in tree.rglob("*")
            if file.is_file() and ".git" not in file.relative_to(tree).parts}


def commit(tree, message="A change"):
    if not (tree / ".git").exists():
        sources.git(tree, "init", "-b", "main")
    sources.git(tree, "add", "--force", ".")
    sources.git(tree, "commit", "-m", message, **sources.IMPORTER)


def append(file, text):
    file.write_text(file.read_text() + text)
