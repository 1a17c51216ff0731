# SPDX-License-Identifier: GPL-2.0
"""Count the distinct stacks of a recording, and tell which of its events measure time."""
import re
import struct
import sys
from typing import Any, NamedTuple, Optional

OFFCPU_EVENT = "offcpu-time"
CYCLES = re.compile(r"(^|/)(cpu-)?cycles([:/,]|$)")
PERF_TYPE_HARDWARE, PERF_TYPE_SOFTWARE, PERF_TYPE_RAW = 0, 1, 4
CLOCKS = (0, 1)  # PERF_COUNT_SW_CPU_CLOCK and PERF_COUNT_SW_TASK_CLOCK
# Bits of the flags in perf_event_attr.
FREQ = 10
EXCLUDE_LEVELS = (4, 5, 6)  # user, kernel, hypervisor
EXCLUDE_MACHINES = (19, 20)  # host, guest


class Event(NamedTuple):
    name: str
    is_clock: bool
    frequency: int  # 0 if the period is fixed
    pmu: int
    domains: frozenset[tuple[int, int]]  # the levels and machines in which it counts

    @staticmethod
    def parse(name: str, attr: bytes) -> "Event":
        kind, _, config, rate, _, _, flags = struct.unpack_from("=IIQQQQQ", attr)

        def flag(bit: int) -> bool:
            return bool(flags >> (bit if sys.byteorder == "little" else 63 - bit) & 1)

        is_clock = kind == PERF_TYPE_SOFTWARE and config in CLOCKS
        pmu = (config >> 32 or PERF_TYPE_RAW) if kind == PERF_TYPE_HARDWARE else kind
        # A clock takes no notice of whether a guest is running.
        domains = frozenset((level, machine) for level in EXCLUDE_LEVELS if not flag(level)
                            for machine in EXCLUDE_MACHINES if is_clock or not flag(machine))
        return Event(name, is_clock, rate * flag(FREQ), pmu, domains)

    @property
    def is_off_cpu(self) -> bool:
        return self.name.partition(":")[0] == OFFCPU_EVENT


class Stack(NamedTuple):
    event: Event
    comm: str
    pid: int
    frames: tuple[tuple[str, str], ...]  # the function and its file, from the leaf on


class Weight(NamedTuple):
    samples: int
    period: int

    def nanoseconds(self, event: Event) -> int:
        """This is only for time off the CPU, and for Profile.on_cpu_events()."""
        if event.is_clock or event.is_off_cpu:
            return self.period
        return self.samples * 10**9 // event.frequency


class Profile:
    def __init__(self) -> None:
        self.events: dict[str, Event] = {}
        self.stacks: dict[Stack, Weight] = {}
        self.frames: dict[tuple[str, str], tuple[str, str]] = {}

    def frame(self, name: Optional[str], dso: Optional[str]) -> tuple[str, str]:
        """All stacks share one copy of a frame."""
        frame = (name or "[unknown]", dso or "")
        return self.frames.setdefault(frame, frame)

    def add(self, sample: dict[str, Any]) -> None:
        name = sample["ev_name"]
        if name not in self.events:
            self.events[name] = Event.parse(name, sample["attr"])

        frames = [self.frame(entry["sym"]["name"] if "sym" in entry else None, entry.get("dso"))
                  for entry in sample["callchain"]]
        stack = Stack(self.events[name], sample["comm"], sample["sample"]["pid"],
                      tuple(frames or [self.frame(sample.get("symbol"), sample.get("dso"))]))
        samples, period = self.stacks.get(stack, (0, 0))
        self.stacks[stack] = Weight(samples + 1, period + sample["sample"]["period"])

    def exit_if_empty(self, event_name: str = "") -> None:
        if not self.stacks:
            which = f" of the event '{event_name}'" if event_name else ""
            sys.exit(f"No samples{which} are selected. Either the recording has none, or options "
                     "such as --comms leave them all out. Those of tracepoints do not count.")

    def off_cpu_events(self) -> list[Event]:
        return [event for event in self.events.values() if event.is_off_cpu]

    def on_cpu_events(self) -> list[Event]:
        """Return events that together cover the time on the CPU once.

        A hybrid CPU has an event for the cycles of each kind of core. Of one PMU's events,
        the widest comes first, and others count only if they do not overlap.
        """
        events = [event for event in self.events.values() if not event.is_off_cpu]
        timed = ([event for event in events if event.is_clock] or
                 [event for event in events if event.frequency and CYCLES.search(event.name)])
        chosen: list[Event] = []
        for event in sorted(timed, key=lambda event: -len(event.domains)):
            if not any(event.pmu == other.pmu and event.domains & other.domains
                       for other in chosen):
                chosen.append(event)
        return chosen
