"""Turn the facts that the executor gathered in one try of a build or check into its record."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from lab.logs.excerpt import Excerpt
from lab.logs.signature import signature
from lab.results import symptoms
from lab.results.difference import MEASURES
from lab.results.exit import Exit, Stopped
from lab.results.finding import Finding
from lab.results.model import BuildResult, Case, CheckResult, Fact, Outcome, RecordT, Symptoms

# Left out of a signature, so that one crash is one cause, emulated or not.
_DEATH_NOTICE = re.compile(r"^.*(qemu: uncaught target signal|: line \S+ +\S+ [A-Z]).*\n?", re.MULTILINE)
_WITHOUT_EVIDENCE: dict[str, Outcome] = {"skip": "skipped", "build": "blocked", "lab": "error"}


@dataclass(frozen=True)
class NotRun:
    """Why a check gave no evidence: it is not meant for the cell, its build failed, or the lab did."""

    cause: Literal["skip", "build", "lab"]
    reason: str
    log: str | None = None
    facts: tuple[Fact, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """What the executor found when it looked into a failure."""

    excerpt: Excerpt
    output: str = ""
    """All that was printed, if there is another side to compare it with."""
    signal: str | None = None
    exit_status: int | None = None
    backtrace: str | None = None
    program: str | None = None
    function: str | None = None
    place: str | None = None
    instruction: str = ""
    """What to add to `killed by SIGILL`."""


@dataclass(frozen=True, kw_only=True)
class Repetition:
    """The facts of one run of a check in one cell."""

    record: CheckResult
    """Its name, cell, log and time, and the facts that the executor saw."""
    not_run: NotRun | None = None
    finding: Finding | None = None
    no_reference: NotRun | None = None
    """Why the cell that `against` picks did not run."""
    reference_on_other_side: bool = False
    stopped: str | None = None
    unmatched_stdout: str | None = None
    """The check's `stdout` pattern, if no line matched it."""
    isa: Finding | None = None
    """What `expect_isa` found. It counts only if the check otherwise passed."""
    notes_if_passed: tuple[str, ...] = ()
    diagnosis: Diagnosis | None = None

    @property
    def needs_diagnosis(self) -> bool:
        return _finding(self).outcome == "failed"


@dataclass(frozen=True)
class FailedStep:
    """The step that ended a build."""

    label: str
    timeout: float
    exit: Exit
    excerpt: Excerpt
    start: int
    """The byte of the log at which its output starts."""

    @property
    def signal(self) -> str | None:
        return self.exit.signal or self.excerpt.signal


def settle_check(runs: Sequence[Repetition]) -> CheckResult:
    """Return the record of one try from its `repeat` runs: the first failure, and how many runs failed."""
    records = [_record(run) for run in runs]
    shown = min(records, key=lambda one: (one.outcome != "failed", one.outcome != "error"))
    if len(records) == 1:
        return shown
    failures = sum(one.outcome == "failed" for one in records)
    return replace(
        shown,
        longest_wait=max(one.longest_wait for one in records),
        reason=f"{shown.reason} (in {failures} of {len(records)} runs)" if failures else shown.reason,
        metrics=shown.metrics
        | {"runs": len(records), "failures": failures, "failure_rate": failures / len(records)},
        seconds=sum(one.seconds for one in records),
        symptoms=tuple(
            replace(run, measures=(*run.measures, "failure_rate")) for one in records for run in one.symptoms
        ),
    )


def without_evidence(record: RecordT, why: NotRun) -> RecordT:
    """Return the record of a build or check that did not run, or that a lab error spoiled."""
    outcome, facts = _WITHOUT_EVIDENCE[why.cause], (*record.facts, *why.facts)
    return replace(record, outcome=outcome, reason=why.reason, log=why.log or record.log, facts=facts)


def settle_build(record: BuildResult, failure: FailedStep | None) -> BuildResult:
    """Return the record of a build that ran, before any blame."""
    if failure is None:
        return replace(record, outcome="passed")
    exit, excerpt = failure.exit, failure.excerpt
    stopped = exit.stopped.reason if exit.stopped else None
    timed_out = exit.stopped and exit.stopped.limit == "time"
    limit = Stopped("time", failure.timeout).reason if timed_out else stopped
    return replace(
        record,
        outcome="failed",
        reason=limit or excerpt.of_step or exit.reason,
        step=failure.label,
        signal=failure.signal,
        exit_status=None if exit.stopped else exit.status,
        signature=signature(failure.signal, failure.label, stopped or excerpt.cause or exit.reason),
        excerpt=excerpt.text,
        excerpt_line=excerpt.line,
    )


def _record(run: Repetition) -> CheckResult:
    if why := run.not_run:
        return without_evidence(run.record, why)
    if (why := run.no_reference) and (run.finding is None or run.finding.outcome == "passed"):
        # A patch that mends base's build is not blocked by it.
        if why.cause == "build" and run.reference_on_other_side:
            return replace(run.record, outcome="skipped", reason=why.reason, skipped_by="reference")
        return without_evidence(run.record, why)
    finding = _finding(run)
    record = replace(
        run.record,
        outcome=finding.outcome,
        reason=finding.reason,
        excerpt=finding.excerpt,
        metrics=finding.metrics,
        cases=finding.cases,
        series=finding.series,
        facts=(*run.record.facts, *finding.facts),
        notes=finding.notes + (run.notes_if_passed if finding.outcome == "passed" else ()),
        skipped_by="reference" if finding.outcome == "skipped" and finding.lacks_reference else None,
    )
    return _failure(record, finding, run.diagnosis, run.stopped) if run.diagnosis else record


def _finding(run: Repetition) -> Finding:
    """Return the check kind's finding, after applying limits, `stdout` and `expect_isa`."""
    finding = run.finding or Finding(outcome="skipped")
    if finding.lacks_reference and run.reference_on_other_side:
        # A patch that mends base's crash is not to blame for it.
        finding = replace(finding, outcome="skipped", excerpt=None)
    if run.stopped and finding.outcome in ("passed", "skipped"):
        finding = replace(finding, outcome="failed", reason=run.stopped)
    elif finding.outcome == "passed" and run.unmatched_stdout is not None:
        reason = f"no line of its output matches `{run.unmatched_stdout}`"
        finding = replace(finding, outcome="failed", reason=reason)
    elif finding.outcome == "passed" and (isa := run.isa):
        finding = replace(
            finding,
            outcome=isa.outcome,
            reason=isa.reason,
            excerpt=isa.excerpt,
            metrics=finding.metrics | isa.metrics,
            notes=finding.notes + isa.notes,
        )
    return finding


def _failure(record: CheckResult, finding: Finding, found: Diagnosis, stopped: str | None) -> CheckResult:
    """Add the excerpt, signature, backtrace and symptoms to a failed `record`."""
    excerpt = found.excerpt
    signal, reason = finding.signal or found.signal, finding.reason or "failed"
    if signal and finding.status_only:
        reason = f"killed by {signal}"
    # Where a program happened to be when it was stopped is no part of the cause.
    error_lines = "" if stopped else _DEATH_NOTICE.sub("", finding.excerpt or excerpt.cause)
    shown_reason = reason + (found.instruction if signal == "SIGILL" and signal in reason else "")
    if excerpt.sanitizer and (finding.status_only or (signal == "SIGABRT" and not finding.cause)):
        shown_reason = excerpt.sanitizer
    elif finding.status_only or (signal == "SIGABRT" and reason == f"killed by {signal}"):
        shown_reason = excerpt.explain(shown_reason, signal)
    return replace(
        record,
        reason=shown_reason,
        signal=signal,
        exit_status=found.exit_status,
        signature=signature(signal, found.function, finding.cause or f"{reason}\n{error_lines}"),
        symptoms=(_symptoms(finding, found, reason, cut_short=bool(stopped)),),
        cases=_with_crash_site(finding.cases, found),
        excerpt=finding.excerpt or excerpt.text,
        excerpt_line=excerpt.line,
        backtrace=found.backtrace,
        crashed_program=found.program,
    )


def _symptoms(finding: Finding, found: Diagnosis, reason: str, *, cut_short: bool) -> Symptoms:
    site = symptoms.crash_site(found.backtrace or "", found.place)
    if given := finding.symptoms:
        given = replace(given, details="\n".join([given.details, *site]), cut_short=cut_short)
        if given.compare == "additions":
            return symptoms.with_output(given, found.output, finding.cases)
        return given
    if finding.cause:
        return Symptoms(finding.cause, details=finding.excerpt or "", measures=tuple(MEASURES))
    return Symptoms("\n".join([found.output, reason, *site]), cut_short=cut_short)


def _with_crash_site(cases: tuple[Case, ...], found: Diagnosis) -> tuple[Case, ...]:
    """Add the check's one backtrace to the symptoms of the case that crashed, if exactly one did."""
    crashed = [case for case in cases if case.signal]
    if found.instruction and crashed and all(case.signal == "SIGILL" for case in crashed):
        first = crashed[0]
        reason = f"{first.reason}{', one of them' * (len(crashed) > 1)}{found.instruction}"
        cases = tuple(replace(case, reason=reason) if case is first else case for case in cases)
    if not found.backtrace or len(crashed) != 1:
        return cases
    site = "\n".join(symptoms.crash_site(found.backtrace, found.place))
    return tuple(
        replace(case, symptoms=tuple(replace(run, details=site) for run in case.symptoms))
        if case.signal
        else case
        for case in cases
    )
