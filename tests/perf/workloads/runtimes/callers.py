# SPDX-License-Identifier: GPL-2.0
"""For gdb: print the callers at the first hits of each breakpoint, as files and offsets."""
import json

import gdb

HITS = 40


def place(address, maps):
    for span, _, offset, _, _, *path in maps:
        start, end = (int(limit, 16) for limit in span.split("-"))
        if start <= address < end:
            return " ".join(path), address - start + int(offset, 16)
    return "", address


def callers():
    with open(f"/proc/{gdb.selected_inferior().pid}/maps") as file:
        maps = [line.split() for line in file]
    frame, places = gdb.newest_frame(), []
    while frame:
        if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
            places.append(place(frame.pc(), maps))
        frame = frame.older()
    return places[1:]


class Witness(gdb.Breakpoint):
    hits = 0

    def stop(self):
        print("\ncallers", json.dumps(callers()))
        self.hits += 1
        return self.hits >= HITS


def watch(*functions):
    for setting in ("breakpoint pending on", "backtrace past-main on"):
        gdb.execute(f"set {setting}")
    gdb.execute("handle all nostop noprint pass", to_string=True)
    witnesses = [Witness(function) for function in functions]
    gdb.execute("run")
    while gdb.selected_inferior().pid:
        for witness in witnesses:
            witness.enabled = witness.hits < HITS
        if not any(witness.enabled for witness in witnesses):
            break
        gdb.execute("continue")
