"""Find the row that failed in a test's own table of results."""

import re
from collections.abc import Sequence

from lab.logs.excerpt_rules import PASS

_NUMBER = re.compile(r"\s*[-+]?(?:\d[\d.]*(?:[eEdD][-+]?\d+)?|\b(?i:nan|inf)\b)\s*")
_LEFT_OUT = re.compile(r"(?i)skip|ignored|xfail|todo|n/a")


def failed_row(lines: Sequence[str]) -> str | None:
    """Return the first line that is like one that passed, but for its figures and its last words."""
    lines = [line.strip()[:400] for line in lines]
    shapes = {_shape(row["row"]) for row in map(PASS.match, lines) if row}
    starts = tuple(shape for shape in shapes if "0" in shape)
    for line in lines if starts else ():
        has_own_end = _shape(line).startswith(starts) and _shape(line).rstrip(" .:") not in starts
        if has_own_end and not (PASS.match(line) or _LEFT_OUT.search(line)):
            return line
    return None


def _shape(text: str) -> str:
    return _NUMBER.sub("0", " ".join(text.split()))
