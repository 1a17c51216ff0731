# SPDX-License-Identifier: GPL-2.0
"""Tables and flame graphs."""
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..host.system import need, output
from ..oracle.profiles import Profile, Stack

RENDERER = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
RED, GREEN, GREY = "rgb(235,95,85)", "rgb(140,200,140)", "rgb(200,200,200)"
# The palette goes by name, so a frame of a broken stack needs a name of its own.
BROKEN_MARK = "!"
ABSENT = "[no user registers]"


def table(heading: Sequence[str], rows: Sequence[Sequence[object]], labels: int = 1) -> str:
    """Lay out a table whose first columns are labels, and the rest figures."""
    cells = [[*map(str, row)] for row in (heading, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(cell.ljust(width) if n < labels else cell.rjust(width)
                               for n, (cell, width) in enumerate(zip(row, widths))).rstrip()
                     for row in cells)


def row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def folded(stack: Stack) -> tuple[str, ...]:
    names = [frame.symbol.partition("@@")[0] if frame.symbol != "[unknown]"
             else f"[{Path(frame.path).name.strip('[]')}]" for frame in reversed(stack.frames)]
    names += ["[kernel]"] * stack.in_kernel
    if stack.absent:
        return (ABSENT, *names)
    if stack.correct:
        return tuple(names)
    return tuple(name + BROKEN_MARK for name in ("[broken]", *names[-10:]))


def flame_graph(profile: Profile, title: str, picture: Path) -> None:
    need("libdevel-nytprof-perl")
    counts = Counter(map(folded, profile.stacks))
    colours = {name: RED if name.endswith(BROKEN_MARK) else GREEN
               for stack in counts for name in stack} | {"": GREY, ABSENT: GREY}
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "palette.map").write_text(
            "".join(f"{name}->{colour}\n" for name, colour in colours.items()))
        picture.write_text(output(
            "perl", RENDERER, "--cp", "--width", "900", "--minwidth", "1", "--title",
            f"{title}: {profile.unwound.broken:.1f}% of stacks broken", cwd=Path(scratch),
            stdin="".join(f"{';'.join(stack)} {n}\n" for stack, n in sorted(counts.items()))))
