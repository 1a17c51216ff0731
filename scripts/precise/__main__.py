# SPDX-License-Identifier: GPL-2.0
"""The Makefile's commands. Its variables arrive in the environment, so nothing needs quoting."""
import os
import sys
from collections.abc import Callable
from pathlib import Path

from .bench import demo, kernel_cost
from .build import packages, selftest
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
        raise Error(f"say which kernel tree: make {sys.argv[1]} TREE=dir")
    return system.user_path("TREE")


def deliver(program: Path) -> None:
    packages.copy(program, BUILD)
    say(f"Wrote {BUILD / program.name}")


def deliver_perf() -> None:
    packages.copy(packages.check_workload(), BUILD)
    packages.copy_perf(BUILD)
    say(f"Wrote {BUILD / 'perf'}")


COMMANDS: dict[str, Callable[[], None]] = {
    "demo": lambda: demo.run(BUILD / "demo", switch("STABLE"), part()),
    "apply": lambda: apply.apply(user_tree(), switch("STABLE"), part()),
    "patches": lambda: apply.write_folder(
        user_tree(), switch("STABLE"), part(),
        system.user_path("OUT") if os.environ.get("OUT") else BUILD / "patches"),
    "backports": apply.refresh_backports,
    "selftest": lambda: deliver(selftest.build(switch("STABLE"), part())),
    "perf": deliver_perf,
    "deb": lambda: say(f"Wrote {packages.deb(BUILD)}"),
    "dist": lambda: say(f"Wrote {packages.tarball(BUILD)}"),
    "checkout": lambda: trees.checkout(base()),
    "fold": lambda: trees.fold(base()),
    "export": lambda: trees.export(base()),
    "mail": lambda: mail.write(base(), switch("SIGNOFF"), switch("STABLE"), part(),
                               os.environ.get("PATCH", ""), BUILD / "mail" / base()),
    "bench-kernel": kernel_cost.run,
    "test-packages": lambda: system.need(*TEST_PACKAGES),
}

system.main(COMMANDS[sys.argv[1]])
