# SPDX-License-Identifier: GPL-2.0
"""make mail."""
import email
import email.policy

import pytest

import project
from precise.queue import series
from project import refused, succeeds

pytestmark = pytest.mark.usefixtures("git_config")

SENDER = "Test Sender <sender@example.invalid>"


@pytest.fixture
def root(tmp_path):
    return project.copy(tmp_path / "project")


def letters(root, name):
    return [email.message_from_bytes(file.read_bytes(), policy=email.policy.default)
            for file in sorted(root.glob(f"build/mail/{name}/*.patch"))]


@pytest.mark.parametrize("name", ("7.3", pytest.param("perf", marks=pytest.mark.full)))
def test_goes_from_the_user_to_the_maintainers(root, name):
    said = succeeds(project.make("mail", f"BASE={name}", root=root))
    assert "nothing was sent" in said and ("not for the current tip" in said) == (name == "7.3")
    written = letters(root, name)
    assert len(written) == 1 + len(series.patches(name))
    subject, text = series.cover_text(series.directory(name) / series.COVER)
    assert subject in written[0]["Subject"] and text in written[0].get_content()
    for letter in written:
        assert letter["From"] == SENDER and "peterz@" in letter["To"]
        assert "linux-perf-users@vger.kernel.org" in letter["Cc"]
        assert "\nSigned-off-by:" not in letter.get_content()


@pytest.mark.parametrize("name, part", [
    pytest.param(name, part, marks=() if part in ("fix", "inlines") else pytest.mark.full)
    for name, part in (*(("7.3", part.name) for part in series.parts("7.3")),
                       ("perf", "fixes"), ("perf", "inlines"))])
def test_part_goes_with_its_own_letter_and_what_it_needs(root, name, part):
    succeeds(project.make("mail", f"BASE={name}", f"PART={part}", root=root))
    cover, *patches = letters(root, name)
    subject, text = (series.directory(name) / f"covers/{part}.txt").read_text().split("\n\n", 1)
    assert cover["Subject"].endswith(f"/{len(patches)}] {subject}")
    assert cover.get_content().startswith(text)
    assert [patch["Subject"].partition("] ")[2] for patch in patches] == [
        *map(series.subject, series.patches(name, part=part))]


def test_fix_for_lld_goes_alone_with_its_test(root):
    assert "one patch" in succeeds(project.make("mail", "BASE=perf", "PATCH=lld", root=root))
    letter, = letters(root, "perf")
    assert letter["Subject"].startswith("[PATCH] ") and "namhyung@" in letter["To"]
    assert "+++ b/tools/perf/tests/shell/" in letter.get_content()
    assert "from one subject" in refused(project.make("mail", "PATCH=perf", root=root))
    assert "without other patches" in refused(project.make("mail", "PATCH=SYSENTER", root=root))


def test_signs_off_when_asked_and_keeps_the_earlier_mail(root):
    succeeds(project.make("mail", "BASE=refuse", root=root))
    succeeds(project.make("mail", "BASE=refuse", "SIGNOFF=1", root=root))
    assert f"\nSigned-off-by: {SENDER}\n" in letters(root, "refuse")[1].get_content()
    assert len(letters(root, "refuse.old-*")) == 2


@pytest.mark.full
def test_backport_goes_to_stable_without_the_parts_that_are_not_for_it(root):
    succeeds(project.make("mail", "BASE=6.12", root=root))
    written = letters(root, "6.12")
    assert len(written) == 1 + len(series.patches("6.12", stable=True))
    assert all(letter["To"] == "stable@vger.kernel.org" and "6.12.y" in letter["Subject"]
               for letter in written)


def test_clean_keeps_the_mail(root):
    succeeds(project.make("mail", "BASE=refuse", root=root))
    (root / "build/demo").mkdir()
    succeeds(project.make("clean", root=root))
    assert len(letters(root, "refuse")) == 2 and not (root / "build/demo").exists()


def test_needs_an_identity(root, git_config):
    git_config.write_text("")
    assert "set user.name" in refused(project.make("mail", root=root))
