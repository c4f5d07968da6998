"""Add up the plugin's counts of instructions, by test and function."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from lab.checks.machinecode.symbols import FunctionNames
from lab.results.model import Work

GENERATED = "generated code"
BUILT = re.compile(r"/(build|src|prefix|tmp|out)/")
"""Where the files of a build or a check are."""
_KINDS = {"aarch64": ("neon", "sve", "sme"), "x86_64": ("sse", "avx"), "riscv64": ("rvv",)}
"""In the order of work.c."""
_WAITS = re.compile(r".*/lib(gomp|i?omp5?|tbb)[-.][^/]*")
"""Their threads spin for as long as chance has it."""
_NAMED_SHARE = 0.002
"""Another file that does less of a test's work is not worth reading for its functions' names."""

Counts = Counter[str]
"""All instructions under the empty name, and the vector ones under their kinds."""
Place = tuple[str, str]
"""A file, and a function or nothing."""


@dataclass
class Tally:
    """The counts of one run of a check, as its jobs' records are read."""

    arch: str
    _blocks: dict[tuple[str | None, str], dict[int, list[int]]] = field(
        default_factory=lambda: defaultdict(dict)
    )

    def add(self, test: str | None, file: str, offset: int, counts: list[int]) -> None:
        if not _WAITS.fullmatch(file):
            blocks = self._blocks[test, file]
            before = blocks.get(offset)
            blocks[offset] = list(map(sum, zip(before, counts, strict=True))) if before else counts

    def profile(
        self,
        functions: Callable[[str], FunctionNames],
        readable: Callable[[Iterable[str]], Mapping[str, str]],
    ) -> "Profile":
        """Return the work of each function. `readable` gives the source's name for each symbol."""
        sums = {key: sum(counts[0] for counts in blocks.values()) for key, blocks in self._blocks.items()}
        totals = Counter[str | None]()
        for (test, _), count in sums.items():
            totals[test] += count
        by_symbol: dict[tuple[str | None, str, str], list[list[int]]] = defaultdict(list)
        sources: dict[str | None, set[str]] = defaultdict(set)
        for (test, file), blocks in self._blocks.items():
            is_named = BUILT.match(file) or (
                file != GENERATED and sums[test, file] >= _NAMED_SHARE * totals[test]
            )
            names = functions(file) if is_named else FunctionNames(None)
            sources[test] |= names.sources
            for offset, counts in blocks.items():
                # A compiler's clones and cold parts have the function's name and an ending.
                by_symbol[test, file, names.at(offset).partition(".")[0] if offset else ""].append(counts)
        heaviest = sorted(by_symbol, key=lambda key: -sum(counts[0] for counts in by_symbol[key]))
        shown, kinds = readable(symbol for _, _, symbol in heaviest), ("", *_KINDS.get(self.arch, ()))
        tests: dict[str | None, dict[Place, Counts]] = defaultdict(lambda: defaultdict(Counter))
        for (test, file, symbol), rows in by_symbol.items():
            tests[test][file, shown[symbol]].update(
                dict(zip(kinds, map(sum, zip(*rows, strict=True)), strict=False))
            )
        return Profile(dict(tests), dict(sources))


@dataclass(frozen=True)
class Profile:
    """The work of one run of a check."""

    _tests: Mapping[str | None, Mapping[Place, Counts]]
    _sources: Mapping[str | None, set[str]]

    @property
    def tests(self) -> list[str]:
        """Those that had processes of their own."""
        return [test for test in self._tests if test]

    def of(self, test: str | None) -> list[Work]:
        """Return the work of each function in `test`, or for None in the whole check, heaviest first."""
        merged: dict[Place, Counts] = defaultdict(Counter)
        for places in [self._tests.get(test, {})] if test else self._tests.values():
            for place, counts in places.items():
                merged[place].update(counts)
        every = (_work(place, counts) for place, counts in merged.items() if counts[""])
        return sorted(every, key=lambda work: (-work.instructions, work.file, work.function))

    def total(self, test: str | None) -> int:
        chosen = [self._tests.get(test, {})] if test else self._tests.values()
        return sum(counts[""] for places in chosen for counts in places.values())

    def sources(self, test: str | None) -> set[str]:
        """Return the names of the files that the programs and libraries of `test` were compiled from."""
        return self._sources.get(test, set()) if test else set().union(*self._sources.values())


def _work(place: Place, counts: Counts) -> Work:
    vector = {kind: count for kind, count in counts.items() if kind and count}
    return Work(
        file=place[0],
        function=place[1],
        instructions=counts[""],
        vector_instructions=sum(vector.values()),
        vector=vector,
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
