# SPDX-License-Identifier: GPL-2.0
"""Write a series as mail from the user, with its recipients. Nothing is sent."""
import shutil
import subprocess
import tempfile
from pathlib import Path

from ..host import sources
from ..host.sources import git
from ..host.system import ROOT, Error, need, output, say
from . import folders, series

GET_MAINTAINER = "scripts/get_maintainer.pl"
STABLE_LIST = "stable@vger.kernel.org"


def sender() -> dict[str, str]:
    identity = {}
    for field in ("name", "email"):
        value = subprocess.run(["git", "-C", ROOT, "config", f"user.{field}"],
                               capture_output=True, text=True).stdout.strip()
        if not value:
            raise Error(f"the series goes out under your git identity; set user.{field}")
        identity.update({f"GIT_{role}_{field.upper()}": value for role in ("AUTHOR", "COMMITTER")})
    return identity


def recipients(tree: Path, name: str, patches: list[Path]) -> list[str]:
    def find(*options: str) -> list[str]:
        return output("perl", GET_MAINTAINER, "--no-tree", "--no-git", "--no-git-fallback",
                      "--no-fixes", "--no-rolestats", "--no-mailmap", *options,
                      *patches, cwd=tree).splitlines()

    to = [STABLE_LIST] if name in series.BACKPORTS else find("--no-r", "--no-l")
    return [*(f"--to={address}" for address in to),
            *(f"--cc={address}" for address in find() if address not in to)]


def one_of(patches: list[Path], words: str) -> Path:
    found = [patch for patch in patches if words in series.subject(patch)]
    if len(found) != 1:
        raise Error(f"PATCH must be words from one subject, but {len(found)} have '{words}'")
    return found[0]


def write(name: str, sign_off: bool, stable: bool, part: str, words: str, into: Path) -> None:
    """With `words`, write only the patch that has them in its subject, with no cover letter."""
    need("git", "perl")
    # A backport goes to the stable list, where the rest has no place.
    selection = (name, stable or name in series.BACKPORTS, part)
    patches, identity = series.patches(*selection), sender()
    letter = "" if words else series.letter(*selection)
    if words:
        patches = [one_of(patches, words)]
    with tempfile.TemporaryDirectory() as scratch:
        tree, letters = Path(scratch, "tree"), Path(scratch, "letters")
        sources.sparse_clone(sources.source(series.BASES[name]), tree,
                             [GET_MAINTAINER, "MAINTAINERS", *series.files(patches)])
        for patch in patches:
            try:
                git(tree, "am", patch, **identity)
            except Error:
                raise Error(f"{patch.name} does not apply" + " without other patches; send its part"
                            * bool(words)) from None
            git(tree, "commit", "--amend", "--no-edit", "--reset-author",
                *["--signoff"] * sign_off, **identity)
        folders.format_patches(tree, name * (name in series.BACKPORTS), letter, letters,
                               *["--no-numbered"] * bool(words), *recipients(tree, name, patches),
                               **identity)
        # The sender may have edited what is there.
        if into.exists():
            earlier = Path(tempfile.mkdtemp(prefix=f"{into.name}.old-", dir=into.parent))
            into.replace(earlier)
            say(f"The earlier mail is now in {earlier}")
        shutil.copytree(letters, into)
    written = "one patch" if words else f"a cover letter and {len(patches)} patches"
    say(f"Wrote {written} to {into}; nothing was sent.")
    if name == series.MAINLINE:
        say(f"The series is for Linux {name}, and not for the current tip. A mechanical rebase\n"
            "onto 7.4 silently undoes the fix for some events: see docs/upstream.md.")
    if not sign_off:
        say("They have no Signed-off-by. If you can certify the DCO for them, add SIGNOFF=1.")
    if name != "perf":
        say("Some patches stop kernel values from reaching unprivileged users: read the kernel's\n"
            "Documentation/process/security-bugs.rst before you post them.")
