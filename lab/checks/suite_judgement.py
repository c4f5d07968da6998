"""What a suite's cases and commands add up to. `suite` and `pytest` share it."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from lab.checks.kind import Finding
from lab.logs.signature import signature
from lab.results.exit import Exit
from lab.results.model import Case, Metrics, Symptoms

if TYPE_CHECKING:
    from lab.checks.suites.reading import Reading
    from lab.logs.excerpt import Excerpt


@dataclass(frozen=True)
class Fault:
    """A failure of a suite's command that none of its cases accounts for."""

    reason: str
    signal: str | None
    excerpt: "Excerpt"


@dataclass(frozen=True, kw_only=True)
class SuiteRun:
    cases: tuple[Case, ...] = ()
    faults: tuple[Fault, ...] = ()
    statuses: frozenset[int] = frozenset()
    """The exit statuses of its commands, but for 0."""
    not_run: int = 0
    """How many of the skipped cases were lost, not skipped by their own choice."""
    unselected: bool = False
    """The suite has cases, and `--case` selects none."""
    notes: tuple[str, ...] = ()


def fault_of(reading: "Reading", exit: Exit, output: Path) -> Fault | None:
    from lab.logs.excerpt import find_excerpt

    if reading.running:
        return None
    explained = any(case.outcome in ("failed", "error") for case in reading.cases.values())
    ending = f" ({exit.reason})" if exit.reason else ""
    if reading.flaw:
        reason = f"the suite {reading.flaw}{ending}"
    elif not reading.cases and not reading.listed:
        reason = f"the suite found no test{ending}"
    elif exit.signal or exit.stopped:
        reason = f"the suite's command failed outside its cases{ending}"
    elif not exit.ok and not explained:
        reason = f"the suite's command failed, though no case did{ending}"
    else:
        return None
    excerpt = find_excerpt(output)
    return Fault(reason, exit.signal or (None if exit.ok else excerpt.signal), excerpt)


def judge_suite(run: SuiteRun) -> Finding:
    if run.unselected:
        return Finding(outcome="skipped", reason="--case selects none of its cases")
    counts = Counter(case.outcome for case in run.cases)
    failed = [case for case in run.cases if case.outcome == "failed"]
    troubled = [case for case in run.cases if case.outcome == "error"]
    faults = [fault for fault in run.faults if not fault.excerpt.lab_fault]
    metrics: Metrics = {
        "tests": len(run.cases),
        "passed": counts["passed"],
        "failed": len(failed),
        "skipped": counts["skipped"] - run.not_run,
    }
    rare = {
        "xfailed": counts["xfailed"],
        "crashed": sum(case.signal is not None for case in failed),
        "not_run": run.not_run,
        "errors": len(troubled),
    }
    metrics |= {key: count for key, count in rare.items() if count}
    kernels = {str(case.metrics["impl"]) for case in run.cases if case.metrics and "impl" in case.metrics}
    if kernels:
        metrics["impls"] = sorted(kernels)[:50]
    finding = Finding(
        outcome="passed", metrics=metrics, cases=tuple(map(_measured, run.cases)), notes=run.notes
    )

    if failed or faults:
        return _failed(finding, run, failed, faults)
    if troubled or run.faults:
        reason = f"{troubled[0].name}: {troubled[0].reason}" if troubled else run.faults[0].excerpt.lab_fault
        excerpt = troubled[0].excerpt if troubled else run.faults[0].excerpt.text
        return replace(finding, outcome="error", reason=reason, excerpt=excerpt)
    if run.not_run:
        reason = f"{run.not_run} of {len(run.cases)} cases did not run"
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
        symptoms=Symptoms(_uncounted(reason), compare="additions"),
    )


def _measured(case: Case) -> Case:
    """Where a runner counts wrong values, as benchdnn does, the counts say more than the values it lists."""
    if case.outcome == "failed" and "errors" in (case.metrics or {}):
        return replace(case, symptoms=(Symptoms(case.signature or "", measures=("errors", "max_diff")),))
    return case


def _uncounted(reason: str) -> str:
    """A fault's reason counts tests, and so depends on how the suite was split."""
    return re.sub(r"\d+ (?:of \d+ )?", "", reason)


def _failed(finding: Finding, run: SuiteRun, failed: list[Case], faults: list[Fault]) -> Finding:
    reasons = [fault.reason for fault in faults[:1]]
    if failed:
        first = failed[0]
        reasons.insert(
            0, f"{len(failed)} of {len(run.cases)} cases failed, first {first.name}: {first.reason}"
        )
        excerpt = f"{first.name}\n{first.excerpt or first.reason}"
    else:
        excerpt = faults[0].excerpt.text or faults[0].reason
    if run.not_run:
        reasons.append(f"{run.not_run} did not run")
    signals = [fault.signal for fault in faults] + [case.signal for case in failed]
    causes = {f"{case.name} {case.signature}" for case in failed}
    causes |= {signature(fault.signal, _uncounted(fault.reason), fault.excerpt.cause) for fault in faults}
    wrong = [*(_uncounted(fault.reason) for fault in faults), *(f"{case.name} failed" for case in failed)]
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
