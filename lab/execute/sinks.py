"""Functions that take a command's output as it comes."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lab.runtimes.job import Sink

_LONGEST_LINE = 1 << 20


def all_of(sinks: list[Sink]) -> Sink:
    return sinks[0] if len(sinks) == 1 else lambda chunk: [sink(chunk) for sink in sinks]


@contextmanager
def matching(pattern: re.Pattern[str], on_match: Callable[[], None]) -> Iterator[Sink]:
    """Yield a sink that calls `on_match` at the first line that has `pattern`."""
    rest, has_matched = b"", False

    def look(lines: list[bytes]) -> None:
        nonlocal has_matched
        if any(pattern.search(line.decode(errors="replace").removesuffix("\r")) for line in lines):
            has_matched = True
            on_match()

    def sink(chunk: bytes) -> None:
        nonlocal rest
        if not has_matched:
            *lines, rest = (rest + chunk).split(b"\n")
            rest = rest[:_LONGEST_LINE]
            look(lines)

    yield sink
    look([rest] if rest else [])
