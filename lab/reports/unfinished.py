"""What a stopped run has of the checks that it did not finish."""

from collections.abc import Iterator

from lab.reports.cells import cell_of
from lab.reports.findings import Occurrence
from lab.results.key import RecordKey
from lab.results.model import OVER_BUDGET, Case, CheckResult, Fact, Results, Try, has_fact
from lab.results.patterns import series

TITLE = "Unfinished checks, whose results are unconfirmed"
LEFT_OUT = "Not run within the budget"
_MOST_FAILURES = 20


def label(one: Try) -> str:
    seen = Occurrence(one.check)
    return f"{seen.subject} on {seen.where}, try {one.number}"


def lines(results: Results) -> list[str]:
    """Return a line for each try, and one for each of its failures."""
    return [line for one in results.unfinished for line in _of_try(one)]


def left_out(results: Results, most: int = 3) -> list[str]:
    """Return a line for each check that `--budget` cut short, and for each that it left no time for."""
    cut = [one for one in results.checks if has_fact(one, OVER_BUDGET)]
    bases, lines = {RecordKey.of(one).unsided: one for one in cut if one.side == "base"}, []
    for check in (one for one in cut if one.side != "base"):
        # A side that ran whole is over the budget too, if base is.
        is_whole = Fact(OVER_BUDGET, "base") in check.facts
        shown = bases.get(RecordKey.of(check).unsided, check) if is_whole else check
        where = f"{cell_of(check)}{', without the change' * (shown is not check)}"
        lines.append(f"{check.name} on {where}: {series(_left(shown), most=most) or 'its last cases'}")
    return [*lines, *(f"{check}: all of it" for check in results.unreached)]


def _left(check: CheckResult) -> list[str]:
    return [case.name for case in check.cases if has_fact(case, OVER_BUDGET)]


def _of_try(one: Try) -> Iterator[str]:
    check, names = one.check, dict[str, list[str]]()
    for case in check.cases:
        names.setdefault(case.outcome, []).append(case.name)
    parts = [f"{len(group):,} {outcome} ({series(group, most=3)})" for outcome, group in names.items()]
    if one.ended:
        parts.insert(0, f"{check.outcome}: {check.reason}" if check.reason and not parts else check.outcome)
    elif one.running:
        parts.append(f"{series(one.running)} {'were' if one.running[1:] else 'was'} running")
    else:
        parts.append("it was running")
    yield f"{label(one)}: {'; '.join(parts)}"
    for case in [case for case in check.cases if case.outcome == "failed"][:_MOST_FAILURES]:
        yield f"{label(one)}: {case.name} failed: {Occurrence(check, case).reason}"


def latest_cases(results: Results) -> list[Case]:
    """Return each finished case once. The patched side's result stands before base's, and a failure first."""
    cases: dict[object, Case] = {}
    for one in sorted(results.unfinished, key=lambda one: one.check.side == "base"):
        for case in one.check.cases:
            key = (one.check.name, one.check.target, *one.check.axes.items(), case.name)
            if key not in cases or (case.outcome == "failed" and one.check.side != "base"):
                cases[key] = case
    return list(cases.values())
