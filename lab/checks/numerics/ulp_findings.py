"""Turn what a `ulp` check measured into its finding."""

import math
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from lab.checks.numerics.accuracy import DriverFailure, Function, Measurement, Sample
from lab.logs.signature import signature
from lab.results.finding import Finding
from lab.results.model import Case, Metrics, Series, Symptoms
from lab.system.text import figure_over


class Measured(NamedTuple):
    """A function with its measurement."""

    function: Function
    measurement: Measurement


class Unmeasured(NamedTuple):
    """A function that could not be measured, and why."""

    name: str
    outcome: Literal["failed", "skipped", "error"]
    reason: str


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """Everything that a `ulp` check collected."""

    items: tuple[Measured | Unmeasured, ...] = ()
    failure: DriverFailure | None = None
    lab_error: str | None = None
    notes: tuple[str, ...] = ()


def judge_accuracy(evidence: Accuracy) -> Finding:
    if evidence.lab_error:
        return Finding(outcome="error", reason=evidence.lab_error)
    failure = evidence.failure
    if failure and not evidence.items:
        return Finding(outcome="failed", reason=failure.reason, signal=failure.signal)
    cases = tuple(_case(item, failure) for item in evidence.items)
    failed = [case for case in cases if case.outcome == "failed"]
    bad = failed or [case for case in cases if case.outcome == "error"]
    measured = [item for item in evidence.items if isinstance(item, Measured) and item.measurement.inputs]
    if not bad and not measured:
        return Finding(
            outcome="skipped", reason="--case selects no function that can be measured", cases=cases
        )

    metrics: Metrics = {}
    series: tuple[Series, ...] = ()
    if measured:
        worst = max(measured, key=_severity)
        errors = [m.largest.ulps for _, m in measured if m.largest]
        metrics = _metrics(worst) | {
            "max_ulp": max(errors, default=None),
            "worst_function": worst.function.symbol,
            "functions": len(measured),
            "inputs": sum(m.inputs for _, m in measured),
            "over_bound": sum(m.over for _, m in measured),
            "wrong_special": sum(m.faults for _, m in measured),
        }
        series = _series(worst)
    skipped = sum(case.outcome == "skipped" for case in cases)
    notes = evidence.notes
    if skipped:
        notes += (f"{skipped} of the {len(cases)} functions that match can't be measured here",)
    if not bad:
        return Finding(outcome="passed", metrics=metrics, cases=cases, series=series, notes=notes)
    more = f" (and {len(bad) - 1} more of {len(cases)} functions)" if len(bad) > 1 else ""
    return Finding(
        outcome="failed" if failed else "error",
        reason=f"{bad[0].name}: {bad[0].reason}{more}",
        signal=next((case.signal for case in bad if case.signal), None),
        excerpt="\n".join(case.excerpt or f"{case.name}: {case.reason}" for case in bad[:5]),
        cause=" ".join(f"{case.name}:{case.signature}" for case in bad),
        symptoms=Symptoms(failure.reason if failure else ""),
        metrics=metrics,
        cases=cases,
        series=series,
        notes=notes,
    )


def summary(evidence: Accuracy) -> Iterator[str]:
    """Yield one log line for each function."""
    for item in evidence.items:
        case = _case(item, evidence.failure)
        detail = case.reason
        if isinstance(item, Measured) and (largest := item.measurement.largest) and not detail:
            detail = f"{largest.ulps:.4f} ULP at {largest.input}, of {item.measurement.inputs:,} inputs"
        yield f"{case.name}: {case.outcome}" + (f": {detail}" if detail else "")


def _case(item: Measured | Unmeasured, failure: DriverFailure | None) -> Case:
    if isinstance(item, Unmeasured):
        mark = None if item.outcome == "skipped" else signature("ulp", item.reason)
        return Case(name=item.name, outcome=item.outcome, reason=item.reason, signature=mark)
    function, found = item
    metrics = _metrics(item) if found.inputs else None
    signal_name = None
    lines = []
    if found.ending != "done":
        signal_name = _signal_name(found.code) if found.ending == "killed" else None
        signal_name = failure.signal if failure and found.ending == "lost" else signal_name
        cause = reason = {
            "killed": f"killed by {signal_name}",
            "hung": "a call did not return",
            "exited": f"it ended the program with exit status {found.code}",
            "missing": "the library defines no such function",
            "lost": f"not measured: {failure and failure.reason}",
        }[found.ending]
        if found.last_call:
            reason += f" (input {found.last_call} in lane 0)"
    elif found.fault:
        cause = f"wrong {found.fault.wrong}"
        reason = f"{cause} at {found.fault.input} in lane {found.fault.lane}"
        lines = _explain(function, found, found.fault)
        lines.append(
            f"  {found.faults:,} of {found.inputs:,} results have a wrong NaN, infinity or sign of zero"
        )
    elif found.largest and found.over:
        cause = "beyond the bound"
        reason = (
            f"{figure_over(found.largest.ulps, function.bound, digits=4)} ULP at {found.largest.input} "
            f"in lane {found.largest.lane}; the bound is {function.bound:g}"
        )
        lines = _explain(function, found, found.largest)
        lines.append(f"  {found.over:,} of {found.inputs:,} results are beyond the bound")
    else:
        return Case(name=function.symbol, outcome="passed", metrics=metrics)
    return Case(
        name=function.symbol,
        outcome="failed",
        reason=reason,
        signal=signal_name,
        signature=signature("ulp", cause),
        symptoms=(_symptoms(found, cause if lines else reason),),
        excerpt="\n".join([f"{function.symbol}: {reason}", *lines]),
        metrics=metrics,
    )


def _symptoms(found: Measurement, cause: str) -> Symptoms:
    """Return what to compare with base's failure. An error within the bound is left out: it may grow."""
    if found.ending != "done":
        return Symptoms(cause)
    wrong = (found.fault, found.largest if found.over else None)
    return Symptoms(
        cause,
        details="\n".join(f"at {one.input} it gives {one.result}" for one in wrong if one),
        measures=(*(["max_ulp"] if found.over else []), "over_bound", "wrong_special"),
    )


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def _explain(function: Function, found: Measurement, sample: Sample) -> list[str]:
    def both(text: str) -> str:
        digits = 9 if function.type == "f32" else 17
        return f"{text}  ({', '.join(f'{float.fromhex(part):.{digits}g}' for part in text.split(','))})"

    return [
        f"  input   {both(sample.input)}, lane {sample.lane} of {found.lanes}",
        f"  result  {both(sample.result)}",
        f"  exact   {sample.exact}  ({function.reference}, by MPFR)",
    ]


def _severity(item: Measured) -> tuple[bool, bool, float]:
    found = item.measurement
    return found.faults > 0, found.over > 0, found.largest.ulps if found.largest else 0.0


def _metrics(item: Measured) -> Metrics:
    function, found = item
    metrics: Metrics = {"max_ulp": found.largest.ulps if found.largest else None, "bound": function.bound}
    if worst := found.fault or found.largest:
        metrics |= {
            "worst_input": worst.input,
            "worst_lane": worst.lane,
            "worst_result": worst.result,
            "worst_exact": worst.exact,
        }
    if found.fault:
        metrics["wrong"] = found.fault.wrong
    counts = {"inputs": found.inputs, "over_bound": found.over, "wrong_special": found.faults}
    return metrics | {"lanes": found.lanes, **counts}


def _series(item: Measured) -> tuple[Series, ...]:
    points = [(x, ulps) for _, x, ulps in item.measurement.plot]
    if not points:
        return ()
    wide = any(abs(x) > 1000 for x, _ in points)
    if wide:  # a linear axis would put nearly every point at zero
        points = [(math.copysign(math.log10(1 + abs(x)), x), ulps) for x, ulps in points]
    label = "input, as ±log10(1 + |x|)" if wide else "input"
    rounded = tuple((float(f"{x:.7g}"), ulps) for x, ulps in points)
    return (Series(name=item.function.symbol, x_label=label, y_label="error (ULP)", points=rounded),)
