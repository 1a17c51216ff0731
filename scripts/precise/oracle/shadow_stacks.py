# SPDX-License-Identifier: GPL-2.0
"""Record real programs with `--call-graph shstk`, and judge the chains by the model's log."""
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..build import perf, programs
from ..host import cache, conda, debian
from ..host.system import ROOT, output
from ..lab import abi, boot, truth
from . import profiles, true_chains
from .profiles import Recording

LUA = debian.Package("lua5.4", "5.4", ("trixie",))
MARKED = ("-fcf-protection", "-fomit-frame-pointer")


@dataclass(frozen=True)
class Program:
    command: Sequence[str]
    # The calls that are under way when its shadow stack is turned on, and never return.
    outer: int = 0


@dataclass(frozen=True)
class Score:
    """The samples from the first with a shadow stack to the last, and how many came before."""
    samples: int
    right: int
    at_sample: int
    # Neither right nor shown with a gap.
    false: int
    before: int


def debian_13() -> Path:
    """Return the folder of its libraries."""
    return debian.system("trixie", "xz-utils") / "usr/lib/x86_64-linux-gnu"


def use_libc(libraries: Path) -> tuple[str, ...]:
    return (f"-Wl,--dynamic-linker={libraries}/ld-linux-x86-64.so.2,-rpath={libraries}",
            "-Wl,--disable-new-dtags")


def ready_glibc() -> tuple[str, ...]:
    """Return gcc's options for a glibc that is built with --enable-cet. Debian has none."""
    prefix = conda.program("", "sysroot_linux-64=2.39").parent
    libraries = prefix / "x86_64-conda-linux-gnu/sysroot/lib64"
    return (f"--sysroot={libraries.parent}", f"-B{libraries}", f"-L{libraries}",
            *use_libc(libraries))


def lua() -> Program:
    """Debian 13's source of Lua, built for shadow stacks. glibc turns them on, as perf asks."""
    tarball, flags = debian.fetch(LUA), (*MARKED, *ready_glibc())

    def make(into: Path) -> None:
        output("tar", "xf", tarball, "--strip-components=1", "-C", into)
        output("gcc", "-O2", "-DLUA_USE_POSIX", *flags, "-o", into / "lua",
               *sorted({*into.glob("src/*.c")} - {into / "src/luac.c"}), "-lm")

    program = cache.entry(f"out/lua-{cache.key(tarball, *flags)}", make) / "lua"
    return Program([str(program), str(ROOT / "lab/workloads/words.lua"), "60"])


def xz(directory: Path) -> Program:
    """Debian 13's own binary and glibc, which cannot turn a shadow stack on by themselves."""
    libraries = debian_13()
    force = programs.build(ROOT / "lab/guest/force_shstk.c", "-shared", "-fPIC")
    return Program([f"{libraries}/ld-linux-x86-64.so.2", "--library-path", str(libraries),
                    "--preload", str(force), str(libraries.parents[1] / "bin/xz"),
                    *profiles.command(Recording("xz", ""), directory, 5)[1:]], outer=1)


def score(guest: boot.Guest, program: Program, event: str, directory: Path) -> Score:
    """A chain is right if it has each call of the log, and no other frame."""
    recording, log = Recording("shstk", event, ("--call-graph", "shstk")), directory / "truth.log"
    boot.run(replace(guest, truth=log, calls=True, shstk=True),
             [perf.build(), *recording.arguments, "--", *program.command], directory)
    data = directory / recording.file
    records = true_chains.pair(data, (each for part in truth.read(log).values() for each in part))
    text = output(perf.build(), "script", "-i", data, "--no-inline", "-F",
                  "tid,ip,sym,dso,dsoff,unwind",
                  env={"DEBUGINFOD_URLS": "", "HOME": str(directory)})
    chains = [true_chains.read_chain(block, record, from_dump=True) for block, record
              in zip(re.split(r"^ *\d+\b", text, flags=re.MULTILINE)[1:], records, strict=True)]
    marked = [n for n, (misc, _) in enumerate(profiles.sample_headers(data))
              if misc & abi.MISC_SHSTK]
    chains = chains[marked[0]:marked[-1] + 1]

    def is_whole(chain: true_chains.Chain) -> bool:
        record = chain.record
        late = abi.in_kernel(record.sampled_ip) or "at the interrupt" in chain.notes
        calls = record.nmi.calls if record.nmi and late else record.calls
        return len(chain.user_addresses()) - 1 == len(calls) - program.outer

    claimed = [chain for chain in chains if true_chains.GAP not in dict(chain.frames).values()]
    right = [chain for chain in claimed if chain.true and is_whole(chain)]
    return Score(len(chains), len(right), sum(chain.at_sample for chain in right),
                 len(claimed) - len(right), marked[0])
