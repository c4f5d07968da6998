"""`--budget`: share the time between the cells, and spend each one's share on what tells most."""

import re
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from lab.results.instrumented import BLIND_SPOT
from lab.results.key import RecordKey
from lab.results.model import OVER_BUDGET, Case, CheckResult, Fact, Try
from lab.results.patterns import series

_BENCHMARK = re.compile(r"(?i:bench(?!dnn)|perf(?![a-z])|performance|speed)")
_COMMON_WORDS = frozenset({"test", "tests", "src", "lib", "main", "common", "util", "utils", "impl", "init"})
_LEFT_OUT = (Fact("not-started"), Fact(OVER_BUDGET))


class OutOfTime(Exception):
    """A suite's share of the budget is used up."""


@dataclass
class Budget:
    """The time of one run."""

    end: float
    """On the monotonic clock."""
    margin: float
    """Suites stop so much sooner, to be judged before the run is stopped."""
    has_run_out: bool = False
    earlier: dict[RecordKey, Try] = field(default_factory=dict)
    """How far each side of a suite came in its last turn."""
    stopped_in: dict[str, set[str]] = field(default_factory=dict)
    """By check, the cases that were running when a turn ended."""
    keep_order: set[str] = field(default_factory=set)
    """The checks that had a failure out of their own order, and go by that order from then on."""

    @classmethod
    def of(cls, seconds: float) -> "Budget":
        return cls(time.monotonic() + seconds, min(10, seconds / 6))

    @property
    def left(self) -> float:
        return self.end - self.margin - time.monotonic()

    def deadline(self, share: float = 1) -> float:
        """Return the time at which that `share` of what is left has passed."""
        return time.monotonic() + min(share, 1) * self.left

    @contextmanager
    def enforced(self, stop: threading.Event) -> Iterator[None]:
        """Set `stop` if the block lasts beyond the end."""

        def run_out() -> None:
            self.has_run_out = True
            stop.set()

        (timer := threading.Timer(self.end - time.monotonic(), run_out)).start()
        try:
            yield
        finally:
            timer.cancel()


@dataclass(frozen=True)
class Turn:
    """One suite's share of the budget, and the order in which it takes its cases."""

    deadline: float
    reserve: float = 0.0
    """It ends so many seconds sooner once a case has regressed, to leave time for confirming that."""
    failed_before: Mapping[str, str | None] = field(default_factory=dict)
    """The signature of each case that failed last time."""
    changed_files: Collection[str] = ()
    slow: Collection[str] = ()
    keeps_order: bool = False
    passed_on_base: Collection[str] = ()
    """The cases that base passed in this very order, so that their failure is not the order's."""

    def may_be_of_order(self, failure: Case) -> bool:
        """Return whether a case may have failed only for want of an earlier one."""
        # Silent failures all have one signature.
        is_as_before = failure.excerpt and self.failed_before.get(failure.name, "") == failure.signature
        return not is_as_before and failure.name not in self.passed_on_base

    def in_order(self, names: Sequence[str]) -> list[list[str]]:
        """Group `names`: what failed last time, what is named for a changed file, the rest, benchmarks."""
        if self.keeps_order:
            return [list(names)]
        changed = {word for file in self.changed_files for word in _words(PurePosixPath(file).stem)}
        groups: list[list[str]] = [[] for _ in range(5)]
        for name in names:
            tests = (
                name in self.failed_before,
                name not in self.slow and not is_benchmark(name) and not changed.isdisjoint(_words(name)),
                name not in self.slow and not is_benchmark(name),
                not is_benchmark(name),
                True,
            )
            groups[tests.index(True)].append(name)
        return [group for group in groups if group]


def is_benchmark(name: str) -> bool:
    return bool(_BENCHMARK.search(name))


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])", name)} - _COMMON_WORDS


def cut_short(
    check: CheckResult, left: Sequence[str], suspects: Sequence[str], *, are_all: bool
) -> CheckResult:
    """Return the record of a suite whose time ran out. Some suites can't list all that is `left`.

    The `suspects` have failed, but only out of the suite's own order.
    """
    lost = [
        Case(name=name, outcome="skipped", reason="not run: the budget ran out", facts=_LEFT_OUT)
        for name in left
    ]
    facts = (*check.facts, Fact(OVER_BUDGET), *[Fact("cut-short")] * (not are_all))
    doubt = f"{series(suspects, most=3)} failed out of the suite's order, with no time left to confirm that."
    facts += (Fact(BLIND_SPOT, doubt),) * bool(suspects)
    check = replace(check, cases=(*check.cases, *lost), facts=facts, executed=None)
    if check.outcome in ("failed", "error"):
        return check
    reason = f"the budget ran out after {len(check.cases) - len(lost):,} of its cases"
    return replace(check, outcome="skipped", skipped_by="budget", reason=reason)
