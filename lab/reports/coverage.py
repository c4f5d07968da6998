"""What the reports say about the changed lines."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePosixPath

from lab.reports.grid import Tone
from lab.results.model import FileDiff, LineCoverage, Results
from lab.results.patterns import series

_MOST_PLACES = 5
_MOST_ROWS = 5000


@dataclass(frozen=True)
class DiffRow:
    """One line of a diff, with what became of it."""

    text: str
    number: int | None = None
    tone: Tone = "quiet"
    status: str = ""


def nothing_ran(results: Results) -> bool:
    """Return whether the change has lines to run, and each is known not to have run."""
    lines = results.coverage
    return bool(lines) and not any(line.ran or line.ran_in_build or line.unknown for line in lines)


def summary(results: Results) -> str:
    """Return a line such as "12 of 14 changed lines ran; `kernel.c:88-89` ran on no CPU", or nothing."""
    lines, idle = results.coverage, [line for line in results.coverage if not line.ran]
    groups: dict[str, list[LineCoverage]] = {}
    for line in idle:
        groups.setdefault(_fate(line), []).append(line)
    parts = [f"{len(lines) - len(idle):,} of {len(lines):,} changed line{'s' * (len(lines) != 1)} ran"]
    parts += (f"{_places(group, results)} {fate}" for fate, group in groups.items())
    if count := sum(len(diff.unmeasured) for diff in results.diffs):
        which = f"{count:,} {'more' if lines else 'changed line' + 's' * (count != 1)}"
        parts.append(f"{which} can't be followed, such as macros, data or assembly")
    return "; ".join(parts if lines else parts[1:])


def listing(results: Results) -> Iterator[str]:
    """Yield each run of changed lines that had one fate, with its targets."""
    for (*_, status), group in groupby(results.coverage, lambda one: (one.source, one.file, _status(one))):
        yield f"{_places(group, results)}: {status}"


def diffs(results: Results) -> Iterator[tuple[FileDiff, list[DiffRow]]]:
    """Yield each changed file with its rows. After some thousands, only lines that did not run are kept."""
    lines, shown = {(one.source, one.file, one.line): one for one in results.coverage}, 0
    for diff in results.diffs:
        rows, number, unmeasured = [], 0, set(diff.unmeasured)
        for text in diff.hunks.removesuffix("\n").split("\n"):
            if header := re.match(r"@@ \S+ \+(\d+)", text):
                number = int(header[1]) - 1
            if header or text.startswith("-"):
                rows.append(DiffRow(text))
            elif line := lines.get((diff.source, diff.file, number := number + 1)):
                tone: Tone = "good" if line.ran else "warn" if line.ran_in_build or line.unknown else "bad"
                rows.append(DiffRow(text, number, tone, _status(line)))
            else:
                rows.append(DiffRow(text, number, status="can't be followed" * (number in unmeasured)))
        if shown + len(rows) > _MOST_ROWS:
            rows = [row for row in rows if row.tone == "bad"][: max(0, 2 * _MOST_ROWS - shown)]
        shown += len(rows)
        yield from [(diff, rows)] if rows else []


def _fate(line: LineCoverage) -> str:
    if line.ran_in_build:
        return "ran only during a build"
    if line.unknown:
        return "could not be measured"
    return "ran on no CPU" if line.compiled else "compiled for no CPU"


def _status(line: LineCoverage) -> str:
    idle = [target for target in line.compiled if target not in (*line.ran, *line.unknown)]
    groups = {"ran on": line.ran, "compiled but never run on": idle, "not measured on": line.unknown}
    parts = [f"{words} {', '.join(targets)}" for words, targets in groups.items() if targets]
    parts += ["ran during a build"] * (line.ran_in_build and not line.ran)
    return "; ".join(parts) or "not compiled"


def _places(lines: Iterable[LineCoverage], results: Results) -> str:
    """Return ranges such as `kernel.c:88-89`. A file has its folders only if its name is not enough."""
    names = [PurePosixPath(diff.file).name for diff in results.diffs]
    places = []
    for file, group in groupby(lines, lambda line: line.file):
        name = PurePosixPath(file).name
        numbered = enumerate(line.line for line in group)
        for _, run in groupby(numbered, lambda pair: pair[1] - pair[0]):
            first, *rest = (number for _, number in run)
            places.append(
                f"`{file if names.count(name) > 1 else name}:{first}{f'-{rest[-1]}' if rest else ''}`"
            )
    return series(places, most=_MOST_PLACES)
