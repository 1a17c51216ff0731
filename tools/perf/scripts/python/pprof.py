# SPDX-License-Identifier: GPL-2.0
"""Write a recording as a profile for pprof, with all of its names.

    perf script report pprof [-- -o FILE]

The format is a Profile message of pprof's profile.proto, compressed with gzip.
"""
import argparse
import gzip
import sys
from collections.abc import Callable, Iterable
from typing import Any, Union

from stack_profile import Event, Profile, Weight

# The fields of Profile.
SAMPLE_TYPE, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING = range(1, 7)
PERIOD_TYPE, DEFAULT_SAMPLE_TYPE = 11, 14

Column = tuple[str, str, Callable[[Event, Weight], int]]


def varint(number: int) -> bytes:
    number %= 2**64
    encoded = bytearray()
    while number > 0x7f:
        encoded.append(number & 0x7f | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def field(number: int, value: Union[int, bytes]) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def packed(numbers: Iterable[int]) -> bytes:
    return b"".join(map(varint, numbers))


def time_column(name: str, events: list[Event]) -> Column:
    return name, "nanoseconds", lambda event, weight: (
        weight.nanoseconds(event) if event in events else 0)


def count_column(counted: Event) -> Column:
    return counted.name, "count", lambda event, weight: weight.period if event == counted else 0


def columns(profile: Profile) -> list[Column]:
    """The second is the one that pprof shows, unless it is told otherwise."""
    on, off = profile.on_cpu_events(), profile.off_cpu_events()
    return [("samples", "count", lambda _, weight: weight.samples),
            *[time_column("cpu", on)] * bool(on),
            *[time_column("off-cpu", off)] * bool(off),
            *[time_column("wall", on + off)] * bool(on and off),
            *(count_column(event) for event in profile.events.values()
              if not (event.is_off_cpu or event.is_clock and event in on))]


def encode(profile: Profile) -> bytes:
    strings = {"": 0}
    message = bytearray()

    def string(text: str) -> int:
        return strings.setdefault(text, len(strings))

    types = columns(profile)
    encoded = [field(1, string(name)) + field(2, string(unit)) for name, unit, _ in types]
    message += b"".join(field(SAMPLE_TYPE, each) for each in encoded)
    message += field(PERIOD_TYPE, encoded[1]) + field(DEFAULT_SAMPLE_TYPE, string(types[1][0]))

    # A function has one location, with the same number. pprof has nothing left to look up.
    locations = {frame: number for number, frame in enumerate(profile.frames, 1)}
    mappings = {dso: number for number, dso in
                enumerate(dict.fromkeys(dso for _, dso in locations if dso), 1)}
    for dso, number in mappings.items():
        message += field(MAPPING, field(1, number) + field(5, string(dso)) + field(7, 1))
    for (name, dso), number in locations.items():
        message += field(FUNCTION, field(1, number) + field(2, string(name)))
        message += field(LOCATION, field(1, number) + field(2, mappings.get(dso, 0))
                         + field(4, field(1, number)))

    for stack, weight in profile.stacks.items():
        message += field(SAMPLE, b"".join([
            field(1, packed(locations[frame] for frame in stack.frames)),
            field(2, packed(value(stack.event, weight) for _, _, value in types)),
            field(3, field(1, string("comm")) + field(2, string(stack.comm))),
            field(3, field(1, string("pid")) + field(2, string(str(stack.pid))))]))

    for text in strings:
        message += field(STRING, text.encode(errors="replace"))
    return bytes(message)


def process_event(sample: dict[str, Any]) -> None:
    recording.add(sample)


def trace_end() -> None:
    recording.exit_if_empty()
    try:
        with open(args.output, "wb") as out:
            out.write(gzip.compress(encode(recording), mtime=0))
    except OSError as error:
        sys.exit(f"Error writing output file: {error}")
    print(f"dumping data to {args.output}")


parser = argparse.ArgumentParser(description="Write a profile for pprof.")
parser.add_argument("-o", "--output", default="profile.pb.gz", help="output file name")
args = parser.parse_args()
recording = Profile()
