"""The parts of a log that a report has room for: its start, the first error and its end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from lab.system.text import shorten

_WIDTH = 500
# Far more than is shown, so that a secret is never cut in two before it is masked.
_READ = 8192
_CHUNK = 1 << 18


@dataclass(frozen=True)
class LineRange:
    """Consecutive lines of a log."""

    first: int
    """The number of its first line."""
    lines: list[str]


def window(log: Path, error_line: int | None, context: int, mask: Callable[[str], str]) -> list[LineRange]:
    """Return the start of `log`, the `context` lines on each side of the error, and its end, all masked."""
    with log.open("rb") as file:
        counts = [chunk.count(b"\n") for chunk in iter(lambda: file.read(_CHUNK), b"")]
        file.seek(max(0, file.tell() - 1))
        total = sum(counts) + (file.read(1) not in (b"\n", b""))
        wanted = [(1, context // 4), (total - context + 1, total)]
        wanted += [(error_line - context, error_line + context)] if error_line else []
        ranges = []
        for first, last in _joined(wanted, total):
            _seek_line(file, counts, first)
            text = b"\n".join(islice(_lines(file), last - first + 1)).decode(errors="replace")
            ranges.append(LineRange(first, [shorten(line, _WIDTH) for line in mask(text).split("\n")]))
    return ranges


def _joined(ranges: list[tuple[int, int]], total: int) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for first, last in sorted((max(1, first), min(total, last)) for first, last in ranges):
        if first > last:
            continue
        if joined and first <= joined[-1][1] + 1:
            joined[-1] = joined[-1][0], max(last, joined[-1][1])
        else:
            joined.append((first, last))
    return joined


def _seek_line(file: BinaryIO, counts: list[int], number: int) -> None:
    """Move `file` to line `number`. `counts` has the number of newlines in each chunk."""
    before, chunk = number - 1, 0
    while before > counts[chunk]:
        before -= counts[chunk]
        chunk += 1
    file.seek(chunk * _CHUNK)
    for _ in range(before):
        file.readline()


def _lines(file: BinaryIO) -> Iterator[bytes]:
    while line := file.readline(_READ):
        yield line.rstrip(b"\r\n")
        while line and not line.endswith(b"\n"):
            line = file.readline(1 << 20)
