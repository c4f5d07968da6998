"""The parsed output of a test runner, and the parts that every parser shares."""

import re
import sys
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from lab.logs.excerpt import excerpt_of
from lab.logs.excerpt_rules import SAYS_LITTLE
from lab.logs.log_blocks import decode
from lab.logs.signature import signature
from lab.results.model import Case, Fact, Metrics, Symptoms
from lab.system.text import printable, shorten

MAX_OUTPUTS = 16 << 20
"""Characters. Later failures are compared with base's by their signatures alone."""
MAX_EXCERPTS = 200
"""Later failures keep their reason and signature; their output is in the log."""
_MAX_LINE = 1 << 16
_MAX_OUTPUT = 1 << 15
_FAILS = re.compile(r"\b(?:FAIL(?:ED|URE)?|[Ff]ail(?:ed|ure))\b")
_WORST_FIRST = ("failed", "xpassed", "xfailed", "passed", "skipped")
SUBTEST_FAILED = "a subtest failed"
CUT_SHORT = (Fact("cut-short"),)
"""The facts of a failed case that stands for tests which never started."""


class Cases(dict[str, Case]):
    """Cases by name. Of a test that ran twice, the worse result stays."""

    excerpts = outputs = 0

    def add(self, case: Case) -> None:
        known = self.get(case.name)
        if known and _WORST_FIRST.index(known.outcome) <= _WORST_FIRST.index(case.outcome):
            return
        if case.excerpt:
            self.excerpts += 1
            if self.excerpts > MAX_EXCERPTS:
                case = replace(case, excerpt=None)
        if case.symptoms:
            self.outputs += len(case.symptoms[0].text)
            if self.outputs > MAX_OUTPUTS:
                case = replace(case, symptoms=())
        self[case.name] = case


@dataclass
class ParsedRun:
    """What the output of one run of a test runner says about its tests."""

    cases: Cases = field(default_factory=Cases)
    listed: list[str] = field(default_factory=list)
    """The tests that the runner said it has."""
    running: dict[str, str] = field(default_factory=dict)
    """Tests that began and never ended, with what they printed."""
    shared: set[str] = field(default_factory=set)
    """Failures outside any one test, such as a file that can't be imported. No selection hides them."""
    problem: str | None = None
    """Why the output is incomplete or can't be trusted."""
    idle: bool = False
    """The runner's failure says no more than that it found no test."""
    parents: dict[str, str] = field(default_factory=dict)
    """The test that each subtest is a part of."""

    def split(self, test: Case, *subtests: Case) -> None:
        self.cases[test.name] = test
        for case in subtests:
            self.cases.add(case)
            self.parents[case.name] = test.name


class Output:
    """The start and the end of what one test printed, and the first line between that speaks of failure."""

    def __init__(self) -> None:
        self._head: list[str] = []
        self._tail: deque[str] = deque(maxlen=100)
        self._failing: list[str] = []
        self._size = 0

    def add(self, line: str) -> None:
        line = line[:2000]
        self._size += len(line) + 1
        is_full = len(self._tail) == self._tail.maxlen
        if is_full and not self._failing and _speaks_of_failure(self._tail[0]):
            self._failing.append(self._tail[0])
        (self._head if self._size < _MAX_OUTPUT else self._tail).append(line)

    def __str__(self) -> str:
        return "\n".join([*self._head, *self._failing, *self._tail])


def _speaks_of_failure(line: str) -> bool:
    return bool(_FAILS.search(line)) and not SAYS_LITTLE.match(line)


class UniqueNames(Counter[str]):
    """Tells apart tests that share a name: the second is `NAME #2`."""

    def unique(self, name: str) -> str:
        while name in self:
            self[name] += 1
            name = f"{name} #{self[name]}"
        self[name] = 1
        return name


def lines(path: Path) -> Iterator[str]:
    """The printable lines of a file. A very long one comes in pieces."""
    with path.open("rb") as file:
        while data := file.readline(_MAX_LINE):
            text = data.rstrip(b"\r\n").decode(errors="replace")
            yield from (text,) if text.isprintable() else decode(data.rstrip(b"\r\n")).split("\n")


def one_line(text: str) -> str:
    """Shorten `text` to a one-line reason. It is interned, since thousands of cases may give the same."""
    return sys.intern(shorten(" ".join(printable(text[:2000]).split()), 200))


def not_run(name: str, why: str) -> Case:
    return Case(name=name, outcome="skipped", reason=f"not run: {why}", facts=(Fact("not-started"),))


def failure(
    name: str,
    output: str,
    *,
    reason: str | None = None,
    ending: str | None = None,
    signal: str | None = None,
    exit_status: int | None = None,
    cause: str | None = None,
    seconds: float | None = None,
    metrics: Metrics | None = None,
    facts: tuple[Fact, ...] = (),
) -> Case:
    """Return a failed case, explained from `output` where the runner gives no `reason` or `cause`.

    An `ending` says only how the test ended. The signature leaves out the name, so that tests that fail for
    one cause share it.
    """
    found, ending = excerpt_of(output), ending or (f"exit status {exit_status}" if exit_status else None)
    signal = signal or found.signal
    if not (signal or found.headline or found.message):
        # A program that goes on after a failure may end with nothing but progress.
        first = next(filter(_speaks_of_failure, output.split("\n")), None)
        found = excerpt_of(first) if first else found
    if reason:
        shown: str | None = f"{found.sanitizer} ({reason})" if found.sanitizer else reason
    else:
        said = found.said if found.rule else found.headline or found.said
        shown, reason = found.explain(ending, signal) if ending else said or found.headline, ending
    return Case(
        name=name,
        outcome="failed",
        reason=one_line(shown or "failed"),
        signal=signal,
        exit_status=exit_status,
        signature=signature(signal, *((reason, found.cause) if cause is None else (cause,))),
        excerpt=found.text or None,
        symptoms=(Symptoms(f"{signal or ''}\n{reason or ''}\n{output}"),),
        seconds=seconds,
        metrics=metrics,
        facts=facts,
    )
