"""Read the reports that the sanitizers write."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from lab.logs.excerpt import excerpt_of
from lab.logs.excerpt_headlines import Frame, first_frame, own_frame
from lab.results.faults import Fault, Site, made_by
from lab.results.symptoms import output_lines

MOST_LINES = 400
MOST_REPORTS = 1000
_START = re.compile(
    r"==\d+== ?ERROR: \w+Sanitizer: |WARNING: ThreadSanitizer: |[^\s:]+:\d+(?::\d+)?: runtime error: "
)
_UNDEFINED = re.compile(r"(?P<place>[^:]+:\d+)(?::\d+)?: runtime error: (?P<kind>.*)")
_FIGURE = re.compile(r"-?\b(?:\d[\w.]*(?:[-+]\d+)?|inf|nan)\b")
_SIZES = re.compile(
    r"(?:READ|WRITE) of size \d+|\d+ bytes (?:after|before|inside)|\d+-byte region|leak of \d+"
)
_GLOBAL = re.compile(r"(?:global variable|Location is global) '([^']+)'")
_ALLOCATED = re.compile(r"allocated by .*thread.*:$|located in stack of thread .* in frame$")
_LEAK = "Direct leak of "


def report_files(records: Path) -> list[Path]:
    """Return the reports below `records`, oldest first."""
    files = (file for file in records.rglob("report.*") if file.is_file() and not file.is_symlink())
    return sorted(files, key=lambda file: file.stat().st_mtime_ns)[:MOST_REPORTS]


def reports_in(file: Path) -> Iterator[list[str]]:
    report: list[str] = []
    prefix = ""
    for line in output_lines(file):
        if start := _START.search(line):
            yield from filter(None, [report])
            report, prefix = [line[start.start() :].rstrip()], line[: start.start()]
            continue
        line = line.removeprefix(prefix)  # A runner may number each line, as CTest does.
        if line.startswith(_LEAK) and _is_leak(report):
            yield report  # One report lists all of a process's leaks.
            report = [report[0], line]
        elif 0 < len(report) < MOST_LINES:
            report.append(line)
    yield from filter(None, [report])


def fault_of(report: list[str]) -> Fault | None:
    found = excerpt_of("\n".join(report))
    if not found.sanitizer:
        return None
    frame = first_frame(report[1:])
    if undefined := _UNDEFINED.match(report[0]):
        kind, frames = undefined["kind"], [Frame("", undefined["place"])]
        sizes = _FIGURE.findall(re.sub(r"0x\w+", "", kind))
    else:
        kind, sizes = found.sanitizer.removesuffix(f" in {frame}"), _SIZES.findall("\n".join(report))
        frames = _own_frames(report)[:2] if _is_leak(report) else [*filter(None, [frame])]
    site = site_of(_FIGURE.sub("", kind), frames, report, " ".join(sizes))
    return Fault(found.sanitizer, found.sanitizer, found.text, report[0], site)


def site_of(kind: str, frames: Sequence[Frame], report: list[str], traits: str = "") -> Site:
    places = tuple(frame.place or frame.function for frame in frames)
    stacks = (_own_frames(stack.split("\n")) for stack in "\n".join(report).split("\n\n"))
    callers = (tuple(one.function for one in stack) for stack in stacks if stack and stack[0] in frames)
    return Site(kind, places, _object_in(report), traits, tuple(callers))


def _is_leak(report: list[str]) -> bool:
    return any(line.startswith(_LEAK) for line in report)


def _own_frames(report: list[str]) -> list[Frame]:
    """Return the software's frames. A leak's first may be that of a wrapper of malloc."""
    return [frame for line in report if (frame := own_frame([line]))]


def _object_in(report: list[str]) -> str:
    """Return the global variable that `report` is about, or where its block or stack frame is from."""
    for number, line in enumerate(report):
        if named := _GLOBAL.search(line):
            return f"`{named[1]}`"
        if _ALLOCATED.search(line) and (stack := _own_frames(list(takewhile(str.strip, report[number:])))):
            return made_by(frame.place or frame.function for frame in stack)
    return ""
