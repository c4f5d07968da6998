"""Which of a check's cases are to run, and how far they have come."""

import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from lab.execute.conditions import CommandsSummary, Conditions
from lab.execute.context import RunContext
from lab.results.key import RecordKey
from lab.results.model import Case, Fact, has_fact
from lab.results.progress import Detail
from lab.spec.model import selects
from lab.system.text import shorten


class LiveCases:
    """The `Cases` of one try of a check. Those that `--skip-case` names are noted in `facts`."""

    def __init__(
        self,
        id: RecordKey,
        context: RunContext,
        conditions: Conditions,
        detail: Detail,
        facts: CommandsSummary,
    ) -> None:
        self._id, self._context, self._conditions = id, context, conditions
        self._detail, self._facts = detail, facts
        self._selection = context.spec.selection
        self._finished: dict[str, Case] = {}
        self._running: dict[object, tuple[str, ...]] = {}
        self._is_out_of_order = False
        self._lock = threading.Lock()
        self.listed: Sequence[str] = ()
        self.has_listed_all = False

    @property
    def finished_earlier(self) -> Mapping[str, Case]:
        return self._conditions.finished_earlier

    @property
    def spared(self) -> frozenset[str]:
        return self._conditions.spared

    @property
    def skipped(self) -> tuple[str, ...]:
        return self._selection.skipped_cases

    @property
    def narrowed(self) -> bool:
        return bool(self._selection.cases or self._conditions.cases or self.skipped)

    def wants(self, case: str) -> bool:
        only = self._conditions.cases
        return (case in only if only else selects(self._selection.cases, case)) and not self.skips(case)

    def wants_part_of(self, test: str) -> bool:
        names = self._conditions.cases or self._selection.cases
        return any(name.startswith((f"{test}.", f"{test}/")) for name in names) and not self.skips(test)

    def skips(self, case: str) -> bool:
        if is_named := bool(self.skipped) and selects(self.skipped, case):
            self._facts.skipped[case] = None
        return is_named

    def time_limit(self, case: str | None) -> float | None:
        return limits.limit(case) if (limits := self._conditions.limits) else None

    def last_times(self) -> Mapping[str, float]:
        return self._context.times.cases(self._id)

    def so_far(self, command: object, finished: Iterable[Case], running: Collection[str] = ()) -> None:
        finished = list(finished)
        with self._lock:
            self._facts.failed.update(one.name for one in finished if one.outcome == "failed")
            self._finished |= {one.name: self._marked(one) for one in finished if self.wants(one.name)}
            self._running[command] = tuple(running)
            done = self.finished
            self._detail(_how_far(done, self.listed if self.has_listed_all else (), self.running))
            if on_progress := self._conditions.on_progress:
                on_progress(tuple(done.values()), self.running)

    def _marked(self, case: Case) -> Case:
        turn, is_new = self._conditions.turn, case.name not in self.finished_earlier
        may_be_order = turn and self._is_out_of_order and turn.may_be_of_order(case)
        if may_be_order and is_new and case.outcome in ("failed", "xpassed"):
            return replace(case, facts=(*case.facts, Fact("provisional"), Fact("out-of-order")))
        return case

    @contextmanager
    def out_of_order(self) -> Iterator[None]:
        self._is_out_of_order = True
        try:
            yield
        finally:
            self._is_out_of_order = False
            if self.has_suspects and self._context.budget:
                self._context.budget.keep_order.add(self._id.name)

    @property
    def has_suspects(self) -> bool:
        return any(has_fact(case, "out-of-order") for case in self._finished.values())

    @property
    def finished(self) -> dict[str, Case]:
        return {**self.finished_earlier, **self._finished}

    @property
    def running(self) -> tuple[str, ...]:
        names = dict.fromkeys(name for group in self._running.values() for name in group)
        return tuple(name for name in names if name not in self._finished)

    def running_in(self, command: object) -> tuple[str, ...]:
        return self._running.get(command, ())

    @property
    def has_budget(self) -> bool:
        return self._conditions.turn is not None

    def in_order(self, cases: Sequence[str], *, are_all: bool = True) -> list[list[str]]:
        self.listed, self.has_listed_all = cases, are_all
        return turn.in_order(cases) if (turn := self._conditions.turn) else [list(cases)]


def _how_far(done: Mapping[str, Case], listed: Sequence[str], running: Sequence[str]) -> str:
    count = f"{sum(name in done for name in listed):,} of {len(listed):,}" if listed else f"{len(done):,}"
    failed = [name for name, case in done.items() if case.outcome == "failed"]
    parts = [f"{count} cases done"]
    parts += [f"{len(failed):,} failed ({shorten(failed[-1], 40)})"] if failed else []
    return ", ".join([*parts, *(f"running {shorten(name, 60)}" for name in running[:1])])
