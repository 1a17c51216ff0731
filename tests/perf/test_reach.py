# SPDX-License-Identifier: GPL-2.0
"""Stacks with pages that were never touched, and Go's system stack and relocated tables."""
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import AS_NOBODY, RECORD, Stats, need_recording, run, script

from precise.build import perf
from precise.host import cache, conda
from precise.host.system import need, output
from precise.oracle.unwind_workloads import SOURCES

GAP = "[frames may be missing]"


@pytest.mark.parametrize("kind, filled", [("plain", 8), ("huge", 8), ("forbidden", 0),
                                          ("userfault", 0)])
def test_holes_are_filled_only_where_that_is_free_and_allowed(kind, filled):
    need_recording()
    with tempfile.TemporaryDirectory() as directory:
        home = Path(directory)
        home.chmod(0o777)
        output("gcc", "-O2", "-pthread", "-fno-stack-clash-protection", "-Wl,-z,now",
               SOURCES / "holes.c", "-o", home / "holes")
        user = AS_NOBODY * (not os.geteuid() and kind != "userfault")
        done = run(Path(shutil.copy(perf.build(), home)), *user.split(), *RECORD.split(),
                   "--all-user", "--unwind", "./holes", kind, cwd=home)
        assert done.stdout == f"{filled} in the hole, 0 in the huge page\n", done.stderr
        stats = Stats(perf.build(), home / "perf.data", "-f")
        # How many come before the hole is filled depends on how busy the machine is.
        assert stats.share("complete") + stats.share("absent page") >= 0.99, stats.text
        assert (stats.share("complete") > 0.5) == bool(filled), stats.text


@pytest.mark.full
def test_x264_with_threads(tmp_path):
    need_recording()
    need("x264")
    frames = (bytes(range(n, 256)) * 4000 for n in range(100))
    (tmp_path / "in.yuv").write_bytes(b"".join(frame[:640 * 540] for frame in frames))
    run(perf.build(), *RECORD.split(), "--unwind", *"x264 --threads 2 --input-res 640x360 "
        "-o out.264 in.yuv".split(), cwd=tmp_path).check_returncode()
    stats = Stats(perf.build(), tmp_path / "perf.data")
    assert stats.share("absent page") < 0.1 and stats.share("complete") > 0.2, stats.text


def record_go(compiler, directory, *options, cgo=False):
    need_recording()
    output(compiler, "build", *options, "-o", directory / "garbage", SOURCES / "garbage.go", env={
        "CGO_ENABLED": str(int(cgo)), "CC": "gcc", "GOPROXY": "off", "GOTOOLCHAIN": "local",
        "GOCACHE": str(cache.directory() / "go")})
    run(perf.build(), *RECORD.split(), "--call-graph", "dwarf", "./garbage", "profile",
        cwd=directory).check_returncode()
    stats = Stats(perf.build(), directory / "perf.data")
    assert stats.share("complete") + stats.share("frames may be missing") >= 0.98, stats.text
    return directory / "perf.data"


@pytest.fixture
def debians_go():
    need("golang-go")
    return Path("/usr/bin/go")


@pytest.mark.parametrize("version", ["debian", pytest.param("1.20", marks=pytest.mark.full)])
def test_go_collecting_garbage_lacks_one_frame_and_says_so(version, debians_go, tmp_path):
    compiler = debians_go if version == "debian" else conda.program("go", "go-nocgo=1.20")
    text = script(record_go(compiler, tmp_path), "-F", "ip,sym").replace(".abi0", "")
    ours = [re.findall(r"^\s*\w+ (.*)", sample, re.MULTILINE) for sample in text.split("\n\n")]
    traces = output(debians_go, "tool", "pprof", "-traces", tmp_path / "garbage",
                    tmp_path / "profile")

    # The runtime's own traceback leaves out runtime.goexit.
    assert re.search(r"runtime.gcBgMarkWorker.func2\n +runtime.systemstack\n"
                     r" +runtime.gcBgMarkWorker\n-", traces)
    tails = [chain[chain.index("runtime.gcBgMarkWorker.func2") + 1:] for chain in ours
             if "runtime.gcBgMarkWorker.func2" in chain]
    whole = ["runtime.systemstack", "runtime.gcBgMarkWorker", "runtime.goexit"]
    marked = ["runtime.systemstack", GAP, "runtime.goexit"]
    assert sum(tail in (whole, marked) for tail in tails) >= max(20, 0.99 * len(tails))


@pytest.mark.full
def test_go_linked_by_lld(debians_go, tmp_path):
    need("lld")
    record_go(debians_go, tmp_path, "-buildmode=pie",
              "-ldflags=-w -linkmode=external -extldflags=-fuse-ld=lld", cgo=True)


@pytest.mark.parametrize("bits", (64, 32))
def test_lazy_binding_of_a_function_of_the_loader(bits, shell, tmp_path):
    """The call names a function in the resolver's own file, which does not lead to the resolver."""
    (tmp_path / "tls.c").write_text("__thread int count; int next(void) { return ++count; }")
    (tmp_path / "main.c").write_text("""#include <time.h>
        int next(void);
        int main(void) { while (next() % 1000 || clock() < CLOCKS_PER_SEC / 2); return 0; }""")
    shell(f"""gcc -m{bits} -O2 -fPIC -shared -mtls-dialect=gnu -Wl,-z,lazy tls.c -o tls.so
        gcc -m{bits} -O2 -Wl,-z,now main.c ./tls.so -o main
        {RECORD} --all-user --call-graph dwarf,16384 -m 16M env LD_BIND_NOT=1 ./main""")
    chains = script(tmp_path / "perf.data", "-F", "ip,sym,dso", "--comms", "main").split("\n\n")
    binding = [chain for chain in chains if chain.count("/ld-linux") > 1]
    whole = [chain for chain in binding if re.search(r" next .*\n.* main ", chain)]
    assert len(whole) > 0.95 * len(binding) > 100
