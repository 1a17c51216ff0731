# SPDX-License-Identifier: GPL-2.0
"""The Makefile's commands. Its variables arrive in the environment, so nothing needs quoting."""
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from .bench import demo, kernel_cost
from .build import perf, selftest
from .host import system
from .host.system import ROOT, Error, say
from .queue import apply, mail, trees

BUILD = ROOT / "build"
TEST_PACKAGES = ("python3-pytest", "python3-pytest-xdist", "flake8", "mypy", "shellcheck")


def base() -> str:
    return os.environ.get("BASE") or "7.3"


def part() -> str:
    return os.environ.get("PART", "")


def switch(name: str) -> bool:
    value = os.environ.get(name, "")
    if value not in ("", "0", "1"):
        raise Error(f"{name} must be 0 or 1, not '{value}'")
    return value == "1"


def user_tree() -> Path:
    if not os.environ.get("TREE"):
        raise Error("say which kernel tree to patch: make apply TREE=dir")
    return system.user_path("TREE")


def deliver(*programs: Path) -> None:
    """Put programs into build/, replacing them even while they run."""
    BUILD.mkdir(exist_ok=True)
    for program in programs:
        (BUILD / program.name).unlink(missing_ok=True)
        say(f"Wrote {shutil.copy(program, BUILD)}")


def deliver_perf() -> None:
    deliver(*map(perf.build().with_name, perf.PROGRAMS))
    shutil.rmtree(BUILD / "tests", ignore_errors=True)
    shutil.copytree(perf.build().with_name("tests"), BUILD / "tests")


COMMANDS: dict[str, Callable[[], None]] = {
    "demo": lambda: demo.run(BUILD / "demo", switch("STABLE"), part()),
    "apply": lambda: apply.apply(user_tree(), switch("STABLE"), part()),
    "selftest": lambda: deliver(selftest.build(switch("STABLE"), part())),
    "perf": deliver_perf,
    "checkout": lambda: trees.checkout(base()),
    "export": lambda: trees.export(base()),
    "mail": lambda: mail.write(base(), switch("SIGNOFF"), switch("STABLE"), part(),
                               BUILD / "mail" / base()),
    "bench-kernel": kernel_cost.run,
    "test-packages": lambda: system.need(*TEST_PACKAGES),
}

system.main(COMMANDS[sys.argv[1]])
