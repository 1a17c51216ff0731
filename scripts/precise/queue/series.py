# SPDX-License-Identifier: GPL-2.0
"""The patch series in patches/."""
import configparser
import email.policy
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..host.system import ROOT, Error

MAINLINE = "7.3"
# Their folders are made from mainline's, with the variants.
BACKPORTS = ("6.18", "6.12", "6.1")
KERNELS = (MAINLINE, *BACKPORTS)
# Each series, and the release of Linux that it applies to.
BASES = {**{name: name for name in KERNELS}, "perf": "7.3", "refuse": "7.3"}
COVER = "0000-cover-letter.patch"
# No kernel is built from these.
NOT_CODE = ("tools/", "Documentation/", "MAINTAINERS")


@dataclass(frozen=True)
class Part:
    """Consecutive patches that can be sent and merged with only those that they need."""
    name: str
    needs: tuple[str, ...]
    stable: bool
    patches: tuple[Path, ...]


def directory(name: str) -> Path:
    if name not in BASES:
        raise Error(f"there is no series '{name}'; choose from {', '.join(BASES)}")
    return ROOT / "patches" / name


def in_folder(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.glob("*.patch")) if file.name != COVER]


def subject(patch: Path) -> str:
    message = email.message_from_bytes(patch.read_bytes(), policy=email.policy.default)
    return str(message["Subject"]).partition("] ")[2]


def divide(name: str, found: Sequence[Path]) -> list[Part]:
    """Split patches as the series' file `parts` says, which names the first patch of each."""
    file, table = directory(name) / "parts", configparser.ConfigParser(interpolation=None)
    if not table.read(file):
        return []
    subjects, starts = [*map(subject, found)], []
    for part in table.sections():
        if table[part]["first"] not in subjects:
            raise Error(f"{file}: no patch has the subject that '{part}' starts with")
        starts.append(subjects.index(table[part]["first"]))
    if starts[0] or starts != sorted(starts):
        raise Error(f"{file}: the parts must start with the first patch, and be in order")
    return [Part(part, tuple(table[part].get("needs", "").split()),
                 table[part].getboolean("stable", False), tuple(found[start:end]))
            for part, start, end in zip(table.sections(), starts, [*starts[1:], len(found)])]


def write_parts(folder: Path, first: Mapping[str, str]) -> None:
    """Write a file like mainline's `parts`, given the subject that each part starts with."""
    text = "# Each part runs from the patch with its first subject up to the next part.\n"
    for part in parts(MAINLINE):
        if part.name in first:
            text += (f"\n[{part.name}]\nfirst = {first[part.name]}\n"
                     + f"needs = {' '.join(part.needs)}\n" * bool(part.needs)
                     + "stable = yes\n" * part.stable)
    (folder / "parts").write_text(text)


def parts(name: str, stable: bool = False, part: str = "") -> list[Part]:
    """List a series' parts in order: all, those for stable, or one with those that it needs."""
    known = {each.name: each for each in divide(name, in_folder(directory(name)))}
    if not part:
        return [each for each in known.values() if each.stable or not stable]
    if part not in known:
        raise Error(f"the {name} series has no part '{part}'"
                    + f"; choose from {', '.join(known)}" * bool(known))
    if stable and not known[part].stable:
        raise Error(f"the part '{part}' is not for stable")
    wanted = {part}
    for each in reversed(known.values()):
        wanted.update(each.needs if each.name in wanted else ())
    return [each for each in known.values() if each.name in wanted]


def patches(name: str, stable: bool = False, part: str = "") -> list[Path]:
    """List the patches of those parts. A series without parts is taken whole."""
    return ([patch for each in parts(name, stable, part) for patch in each.patches]
            or in_folder(directory(name)))


def diff(patch: Path) -> str:
    """Return a patch without its changelog."""
    text = patch.read_text()
    start = re.search(r"^diff --git ", text, re.MULTILINE)
    if not start:
        raise Error(f"{patch} holds no diff")
    return text[start.start():]


def code(patch: Path) -> str:
    """Return what a patch changes in the files that a kernel is built from."""
    return "".join(section for section in re.split(r"^(?=diff --git )", diff(patch), flags=re.M)
                   if not section.removeprefix("diff --git a/").startswith(NOT_CODE))


def files(applied: Sequence[Path]) -> list[str]:
    """List the files that some patches touch."""
    return sorted({name for patch in applied for name
                   in re.findall(r"^diff --git a/\S+ b/(\S+)$", diff(patch), re.MULTILINE)})


def cover_text(cover: Path) -> tuple[str, str]:
    """Return a cover letter's subject and text, without git's summary of the patches."""
    rest = cover.read_text().partition("\n\n")[2]
    summary = re.search(r"^\S.* \(\d+\):\n  \S", rest, re.MULTILINE)
    if not subject(cover):
        raise Error(f"{cover} has no subject")
    return subject(cover), rest[:summary.start() if summary else None].strip()


def letter(name: str, stable: bool = False, part: str = "") -> str:
    """Return the cover letter for some parts: a subject, an empty line and the text.

    That of the named part comes first, or else the series' own. The other parts' follow.
    """
    files = {each.name: directory(name) / "covers" / f"{each.name}.txt"
             for each in parts(name, stable, part)}
    texts = {each: file.read_text().strip() for each, file in files.items() if file.exists()}
    sections = [texts.pop(part, "") or "\n\n".join(cover_text(directory(name) / COVER))]
    for each, text in texts.items():
        title, _, body = text.partition("\n")
        heading = f"{each}: {title.partition(': ')[2]}"
        sections.append(f"{heading}\n{'=' * len(heading)}\n{body}")
    return "\n\n".join(sections)
