"""Run a check again under each instrument that looks for faults."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from lab.checks.instruments import INSTRUMENTS
from lab.checks.instruments.instrument import FaultFinder
from lab.checks.observer import Observer
from lab.execute import check_facts
from lab.execute.build import Builder
from lab.execute.check import Collected
from lab.execute.conditions import CommandsSummary
from lab.execute.log import discard, file_name
from lab.plan.model import CheckPlan
from lab.results.attempt import without_evidence
from lab.results.instrumented import Findings, Pass, with_passes, without_usual
from lab.results.model import CheckResult
from lab.results.symptoms import output_lines

RunUnder = Callable[[Observer[Any], CheckPlan, str, frozenset[str]], tuple[CheckResult, Collected]]
"""Runs a cell, or some of its cases, under an observer, with its log and `$OUT` under the given name."""


@dataclass(frozen=True)
class Passes:
    """The instrumented runs that follow one ordinary try of a check."""

    folder: Path
    builder: Builder
    run: RunUnder
    ordinary: CheckResult
    suffix: str

    def record(self, plan: CheckPlan, facts: CommandsSummary) -> CheckResult:
        """Return the ordinary record, with what the instruments found."""
        passes = []
        for planned in plan.instrumented if self.ordinary.outcome in ("passed", "failed") else ():
            instrument = INSTRUMENTS[planned.instrument]
            if instrument.follows_change:
                continue
            if planned.cell is None or facts.stopped:
                why = planned.obstacle or "the check was stopped even without it"
                unjudged = (f"`{instrument.name}` did not run, since {why}",)
                passes.append(Pass(instrument.name, Findings(idle=why, unjudged=unjudged)))
                continue
            assert isinstance(instrument, FaultFinder)
            cell = self._impatient(planned.cell) if instrument.may_cause_hangs else planned.cell
            passes += instrument.passes(partial(self._pass, cell), self.ordinary)
        return with_passes(self.ordinary, passes)

    def _impatient(self, plan: CheckPlan) -> CheckPlan:
        """Return `plan` with a time-out by the ordinary run's time, if all of that ran on this CPU."""
        ordinary = self.ordinary
        if ordinary.same_as or any(case.same_as for case in ordinary.cases):
            return plan
        seconds = max(ordinary.seconds, sum(case.seconds or 0 for case in ordinary.cases))
        return plan.within(math.ceil(20 * seconds + 20))

    def _pass(self, plan: CheckPlan, instrument: FaultFinder, cases: frozenset[str] = frozenset()) -> Pass:
        if broken := self.builder.broken_copy(plan.builds):
            return Pass(instrument.name, Findings(), without_evidence(check_facts.record(plan), broken))
        if instrument.time_limit:
            plan = plan.within(math.ceil(instrument.time_limit))
        parts = (instrument.name, instrument.which, str(len(instrument.spared) or ""))
        suffix = ".".join([self.suffix, *filter(None, parts)])
        name = f"checks/{file_name(plan.id, suffix)}"
        record, collected = self.run(instrument, plan, name, cases)
        found: Findings = collected.observations.get(instrument, Findings())
        if found.faults and self.ordinary.log:
            found = without_usual(found, output_lines(self.folder / self.ordinary.log))
        discard(self.folder, name, log=found.is_void or (record.outcome == "passed" and not found.faults))
        if instrument.compiler_flags and not found.is_void:
            found = self._with_builds(instrument, plan, found)
        seen = collected.facts
        return Pass(instrument.name, found, record, seen.failed_status is None, frozenset(seen.failed))

    def _with_builds(self, instrument: FaultFinder, plan: CheckPlan, found: Findings) -> Findings:
        """Add to `found` what the instrument's builds show. A recipe runs its tests there, for one target."""
        made = [build for build in plan.builds if build.instrument and self.builder[build].ok]
        for build in (build for build in made if build.cpu):
            more = instrument.faults_in_build(self.builder[build].folder / "records")
            found = replace(found, faults=(*found.faults, *more))
        folders = (self.builder[build].folder for build in made)
        if found.faults or found.started_compiler or any(map(instrument.is_in, folders)):
            return found
        why = "no program was built with its flags"
        return Findings(idle=why, unjudged=(f"`{instrument.name}` tested nothing, since {why}",))
