# SPDX-License-Identifier: GPL-2.0
"""Hunks without line numbers, which fit a file in exactly one place or not at all.

git and patch(1) take the nearest of several places, which is a guess in another release.
"""
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# As many lines of context as patch(1) ignores by default. One always stays on each side.
FUZZ = 2

Files = Mapping[str, str]


class Misfit(Exception):
    """Its arguments are a hunk and what is wrong with its file."""


@dataclass(frozen=True)
class Hunk:
    file: str
    # Each starts with a space, a minus or a plus, and ends with a newline.
    lines: tuple[str, ...]

    def side(self, left_out: str) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != left_out]

    def is_mostly_beside(self, before: str, after: str) -> bool:
        """An empty line as context also fits next to an edited copy of the added lines."""
        added = {line[1:].strip() for line in self.lines if line[0] == "+"} - {"", "}"}
        reach = len(self.lines)
        near = {line.strip() for line in before.splitlines()[-reach:] + after.splitlines()[:reach]}
        return 2 * len(added & near) > len(added)

    def apply(self, text: str, reverse: bool) -> str:
        old, new = (self.side(sign) for sign in ("-+" if reverse else "+-"))
        signs = "".join(line[0] for line in self.lines)
        above, below = len(signs) - len(signs.lstrip()), len(signs) - len(signs.rstrip())
        cuts = itertools.product(*(range(min(FUZZ, max(each - 1, 0)) + 1)
                                   for each in (above, below)))
        for top, bottom in sorted(cuts, key=sum):
            sought, put = ("".join(side[top:len(side) - bottom]) for side in (old, new))
            # A hunk lacks context on one side only at that end of the file.
            start, end = r"(?m:^)" if above else r"\A", "" if below else r"\Z"
            places = [match.start() for match in re.finditer(
                f"{start}(?={re.escape(sought)}{end})", text)] if sought in text else []
            if len(places) == 1:
                before, after = text[:places[0]], text[places[0] + len(sought):]
                if not reverse and self.is_mostly_beside(before, after):
                    raise Misfit(self, "has most of this change already")
                return before + put + after
        landmark = max(old, key=len, default="").strip()
        raise Misfit(self, f"has no single place for the change near '{landmark}'"
                     if old else "exists already")


def from_diff(diff: str) -> str:
    """Rewrite a git diff, so that each hunk starts with '@@ FILE' and no line ends in a space."""
    text = ""
    for file, section in re.findall(r"^diff --git a/\S+ b/(\S+)\n(.*?)(?=^diff --git |\Z)", diff,
                                    re.MULTILINE | re.DOTALL):
        for body in re.split(r"^@@ .*\n", section, flags=re.MULTILINE)[1:]:
            text += f"@@ {file}\n" + re.sub(r"^ $", "", body, flags=re.MULTILINE)
    return text


def split(text: str) -> list[str]:
    """Return what precedes the first hunk, and each hunk."""
    return re.split(r"^(?=@@ )", text, flags=re.MULTILINE)


def parse(text: str) -> list[Hunk]:
    return [Hunk(lines[0][3:], tuple(f"{line or ' '}\n" for line in lines[1:-1]))
            for lines in (hunk.split("\n") for hunk in split(text)[1:])]


def apply(hunks: Sequence[Hunk], files: Files, reverse: bool = False) -> dict[str, str]:
    """Return the files as the hunks leave them. One that is missing counts as empty."""
    result = dict(files)
    for hunk in hunks[::-1] if reverse else hunks:
        if hunk.file not in result and hunk.side("+"):
            raise Misfit(hunk, "is missing")
        result[hunk.file] = hunk.apply(result.get(hunk.file, ""), reverse)
    return result
