"""Try both sides of one check as often as its verdict needs, with the experiments that settle blame."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any

from lab.checks.instruments.instrument import FaultFinder, Instrument
from lab.checks.machinecode.work import Profile
from lab.checks.observer import Observer
from lab.execute import baseline, check_facts
from lab.execute.budget import OutOfTime, Turn
from lab.execute.build import Builder
from lab.execute.changed_code import changed_code
from lab.execute.check import Checker, Collected
from lab.execute.conditions import CommandsSummary, Conditions, all_but
from lab.execute.context import RunContext
from lab.execute.coverage import Coverage
from lab.execute.inference import Inference, Inferred, Spared
from lab.execute.log import discard, file_name
from lab.execute.lookups import Lookups
from lab.execute.passes import Passes
from lab.execute.time_limits import TimeLimits
from lab.execute.work import WorkComparison
from lab.logs.moved_lines import MovedLines
from lab.logs.output_difference import is_of_order_alone
from lab.plan.model import CheckPlan, Plan
from lab.results.blame import check_with_blame
from lab.results.key import RecordKey
from lab.results.model import OVER_BUDGET, Case, CheckResult, Fact, Try, has_fact
from lab.results.recorder import Recorder
from lab.results.usual_output import without_usual_causes
from lab.results.verdict import BROKEN, judge, needs_rerun

_MOST_TRIES = 1000
_RERUNS_FOR_ORDER = 9
_LEAST_BUDGET = 300.0
"""The seconds that further tries may always take, where a check fails only now and then."""
_UNFINISHED = ("provisional", OVER_BUDGET)
_QUICK = 5.0
"""A suite that takes less is always tried whole, since a race may need its other cases."""


@dataclass
class Tries:
    """The tries of one check in one cell. Its builds and reference cells must have been run."""

    sides: Sequence[CheckPlan]
    plan: Plan
    context: RunContext
    checker: Checker
    builder: Builder
    coverage: Coverage
    inference: Inference
    recorder: Recorder
    moved: MovedLines
    deadline: float | None = None
    """When its share of the budget ends."""
    _made: list[CheckResult] = field(default_factory=list)
    _seen: dict[RecordKey, CommandsSummary] = field(default_factory=dict)
    """What the commands of each side's last try did."""
    _ordinary: list[tuple[CheckResult, Collected]] = field(default_factory=list)
    """Each whole run with no instrument."""
    _requests: dict[object, dict[str | None, tuple[Fact, ...]]] = field(default_factory=dict)
    _profiles: dict[RecordKey, Profile | None] = field(default_factory=dict)
    """Those of the first try."""
    _limits: TimeLimits | None = None

    def __post_init__(self) -> None:
        # Taken once, so that both sides have one order.
        budget = self.context.budget
        self._slow = frozenset(budget.stopped_in.get(self.sides[-1].id.name, ()) if budget else ())

    def run(self) -> tuple[CheckResult, ...]:
        """Return each side's judged record."""
        self._made += self._try(1)
        if any(has_fact(one, OVER_BUDGET) for one in self._made):
            return self._cut_short()
        with suppress(OutOfTime):
            self._confirm()
        judged = self._judged()
        last = self.sides[-1]
        if len(self._made) == len(self.sides) and all(one.outcome == "passed" for one in self._made):
            self.inference.add(self._ordinary)
        judged = (*judged[:-1], self._with_work_changes(judged))
        once = partial(self._instrumented, last, turn=self._turn())
        return (*judged[:-1], self.coverage.measure(once, last, judged[-1], self._seen.get(last.id)))

    def _with_work_changes(self, judged: Sequence[CheckResult]) -> CheckResult:
        first = [self._profiles.get(side.id) for side in self.sides]
        if len(first) == 2 and any(first) and any(one.same_as for one in judged):
            # A side that has fallen back to scalar code is inferred at the other lengths.
            conditions = Conditions(limits=self._limits, turn=self._turn())
            first = [
                one or self.checker.profile(side, conditions)
                for one, side in zip(first, self.sides, strict=True)
            ]
        if len(first) < 2 or not (first[0] and first[1]):
            return judged[-1]
        comparison = WorkComparison(
            self.context, judged[0], judged[1], (first[0], first[1]), self._profile_again
        )
        return replace(judged[-1], work_changes=comparison.changes())

    def _profile_again(self, cases: frozenset[str]) -> tuple[Profile, Profile] | None:
        profiles = []
        for side in self.sides:
            conditions = Conditions(cases=cases or None, limits=self._limits, turn=self._turn())
            profiles.append(self.checker.profile(side, conditions))
        return (profiles[0], profiles[1]) if profiles[0] and profiles[1] else None

    def _confirm(self) -> None:
        """Try again for as long as chance could explain how the sides differ."""
        for number in count(2):
            last = self._judged()[-1]
            # Threads may keep to one order for a few runs by chance.
            may_be_racy = any(
                map(is_of_order_alone, (last.difference, *(one.difference for one in last.cases)))
            )
            reruns = max(self.plan.spec.scenario.reruns, _RERUNS_FOR_ORDER * may_be_racy)
            if number > reruns + 1 or not needs_rerun(last):
                break
            self._made += self._try(number)
        if _undecided(last) is not None:
            self._until_decided(number)

    def _cut_short(self) -> tuple[CheckResult, ...]:
        """Judge a suite that its turn did not finish. Only the cases that may differ are tried again."""
        assert self.context.budget
        for record in self._made:
            has_ended = not has_fact(record, OVER_BUDGET)
            self.context.budget.earlier[RecordKey.of(record)] = Try.of(record, 1, ended=has_ended)
        self.deadline = self.context.budget.deadline()
        with suppress(OutOfTime):
            for number in range(2, self.plan.spec.scenario.reruns + 2):
                if cases := frozenset(case.name for case in self._judged()[-1].cases if _is_in_doubt(case)):
                    self._made += self._try_some(number, cases)
        return self._judged()

    def _try_some(self, number: int, cases: frozenset[str]) -> list[CheckResult]:
        """Try `cases` alone. If base fails one, it may need those that ran before it, so they run too."""
        records = self._try(number, cases)
        if records[1:] and records[0].outcome == "failed":
            ran = self._made[len(self.sides) - 1].cases
            return self._try(number, frozenset(one.name for one in ran if not has_fact(one, OVER_BUDGET)))
        return records

    def _turn(self, side: CheckPlan | None = None, base: CheckResult | None = None) -> Turn | None:
        """Return the turn of one `side`, or of a further run. Base leaves the patched side as much time."""
        budget, last = self.context.budget, self.sides[-1]
        if not budget or self.deadline is None:
            return None
        earlier = budget.earlier.get(last.id)
        must_share = side is not None and side is not last and not (earlier and earlier.ended)
        return Turn(
            deadline=(time.monotonic() + self.deadline) / 2 if must_share else self.deadline,
            reserve=(self.deadline - time.monotonic()) / 3 if base and not self._made else 0,
            failed_before=self.context.times.failed(last.id.name) or {},
            changed_files=[one.file for one in changed_code(self.context)],
            slow=self._slow,
            keeps_order=last.id.name in budget.keep_order,
            # A later turn starts where each side's last one ended.
            passed_on_base={case.name for case in base.cases if case.outcome == "passed"}
            if base and not earlier
            else (),
        )

    def _judged(self) -> tuple[CheckResult, ...]:
        compares = self.plan.compares and not all(side.reference_only for side in self.sides)
        edited = self.sides[0].check != self.sides[-1].check
        return judge(self._made, compares=compares, moved=self.moved, edited=edited)

    def _until_decided(self, first: int) -> None:
        """Go on trying what has failed now and then, until base fails too or chance is ruled out."""
        spent = sum(one.seconds for one in self._made)
        deadline = time.monotonic() + max(_LEAST_BUDGET, 3 * spent)
        is_quick = max(one.seconds for one in self._made) < _QUICK
        for number in count(first):
            judged = self._judged()
            has_time = time.monotonic() < deadline or number <= self.plan.spec.scenario.reruns + 1
            if (cases := _undecided(judged[-1])) is None or not has_time or number > _MOST_TRIES:
                break
            for record in self._try(number, None if is_quick else cases or None, further=True):
                if record.outcome == "passed" or record.side != "base":
                    discard(self.context.folder, self._name(RecordKey.of(record), number), log=True)
                self._made.append(record)

    def _name(self, id: RecordKey, number: int) -> str:
        return f"checks/{file_name(id, _suffix(number))}"

    def _try(
        self, number: int, cases: frozenset[str] | None = None, *, further: bool = False
    ) -> list[CheckResult]:
        """Return each side's record of one try, base first."""
        sides = self.sides
        if len(sides) == 2 and self.checker.are_the_same(*sides):
            record = self._side(sides[1], number, None, Conditions(turn=self._turn()), None)
            self._ordinary += [(replace(one, side="base"), run) for one, run in self._ordinary]
            return [replace(record, side="base"), record]
        # A side that is set against the other can be judged only when both have run.
        together = any(side.reference and side.reference.side != side.id.side for side in sides)
        collected = {
            side.id: self._repeated(side, number, Conditions(cases=cases))
            for side in (sides if together else ())
        }
        records: list[CheckResult] = []
        for side in sides:
            base = records[0] if records else None
            self._limits = TimeLimits.of(side, base)
            spared = all_but(cases, self._made[len(sides) - 1]) if cases and self.deadline else frozenset()
            conditions = Conditions(
                cases=cases, spared=spared, limits=self._limits, turn=self._turn(side, base)
            )
            records.append(
                self._side(side, number, base, conditions, collected.get(side.id), keep=not further)
            )
            if number > 1 and has_fact(records[-1], OVER_BUDGET):
                raise OutOfTime
        return [replace(one, facts=(*one.facts, Fact("narrowed"))) for one in records] if cases else records

    def _side(
        self,
        side: CheckPlan,
        number: int,
        base: CheckResult | None,
        conditions: Conditions,
        collected: list[Collected] | None,
        *,
        keep: bool = True,
    ) -> CheckResult:
        """Return one side's record of a try. With `keep`, a stopped run keeps how far it came."""
        # Other cells need what a reference collected, and that is not stored.
        can_resume = keep and not side.reference and side.id not in self.plan.references
        earlier = self._earlier(side, number) if can_resume else None
        if earlier and earlier.ended and earlier.check.outcome != "error":
            return earlier.with_symptoms
        inferred = self.inference.of(side) if number == 1 and not earlier else None
        if isinstance(inferred, Spared):
            inferred = self._without(side, inferred, conditions)
        if inferred:
            record, seen = inferred.record, self._seen.setdefault(side.id, inferred.facts)
        else:
            if keep and side.runs:
                conditions = self._followed(side, number, conditions, earlier)
            collected = collected or self._repeated(side, number, conditions)
            seen = self._seen[side.id] = collected[0].facts
            record = self._with_blame(side, self._concluded(collected, conditions), base, seen)
            record = _unless_built_for_more(record, collected[0], base)
            record = without_usual_causes(record, base, self.context.folder)
            if number == 1 and not (self.context.search or self.context.budget):
                record = self.checker.with_runners_hangs(side, record)
        if has_fact(record, OVER_BUDGET):
            return record
        run = partial(self._instrumented, side)
        record = Passes(self.context.folder, self.builder, run, record, _suffix(number)).record(side, seen)
        if keep and side.runs:
            self.recorder.add_tries([Try.of(record, number, ended=True)])
        return record

    def _earlier(self, side: CheckPlan, number: int) -> Try | None:
        """Return how far the try came in a stopped run, or in this run's last turn."""
        budget = self.context.budget
        last_turn = budget.earlier.get(side.id) if budget and number == 1 else None
        return last_turn or self.recorder.earlier_try(side.id, number)

    def _concluded(self, collected: list[Collected], conditions: Conditions) -> CheckResult:
        record = self.checker.conclude(collected)
        if not conditions.finished_earlier:
            self._ordinary.append((record, collected[0]))
            return record
        del self._seen[collected[0].plan.id]
        return _as_resumed(record)

    def _without(self, side: CheckPlan, spared: Spared, conditions: Conditions) -> Inferred | None:
        """Run all but the `spared` cases. Return None if only a whole run can tell the outcome."""
        collected = self._repeated(
            side, 1, replace(conditions, finished_earlier=spared.cases, tells_writes=True)
        )
        record = check_with_blame(self.checker.conclude(collected))
        return Inferred(record, collected[0].facts) if spared.holds_after(record, collected[0]) else None

    def _repeated(self, side: CheckPlan, number: int, conditions: Conditions) -> list[Collected]:
        collected = self.checker.repeated(side, _suffix(number), conditions, self.coverage.observers(side))
        if number == 1 and (record := collected[0].record) and not collected[0].is_cut:
            self._profiles[side.id] = record.profile
        return collected

    def _followed(
        self, side: CheckPlan, number: int, conditions: Conditions, earlier: Try | None
    ) -> Conditions:
        """Return `conditions` for a try that records its progress, and goes on from the `earlier` one."""

        def on_progress(cases: tuple[Case, ...], running: tuple[str, ...]) -> None:
            log = f"logs/{self._name(side.id, number)}.log"
            so_far = replace(check_facts.record(side, cases=cases, log=log), outcome="skipped")
            self.recorder.add_tries([Try.of(so_far, number, ended=False, running=running)])

        goes_on = earlier and not earlier.ended and side.check.repeat == 1
        cases = earlier.with_symptoms.cases if earlier and goes_on else ()
        finished = {
            case.name: case for case in cases if not any(has_fact(case, kind) for kind in _UNFINISHED)
        }
        on_progress(tuple(finished.values()), ())
        return replace(conditions, finished_earlier=finished, on_progress=on_progress)

    def _with_blame(
        self, side: CheckPlan, record: CheckResult, base: CheckResult | None, seen: CommandsSummary
    ) -> CheckResult:
        refuted = self.context.spec.refuted
        blamed = check_with_blame(record, base, refuted)
        failed = frozenset(case.name for case in record.cases if case.outcome == "failed")
        # A search follows a failure that is known to be the software's.
        if blamed.outcome != "failed" or seen.failed_status is None or seen.stopped or self.context.search:
            return blamed
        may_want_more = seen.used_emulator and self._is_user_mode(side)
        if not (may_want_more or Lookups(side, self.context).are_wanted):
            return blamed
        watched = _with_requests(record, self._asked(side, record))
        if base and watched != record:
            # A case that passes keeps no output, so all that base's run asked for stands for each.
            asked = self._asked(self.sides[0], record)[None]
            base = _with_requests(base, dict.fromkeys([None, *failed], asked))
        return check_with_blame(watched, base, refuted)

    def _is_user_mode(self, side: CheckPlan) -> bool:
        return self.context.probes.get(side.cpu, self.context.image(side.image)).runtime.name != "vm"

    def _asked(self, side: CheckPlan, failure: CheckResult) -> dict[str | None, tuple[Fact, ...]]:
        if (key := (side.id, failure.side)) not in self._requests:
            self._requests[key] = self.checker.requests(side, failure)
        return self._requests[key]

    def _instrumented(
        self,
        side: CheckPlan,
        observer: Observer[Any],
        copy: CheckPlan,
        name: str,
        cases: frozenset[str] = frozenset(),
        turn: Turn | None = None,
    ) -> tuple[CheckResult, Collected]:
        """Run an instrument's `copy` of `side`."""
        slowdown = observer.slowdown if isinstance(observer, Instrument) else 1
        limits = self._limits and replace(self._limits, slowdown=slowdown)
        spared = observer.spared if isinstance(observer, FaultFinder) else frozenset()
        conditions = Conditions(cases=cases or None, spared=spared, limits=limits, turn=turn)
        collected = self.checker.collect(copy, name, conditions, [observer])
        return check_with_blame(self.checker.conclude([collected])), collected


def _unless_built_for_more(check: CheckResult, run: Collected, base: CheckResult | None) -> CheckResult:
    """Skip a failed check whose own flags require a newer CPU. If base ran, that is the change's fault."""
    if check.outcome != "failed" or not (run.record and run.required) or (base and not base.skipped_by):
        return check
    if baseline.fails_otherwise(check, run.record):
        return check
    return check_facts.not_built_for(run.plan, check, run.required)


def _suffix(number: int) -> str:
    return f".try{number}" if number > 1 else ""


def _is_in_doubt(case: Case) -> bool:
    is_uncompared = (case.outcome, case.verdict) == ("failed", "unknown")
    return is_uncompared or case.verdict in ("regressed", "fixed", "failing-differently")


def _undecided(check: CheckResult) -> frozenset[str] | None:
    """Return the cases that need more tries, or none if the whole check does. None if all is decided."""
    cases = frozenset(case.name for case in check.cases if has_fact(case, "undecided"))
    return cases if check.verdict not in BROKEN and (cases or has_fact(check, "undecided")) else None


def _with_requests(check: CheckResult, asked: dict[str | None, tuple[Fact, ...]]) -> CheckResult:
    if not any(case.outcome == "failed" for case in check.cases):
        check = replace(check, facts=(*check.facts, *asked[None]))
    cases = (
        replace(case, facts=(*case.facts, *asked[case.name])) if asked.get(case.name) else case
        for case in check.cases
    )
    return replace(check, cases=tuple(cases))


def _as_resumed(check: CheckResult) -> CheckResult:
    """Drop what only a whole run can tell: its exit status, its last words, and what it did not execute."""
    symptoms = tuple(replace(run, details="") for run in check.symptoms)
    return replace(check, symptoms=symptoms, executed=None, instructions=None, profile=())
