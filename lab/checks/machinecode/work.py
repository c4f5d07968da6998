"""Add up the plugin's counts of instructions, by test and function."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from lab.checks.machinecode.symbols import FunctionNames
from lab.results.model import Work

GENERATED = "generated code"
BUILT = re.compile(r"/(build|src|prefix|tmp|out)/")
"""Where the files of a build or a check are."""
_KINDS = {"aarch64": ("neon", "sve", "sme"), "x86_64": ("sse", "avx"), "riscv64": ("rvv",)}
"""In the order of work.c."""
_WAITS = re.compile(r".*/lib(gomp|i?omp5?|tbb)[-.][^/]*")
"""Their threads spin for as long as chance has it."""
_CLONE = re.compile(r"\.(cold|part|isra|constprop|lto_priv|llvm|localalias|_omp_fn|abi0|specialized)\b")
"""A compiler's clones and cold parts have the function's name and such an ending. Go's have other dots."""
_NAMED_SHARE = 0.002
"""Another file that does less of a test's work is not worth reading for its functions' names."""

Piece = tuple[int, int]
"""The offset of a function or a block in its file, and the function's size or 0."""


@dataclass
class Tally:
    """The counts of one run of a check, as its jobs' records are read."""

    arch: str
    _pieces: dict[tuple[str | None, str], dict[Piece, list[int]]] = field(default_factory=dict)

    def add(self, test: str | None, file: str, piece: Piece, counts: list[int]) -> None:
        """`counts` are the calls, all instructions, and those of each kind."""
        if not _WAITS.fullmatch(file):
            pieces = self._pieces.setdefault((test, file), {})
            before = pieces.get(piece)
            pieces[piece] = list(map(sum, zip(before, counts, strict=True))) if before else counts

    def profile(
        self,
        functions: Callable[[str], FunctionNames],
        readable: Callable[[Iterable[str]], Mapping[str, str]],
    ) -> "Profile":
        """Return the work of each function. `readable` gives the source's name for each symbol."""
        sums = {key: sum(counts[1] for counts in pieces.values()) for key, pieces in self._pieces.items()}
        totals = Counter[str | None]()
        for (test, _), count in sums.items():
            totals[test] += count
        rows: list[tuple[str | None, Work]] = []
        for (test, file), pieces in self._pieces.items():
            is_heavy = file != GENERATED and sums[test, file] >= _NAMED_SHARE * totals[test]
            names = functions(file) if is_heavy or BUILT.match(file) else FunctionNames(None)
            rows += ((test, self._work(file, names, *one)) for one in pieces.items())
        rows.sort(key=lambda row: -row[1].instructions)
        shown = readable(work.function for _, work in rows)
        tests: dict[str | None, list[Work]] = defaultdict(list)
        for test, work in rows:
            name = shown[work.function]
            tests[test].append(work if name == work.function else replace(work, function=name))
        return Profile({test: _merged(every) for test, every in tests.items()})

    def _work(self, file: str, names: FunctionNames, piece: Piece, counts: list[int]) -> Work:
        symbol, *ending = _CLONE.split(names.at(piece[0]) if piece[0] else "", maxsplit=1)
        is_entered = symbol and ending[:1] not in (["cold"], ["part"])
        vector = {
            kind: count for kind, count in zip(_KINDS.get(self.arch, ()), counts[2:], strict=False) if count
        }
        return Work(
            function=symbol,
            file=file,
            instructions=counts[1],
            vector_instructions=sum(vector.values()),
            vector=vector,
            calls=counts[0] if is_entered else 0,
            size=piece[1] if is_entered else 0,
        )


@dataclass(frozen=True)
class Profile:
    """The work of one run of a check."""

    _tests: Mapping[str | None, list[Work]]

    @property
    def tests(self) -> list[str]:
        """Those that had processes of their own."""
        return [test for test in self._tests if test]

    def of(self, test: str | None) -> list[Work]:
        """Return the work of each function in `test`, or for None in the whole check, heaviest first."""
        return self._tests.get(test, []) if test else self._whole

    @cached_property
    def _whole(self) -> list[Work]:
        return _merged(work for every in self._tests.values() for work in every)

    def total(self, test: str | None) -> int:
        return sum(work.instructions for work in self.of(test))


def _merged(every: Iterable[Work]) -> list[Work]:
    groups: dict[tuple[str, str], list[Work]] = defaultdict(list)
    for work in every:
        groups[work.file, work.function].append(work)
    merged = (group[0] if len(group) == 1 else _sum_of(group) for group in groups.values())
    return sorted(merged, key=lambda work: (-work.instructions, work.file, work.function))


def _sum_of(group: list[Work]) -> Work:
    vector = Counter[str]()
    for work in (work for work in group if work.vector):
        vector.update(work.vector)
    return replace(
        group[0],
        instructions=sum(work.instructions for work in group),
        vector_instructions=vector.total(),
        vector=dict(vector),
        calls=sum(work.calls for work in group),
        size=max(work.size for work in group),
    )


def as_callgrind(every: list[Work]) -> Iterator[str]:
    """Yield the lines of a flat profile, for KCachegrind, callgrind_annotate or speedscope."""
    kinds = sorted({kind for work in every for kind in work.vector})
    yield from (
        "# callgrind format",
        "version: 1",
        "creator: lab",
        " ".join(["events: Instructions", *kinds]),
    )
    for work in every:
        counts = (work.instructions, *(work.vector.get(kind, 0) for kind in kinds))
        yield from (
            "",
            f"ob={work.file}",
            f"fl={work.file}",
            f"fn={work.name}",
            " ".join(map(str, (0, *counts))),
        )
