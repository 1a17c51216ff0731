# SPDX-License-Identifier: GPL-2.0
"""Inlined frames and source lines, against llvm-symbolizer, for each way to store them."""
import re
import shutil
import struct

import pytest
from harness import succeed

from precise.build import perf
from precise.host.system import need, output
from precise.oracle.unwind_workloads import SOURCES

BIAS, RECORD_MMAP, RECORD_SAMPLE, RECORD_ATTR, MISC_USER = 0x10000000, 1, 9, 64, 2
# IP, TID and CALLCHAIN
SAMPLE_TYPE = 1 | 1 << 1 | 1 << 5
CONTEXT_USER = (1 << 64) - 512
# For each way: the compiler's options, and the commands that follow it.
STORES = {
    "plain": ("", ""),
    "zlib": ("", "objcopy --compress-debug-sections=zlib program"),
    "zlib-gnu": ("", "objcopy --compress-debug-sections=zlib-gnu program"),
    "zstd": ("", "objcopy --compress-debug-sections=zstd program"),
    "separate": ("", "objcopy --only-keep-debug --compress-debug-sections=zstd program apart && "
                     "objcopy --strip-all --add-gnu-debuglink=apart program"),
    "dwz": ("", "cp program twin && dwz -m common -M $PWD/common program twin"),
    "gc-sections": ("-ffunction-sections -Wl,--gc-sections", ""),
    "lto": ("-flto", ""),
    "dwo": ("-gsplit-dwarf", ""),
    "dwp": ("-gsplit-dwarf", "llvm-dwp *.dwo -o program.dwp && rm *.dwo"),
}
QUICK = {("clang++", 5, "plain"), ("g++", 5, "zstd"), ("g++", 4, "dwo")}
# dwz does not know clang's DWARF 5, and llvm-dwp not that of gcc.
IMPOSSIBLE = {("clang++", 5, "dwz"), ("g++", 5, "dwp")}


def event(kind, body):
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", kind, MISC_USER, 8 + len(body)) + body


def recording(program, addresses):
    """One sample at each address. The file's offsets are its addresses."""
    return b"".join([
        b"PERFILE2", struct.pack("<Q", 16),
        event(RECORD_ATTR, struct.pack("<IIQQQ96xQ", 1, 128, 0, 1000, SAMPLE_TYPE, 1)),
        event(RECORD_MMAP, struct.pack("<IIQQQ", 1, 1, BIAS, BIAS, 0) + bytes(program) + b"\0"),
        *(event(RECORD_SAMPLE, struct.pack("<QIIQQQ", BIAS + address, 1, 1, 2, CONTEXT_USER,
                                           BIAS + address)) for address in addresses)])


def lines(text):
    """Each frame has a file and a line, which also tell what is inlined where."""
    return [re.findall(r"([a-z][\w.+]+:\d+)(?::\d+| \(inlined\))?$", block, re.MULTILINE)
            for block in text.strip("\n").split("\n\n")]


@pytest.mark.parametrize("compiler, version, store", [
    pytest.param(*case, marks=() if case in QUICK else pytest.mark.full)
    for case in ((compiler, version, store) for compiler in ("g++", "clang++")
                 for version in (4, 5) for store in STORES) if case not in IMPOSSIBLE])
def test_frames_match_llvm_symbolizer(compiler, version, store, tmp_path):
    need("g++", "clang", "llvm", "binutils", "dwz")
    (options, commands), program = STORES[store], tmp_path / "program"
    build = (compiler, "-O2", "-g", f"-gdwarf-{version}", *options.split(), "-Qunused-arguments"
             if compiler == "clang++" else "-w")
    output(*build, "-c", SOURCES / "inlined.cc", cwd=tmp_path)
    output(*build, "inlined.o", "-o", program, cwd=tmp_path)
    addresses = [int(address, 16) for address in re.findall(
        r"^ +(\w+):\t(?!.*(?:nop|xchg +%ax))", output("objdump", "-dw", "-j", ".text", program),
        re.MULTILINE)]
    # The reference reads the information before it is stored in a way that it may not know.
    expected = lines(output("llvm-symbolizer", "--obj", shutil.copy(program, tmp_path / "first"),
                            stdin="\n".join(map(hex, addresses))))
    output("sh", "-c", commands, cwd=tmp_path)

    (tmp_path / "perf.data").write_bytes(recording(program, addresses))
    done = succeed(perf.build(), "script", "-i", "perf.data", "--inline", "-F",
                   "tid,ip,sym,srcline", cwd=tmp_path)
    # For GCC's start-up code, which has no debug information, the reference names a file symbol.
    pairs = [(hex(address), want, got) for address, want, got
             in zip(addresses, expected, lines(done.stdout), strict=True)
             if want and want != ["crtstuff.c:0"]]
    wrong = [pair for pair in pairs if pair[1] != pair[2]]
    print(f"{len(pairs) - len(wrong)} of {len(pairs)} addresses")
    assert sum(len(want) > 1 for _, want, _ in pairs) > 1000 and not done.stderr
    assert len(wrong) <= 0.001 * len(pairs), wrong[:5]
