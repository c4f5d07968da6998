"""What the HTML page's script is given: each cell's cases, figures, plots and log."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count

from lab.reports import commands, facts
from lab.reports.cells import Pair, cell_of
from lab.reports.findings import Occurrence, figures
from lab.reports.grid import SIGNS, Mark, mark, outcome_mark
from lab.reports.log_window import window
from lab.reports.masking import Masker
from lab.results.folder import Run
from lab.results.model import AnyRecord, Case, CheckResult, Results, Series

# Characters. Beyond these the page would be slow to open, and it says where the rest is.
_ROOM_FOR_LOGS = 6_000_000
_ROOM_FOR_CASES = 4_000_000

_ENCODER = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False)

Json = dict[str, object]


class PageData:
    """Builds the page's JSON from a run and its masked results, within a size limit."""

    def __init__(self, run: Run, results: Results, mask: Masker, reference: str) -> None:
        self._run, self._results, self._mask, self._reference = run, results, mask, reference
        self._files = {mask(record.log): record.log for record in run.results.records if record.log}
        # Each value is sent once, and then named by its number: 50,000 cases have few distinct words.
        self._texts: dict[str, int] = defaultdict(count().__next__)
        self._marks: dict[Mark, int] = defaultdict(count().__next__)
        self._logs: dict[str, str] = {}
        self._log_room, self._case_room = _ROOM_FOR_LOGS, _ROOM_FOR_CASES

    def json(self, cells: list[Pair]) -> Iterator[str]:
        """Yield the JSON in pieces, since the whole would take several times its size in memory."""
        # Failures get the room first.
        order = sorted(range(len(cells)), key=lambda i: mark(cells[i].record).tone in ("good", "quiet"))
        described = {index: _dump(self._cell(cells[index])) for index in order}
        yield '{"cells":['
        yield from _commas(described.pop(index) for index in range(len(cells)))
        yield '],"logs":{'
        yield from _commas(f"{_dump(name)}:{log}" for name, log in self._logs.items())
        yield '},"texts":['
        yield from _commas(map(_dump, self._texts))
        yield f'],"marks":{_dump([vars(one) for one in self._marks])},"signs":{_dump(SIGNS)}}}'

    def _cell(self, pair: Pair) -> Json:
        record = pair.record
        return {
            "name": Occurrence(record).subject,
            "place": str(cell_of(record)),
            "target": cell_of(record).target,
            "axes": record.axes,
            "mark": self._marks[mark(record)],
            "sides": [self._side(side) for side in (pair.base, record) if side],
            "cases": self._cases(record, pair.base) if pair.counted else [],
        }

    def _side(self, record: AnyRecord) -> Json:
        seen = Occurrence(record)
        measured = {"time": facts.duration(record.seconds), "tries": seen.tries}
        if record.log and record.log not in self._logs:
            self._logs[record.log] = _dump(self._log(record.log, record))
        return {
            "side": record.side,
            "mark": self._marks[outcome_mark(record)],
            "reason": seen.reason,
            "notes": record.notes,
            "difference": record.difference,
            "excerpt": seen.excerpt,
            "backtrace": seen.backtrace,
            "figures": {**measured, **figures(record.metrics)},
            "series": [_series(one) for one in record.series] if isinstance(record, CheckResult) else [],
            "log": record.log,
            "line": record.excerpt_line,
            "command": commands.repro(self._reference, seen, self._results),
        }

    def _log(self, name: str, record: AnyRecord) -> object:
        if self._log_room <= 0:
            return "The page has no room for more logs. This one is in the run's folder."
        file = self._run.file(self._files.get(name))
        if file is None:
            return "The log is not in the run's folder."
        ranges = window(file, record.excerpt_line, 40 if record.outcome == "passed" else 200, self._mask)
        self._log_room -= sum(len(line) + 3 for part in ranges for line in part.lines)
        return [vars(part) for part in ranges]

    def _cases(self, check: AnyRecord, base: AnyRecord | None) -> list[list[int]]:
        """Return each case's name, mark, base's mark or -1, reason and detail, as indexes into the tables."""
        before = {case.name: case for case in base.cases} if base else {}
        return [
            [
                self._texts[case.name],
                self._marks[mark(case)],
                self._marks[outcome_mark(before[case.name])] if case.name in before else -1,
                self._texts[Occurrence(check, case).reason or Occurrence(check, case).worst],
                self._texts[self._detail(check, case)],
            ]
            for case in check.cases
        ]

    def _detail(self, check: AnyRecord, case: Case) -> str:
        if case.outcome in ("passed", "skipped") and not case.metrics:
            return ""
        if self._case_room <= 0:
            return "The page has no room for more details. They are in results.json."
        seen = Occurrence(check, case)
        measured = "\n".join(f"{name}: {value}" for name, value in figures(case.metrics).items())
        command = commands.repro(self._reference, seen, self._results)
        detail = "\n\n".join(filter(None, [case.difference, seen.excerpt, measured, command]))
        self._case_room -= len(detail)
        return detail


def _series(series: Series) -> Json:
    # JSON has no infinity, and an infinite error is the point that matters most: null draws it at the top.
    points = [
        [float(f"{x:.6g}"), float(f"{y:.6g}") if math.isfinite(y) else None]
        for x, y in series.points
        if math.isfinite(x)
    ]
    labels = {"name": series.name, "x": series.x_label, "y": series.y_label}
    return {**labels, "style": series.style, "points": points}


def _dump(value: object) -> str:
    # With no `<` in it, no text can end the element that holds it.
    return _ENCODER.encode(value).replace("<", "\\u003c")


def _commas(items: Iterable[str]) -> Iterator[str]:
    return (f",{item}" if number else item for number, item in enumerate(items))
