# SPDX-License-Identifier: GPL-2.0
"""What other distributions call the Debian packages that 'make perf' and 'make selftest' need.

None of this has been tried on those distributions.
"""
import platform
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

# Fedora's names and Arch's. A package that is not listed has Debian's name.
NAMES = {
    "libc6-dev": ("glibc-devel glibc-static", "glibc"),
    "gcc-multilib": ("glibc-devel.i686 glibc-static.i686 libgcc.i686",
                     "lib32-glibc lib32-gcc-libs"),
    "g++": ("gcc-c++", "gcc"),
    "pkg-config": ("pkgconf-pkg-config", "pkgconf"),
    "xz-utils": ("xz", "xz"),
    "libelf-dev": ("elfutils-libelf-devel", "libelf"),
    "libdw-dev": ("elfutils-devel", "libelf"),
    "libdebuginfod-dev": ("elfutils-debuginfod-client-devel", "debuginfod"),
    "libunwind-dev": ("libunwind-devel", "libunwind"),
    "libzstd-dev": ("libzstd-devel", "zstd"),
    "liblzma-dev": ("xz-devel", "xz"),
    "zlib1g-dev": ("zlib-devel", "zlib"),
    "libtraceevent-dev": ("libtraceevent-devel", "libtraceevent"),
    "libslang2-dev": ("slang-devel", "slang"),
    "python3-dev": ("python3-devel", "python"),
    "python3-setuptools": ("python3-setuptools", "python-setuptools"),
    "libperl-dev": ("perl-devel perl-ExtUtils-Embed", "perl"),
    "libnuma-dev": ("numactl-devel", "numactl"),
    "libbabeltrace2-dev": ("libbabeltrace2-devel", "babeltrace2"),
    "libopencsd-dev": ("opencsd-devel", ""),
    "libssl-dev": ("openssl-devel", "openssl"),
    "libcap-dev": ("libcap-devel", "libcap"),
    "systemtap-sdt-dev": ("systemtap-sdt-devel", ""),
    "default-jdk-headless": ("java-latest-openjdk-devel", "jdk-openjdk"),
    "asciidoctor": ("rubygem-asciidoctor", "asciidoctor"),
}


@dataclass(frozen=True)
class Distro:
    title: str
    column: int
    query: tuple[str, ...]
    install: str

    def names(self, packages: Sequence[str]) -> list[str]:
        plain = (re.sub(r"^gcc-.*-multilib$", "gcc-multilib", package) for package in packages)
        return [*dict.fromkeys(name for package in plain for name
                               in NAMES.get(package, (package, package))[self.column].split())]

    def missing(self, packages: Sequence[str]) -> list[str]:
        return [name for name in self.names(packages) if subprocess.run(
            [part.format(name) for part in self.query], capture_output=True).returncode]


DISTROS = {
    "fedora": Distro("Fedora", 0, ("sh", "-c", "rpm -q {0} || rpm -q --whatprovides {0}"),
                     "dnf install"),
    "arch": Distro("Arch", 1, ("pacman", "-T", "{0}"), "pacman -S"),
}


def families() -> list[str]:
    """Name this system's distribution, and then those that it is derived from."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return []
    return [release["ID"], *release.get("ID_LIKE", "").split()]


def current() -> Distro | None:
    return next((DISTROS[name] for name in families() if name in DISTROS), None)
