"""Turn a suite's cases and faults into its finding. `suite` and `pytest` share this."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from lab.logs.excerpt_rules import Rank
from lab.logs.signature import signature
from lab.results.finding import Finding
from lab.results.model import Case, Fact, Metrics, Symptoms, has_fact
from lab.system.text import shorten

if TYPE_CHECKING:
    from lab.logs.excerpt import Excerpt

NoTests = Literal["failed", "error", "skipped"]


@dataclass(frozen=True)
class Fault:
    """A failure of a suite's command that none of its cases accounts for."""

    reason: str
    signal: str | None
    excerpt: "Excerpt"
    idle: bool = False
    """The command succeeded, and ran no test."""
    cut_short: bool = False
    """It may have kept tests from starting."""

    @property
    def explained(self) -> str:
        """`reason`, after the error that stopped the command, such as a compiler's."""
        rule = self.excerpt.rule
        is_clear = rule is not None and rule.rank <= Rank.LIKELY and not self.idle
        return f"{shorten(self.excerpt.headline or '', 160)}; {self.reason}" if is_clear else self.reason

    @property
    def cause(self) -> str:
        """`reason` without counts, which depend on how the suite was split. Stored signatures hash it."""
        return re.sub(r"\d+ (?:of \d+ )?", "", self.reason)


@dataclass(frozen=True, kw_only=True)
class SuiteRun:
    """Everything that running a suite collected."""

    cases: tuple[Case, ...] = ()
    faults: tuple[Fault, ...] = ()
    statuses: frozenset[int] = frozenset()
    """The exit statuses of its commands, but for 0."""
    unselected: bool = False
    """The suite has cases, and `--case` selects none."""
    notes: tuple[str, ...] = ()

    @property
    def not_run(self) -> int:
        """How many of the skipped cases were lost, not skipped by their own choice."""
        return sum(has_fact(case, "not-started") for case in self.cases)


def judge_suite(run: SuiteRun, no_tests: NoTests = "failed") -> Finding:
    if run.unselected:
        return Finding(outcome="skipped", reason="none of its cases is selected")
    idle = all(case.outcome == "skipped" for case in run.cases) and all(fault.idle for fault in run.faults)
    not_run, facts = run.not_run, []
    # A case may only tell whether something compiles.
    if (
        no_tests == "skipped"
        and all(has_fact(case, "ran-no-tests") for case in run.cases)
        and all(fault.idle for fault in run.faults)
    ):
        return Finding(
            outcome="skipped", reason="it has no tests", cases=run.cases, facts=(Fact("ran-no-tests"),)
        )
    if no_tests != "failed" and idle and not not_run:
        what = f"every test was skipped ({len(run.cases)})" if run.cases else "the command ran no test"
        advice = "`lab init` writes the scenario, where you can say how to run the tests"
        facts.append(Fact("no-tests", f"{what}; {advice}"))
    hides_tests = any(fault.cut_short for fault in run.faults)
    if not_run or hides_tests or any(has_fact(case, "cut-short") for case in run.cases):
        facts.append(Fact("cut-short"))
    if run.faults:
        facts.append(Fact("fails-outside-cases"))
    counts = Counter(case.outcome for case in run.cases)
    failed = [case for case in run.cases if case.outcome == "failed"]
    metrics: Metrics = {
        "tests": len(run.cases),
        "passed": counts["passed"],
        "failed": len(failed),
        "skipped": counts["skipped"] - not_run,
    }
    rare = {
        "xfailed": counts["xfailed"],
        "crashed": sum(case.signal is not None for case in failed),
        "not_run": not_run,
    }
    metrics |= {key: count for key, count in rare.items() if count}
    kernels = {str(case.metrics["impl"]) for case in run.cases if case.metrics and "impl" in case.metrics}
    if kernels:
        metrics["impls"] = sorted(kernels)[:50]
    cases = tuple(map(_by_counts, run.cases))
    finding = Finding(outcome="passed", metrics=metrics, cases=cases, notes=run.notes, facts=tuple(facts))

    if failed or run.faults:
        return _failed(finding, run, failed, run.faults)
    if not_run:
        reason = f"{not_run} of {len(run.cases)} cases did not run"
    elif not run.cases:
        reason = "the suite found no test"
    elif counts["skipped"] == len(run.cases):
        reason = f"every case was skipped ({len(run.cases)}), so nothing was tested"
    else:
        return finding
    why = sorted({case.reason for case in run.cases if case.outcome == "skipped" and case.reason})
    return replace(
        finding,
        outcome="failed",
        reason=reason,
        excerpt="\n".join(why[:10]) or reason,
        cause=reason,
        symptoms=Symptoms("cases did not run" if not_run else reason, compare="additions"),
    )


def _by_counts(case: Case) -> Case:
    """Compare `case` with base's by its count of wrong values, if the runner gives one, as benchdnn does."""
    if case.outcome == "failed" and "errors" in (case.metrics or {}):
        return replace(case, symptoms=(Symptoms(case.signature or "", measures=("errors", "max_diff")),))
    return case


def _failed(finding: Finding, run: SuiteRun, failed: list[Case], faults: tuple[Fault, ...]) -> Finding:
    reasons = []
    if failed:
        first = failed[0]
        reasons.append(f"{len(failed)} of {len(run.cases)} cases failed, first {first.name}: {first.reason}")
        excerpt = f"{first.name}\n{first.excerpt or first.reason}"
    else:
        excerpt = faults[0].excerpt.text or faults[0].reason
    reasons += [fault.explained if not run.cases else fault.reason for fault in faults[:1]]
    if run.not_run:
        reasons.append(f"{run.not_run} did not run")
    signals = [fault.signal for fault in faults] + [case.signal for case in failed]
    causes = {f"{case.name} {case.signature}" for case in failed}
    causes |= {signature(fault.signal, fault.cause, fault.excerpt.cause) for fault in faults}
    wrong = [*(fault.cause for fault in faults), *(f"{case.name} failed" for case in failed)]
    statuses = "\n".join(f"exit status {status}" for status in sorted(run.statuses))
    return replace(
        finding,
        outcome="failed",
        reason="; ".join(reasons),
        signal=next(filter(None, signals), None),
        excerpt=excerpt,
        cause=hashlib.sha256("\n".join(sorted(causes)).encode()).hexdigest(),
        symptoms=Symptoms("\n".join(wrong), details=statuses, compare="additions"),
    )
