# SPDX-License-Identifier: GPL-2.0
"""The reason for a chain's end in the TUI, in scripts and in JSON, with the shipped build."""
import json
import os
import re
import shlex
import signal
from collections import Counter
from contextlib import contextmanager

import pytest
from harness import Stats, need_recording, succeed, wait_for

from precise.bench import report
from precise.build import shipped
from precise.host.system import need, output
from precise.oracle.unwind_workloads import SOURCES

RECORD = ("record", "-q", "--no-bpf-event", "-e", "cpu-clock:u", "-F", "999", "-m", "16M",
          "-o", "perf.data")
# A task's name is bytes, of which the kernel keeps 15.
ODD_NAME = os.fsdecode(b'</script>"\\\xff\xc3\xa9')


def perf(*arguments, cwd):
    return succeed(shipped.build(), *arguments, cwd=cwd).stdout


@pytest.fixture(scope="module", params=["dumps", "unwound"])
def mixed(request, tmp_path_factory):
    """A directory with a recording in which about half of the dumps are too small."""
    need_recording()
    directory = tmp_path_factory.mktemp("mixed")
    for name, pad in (("shallow", 16), ("deep", 20000)):
        output("gcc", "-O2", f"-DPAD={pad}", SOURCES / "spin.c", "-o", directory / name)
    rename = 'printf %s "$0" >/proc/$$/comm; for ((i = 0; i < 20000; i++)); do :; done'
    perf(*RECORD, "--call-graph", "dwarf,8192", *["--unwind"] * (request.param == "unwound"),
         "sh", "-c", './shallow 300; ./deep 300; bash -c "$0" "$1"', rename, ODD_NAME,
         cwd=directory)
    return directory


def reasons(directory):
    counts = Stats(shipped.build(), directory / "perf.data").counts
    assert min(counts["complete"], counts["dump full"]) > 200
    return counts


@contextmanager
def terminal(command, directory):
    """Yield a way to press keys in a terminal of 80 columns, and to wait for its screen."""
    need("tmux")
    tmux = ("tmux", "-f", os.devnull, "-S", directory / "tmux")
    output(*tmux, "new-session", "-d", "-x", "80", "-y", "30", "-c", directory,
           f"export HOME=. DEBUGINFOD_URLS= PATH={shlex.quote(str(shipped.build().parent))}:$PATH; "
           f"{command}; echo ended $?; sleep 100")

    def press(keys, pattern):
        output(*tmux, "send-keys", *keys)
        return wait_for(lambda: output(*tmux, "capture-pane", "-p"), pattern)
    try:
        yield press
    finally:
        output(*tmux, "kill-server")


def test_tui_warns_and_groups_by_cause(mixed):
    with terminal("perf report --no-children --sort unwind,sym", mixed) as press:
        warning = press([], "Press any key")
        assert re.search(r"incomplete.*dump full.*--unwind-stats", warning, re.DOTALL)
        rows = press(["Enter"], "Overhead")
        assert re.search(r"% +dump full +\[\.\] leaf", rows), rows
        assert re.search(r"% +complete +\[\.\] leaf", rows), rows
        press(["E"], "middle")
        press(["q"], "ended 0")


def test_tui_shows_more_of_a_graph_below_a_lower_limit(mixed):
    """No branch has 90% of the samples, so at first none has been made."""
    with terminal("perf report -q --sort sym -g graph,90", mixed) as press:
        assert not re.search(r"^\+ ", press([], r"\] middle"), re.MULTILINE)
        press(["L"], "Percent Limit")
        press(["1", "Enter"], r"\+ .*\] middle")
        press(["E"], r" middle\n +leaf")
        press(["q"], "ended 0")


@pytest.mark.full
@pytest.mark.parametrize("upstream, status", [(True, 128 + signal.SIGABRT), (False, 0)])
def test_tui_ends_after_a_flat_graph_of_branches(upstream, status, branches):
    tool = shlex.quote(str(shipped.build(upstream)))
    with terminal(f"{tool} report -f --branch-history -g flat", branches) as press:
        press([], "Children")
        press(["E"], r"\(CALL\)")
        press(["q"], f"ended {status}")


def test_progress_shows_on_a_terminal_and_is_erased(mixed):
    slow = "{ sleep 2.5; while [ $(head -c 4096 | wc -c) != 0 ]; do sleep 0.02; done; }"
    with terminal(f"perf script | {slow}", mixed) as press:
        press([], r"Processing.* \d+%")
        assert press([], "ended 0").startswith("Warning: ")


def test_python_script_gets_the_reason(mixed):
    (mixed / "reasons.py").write_text(
        "def process_event(sample):\n"
        "    print(sample.get('unwind', {}).get('reason'))\n")
    seen = Counter(perf("script", "-s", "reasons.py", cwd=mixed).splitlines())
    assert seen - Counter({"None": seen["None"]}) == reasons(mixed)


def test_json_has_the_chains_and_their_reasons(mixed):
    perf("data", "convert", "--force", "--to-json", "out.json", cwd=mixed)
    samples = json.loads((mixed / "out.json").read_bytes())["samples"]
    assert Counter(each["unwind"]["reason"] for each in samples) == reasons(mixed)
    chains = Counter(tuple(frame.get("symbol") for frame in each["callchain"][:3])
                     for each in samples)
    assert chains["leaf", "middle", "main"] > 200
    assert '</script>"\\\ufffd\u00e9' in {each["comm"] for each in samples}


def test_statistics_as_json_equal_the_table(mixed):
    event, = json.loads(perf("report", "--unwind-stats-json", cwd=mixed))["events"]
    table = Stats(shipped.build(), mixed / "perf.data")
    assert {name: each["stacks"] for name, each in event["reasons"].items()} == reasons(mixed)
    assert event["reasons"]["dump full"]["remedy"] == table.remedy("dump full")
    assert event["reasons"]["dump full"]["files"][str(mixed / "deep")] > 200


def test_flamegraph_script_keeps_names_as_text(mixed):
    (mixed / "template").write_text("<script>[/** @options_json **/,/** @flamegraph_json **/]")
    perf("script", "report", "flamegraph", "--", "--template", mixed / "template", cwd=mixed)
    page = (mixed / "flamegraph.html").read_text().removeprefix("<script>")
    assert "<" not in page
    tasks = {task["n"]: task for task in json.loads(page)[1]["c"]}
    assert [name for name in tasks if name.startswith("</script>")]
    assert re.search(r"'_start'.*'main'.*'middle'.*'leaf'",
                     str([task for name, task in tasks.items() if name.startswith("shallow")]))


def test_gecko_script(mixed):
    perf("script", "report", "gecko", "--save-only", "gecko.json", cwd=mixed)
    threads = json.loads((mixed / "gecko.json").read_bytes())["threads"]
    assert sum(len(thread["samples"]["data"]) for thread in threads) == reasons(mixed).total()
    assert [name for thread in threads for name in thread["stringTable"]
            if name.startswith("middle")]


def test_folded_stacks_make_a_flame_graph(mixed):
    need("libdevel-nytprof-perl")
    folded = perf("script", "--mark-truncated", "-s", shipped.build().parent
                  / "libexec/perf-core/scripts/python/stackcollapse.py", cwd=mixed)
    assert re.search(r"^shallow;_start;.*;main;middle;leaf \d{3}$", folded, re.MULTILINE)
    assert re.search(r"^deep;\[truncated: dump full\];middle;leaf \d{3}$", folded, re.MULTILINE)
    assert "<title>[truncated: dump full] (" in output("perl", report.RENDERER, stdin=folded)
