"""What the reports say about the changed lines."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePosixPath

from lab.reports.grid import Tone
from lab.results.coverage import is_test
from lab.results.model import FileDiff, LineCoverage, Results
from lab.results.patterns import series
from lab.system.text import plural

_RAN, _PARTLY, _IDLE, _ABSENT = "ran", "partly run", "not run", "not compiled"
_IN_BUILD, _UNKNOWN, _UNFOLLOWED = "ran in a build", "not measured", "not measurable"
_FATES = (_RAN, _PARTLY, _IDLE, _ABSENT, _IN_BUILD, _UNKNOWN, _UNFOLLOWED)
_MOST_FILES, _MOST_ROWS = 12, 5000


@dataclass(frozen=True)
class DiffRow:
    """One line of a diff, with what became of it."""

    text: str
    number: int | None = None
    tone: Tone = "quiet"
    status: str = ""


def is_whole(results: Results) -> bool:
    """Return whether there is coverage to report. A run that was cut short lacks what it had yet to see."""
    return bool(results.diffs) and results.result in ("passed", "failed") and not results.is_over_budget


def _under_test(results: Results) -> list[LineCoverage]:
    """Return the changed lines that are no part of a test, unless there are only those."""
    lines = list(results.coverage) if is_whole(results) else []
    has_code = any(not is_test(diff.file) for diff in results.diffs)
    return [line for line in lines if not (has_code and is_test(line.file))]


def doubts(results: Results) -> Iterator[str]:
    """Yield a sentence for each way in which changed lines went untested, the gravest first."""
    lines, files = _under_test(results), defaultdict[str, list[LineCoverage]](list)
    for line in lines:
        files[line.file].append(line)
    ran_on = {results.targets[one.target].arch for one in results.checks if one.target in results.targets}
    unbuilt = {build.arch for build in results.builds if build.outcome == "failed" and build.side != "base"}
    if not (ran_on := (ran_on or {build.arch for build in results.builds}) - unbuilt):
        return
    where = ", even on aarch64" if {"aarch64"} < ran_on else f" for {series(sorted(ran_on), 'or')}"
    rest = lines
    for fates, verb, denied in (
        ({_ABSENT}, f"was compiled{where}", f"was not compiled{where}"),
        ({_ABSENT, _IDLE, _IN_BUILD}, "ran in a test", "did not run in a test"),
        ({_UNKNOWN}, "could be measured", "could not be measured"),
        ({_ABSENT, _IDLE, _IN_BUILD, _UNKNOWN}, "was seen to run", "was not seen to run"),
    ):
        untested = {file for file, its in files.items() if fates.issuperset(map(_fate, its))}
        if whole := [line for line in rest if line.file in untested]:
            names = series(dict.fromkeys(f"`{_name(line.file, results)}`" for line in whole), most=2)
            changed = _changed(diff for diff in results.diffs if diff.file in untested)
            if whole[1:]:
                yield f"None of the {len(whole):,} {changed} lines of {names} {verb}.{_why_absent(whole)}"
            else:
                yield f"The {changed} line of {names} {denied}.{_why_absent(whole)}"
        rest = [line for line in rest if line.file not in untested]
    for fates, words in (
        ({_ABSENT}, f"{{was}} not compiled{where}"),
        ({_IDLE, _IN_BUILD}, "did not run"),
        ({_UNKNOWN}, "could not be measured"),
        ({_PARTLY}, "{be} only partly run"),
    ):
        if some := [line for line in rest if _fate(line) in fates]:
            be, was = ("are", "were") if some[1:] else ("is", "was")
            places, words = _places(some, results, most=3), words.format(be=be, was=was)
            count = f"{len(some):,} of {plural(len(lines), 'changed line')}"
            yield f"{'Another ' * (len(rest) < len(lines))}{count} {words}: {places}.{_why_absent(some)}"


def _changed(diffs: Iterable[FileDiff]) -> str:
    return "measurable changed" if any(diff.unmeasured for diff in diffs) else "changed"


def _why_absent(lines: list[LineCoverage]) -> str:
    if not all(line.preprocessed_away and _fate(line) == _ABSENT for line in lines):
        return ""
    return f" The preprocessor left {'them' if lines[1:] else 'it'} out."


def evidence(results: Results) -> Iterator[str]:
    """Yield a sentence if every measurable changed line ran."""
    if (lines := _under_test(results)) and all(_fate(line) == _RAN for line in lines):
        changed = _changed(results.diffs)
        yield f"All {len(lines):,} {changed} lines ran." if lines[1:] else f"The {changed} line ran."


def table(results: Results) -> list[list[str]]:
    """Return a head, a row for each file with the least tested first, and one for all the tests."""
    if not is_whole(results):
        return []
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for line in results.coverage:
        counts[line.file][_fate(line)] += 1
    for diff in (diff for diff in results.diffs if diff.unmeasured):
        counts[diff.file][_UNFOLLOWED] += len(diff.unmeasured)
    tests = [file for file in counts if is_test(file)]
    code = sorted(counts.keys() - tests, key=lambda file: (counts[file][_RAN] - counts[file].total(), file))
    groups = {f"`{file}`": [file] for file in code[:_MOST_FILES]}
    groups[plural(len(code[_MOST_FILES:]), "more file")] = code[_MOST_FILES:]
    groups[f"tests: {series((f'`{_name(file, results)}`' for file in tests), most=2)}"] = tests
    sums = {
        name: sum((counts[file] for file in files), Counter[str]()) for name, files in groups.items() if files
    }
    fates = [fate for fate in _FATES if fate == _RAN or any(one[fate] for one in sums.values())]

    def count(one: Counter[str], fate: str) -> str:
        return "-" if fate != _UNFOLLOWED and one[_UNFOLLOWED] == one.total() else f"{one[fate]:,}"

    rows = [[name, f"{one.total():,}", *(count(one, fate) for fate in fates)] for name, one in sums.items()]
    return [["file", "changed lines", *fates], *rows] if rows else []


def listing(results: Results) -> Iterator[str]:
    """Yield each fate with its targets and its lines, from the fewest targets that ran them to the most."""
    groups: dict[str, list[LineCoverage]] = {}
    for line in sorted(results.coverage, key=lambda one: len(one.ran)) if is_whole(results) else ():
        groups.setdefault(_status(line), []).append(line)
    return (f"{_places(lines, results, most=20)}: {status}" for status, lines in groups.items())


def diffs(results: Results) -> Iterator[tuple[FileDiff, list[DiffRow]]]:
    """Yield each changed file with its rows. After some thousands, only lines that did not run are kept."""
    lines, shown = {(one.source, one.file, one.line): one for one in results.coverage}, 0
    tones: dict[str, Tone] = {_RAN: "good", _IDLE: "bad", _ABSENT: "bad"}
    for diff in results.diffs:
        rows, number, unmeasured = [], 0, set(diff.unmeasured)
        for text in diff.hunks.removesuffix("\n").split("\n"):
            if header := re.match(r"@@ \S+ \+(\d+)", text):
                number = int(header[1]) - 1
            if header or text.startswith("-"):
                rows.append(DiffRow(text))
            elif line := lines.get((diff.source, diff.file, number := number + 1)):
                rows.append(DiffRow(text, number, tones.get(_fate(line), "warn"), _status(line)))
            else:
                rows.append(DiffRow(text, number, status=_UNFOLLOWED * (number in unmeasured)))
        if shown + len(rows) > _MOST_ROWS:
            rows = [row for row in rows if row.tone == "bad"][: max(0, 2 * _MOST_ROWS - shown)]
        shown += len(rows)
        yield from [(diff, rows)] if rows else []


def _fate(line: LineCoverage) -> str:
    if line.ran:
        return _PARTLY if line.partly else _RAN
    return (
        _IN_BUILD if line.ran_in_build else _UNKNOWN if line.unknown else _IDLE if line.compiled else _ABSENT
    )


def _status(line: LineCoverage) -> str:
    idle = [target for target in line.compiled if target not in (*line.ran, *line.unknown)]
    ran = "partly run on" if line.partly else "ran on"
    groups = {ran: line.ran, "compiled but never run on": idle, "not measured on": line.unknown}
    parts = [f"{words} {', '.join(targets)}" for words, targets in groups.items() if targets]
    parts += ["ran during a build"] * (line.ran_in_build and not line.ran)
    return "; ".join(parts) or _ABSENT


def _name(file: str, results: Results) -> str:
    """Return the file's name, with its folders only if that is not enough."""
    name = PurePosixPath(file).name
    return file if sum(f"/{diff.file}".endswith(f"/{name}") for diff in results.diffs) > 1 else name


def _places(lines: Iterable[LineCoverage], results: Results, most: int) -> str:
    """Return ranges such as `kernel.c:88-89`."""
    places = []
    for file, group in groupby(lines, lambda line: line.file):
        name, numbered = _name(file, results), enumerate(line.line for line in group)
        for _, run in groupby(numbered, lambda pair: pair[1] - pair[0]):
            first, *rest = (number for _, number in run)
            places.append(f"`{name}:{first}{f'-{rest[-1]}' if rest else ''}`")
    return series(places, most=most)
