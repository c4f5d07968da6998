"""Apply a file's hunks where GNU `patch -F0` would: all of their context must match."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lab.sources.diffs import Hunk


class Misfit(Exception):
    """The file has no place for the hunk with this index."""

    def __init__(self, index: int) -> None:
        self.index = index


def apply_hunks(text: str, hunks: Sequence[Hunk]) -> str:
    """Return `text` with the hunks applied. A patch with the other kind of line ending takes the file's."""
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    try:
        return _apply(lines, hunks, exact=True)
    except Misfit:
        return _apply(lines, hunks, exact=False)


def reversed_hunks(hunks: Sequence[Hunk]) -> list[Hunk]:
    opposite = {"+": "-", "-": "+", " ": " "}
    return [replace(hunk, lines=[(opposite[mark], text) for mark, text in hunk.lines]) for hunk in hunks]


def _with_lf(line: str) -> str:
    return line.rstrip("\r\n") + "\n" if line.endswith("\n") else line


def _apply(lines: list[str], hunks: Sequence[Hunk], *, exact: bool) -> str:
    seen = lines if exact else [_with_lf(line) for line in lines]
    removed: set[int] = set()
    added: dict[int, list[str]] = {}
    offset = done = 0
    for index, hunk in enumerate(hunks):
        wanted = hunk.side("-") if exact else [_with_lf(line) for line in hunk.side("-")]
        fits = [
            at
            for at in _places(hunk, hunk.start + offset, len(lines))
            if (not wanted or seen[at] == wanted[0])
            and seen[at : at + len(wanted)] == wanted
            and removed.isdisjoint(range(at, at + len(wanted)))
        ]
        if not fits:
            raise Misfit(index)
        at = next((at for at in fits if at >= done), fits[0])
        offset = at - hunk.start
        ending = "\r\n" if not exact and lines and lines[min(at, len(lines) - 1)].endswith("\r\n") else "\n"
        for mark, text in hunk.lines:
            if mark == "+":
                added.setdefault(at, []).append(text if exact else _with_lf(text).replace("\n", ending))
            elif mark == "-":
                removed.add(at)
            at += mark != "+"
            done = done if mark == " " else at
    result = []
    for at in range(len(lines) + 1):
        result += added.get(at, [])
        result += [] if at in removed else lines[at : at + 1]
    return "".join([*(line if line.endswith("\n") else line + "\n" for line in result[:-1]), *result[-1:]])


def _places(hunk: Hunk, guess: int, length: int) -> Iterator[int]:
    """Yield the lines at which the hunk may start, the likeliest first."""
    marks = "".join(mark for mark, _ in hunk.lines)
    before, after = len(marks) - len(marks.lstrip()), len(marks) - len(marks.rstrip())
    last = length - len(hunk.side("-"))
    if last < 0:
        return
    if last == length:  # Nothing to match: only its line number says where it goes.
        yield from [guess] if 0 <= guess <= length else []
        return
    # Less context on one side means that the file ends there.
    if before < after and hunk.start == 0:
        yield 0
        if not before:
            return
    elif after < before:
        yield last
        if not after:
            return
    yield from sorted(range(last + 1), key=lambda at: (abs(at - guess), at < guess))
