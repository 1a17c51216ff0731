# SPDX-License-Identifier: GPL-2.0
"""The cache, the environment of builds, and missing packages."""
import os
import subprocess

import pytest

import project
from precise.host import cache, sources, system
from precise.host.system import Error, output
from project import contents


def test_interrupted_entry_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def interrupted(into):
        (into / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.entry("thing", interrupted)
    assert [*contents(cache.entry("thing", lambda into: (into / "whole").touch()))] == ["whole"]
    assert cache.entry("thing", interrupted).exists()


def test_interrupted_build_loses_only_its_own_output(tmp_path, monkeypatch):
    monkeypatch.setenv("LINUX_7_3", str(project.small_tree("refuse", tmp_path / "linux")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    origin = sources.source.__wrapped__("7.3")
    with sources.workshop(origin, "test", []) as (_, objects):
        (objects / "whole.o").touch()
    with pytest.raises(KeyboardInterrupt), sources.workshop(origin, "test", []):
        output("touch", "-d", "1 second", objects / "half.o")
        raise KeyboardInterrupt
    with sources.workshop(origin, "test", []):
        assert [*contents(objects)] == ["whole.o"]


def test_users_build_settings_stay_out_of_the_cache(tmp_path, monkeypatch):
    for name in ("ARCH", "CROSS_COMPILE", "KCFLAGS", "KBUILD_OUTPUT", "http_proxy"):
        monkeypatch.setenv(name, "mine")
    system.step("Listing", tmp_path / "log", "env")
    assert [line for line in (tmp_path / "log").read_text().splitlines()
            if line.endswith("=mine")] == ["http_proxy=mine"]


def test_other_distributions_get_a_list_of_packages(monkeypatch):
    monkeypatch.delenv("SKIP_PACKAGES", raising=False)
    monkeypatch.setattr(system, "is_debian", lambda: False)
    with pytest.raises(Error, match="SKIP_PACKAGES=1: no-such-package$"):
        system.need("make", "no-such-package")


def test_installing_never_removes_a_package(monkeypatch):
    commands = []
    monkeypatch.setattr(system, "is_debian", lambda: True)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(subprocess, "run", lambda command, **_: commands.append(command)
                        or subprocess.CompletedProcess(command, 0))
    system.install(["gcc-multilib"])
    assert {"install", "--no-remove", "gcc-multilib"} <= {*commands[-1]}
