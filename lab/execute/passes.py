"""Run a check again under its instruments, after its ordinary run."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from lab.checks.instruments import COVERAGE
from lab.checks.instruments.instrument import NOTICE_COMPILERS, Instrument, started_compiler
from lab.execute import check_facts
from lab.execute.build import Builder
from lab.execute.cell import CommandsSummary, LiveCell
from lab.execute.coverage import Coverage
from lab.execute.instrumented import Copies
from lab.execute.log import discard, file_name
from lab.execute.view import keep_plain
from lab.plan.model import CheckPlan
from lab.results.attempt import NotRun, without_evidence
from lab.results.instrumented import Findings, Pass, with_passes, without_usual
from lab.results.key import RecordKey
from lab.results.model import CheckResult
from lab.results.symptoms import output_lines

_LOOKING_SHARE = 0.02
"""How much of its time a check with probes may spend on reading what they have recorded."""

Watch = Callable[[LiveCell, Path], AbstractContextManager[None]]
"""Surrounds a check's commands, given its cell and the folder of their records."""
RunOnce = Callable[[CheckPlan, str, Watch], tuple[CheckResult, CommandsSummary]]
"""Runs a check, with its log and `$OUT` under the given name."""


class _Complete(Exception):
    """Ends a check's run with probes, when every line that it could reach has run."""


@dataclass
class Passes:
    """The instruments of one plan's checks."""

    folder: Path
    builder: Builder
    copies: Copies
    coverage: Coverage
    _compiling: set[RecordKey] = field(default_factory=set)
    """The checks whose ordinary run started a compiler."""

    def ordinary_watch(self, plan: CheckPlan) -> Watch | None:
        """Return what coverage must know of an ordinary run. Base gets it too, so the sides stay alike."""

        @contextmanager
        def watch(cell: LiveCell, records: Path) -> Iterator[None]:
            has_launcher = bool(cell.env.get("LAB_COMPILER_LAUNCHER"))
            cell.setup = cell.setup if has_launcher else NOTICE_COMPILERS
            yield
            if has_launcher or started_compiler(records):
                self._compiling.add(plan.id)

        return watch if self.coverage.is_wanted(plan) else None

    def with_faults(
        self, run: RunOnce, plan: CheckPlan, ordinary: CheckResult, facts: CommandsSummary, suffix: str
    ) -> CheckResult:
        """Return the `ordinary` record with what the instruments that look for faults found."""
        passes = []
        for instrument, copy in self.copies.passes(plan) if ordinary.outcome in ("passed", "failed") else ():
            if isinstance(copy, str) or facts.stopped:
                why = copy if isinstance(copy, str) else "the check was stopped even without it"
                passes.append(Pass(instrument.name, Findings(idle=why)))
                continue
            which: str | None = instrument.first_pass
            while which is not None:
                done = self._pass(run, instrument, which, copy, suffix, ordinary)
                passes += [done] if not done.findings.is_void else []
                which = done.findings.next_pass
        return with_passes(ordinary, passes)

    def _pass(
        self,
        run: RunOnce,
        instrument: Instrument,
        which: str,
        plan: CheckPlan,
        suffix: str,
        ordinary: CheckResult,
    ) -> Pass:
        found, compiles = Findings(), False

        @contextmanager
        def watch(cell: LiveCell, records: Path) -> Iterator[None]:
            nonlocal found, compiles
            cell.env["LAB_INSTRUMENT"] = instrument.name
            cell.setup, cell.wants_backtrace = instrument.prepare(cell, which), False
            yield
            keep_plain(records)
            compiles = started_compiler(records)
            found = instrument.read(cell, which, self.folder / f"logs/{name}.log", records)
            if found.faults and ordinary.log:
                found = without_usual(found, output_lines(self.folder / ordinary.log))

        if broken := self._broken_copy(plan):
            return Pass(instrument.name, found, without_evidence(check_facts.record(plan), broken))
        name = f"checks/{file_name(plan.id, '.'.join([suffix, *filter(None, [instrument.name, which])]))}"
        record, facts = run(plan, name, watch)
        discard(self.folder, name, log=found.is_void or (record.outcome == "passed" and not found.faults))
        if instrument.compiler_flags and not found.is_void:
            found = self._with_builds(instrument, plan, found, compiles=compiles)
            # Another pass would only tell the cases apart.
            found = found if record.cases and found.faults else replace(found, next_pass=None)
        return Pass(instrument.name, found, record, completed=facts.failed_status is None)

    def _with_builds(
        self, instrument: Instrument, plan: CheckPlan, found: Findings, *, compiles: bool
    ) -> Findings:
        """Add to `found` what the instrument's builds show. A recipe runs its tests there, for one target."""
        made = [build for build in plan.builds if build.setup and self.builder[build].ok]
        for build in (build for build in made if build.cpu):
            more = instrument.faults_in_build(self.builder[build].folder / "records")
            found = replace(found, faults=(*found.faults, *more))
        if found.faults or compiles or any(instrument.is_in(self.builder[build].folder) for build in made):
            return found
        return Findings(idle="no program was built with its flags")

    def _broken_copy(self, plan: CheckPlan) -> NotRun | None:
        """Return which of an instrument's builds failed, although the ordinary one passed."""
        for build in plan.builds:
            original, made = self.copies.originals.get(build.id, build), self.builder[build]
            if self.builder[original].ok and not made.ok:
                why = f"its build {build.id.name} failed: {made.record.reason}"
                return NotRun("lab", why, made.record.log)
        return None

    def with_coverage(
        self, run: RunOnce, plan: CheckPlan, ordinary: CheckResult, facts: CommandsSummary | None
    ) -> CheckResult:
        """Run the check with probes, for as long as it may reach a line that has not yet run on its CPU.

        There are no `facts` if a stopped run did some of the check.
        """
        coverage = self.coverage
        if not (coverage.covers(plan) and plan.check.kind.runs_code):
            return ordinary
        copy, compiles, next_look = coverage.copy_of(plan), plan.id in self._compiling or not facts, 0.0
        facts = facts or CommandsSummary(
            commands=1, failed_status=1 if ordinary.outcome == "failed" else None
        )
        if facts.stopped and facts.stopped.limit == "hang":
            coverage.missed(plan, f"the check {plan.id.name} hung")
            return ordinary
        if ordinary.outcome in ("error", "blocked"):
            coverage.missed(plan, f"the check {plan.id.name} did not run")
        if ordinary.outcome in ("error", "blocked") or not facts.commands or self._broken_copy(copy):
            return ordinary

        @contextmanager
        def watch(cell: LiveCell, records: Path) -> Iterator[None]:
            def look() -> None:
                nonlocal next_look
                if (began := time.monotonic()) > next_look:
                    if coverage.is_complete(copy, records, compiles=compiles):
                        raise _Complete
                    next_look = began + (time.monotonic() - began) / _LOOKING_SHARE

            cell.env["LAB_INSTRUMENT"] = COVERAGE
            cell.on_output, cell.wants_backtrace = look, False
            try:
                yield
            finally:
                coverage.is_complete(copy, records, compiles=compiles)

        if not coverage.is_complete(copy, compiles=compiles):
            name, is_whole = f"checks/{file_name(plan.id, '.coverage')}", True
            if facts.stopped:  # There is no telling how long it would go on.
                copy = replace(copy, check=copy.check.model_copy(update={"timeout": plan.check.timeout}))
            with suppress(_Complete):
                record, seen = run(copy, name, watch)
                ended_early = seen.stopped or (seen.failed_status is not None and facts.failed_status is None)
                is_whole = record.outcome != "error" and not ended_early
            if not is_whole:
                coverage.missed(plan, f"the check {plan.id.name} failed with probes; see logs/{name}.log")
            discard(self.folder, name, log=is_whole)
        return replace(ordinary, instruments=(COVERAGE, *ordinary.instruments))
