"""Read the reports that the sanitizers write."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from pathlib import Path

from lab.logs.excerpt import excerpt_of
from lab.logs.excerpt_headlines import Frame, first_frame, own_frame
from lab.results.faults import Fault, Site
from lab.results.symptoms import output_lines

MOST_LINES = 100
MOST_REPORTS = 1000
_START = re.compile(
    r"==\d+== ?ERROR: \w+Sanitizer: |WARNING: ThreadSanitizer: |[^\s:]+:\d+(?::\d+)?: runtime error: "
)
_UNDEFINED = re.compile(r"(?P<place>[^:]+:\d+)(?::\d+)?: runtime error: (?P<kind>.*)")
_FIGURE = re.compile(r"-?\b(?:\d[\w.]*(?:[-+]\d+)?|inf|nan)\b")
_GLOBAL = re.compile(r"(?:global variable|Location is global) '([^']+)'")
_ALLOCATED = re.compile(r"allocated by .*thread.*:$|located in stack of thread .* in frame$")
_LEAK = "Direct leak of "


def report_files(records: Path) -> list[Path]:
    """Return the reports below `records`, oldest first."""
    files = (file for file in records.rglob("report.*") if file.is_file() and not file.is_symlink())
    return sorted(files, key=lambda file: file.stat().st_mtime_ns)[:MOST_REPORTS]


def reports_in(file: Path) -> Iterator[list[str]]:
    report: list[str] = []
    for line in output_lines(file):
        if start := _START.search(line):
            yield from filter(None, [report])
            report = [line[start.start() :].rstrip()]
        elif line.startswith(_LEAK) and any(one.startswith(_LEAK) for one in report):
            yield report  # One report lists all of a process's leaks.
            report = [report[0], line]
        elif 0 < len(report) < MOST_LINES:
            report.append(line)
    yield from filter(None, [report])


def fault_of(report: list[str]) -> Fault | None:
    found = excerpt_of("\n".join(report))
    if not found.sanitizer:
        return None
    frame, kind = first_frame(report[1:]), found.sanitizer
    if undefined := _UNDEFINED.match(report[0]):
        frame, kind = Frame(frame.function if frame else "", undefined["place"]), undefined["kind"]
    site = site_of(_FIGURE.sub("", kind.removesuffix(f" in {frame}")), [*filter(None, [frame])], report)
    return Fault(found.sanitizer, found.sanitizer, found.text, report[0], site)


def site_of(kind: str, frames: Sequence[Frame], report: list[str]) -> Site:
    places = tuple(frame.place or frame.function for frame in frames)
    return Site(kind, places, tuple(sorted(frame.function for frame in frames)), _object_in(report))


def _object_in(report: list[str]) -> str:
    """Return the global variable that `report` is about, or where its block or stack frame is from."""
    for number, line in enumerate(report):
        if named := _GLOBAL.search(line):
            return f"`{named[1]}`"
        if line.startswith(_LEAK):  # Its place may be a wrapper of malloc.
            frames = filter(None, (own_frame([one]) for one in takewhile(str.strip, report[number:])))
            return next((frame.function for frame in islice(frames, 1, 2)), "")
        if _ALLOCATED.search(line) and (frame := own_frame(list(takewhile(str.strip, report[number:])))):
            return f"a block from {frame.place or frame.function}"
    return ""
