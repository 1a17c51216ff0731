# SPDX-License-Identifier: GPL-2.0
"""From a recording to a flame graph in a browser, and to pprof and hotspot."""
import html
import json
import os
import re
import runpy
import shutil
import struct
import subprocess
from collections import Counter

import pytest
from harness import need_recording, run, succeed

from precise.build import shipped
from precise.host.system import ROOT, need, output
from precise.oracle.unwind_workloads import SOURCES

TASK = "</script><b>&"
# It is drawn as any wait is, and needs no BPF. Its samples are fewer and heavier than the others.
WAITS = "task-clock/name=offcpu-time,period=7000000/u"
# What a user does once the page has loaded.
CLICKS = """<script>
const frames = () => [...document.querySelectorAll("g.frame")].map(frame => ({
  name: frame.getAttribute("name"), label: frame.querySelector("title").textContent,
  width: +frame.getAttribute("width"), fill: frame.querySelector("rect").getAttribute("fill")}));
const seen = {whole: frames()};
element("search").value = "^middle$";
document.forms[0].requestSubmit();
seen.found = element("details").textContent;
document.querySelector('g[name="[truncated: dump full]"]').dispatchEvent(new Event("click"));
seen.zoomed = frames();
seen.header = element("context").textContent;
document.body.textContent = JSON.stringify(seen);
</script>"""


def perf(*arguments, cwd):
    return succeed(shipped.build(), *arguments, cwd=cwd).stdout


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Half of its chains are broken. It is not called perf.data."""
    need_recording()
    directory = tmp_path_factory.mktemp("pictures")
    for name, pad in (("shallow", 16), ("deep", 20000)):
        output("gcc", "-O2", f"-DPAD={pad}", SOURCES / "spin.c", "-o", directory / name)
    work = ('./shallow 300; ./deep 300; printf %s "$0" >/proc/$$/comm; '
            "for ((i = 0; i < 30000; i++)); do :; done")
    perf("record", "-q", "--no-bpf-event", "-e", "cpu-clock/period=1000000/u", "-e", WAITS, "-m",
         "16M", "--call-graph", "dwarf,8192", "-o", "my.data", "bash", "-c", work, TASK,
         cwd=directory)
    return directory


def periods(directory):
    """The nanoseconds on the CPU, and off it."""
    total = Counter()
    for line in perf("script", "-i", "my.data", "-F", "period,event", cwd=directory).splitlines():
        total["offcpu-time" in line] += int(line.split()[0])
    return total[False], total[True]


def browse(page):
    need("chromium")
    page.write_text(page.read_text().replace("</body>", CLICKS + "</body>"))
    dom = output("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
                 "--disable-background-networking", "--disable-component-update", "--disable-sync",
                 "--host-resolver-rules=MAP * ~NOTFOUND", *["--no-sandbox"] * (not os.geteuid()),
                 f"--user-data-dir={page.parent}/browser", "--window-size=1200,800", "--dump-dom",
                 page.as_uri(), env={"HOME": str(page.parent)})
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


def hue(frame):
    return int(re.match(r"hsl\((\d+)", frame["fill"])[1])


def test_flame_graph_in_a_browser(recording):
    perf("script", "report", "flamegraph", "-i", "my.data", cwd=recording)
    seen = browse(recording / "flamegraph.html")
    whole, (on, off) = seen["whole"], periods(recording)

    def named(name, frames=whole):
        return [frame for frame in frames if frame["name"] == name]

    root, = named("all")
    assert root["label"] == f"all ({(on + off) / 1e6:.3f} ms, 100.00%)"
    waits = sum(frame["width"] for frame in named("[off CPU]"))
    assert waits / root["width"] == pytest.approx(off / (on + off), abs=0.005)

    # A whole chain is green, a broken one red, and a wait violet whether it is broken or not.
    assert sorted(map(hue, named("leaf"))) == [0, 110, 262, 262]
    assert {*map(hue, named("[truncated: dump full]"))} == {0}
    assert any(frame["name"].startswith(f"{TASK} (") for frame in whole)
    assert "name = offcpu-time" in seen["header"]

    share = sum(frame["width"] for frame in named("middle")) / root["width"]
    assert float(re.search(r"([\d.]+)%", seen["found"])[1]) == pytest.approx(100 * share, abs=0.1)
    assert [frame["width"] for frame in named("[truncated: dump full]", seen["zoomed"])] == [
        root["width"]]


def test_one_event_is_drawn_by_its_samples(recording):
    names = perf("script", "-i", "my.data", "-F", "event", cwd=recording).split()
    name = next(name for name in names if "cpu-clock" in name)
    stacks = perf("script", "report", "flamegraph", "-i", "my.data", "--", "--event", name[:-1],
                  "--format", "json", "-o", "-", cwd=recording)
    assert sum(map(int, re.findall(r'"v": (\d+)', stacks))) == names.count(name) > 300
    assert json.loads(stacks)["n"] == "all"


def test_placeholder_in_the_header_stays_text(recording):
    """The header has the path of the perf that recorded."""
    directory = recording / "** @flamegraph_json **"
    directory.mkdir()
    shutil.copy(shipped.build(), directory)
    succeed(directory / "perf", "record", "-q", "-e", "cpu-clock:u", "-o", "other.data",
            "./shallow", "100", cwd=recording)
    page = perf("script", "report", "flamegraph", "-i", "other.data", "--", "-o", "-",
                cwd=recording)
    options = json.loads(re.search(r'id="options".*?>(.*)</script>', page)[1])
    assert "/** @flamegraph_json **/" in options["context"]


@pytest.mark.parametrize("script, selection", [
    ("flamegraph", ("--", "--event", "nope")), ("flamegraph", ("--comms", "nope", "--")),
    ("pprof", ("--comms", "nope", "--"))])
def test_empty_selection_is_an_error(script, selection, recording):
    done = run(shipped.build(), "perf", "script", "report", script, "-i", "my.data", *selection,
               "-o", "empty", cwd=recording)
    assert done.returncode == 1 and "No samples" in done.stderr
    assert not (recording / "empty").exists()


def test_missing_template_is_an_error_without_a_terminal(recording):
    done = run(shipped.build(), "perf", "script", "report", "flamegraph", "-i", "my.data", "--",
               "--template", "missing.html", cwd=recording)
    assert done.returncode == 1 and "missing.html" in done.stderr


def test_thousands_of_frames_are_drawn(tmp_path):
    need_recording()
    (tmp_path / "deep.c").write_text(
        "int down(int n) { for (volatile int i = 0; !n && i < 50000000; i++); "
        "return n ? down(n - 1) + 1 : 0; } int main(void) { return !down(1500); }")
    output("gcc", "-O0", "deep.c", "-o", "deep", cwd=tmp_path)
    perf("record", "-q", "-e", "cpu-clock:u", "-F", "499", "--call-graph", "dwarf,65528",
         "-o", "perf.data", "./deep", cwd=tmp_path)
    perf("script", "report", "flamegraph", "--no-inline", cwd=tmp_path)
    assert (tmp_path / "flamegraph.html").read_text().count('{"n": "down"') > 1000


@pytest.mark.parametrize("events, nanoseconds", [
    ([("cycles:P", 0, 250)], [40_000_000]),
    ([("cpu_core/cycles/", 0, 250), ("cpu_atom/cycles/", 0, 500)], [40_000_000, 20_000_000]),
    ([("cycles", 0, 250), ("task-clock", 1, 250), ("cpu-clock", 1, 250)], [70]),
    ([("cpu-clock:u", 1, 250), ("cpu-clock:k", 1, 250)], [70, 70]),
    ([("cycles:u", 0, 500), ("cycles", 0, 250)], [40_000_000]),
    ([("cycles:u", 0, 500), ("cycles:k", 0, 250)], [20_000_000, 40_000_000]),
    ([("cycles", 0, 0), ("stalled-cycles-frontend", 0, 250)], [])])
def test_which_samples_stand_for_time(events, nanoseconds):
    """Each event has ten samples, with a period of 7."""
    profile = runpy.run_path(ROOT / "tools/perf/scripts/python/stack_profile.py")["Profile"]()
    for name, kind, frequency in events * 10:
        pmu = {"cpu_core": 4, "cpu_atom": 10}.get(name.partition("/")[0], 0)
        excluded = {":u": 0b110, ":k": 0b101}.get(name[-2:], 0)
        profile.add({"ev_name": name, "comm": "a", "callchain": [],
                     "sample": {"pid": 1, "period": 7},
                     "attr": struct.pack("IIQQQQQ", kind, 0, pmu << 32, frequency or 7, 0, 0,
                                         bool(frequency) << 10 | excluded << 4)})
    assert [weight.nanoseconds(stack.event) for stack, weight in profile.stacks.items()
            if stack.event in profile.on_cpu_events()] == nanoseconds


def test_pprof_has_the_times_and_the_chains(recording):
    need("golang-go")
    perf("script", "report", "pprof", "-i", "my.data", cwd=recording)

    def pprof(*options):
        return output("/usr/bin/go", "tool", "pprof", "-unit=ns", *options, "profile.pb.gz",
                      cwd=recording, env={"HOME": str(recording)})

    on, off = periods(recording)
    for options, total in (([], on), (["-sample_index=off-cpu"], off),
                           (["-sample_index=wall"], on + off)):
        assert f" of {total}ns total" in pprof("-top", *options)
    traces = pprof("-traces")
    assert re.search(r"comm: +shallow\n(.*pid:.*\n)?.* leaf\n +middle\n +main\n", traces)
    assert re.search(r" leaf\n +middle\n +\[truncated: dump full\]\n", traces)


@pytest.mark.full
def test_waits_that_bpf_has_summed_up_have_their_task_and_names(tmp_path):
    need_recording()
    perf("record", "-q", "--off-cpu", "-g", "-e", "cpu-clock", "-o", "perf.data", "sleep", "0.3",
         cwd=tmp_path)
    stacks = perf("script", "report", "flamegraph", "--", "-f", "json", "-o", "-", cwd=tmp_path)
    assert re.search(r'"sleep \(.*"\[off CPU\]".*nanosleep[^}]*"v": \d{9},', stacks), stacks


@pytest.mark.full
def test_hotspot_opens_a_recording(tmp_path):
    """Its window shows the tab of the summary once the file has been read."""
    need_recording()
    need("hotspot", "xvfb", "xauth", "imagemagick", "tesseract-ocr")
    output("gcc", "-O2", "-DPAD=16", SOURCES / "spin.c", "-o", tmp_path / "spin")
    perf("record", "-q", "-e", "cpu-clock:u", "--unwind", "-o", "perf.data", "./spin", "300",
         cwd=tmp_path)
    script = """hotspot perf.data & trap 'kill $!' EXIT
        for i in $(seq 15); do
            sleep 2; import -window root -resize 200% screen.png
            OMP_THREAD_LIMIT=1 tesseract screen.png - | grep -w leaf && exit
        done; exit 1"""
    subprocess.run(["xvfb-run", "-a", "-s", "-screen 0 1280x1024x24", "sh", "-c", script],
                   cwd=tmp_path, check=True, env={"PATH": os.defpath, "HOME": str(tmp_path)})
