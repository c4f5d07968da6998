"""Compare the output of the patched side's failures with that of base's.

Base's runs show what varies by itself. All the rest is compared.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_, or_
from typing import NamedTuple

from lab.logs.moved_lines import MovedLines
from lab.logs.signature import MADE_UP_NAMES, TIMES
from lab.system.text import printable, shorten

# These can be the same in each run of one side, and still differ on the other through no fault of the change.
_INCIDENTAL = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in [
        *TIMES,
        *MADE_UP_NAMES,
        (r"==\d++==", "==<pid>=="),
        (r"-\d++-g[0-9a-f]{7,}+\b", "-<commit>"),  # from `git describe`
        (r"(?i)\b(pid|tid|ppid|lwp)([ =:#]{1,3})\d++\b", r"\1\2<pid>"),
        (r"(: line \d++:) ++\d++ (?=[A-Z])", r"\1 <pid> "),
        (r" ?\(core dumped\)| - core dumped| ?\(BuildId: [0-9a-f]++\)|\+0x[0-9a-f]++", ""),
        (r"\b0x0*+[4-7af][0-9a-f]{11}\b", "<address>"),
        (r"(\b(?:address|addr|pc|bp|sp|ip)[ =:]{1,2}|#\d++ ++)0x[0-9a-f]++", r"\1<address>"),
        (r"^(?:  |=>)<address>:(?:[ \[\]]++[0-9a-f]{2}){16}\]?$", ""),  # AddressSanitizer's map of the heap
        (r"(\.[A-Za-z]\w{0,7}+:\d++):\d++", r"\1"),  # a column
        (r"(?<=\*\*\* \[)([^:\]\n]++):\d++", r"\1"),  # a line of a generated makefile
    ]
]
_NUMBER = r"(?<![\w.])[-+]?\d++(?:\.\d*+)?(?:[eE][-+]?\d++)?(?!\w)"
_TOKEN = re.compile(rf"{_NUMBER}|\w++")
_WORD = re.compile(r"\b[^\W\d]++\b")
_FIELD = re.compile(r"(?:(?<![+/=])[+/=]++)?\0(?:[\0+/=]|-(?=\0))*+")
_MIN_COLUMN_LINES = 3
"""A field that varies in this many lines of one shape is taken to vary in all of them."""
_OUT_OF_RANGE = 100
"""A varying number is no longer base's when it is always this many times as large."""
_KEY_FIELDS = 4
_REORDERED = "The same lines come in another order:"
_SHOWN = 8


class _Line(NamedTuple):
    """A line, split into fields (numbers, and words that not every run prints) and the shape around them."""

    shape: str
    fields: tuple[str | None, ...]


@dataclass(frozen=True)
class _Run:
    """One run's lines with their varying fields masked, and the original text of each."""

    lines: list[_Line]
    texts: dict[_Line, str]


def differences(
    base: Sequence[str],
    patched: Sequence[str],
    moved: MovedLines,
    *,
    ordered: bool = False,
    additions_only: bool = False,
    cut_short: bool = False,
) -> list[str | None]:
    """Return, for each `patched` output, the lines that set it apart from all of `base`, or None."""
    everything = "\n".join(patched)
    before = [_cleaned(moved.follow(text, everything)) for text in base]
    after = [_cleaned(text) for text in patched]
    if all(lines == before[0] for lines in (*before, *after)):
        return [None] * len(after)

    words = _steady_words(before) | (_steady_words(after) if len(after) > 1 else set())
    old, new = ([[_parse(text, words) for text in run] for run in side] for side in (before, after))
    varying = _VaryingFields(old)
    out_of_range = varying.unmask_out_of_range(old, new)
    old_runs, new_runs = (
        [varying.mask(lines, run) for lines, run in zip(*side, strict=True)]
        for side in ((old, before), (new, after))
    )

    counts, new_counts = ([Counter(run.lines) for run in side] for side in (old_runs, new_runs))
    always, ever, always_now = reduce(and_, counts), reduce(or_, counts), reduce(and_, new_counts)
    erratic = ever - always
    erratic_shapes = {line.shape for line in erratic} - out_of_range

    def is_noise(line: _Line) -> bool:
        if line in erratic or (additions_only and line in ever):
            return True
        return line.shape in erratic_shapes and (cut_short or line not in always_now)

    found: list[str | None] = []
    for run, count in zip(new_runs, new_counts, strict=True):
        added = [run.texts[line] for line in count - ever if not is_noise(line)]
        lost = [old_runs[0].texts[line] for line in always - count if not (line in erratic and line in count)]
        if additions_only or (cut_short and erratic):
            lost = []
        if ordered and not (added or lost or erratic) and _reordered(old_runs, new_runs):
            found.append(_first_out_of_order(old_runs[0], run))
        else:
            found.append("\n".join([*_listed("-", lost), *_listed("+", added)]) or None)
    return found


def _cleaned(text: str) -> list[str]:
    text = printable(text)
    for pattern, replacement in _INCIDENTAL:
        text = pattern.sub(replacement, text)
    return [" ".join(words) for line in text.split("\n") if (words := line.split())]


def _steady_words(runs: list[list[str]]) -> set[str]:
    return set.intersection(*(set(_WORD.findall("\n".join(run))) for run in runs))


def _parse(text: str, words: set[str]) -> _Line:
    blanked = _TOKEN.sub(lambda token: token[0] if token[0] in words else "\0" * len(token[0]), text)
    fields = tuple(text[field.start() : field.end()] for field in _FIELD.finditer(blanked))
    return _Line(_FIELD.sub("\0", blanked), fields)


class _VaryingFields:
    """The fields that change from one of base's runs to the next."""

    def __init__(self, runs: list[list[_Line]]) -> None:
        counts = [Counter(run) for run in runs]
        steady = reduce(and_, counts)
        by_shape: dict[str, list[list[_Line]]] = defaultdict(lambda: [[] for _ in runs])
        for number, count in enumerate(counts):
            for line in (count - steady).elements():
                by_shape[line.shape][number].append(line)
        self._columns: dict[str, set[int]] = {}
        self._lines: set[_Line] = set()
        self._whole_columns: set[str] = set()
        for shape, groups in by_shape.items():
            # Lines that come and go are not versions of one line.
            if len({len(group) for group in groups}) > 1:
                continue
            self._columns[shape] = _varying_columns(groups)
            self._lines.update(map(self._blank, groups[0]))
            if len(groups[0]) >= _MIN_COLUMN_LINES:
                self._whole_columns.add(shape)

    def _blank(self, line: _Line) -> _Line:
        columns = self._columns.get(line.shape, ())
        return _Line(line.shape, tuple(None if n in columns else one for n, one in enumerate(line.fields)))

    def _masked(self, line: _Line) -> _Line:
        if line.shape not in self._columns:
            return line
        blank = self._blank(line)
        return blank if blank in self._lines or line.shape in self._whole_columns else line

    def unmask_out_of_range(self, base: list[list[_Line]], patched: list[list[_Line]]) -> set[str]:
        """Stop masking, and return, the shapes in which a number left base's range, as 1e-7 to 1e+3."""
        old_runs, new_runs = ([self._largest(run) for run in side] for side in (base, patched))
        shapes = set()
        for key in set.intersection(*map(set, old_runs)):
            limit = _OUT_OF_RANGE * max(run[key] for run in old_runs)
            if limit and all(run.get(key, 0) > limit for run in new_runs):
                shapes.add(key[0])
        self._columns = {shape: columns for shape, columns in self._columns.items() if shape not in shapes}
        return shapes

    def _largest(self, run: list[_Line]) -> dict[tuple[str, int], float]:
        sizes: dict[tuple[str, int], float] = {}
        for line in run:
            for column in self._columns.get(line.shape, ()) if self._masked(line) != line else ():
                if re.fullmatch(_NUMBER, field := (line.fields[column] or "").lstrip("=")):
                    sizes[line.shape, column] = max(abs(float(field)), sizes.get((line.shape, column), 0))
        return sizes

    def mask(self, lines: list[_Line], texts: list[str]) -> _Run:
        masked = list(map(self._masked, lines))
        return _Run(masked, dict(zip(masked, texts, strict=True)))


def _varying_columns(groups: list[list[_Line]]) -> set[int]:
    """The fields to leave out so that each run's lines of one shape become the same."""

    def agree(columns: list[int]) -> bool:
        rows = (sorted([line.fields[n] or "" for n in columns] for line in group) for group in groups)
        first = next(rows)
        return all(other == first for other in rows)

    # A field that tells the lines apart, such as a test's number, has the most values, and is kept first.
    fields = list(zip(*(line.fields for line in groups[0]), strict=True))
    kept: list[int] = []
    for column in sorted(range(len(fields)), key=lambda n: -len(set(fields[n]))):
        if agree([column]) and agree([*kept[:_KEY_FIELDS], column]):
            kept.append(column)
    return set(range(len(fields))).difference(kept)


def _reordered(base: list[_Run], patched: list[_Run]) -> bool:
    """Return whether the sides print the same lines, each always in an order of its own."""
    steady = all(run.lines == side[0].lines for side in (base, patched) for run in side)
    return steady and base[0].lines != patched[0].lines


def _first_out_of_order(base: _Run, patched: _Run) -> str:
    at = next(n for n, (old, new) in enumerate(zip(base.lines, patched.lines, strict=True)) if old != new)
    context = [base.texts[line] for line in base.lines[max(0, at - 1) : at]]
    old, new = ([run.texts[run.lines[at]]] for run in (base, patched))
    lines = [*_listed(" ", context), *_listed("-", old), *_listed("+", new)]
    return "\n".join([_REORDERED, *lines])


def is_of_order_alone(difference: str | None) -> bool:
    return difference is not None and difference.startswith(_REORDERED)


def _listed(sign: str, lines: Sequence[str]) -> Iterable[str]:
    yield from (f"{sign} {shorten(line, 300)}" for line in lines[:_SHOWN])
    if len(lines) > _SHOWN:
        yield f"{sign} … and {len(lines) - _SHOWN:,} more lines"
