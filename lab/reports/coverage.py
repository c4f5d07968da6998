"""What the reports say about the changed lines."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePosixPath

from lab.reports.grid import Tone
from lab.results.model import FileDiff, LineCoverage, Results
from lab.results.patterns import series

_FATES = ("ran on no CPU", "compiled for no CPU", "could not be measured", "ran only during a build")
_MOST_ROWS = 5000


@dataclass(frozen=True)
class DiffRow:
    """One line of a diff, with what became of it."""

    text: str
    number: int | None = None
    tone: Tone = "quiet"
    status: str = ""


def warning(results: Results) -> str:
    """Return the words that go beside the result if no changed line is known to have run, or nothing."""
    lines = results.coverage
    if not (lines and is_whole(results)) or any(line.ran or line.ran_in_build for line in lines):
        return ""
    if any(line.unknown for line in lines):
        return "no changed line was seen to run"
    return "no changed line ran" + ", of those that can be followed" * any(
        d.unmeasured for d in results.diffs
    )


def is_whole(results: Results) -> bool:
    """Return whether there is coverage to report. A run that was cut short lacks what it had yet to see."""
    return bool(results.diffs) and results.result in ("passed", "failed")


def summary(results: Results) -> str:
    """Return a line such as "12 of 14 changed lines ran; `kernel.c:88-89` ran on no CPU", or nothing."""
    if not is_whole(results):
        return ""
    lines, idle = results.coverage, [line for line in results.coverage if not line.ran]
    parts = [f"{len(lines) - len(idle):,} of {_changed(len(lines))} ran"] if lines else []
    for fate in _FATES:
        if group := [line for line in idle if _fate(line) == fate]:
            parts.append(f"{_places(group, results)} {fate}")
    if count := sum(len(diff.unmeasured) for diff in results.diffs):
        which = f"{count:,} more" if lines else _changed(count)
        parts.append(f"{which} can't be followed, such as declarations, macros or assembly")
    return "; ".join(parts)


def listing(results: Results) -> Iterator[str]:
    """Yield each fate with its targets and its lines, from the fewest targets that ran them to the most."""
    groups: dict[str, list[LineCoverage]] = {}
    for line in sorted(results.coverage, key=lambda one: len(one.ran)) if is_whole(results) else ():
        groups.setdefault(_status(line), []).append(line)
    return (f"{_places(lines, results, most=20)}: {status}" for status, lines in groups.items())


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


def _changed(count: int) -> str:
    return f"{count:,} changed line{'s' * (count != 1)}"


def _fate(line: LineCoverage) -> str:
    """Return which of `_FATES` a line had that ran on no target."""
    return _FATES[3 if line.ran_in_build else 2 if line.unknown else 0 if line.compiled else 1]


def _status(line: LineCoverage) -> str:
    idle = [target for target in line.compiled if target not in (*line.ran, *line.unknown)]
    groups = {"ran on": line.ran, "compiled but never run on": idle, "not measured on": line.unknown}
    parts = [f"{words} {', '.join(targets)}" for words, targets in groups.items() if targets]
    parts += ["ran during a build"] * (line.ran_in_build and not line.ran)
    return "; ".join(parts) or "not compiled"


def _places(lines: Iterable[LineCoverage], results: Results, most: int = 5) -> str:
    """Return ranges such as `kernel.c:88-89`. A file has its folders only if its name is not enough."""
    names = Counter(PurePosixPath(diff.file).name for diff in results.diffs)
    places = []
    for file, group in groupby(lines, lambda line: line.file):
        name = PurePosixPath(file).name
        numbered = enumerate(line.line for line in group)
        for _, run in groupby(numbered, lambda pair: pair[1] - pair[0]):
            first, *rest = (number for _, number in run)
            places.append(f"`{file if names[name] > 1 else name}:{first}{f'-{rest[-1]}' if rest else ''}`")
    return series(places, most=most)
