# SPDX-License-Identifier: GPL-2.0
"""What we say on distributions that are not Debian. Their package managers are stand-ins."""
import platform

import pytest

from precise.host import debian, sources, system


@pytest.fixture
def pretend(tmp_path, monkeypatch):
    def pretend(release, manager):
        (tmp_path / manager).write_text('#!/bin/sh\ncase "$*" in *" gcc") ;; *) exit 1 ;; esac\n')
        (tmp_path / manager).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
        monkeypatch.delenv("SKIP_PACKAGES", raising=False)
        monkeypatch.setattr(platform, "freedesktop_os_release", lambda: release)
    return pretend


@pytest.mark.parametrize("release, manager, advice", [
    ({"ID": "fedora"}, "rpm", "dnf install elfutils-devel slang-devel flex"),
    ({"ID": "rocky", "ID_LIKE": "rhel fedora"}, "rpm",
     "dnf install elfutils-devel slang-devel flex"),
    ({"ID": "arch"}, "pacman", "pacman -S libelf slang flex")])
def test_missing_packages_get_their_local_names(release, manager, advice, pretend):
    pretend(release, manager)
    system.need("gcc")
    with pytest.raises(system.Error, match=f"untested.*{advice}$"):
        system.need("gcc", "libdw-dev", "libslang2-dev", "flex")


def test_ubuntu_is_asked_for_a_kernel_tree(pretend):
    pretend({"ID": "ubuntu", "ID_LIKE": "debian"}, "apt-get")
    with pytest.raises(system.Error, match="a tree of your own with LINUX_7_3="):
        with debian.private_apt(sources.UPSTREAM["7.3"]):
            pass
