# SPDX-License-Identifier: GPL-2.0
"""Adapt the mainline series to what a tree contains. docs/workflow.md has the files' format."""
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..host.system import ROOT, Error
from . import hunks, series
from .hunks import Files

FOLDER = ROOT / "patches/variants"
CHANGELOG_WIDTH = 75


@dataclass(frozen=True)
class Patch:
    source: Path
    part: str
    # The changelog, and then the hunks.
    text: str
    notes: tuple[str, ...] = ()
    # Why it must not be applied, even if its hunks fit.
    obstacle: str = ""

    @property
    def subject(self) -> str:
        return series.subject(self.source)

    @property
    def hunks(self) -> list[hunks.Hunk]:
        return hunks.parse(self.text)

    def changelog(self, release: str) -> str:
        """Return the text below the subject. For a backport, name the release that it is for."""
        *paragraphs, tags = hunks.split(self.text)[0].split("\n\n")
        note = textwrap.fill(f"[ {release}.y: {'; '.join(self.notes) or 'same as mainline'} ]",
                             CHANGELOG_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        return "\n\n".join([*paragraphs, *[note] * bool(release), tags])


def read_patch(file: Path, part: str) -> Patch:
    changelog = file.read_text().partition("\n\n")[2].partition("\n---\n")[0]
    return Patch(file, part, f"{changelog}\n{hunks.from_diff(series.diff(file))}")


@dataclass(frozen=True)
class Variant:
    """How the series changes for a tree that lacks one upstream change, or that has one."""
    source: Path
    change: str
    if_present: bool
    # The tree has the change if this file matches this pattern.
    file: str
    pattern: str
    steps: tuple[tuple[str, str], ...]

    def is_in(self, files: Files) -> bool:
        return bool(re.search(self.pattern, files.get(self.file, "")))

    def decides(self, patch: Patch, hunk: hunks.Hunk) -> bool:
        """Tell whether the variant replaces a line of this hunk, or has put one there."""
        text = "".join(line for each in (hunk, *read_patch(patch.source, "").hunks)
                       if each.lines[0] == hunk.lines[0] for line in each.lines)
        return (any(verb == "patch" and words in patch.subject for verb, words in self.steps)
                and any(max(words.splitlines(), key=len) in text for verb, words in self.steps
                        if words and verb in ("old", "new", "drop", "hunk")))

    def describe(self, files: Files) -> str:
        return f"{'has' if self.is_in(files) else 'lacks'} {self.change}"


def read_variant(source: Path) -> Variant:
    """A directive's argument is the rest of its line, or else the lines up to the next one."""
    steps = [(verb, words or re.sub(r"\n+\Z", "\n", block).lstrip("\n")) for verb, words, block
             in re.findall(r"^%(\w+) ?([^\n]*)\n(.*?)(?=^%|\Z)", source.read_text(),
                           re.MULTILINE | re.DOTALL)]
    if [verb for verb, _ in steps[:3]] not in (["change", test, "patch"]
                                               for test in ("with", "without")):
        raise Error(f"{source} must start with %change, %with or %without, and %patch")
    file, _, pattern = steps[1][1].partition(" ")
    return Variant(source, steps[0][1], steps[1][0] == "with", file, pattern, tuple(steps[2:]))


def known() -> list[Variant]:
    return [*map(read_variant, sorted(FOLDER.glob("*.variant")))]


def needed_files() -> list[str]:
    """List the files that decide between variants, and those that a patch can change."""
    added = [re.findall(r"^@@ (.*)", variant.source.read_text(), re.MULTILINE)
             for variant in known()]
    return sorted({*series.files([*series.patches(series.MAINLINE), *series.in_folder(FOLDER)]),
                   *(variant.file for variant in known()), *sum(added, [])})


def edit(patch: Patch, verb: str, words: str, old: str) -> Patch:
    if verb == "new":
        return replace(patch, text=patch.text.replace(old, words))
    if verb == "drop":
        changelog, *rest = hunks.split(patch.text)
        return replace(patch, text=changelog + "".join(hunk for hunk in rest if words not in hunk))
    if verb == "hunk":
        return replace(patch, text=patch.text + words)
    return replace(patch, notes=(*patch.notes, " ".join(words.split())))


def adapt(patches: list[Patch], variant: Variant, files: Files) -> list[Patch]:
    chosen = old = ""
    for verb, words in variant.steps:
        before = patches
        if verb in ("patch", "old"):
            chosen, old = (words, "") if verb == "patch" else (chosen, words)
            continue
        first = next((patch for patch in patches if chosen in patch.subject), None)
        # Another variant brings that patch, and does not hold for this tree.
        if not first:
            continue
        if verb == "stop":
            obstacle = f"a tree that {variant.describe(files)}: {' '.join(words.split())}"
            patches = [replace(patch, obstacle=obstacle) if patch is first else patch
                       for patch in patches]
        elif verb == "before":
            at = patches.index(first)
            patches = [*patches[:at], read_patch(FOLDER / words, first.part), *patches[at:]]
        elif verb in ("new", "drop", "hunk", "note"):
            patches = [edit(patch, verb, words, old) if chosen in patch.subject else patch
                       for patch in patches]
        if patches == before:
            raise Error(f"{variant.source.relative_to(ROOT)} is for a tree that "
                        f"{variant.describe(files)}, but its %{verb} changes nothing in the patch "
                        f"'{chosen}', at {(old or words).strip().splitlines()[0]!r}")
    return [patch for patch in patches if patch.hunks]


def that_hold(files: Files) -> list[Variant]:
    return [variant for variant in known() if variant.is_in(files) == variant.if_present]


def resolve(variants: Sequence[Variant], files: Files) -> list[Patch]:
    """Return the whole series, adapted by these variants."""
    patches = [read_patch(file, part.name)
               for part in series.parts(series.MAINLINE) for file in part.patches]
    for variant in variants:
        patches = adapt(patches, variant, files)
    return patches
