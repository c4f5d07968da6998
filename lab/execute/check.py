"""Run one side of a check once, with its repeats, and make the record of that try."""

import re
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from lab.checks import expect_isa
from lab.checks.machinecode.record import Record
from lab.checks.machinecode.work import Profile
from lab.checks.observer import Observer
from lab.checks.recording import Recording
from lab.checks.suites.findings import SuiteRun
from lab.errors import LabError
from lab.execute import baseline, check_facts
from lab.execute.budget import OutOfTime, Turn, cut_short
from lab.execute.build import Builder
from lab.execute.cell import LiveCell
from lab.execute.conditions import CommandsSummary, Conditions, all_but
from lab.execute.context import RunContext
from lab.execute.crash import Backtraces, Crash
from lab.execute.executed import is_recorded, with_executed
from lab.execute.hang import Hang, Hangs, with_hangs
from lab.execute.log import Log, discard, file_name
from lab.execute.lookups import Lookups
from lab.execute.work import with_profile
from lab.logs.requests import requests_in, sought_in
from lab.plan.model import CheckPlan, Plan
from lab.results.attempt import NotRun, Repetition, settle_check
from lab.results.finding import Finding
from lab.results.key import RecordKey
from lab.results.model import CheckResult, Fact, has_fact
from lab.results.patterns import series
from lab.system.file_systems import explain
from lab.system.files import remove_tree
from lab.toolchains import environment

_MOST_HANGS = 3
_LONG_ENOUGH = 30.0
"""The seconds after which a case that is known to hang is taken to have got there."""


@dataclass
class Collected:
    """One run of a check, not yet judged."""

    plan: CheckPlan
    name: str = ""
    evidence: Any = None
    not_run: NotRun | None = None
    no_reference: NotRun | None = None
    facts: CommandsSummary = field(default_factory=CommandsSummary)
    observations: dict[Observer[Any], Any] = field(default_factory=dict)
    crash: Crash | None = None
    hangs: list[Hang] = field(default_factory=list)
    record: Record | None = None
    """What an emulated CPU executed."""
    files: dict[str, str] | None = None
    """The sums of the files that it left, where some cases may be inferred and others not."""
    required: list[str] = field(default_factory=list)
    """The features that a folder's own flags require, and that it died for want of."""
    isa: Finding | None = None
    seconds: float = 0.0
    is_cut: bool = False
    """Its share of the budget ran out."""
    left_out: Sequence[str] = ()
    """The cases that it then had not finished, as far as they are known."""
    has_listed_all: bool = False
    suspects: Sequence[str] = ()
    """Those of them that had failed out of the suite's own order."""


class Checker:
    """Runs the checks of one plan. Its records hold facts, and no blame or verdict."""

    def __init__(self, context: RunContext, plan: Plan, builder: Builder) -> None:
        self._context, self._plan, self._builder, self._folder = context, plan, builder, context.folder
        self._references: dict[RecordKey, Collected] = {}
        self._lifts: dict[str, tuple[str, ...]] = {}
        """For each check, the overlays that may have made it fail."""

    def are_the_same(self, base: CheckPlan, patched: CheckPlan) -> bool:
        """Return whether the change alters nothing that the check can see, so that one run serves both."""

        def seen(plan: CheckPlan) -> object:
            side, scenario = plan.side_spec, plan.side_spec.scenario
            sources = {name: (source.files, source.filename) for name, source in side.sources.items()}
            rules = (scenario.env, scenario.network, scenario.mounts, scenario.limits, scenario.instrument)
            builds = [(build.key, self._builder[build].ok) for build in plan.builds]
            record = replace(check_facts.record(plan), side=None)
            return plan.check, plan.image, plan.cpu, side.env, sources, rules, builds, record

        alone = all(one.runs and one.id not in self._plan.references for one in (base, patched))
        return alone and not patched.reference and seen(base) == seen(patched)

    def repeated(
        self, plan: CheckPlan, suffix: str, conditions: Conditions, observers: Sequence[Observer[Any]] = ()
    ) -> list[Collected]:
        """Run the check `repeat` times. Its builds and its reference cell must have been run."""
        collected = self._repeated(plan, suffix, conditions, observers)
        # Reruns are set against the first try too, so a reference that varies by itself shows as flaky.
        if plan.id in self._plan.references:
            self._references.setdefault(plan.id, collected[0])
        return collected

    def _repeated(
        self, plan: CheckPlan, suffix: str, conditions: Conditions, observers: Sequence[Observer[Any]]
    ) -> list[Collected]:
        if not_run := self._why_not_run(plan):
            return [Collected(plan, not_run=not_run)]
        runs_reference = plan.check.kind.exclusive and plan.reference != plan.id
        if (
            runs_reference
            and plan.reference
            and (why := self._why_not_run(self._plan.references[plan.reference]))
        ):
            return [Collected(plan, no_reference=why)]
        suffixes = [suffix, *(f"{suffix}.run{count}" for count in range(2, plan.check.repeat + 1))]
        names = (f"checks/{file_name(plan.id, one)}" for one in suffixes)
        return [self._ordinary_run(plan, name, conditions, observers) for name in names]

    def _ordinary_run(
        self, plan: CheckPlan, name: str, conditions: Conditions, observers: Sequence[Observer[Any]]
    ) -> Collected:
        """Run the check with the observers that every run has: for a backtrace, and for the record."""
        backtraces, wanted = Backtraces(self._context, plan.image), plan.check.expect_isa
        try:
            recording = self._recording(plan) if plan.cpu.emulated else None
        except LabError as error:
            return Collected(plan, not_run=_lab_error(error))
        hangs = Hangs(self._context, plan.image)
        every = (*observers, backtraces, hangs, *filter(None, [recording]))
        lifts = self._lifts.get(plan.id.name, ())
        collected = self.collect(plan, name, conditions, every)
        # A program may have noticed that a folder or a file was lifted.
        if collected.facts.failed_status is not None and (more := {*collected.facts.lifted} - {*lifts}):
            self._lifts[plan.id.name] = tuple(sorted({*self._lifts.get(plan.id.name, ()), *more}))
            return self._ordinary_run(plan, name, conditions, observers)
        if collected.not_run:
            return collected
        collected.hangs = collected.observations[hangs]
        if crash := collected.observations[backtraces]:
            collected.crash, collected.facts.signal = crash, crash.signal
        if unknown := expect_isa.unknown_feature(wanted, plan.cpu.target.arch):
            return replace(collected, isa=unknown)
        return (
            self._with_instructions(collected)
            if wanted and not (collected.isa or collected.is_cut)
            else collected
        )

    def _recording(self, plan: CheckPlan) -> Recording | None:
        if not is_recorded(plan, self._context):
            return None
        try:
            return Recording(
                self._context.probes.recorder(plan.cpu, self._context.image(plan.image)), plan.is_profiled
            )
        except LabError:
            if plan.check.expect_isa:
                raise
            return None  # It then runs with no record.

    def _with_instructions(self, collected: Collected) -> Collected:
        """Judge `expect_isa` on a real CPU. That keeps no record of what it runs, so QEMU runs it again."""
        name, plan = f"{collected.name}.isa", replace(collected.plan, reference=None)
        try:
            again = self.collect(plan, name, Conditions(), [*filter(None, [self._recording(plan)])])
        except LabError as error:
            again = Collected(plan, not_run=_lab_error(error))
        discard(self._folder, name, log=True)
        collected = replace(collected, seconds=collected.seconds + again.seconds, not_run=again.not_run)
        if not (finding := again.isa):
            return collected
        note = "`expect_isa` was judged from a second run, under QEMU."
        return replace(collected, isa=replace(finding, notes=(*finding.notes, note)))

    def requests(self, plan: CheckPlan, failure: CheckResult) -> dict[str | None, tuple[Fact, ...]]:
        """Run again what failed in `failure`, and return what each case asked for that the lab can't give.

        The key None is for the whole check. The ordinary run is not watched, since QEMU's log would take
        one of each program's descriptors.
        """
        name, lookups = f"checks/{file_name(plan.id, '.requests')}", Lookups(plan, self._context)
        cases = frozenset(case.name for case in failure.cases if case.outcome == "failed")
        conditions = lookups.conditions(cases)
        if budget := self._context.budget:  # A runner may run more than it is asked to.
            turn = (
                Turn(budget.end - budget.margin / 2, keeps_order=True)
                if plan.check.kind.takes_turns
                else None
            )
            conditions = replace(conditions, spared=all_but(cases, failure), turn=turn)
        collected = self.collect(plan, name, conditions)
        seen, errors = collected.facts, {case.name: case.excerpt or "" for case in failure.cases}
        # All that base asks for counts, since it has no error to go by.
        error = failure.excerpt or "" if failure.side == plan.id.side else None
        asked: dict[str | None, tuple[Fact, ...]] = {
            None: lookups.of_check(seen.requests, seen.sought, error)
        }
        if (seen.requests or seen.sought) and cases and not collected.not_run:
            for case in plan.check.kind.judge(collected.evidence, None).cases:
                said = "\n".join(run.text for run in case.symptoms)
                asked[case.name] = lookups.facts(
                    requests_in(said), sought_in(said), errors.get(case.name, "")
                )
        discard(self._folder, name, log=True)
        return asked

    def with_runners_hangs(self, plan: CheckPlan, check: CheckResult) -> CheckResult:
        """Run again the first cases that the runner's limit killed, and stop them sooner for a backtrace."""
        name = f"checks/{file_name(plan.id, '.hang')}"
        failed = (one for one in check.cases if one.outcome == "failed" and one.seconds)
        killed = [one for one in failed if re.search(r"timed out\)?$", one.reason or "")]
        for case in killed[:_MOST_HANGS]:
            sooner = plan.within(min(0.8 * (case.seconds or 0), _LONG_ENOUGH))
            hangs, only = Hangs(self._context, plan.image), frozenset([case.name])
            seen = self.collect(sooner, name, Conditions(cases=only), [hangs]).observations.get(hangs)
            discard(self._folder, name, log=True)
            if not seen:
                continue
            # A runner that can't run one case alone shows all that hang, which is no case's own backtrace.
            if killed[1:] and seen[0].running != (case.name,):
                return replace(check, backtrace=check.backtrace or seen[0].backtrace)
            check = with_hangs(check, [replace(seen[0], running=(case.name,))])
        return check

    def profile(self, plan: CheckPlan, conditions: Conditions) -> Profile | None:
        """Run the check again, only for its profile."""
        name = f"checks/{file_name(plan.id, '.profile')}"
        collected = self.collect(plan, name, conditions, [*filter(None, [self._recording(plan)])])
        discard(self._folder, name, log=True)
        return collected.record.profile if collected.record and not collected.is_cut else None

    def _why_not_run(self, plan: CheckPlan) -> NotRun | None:
        if plan.skip:
            return NotRun("skip", plan.skip)
        if plan.cpu.unavailable:
            reason = f"{plan.cpu.name} can't run here: {plan.cpu.unavailable}"
            return NotRun("lab" if plan.cpu.named else "skip", reason)
        for build in plan.builds:
            made = self._builder[build].record
            if made.outcome == "error":
                return NotRun("lab", made.reason or "")
            if made.outcome == "failed" and (
                build in (*plan.builds[-1].needs, plan.builds[-1])
                or environment.prefix_variable(made.name) in plan.check.variables_read
            ):
                return NotRun("build", f"the build {made.name} failed", made.log)
        return None

    def open(self, plan: CheckPlan, name: str, stack: ExitStack, conditions: Conditions) -> LiveCell:
        path, out = self._folder / f"logs/{name}.log", self._folder / "out" / name
        if not conditions.finished_earlier:
            remove_tree(out)
        elif path.exists():
            path.replace(path.with_suffix(".stopped.log"))
        log = Log(path)
        stack.callback(log.close)
        log.note(f"{plan.id}\n$ {plan.check.kind.command() or plan.check.kind.key}")
        detail = stack.enter_context(self._context.progress.doing(str(plan.id), brief=True))
        parts = (self._context, self._builder, stack, log)
        reference = None
        if plan.check.kind.exclusive and plan.reference and plan.reference != plan.id:
            scratch = stack.enter_context(self._context.cache.scratch())
            reference = LiveCell.open(self._plan.references[plan.reference], *parts, scratch / "out")
        return LiveCell.open(plan, *parts, out, detail, conditions, reference)

    def collect(
        self, plan: CheckPlan, name: str, conditions: Conditions, observers: Sequence[Observer[Any]] = ()
    ) -> Collected:
        """Run the check once under `observers`, with its log and `$OUT` under `name`."""
        collected, began = Collected(plan, name), time.monotonic()
        conditions = replace(conditions, lifts=self._lifts.get(plan.id.name, ()))
        try:
            with ExitStack() as stack:
                cell = self.open(plan, name, stack, conditions).watched_by(observers)
                try:
                    collected.evidence = plan.check.kind.collect(cell)
                except OutOfTime:
                    self._keep_finished(collected, cell)
                collected.facts, collected.observations = cell.facts, cell.observations()
                for seen in collected.observations.values():
                    if isinstance(seen, Record):
                        self._add_record(collected, seen, cell)
        except (LabError, OSError) as error:
            collected.not_run = _lab_error(error)
        collected.seconds = time.monotonic() - began
        return collected

    def _keep_finished(self, collected: Collected, cell: LiveCell) -> None:
        """Make the cases that a suite has finished its evidence."""
        done = {name: one for name, one in cell.cases.finished.items() if not has_fact(one, "out-of-order")}
        collected.is_cut, collected.evidence = True, SuiteRun(cases=tuple(done.values()))
        if all(case.outcome == "skipped" for case in done.values()):
            collected.evidence, done = SuiteRun(unselected=True), {}
        collected.suspects = [
            name for name, case in cell.cases.finished.items() if has_fact(case, "out-of-order")
        ]
        collected.left_out = [name for name in cell.cases.listed if name not in done]
        collected.has_listed_all = cell.cases.has_listed_all
        if budget := self._context.budget:
            budget.stopped_in.setdefault(cell.plan.id.name, set()).update(cell.cases.running)

    def _add_record(self, collected: Collected, record: Record, cell: LiveCell) -> None:
        """Add `record`, and all that follows from it and needs the cell's files."""
        plan, collected.record = cell.plan, record
        if cell.cases.finished_earlier or any(
            name and usage.is_particular for name, usage in record.cases.items()
        ):
            collected.files = cell.written()
        if plan.check.expect_isa:
            collected.isa = expect_isa.judge(plan.check.expect_isa, record)
        # The author of a scenario has chosen its targets.
        lacked = any(usage.lacked for usage in record.cases.values())
        if lacked and plan.side_spec.is_checkout and cell.facts.failed_status is not None:
            built = (one for build in plan.builds for one in self._builder[build].products.compiles)
            may_pick = self._context.sources_mention(plan.side_spec, baseline.ASKS)
            collected.required = baseline.required(record, [*built, *cell.compiles], cell, may_pick=may_pick)

    def conclude(self, repeats: list[Collected]) -> CheckResult:
        result = settle_check([self._repetition(one) for one in repeats])
        if result.outcome in ("passed", "failed"):
            shown = next((one for one in repeats if result.log == f"logs/{one.name}.log"), repeats[0])
            result = check_facts.with_suggestions(result, shown.plan, shown.facts, self._context)
            result = with_executed(result, shown.plan, shown.record, shown.facts, self._context)
            if shown.record and shown.record.profile and not shown.is_cut:
                result = with_profile(
                    result, shown.record.profile, self._folder, f"out/{shown.name}.lab/callgrind.out"
                )
            result = with_hangs(result, shown.hangs) if shown.hangs else result
        for one in repeats[1:]:
            if result.log != f"logs/{one.name}.log":
                discard(self._folder, one.name, log=True)
        first = repeats[0]
        if not first.is_cut:
            return result
        return cut_short(result, first.left_out, first.suspects, are_all=first.has_listed_all)

    def _repetition(self, collected: Collected) -> Repetition:
        plan = collected.plan
        repetition = Repetition(
            record=check_facts.record(plan, seconds=collected.seconds),
            not_run=collected.not_run,
            no_reference=_of_reference(plan, collected.no_reference),
            reference_on_other_side=bool(plan.reference and plan.reference.side != plan.id.side),
        )
        if not collected.name:
            return repetition
        try:
            repetition = repetition if repetition.not_run else self._with_evidence(repetition, collected)
        except (LabError, OSError) as error:
            repetition = replace(repetition, not_run=_lab_error(error))
        log, out = f"logs/{collected.name}.log", f"out/{collected.name}"
        for folder in (out, f"{out}.lab"):
            with suppress(OSError):
                (self._folder / folder).rmdir()  # Only if it is empty.
        record = replace(
            repetition.record,
            log=log if (self._folder / log).exists() else None,
            out=out if (self._folder / out).exists() else None,
        )
        return replace(repetition, record=record)

    def _with_evidence(self, repetition: Repetition, collected: Collected) -> Repetition:
        plan, seen, kind = collected.plan, collected.facts, collected.plan.check.kind
        reference = self._references[plan.reference] if plan.reference and not kind.exclusive else None
        # Set against itself, a cell still shows the failures that need no reference.
        against = collected if reference and reference.not_run else reference
        made = [self._builder[build].products for build in plan.builds if build.build.arch == "target"]
        facts = tuple(
            dict.fromkeys(check_facts.of_commands(plan, self._context.image(plan.image), seen, made))
        )
        finding = kind.judge(collected.evidence, against.evidence if against else None)
        if seen.skipped:
            note = f"--skip-case left out {series(seen.skipped, most=50)}."
            finding = replace(finding, notes=(*finding.notes, note))
        repetition = replace(
            repetition,
            record=replace(repetition.record, facts=facts, longest_wait=round(seen.longest_wait, 3)),
            finding=finding,
            no_reference=_of_reference(plan, reference.not_run if reference else None),
            stopped=seen.stopped.reason if seen.stopped else None,
            unmatched_stdout=None if seen.stdout_matched or collected.is_cut else plan.check.stdout,
            isa=None if collected.is_cut else collected.isa,
            notes_if_passed=() if collected.is_cut else check_facts.notes_if_passed(plan, seen, made),
        )
        if not repetition.needs_diagnosis:
            return repetition
        log = self._folder / f"logs/{collected.name}.log"
        diagnosis = check_facts.diagnosis(plan, seen, collected.crash, log, compares=self._plan.compares)
        return replace(repetition, diagnosis=diagnosis)


def _lab_error(error: LabError | OSError) -> NotRun:
    return NotRun("lab", str(explain(error)))


def _of_reference(plan: CheckPlan, why: NotRun | None) -> NotRun | None:
    return why and NotRun(why.cause, f"there is nothing to compare with on {plan.reference}: {why.reason}")
