"""Find what failed in a test's own table of results."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from lab.logs.excerpt_rules import ERROR_WORD, PASS

_NUMBER = re.compile(r"\s*[-+]?(?:\d[\d.]*(?:[eEdD][-+]?\d+)?|\b(?i:nan|inf)\b)\s*")
_LEFT_OUT = re.compile(r"(?i)skip|ignored|xfail|todo|n/a|^\W*$")
_PASSED = re.compile(r"(?i)(?!.*(?:fail|\bnot\b)).*\bpassed\b")
_FEWEST_ROWS, _MOST_OTHERS = 3, 4


class Failed(NamedTuple):
    """The row that failed, or else the few lines that did not pass, since any may be the one."""

    rows: list[str]
    is_certain: bool = False

    def __str__(self) -> str:
        text = " / ".join(" ".join(row.split()) for row in self.rows)
        return text if self.is_certain else f'besides passes, it printed "{text}"'


def failed_rows(lines: Sequence[str]) -> Failed | None:
    lines = [line[:400] for line in lines if not _LEFT_OUT.search(line)]
    counts = Counter(map(_shape, lines))
    passed = [
        bool(PASS.match(line) or (counts[_shape(line)] >= _FEWEST_ROWS and _PASSED.match(line)))
        for line in lines
    ]
    others = {at: line for at, line in enumerate(lines) if not passed[at]}
    shapes = {_shape(row["row"]) for row in map(PASS.match, lines) if row and row["row"]}
    starts = tuple(shape for shape in shapes if "0" in shape)
    for line in others.values():
        if _shape(line).startswith(starts) and _shape(line).rstrip(" .:") not in starts:
            return Failed([line], is_certain=True)
    if sum(passed) < _FEWEST_ROWS:
        return None
    # What comes before a table is its head, unless the table has no other line, or buffering moved an error.
    first, last = passed.index(True), len(passed) - passed[::-1].index(True)
    start = first - _MOST_OTHERS // 2 if all(passed[first:last]) else first
    rows = [line for at, line in others.items() if at >= start or ERROR_WORD.search(line)]
    return Failed(rows) if 0 < len(rows) <= _MOST_OTHERS else None


def _shape(text: str) -> str:
    return _NUMBER.sub("0", " ".join(text.split()))
