# SPDX-License-Identifier: GPL-2.0
"""make deb and make dist, each tried on a clean system, and the build on Debian 13."""
import shutil

import pytest
import roots

import project
from precise.build import shipped, viewer
from precise.host import debian, sources
from precise.host.system import need, output
from precise.oracle import runtimes, stacks
from project import succeeds

pytestmark = pytest.mark.full
APT = "apt-get -q update; apt-get -qy install --no-install-recommends"


def made(target, pattern, tmp_path_factory):
    shipped.build()
    root = project.copy(tmp_path_factory.mktemp(target) / "project")
    succeeds(project.make(target, root=root))
    file, = root.glob(f"build/{pattern}")
    return file


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    return made("deb", "*.deb", tmp_path_factory)


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    return made("dist", "*.tar.xz", tmp_path_factory)


def test_package_is_lintian_clean(deb):
    need("lintian")
    assert output("lintian", "--fail-on", "error,warning", deb) == ""


def test_package_installs_beside_linux_perf_and_can_take_its_place(deb, tmp_path):
    root = roots.clean(12, tmp_path / "root")
    shutil.copy(deb, root / "root")
    project.prepare_tour(root / "root")
    roots.run(root, f"{APT} ./{deb.name}")
    project.check_tour(roots.run(root, "sh tour"))
    roots.run(root, f"{APT} linux-perf")
    assert "version 6.1" in roots.run(root, "perf version")
    assert "version 7.3" in roots.run(
        root, "ln -s /usr/bin/precise-perf /usr/local/bin/perf; perf version")


@pytest.mark.parametrize("release", roots.SUITES)
def test_tarball_runs_anywhere_without_root(release, tarball, tmp_path):
    root = roots.clean(release, tmp_path / "root")
    home = root / "home/user"
    home.mkdir()
    output("tar", "xf", tarball, "-C", home)
    top = next(home.iterdir()).rename(home / "any where")
    assert "apt-get source" in (top / "SOURCE").read_text()
    assert (top / "source/patches/perf/series").exists()
    project.prepare_tour(home)
    home.chmod(0o777)
    project.check_tour(roots.run(
        root, "cd /home/user; export HOME=$PWD PATH=\"$PWD/any where/bin:$PATH\"; "
        "setpriv --reuid=1000 --regid=1000 --clear-groups sh tour"))


def test_recording_of_node_reads_the_same_on_another_release(tarball, tmp_path):
    def here(*arguments):
        return output(shipped.build(), *arguments, cwd=tmp_path,
                      env={"HOME": str(tmp_path), "DEBUGINFOD_URLS": ""})

    here("record", "-e", "cpu-clock", "-F", "499", "--unwind", "-o", "perf.data", "--",
         *runtimes.node(None)(tmp_path))
    expected = here("script", "-i", "perf.data", "-F", "+unwind")
    here("archive", "--all")
    stacks.remove_maps(stacks.read(shipped.build(), tmp_path / "perf.data"))
    assert expected.count("left_inner") > 100

    root = roots.clean(13, tmp_path / "root")
    output("tar", "xf", tarball, "-C", root / "opt", "--strip-components=1")
    shutil.copy(next(tmp_path.glob("perf.all-*")), root / "root")
    roots.run(root, f"{APT} bzip2; /opt/bin/precise-perf archive --unpack")
    same = roots.run(root, "/opt/bin/precise-perf script -F +unwind") == expected
    assert same


def test_clone_builds_and_installs_on_debian_13(tmp_path):
    root = roots.clean(13, tmp_path / "root")
    project.commit(project.copy(root / "srv/project"), ignored=False)
    project.prepare_tour(root / "root")
    shutil.copy(debian.fetch(sources.UPSTREAM["7.3"]), root / "root/linux.tar.xz")
    for name in viewer.PACKAGES:
        shutil.copy(viewer.tarball(name), root / "root")
    roots.run(root, f"{APT} git make; git clone file:///srv/project; make -C project install "
              "LINUX_7_3=/root/linux.tar.xz NPM_TARBALLS=/root; rm -r project .cache")
    project.check_tour(roots.run(root, "sh tour"))
