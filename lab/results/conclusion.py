"""Decide a run's result and exit status from its judged records."""

from collections.abc import Iterator
from typing import Literal

from lab.results.key import RecordKey
from lab.results.model import AnyRecord, BuildResult, Case, FailOn, Record, Result, Results, has_fact
from lab.results.verdict import BROKEN

EXIT_CODES: dict[Result, int] = {"passed": 0, "failed": 1, "error": 3, "interrupted": 130}

Standing = Literal["broke", "failed", "lab", "flaky", "fixed", "before"]
"""Broken by the change; failed with no base to compare; the lab's error; flaky; fixed; failed on base too."""


def is_failing(item: Record | Case) -> bool:
    """Return whether `item` counts as a failure, whether or not the change caused it."""
    if item.outcome == "xpassed" and item.verdict != "fixed" and not isinstance(item, Case):
        return True
    return item.outcome in ("failed", "blocked") or item.verdict in BROKEN


def standing(item: Record | Case) -> Standing | None:
    """Classify `item` for the exit status and the reports. Return None if it went as expected."""
    if item.outcome == "error":
        return "lab"
    if item.verdict == "fixed" or item.verdict == "flaky":
        return item.verdict
    if not is_failing(item):
        return None
    if item.verdict in (*BROKEN, "new"):
        return "broke"
    return "failed" if item.verdict in (None, "unknown") else "before"


def fails_run(record: AnyRecord, fail_on: FailOn) -> bool:
    """Return whether `record` makes the exit status 1."""
    if record.side == "base" or record.reference_only:
        return False
    return standing(record) == "broke" if fail_on == "regression" else is_failing(record)


def conclude(results: Results) -> Result:
    """Return the result of a run that was not interrupted."""
    records = results.records
    if any(fails_run(record, results.fail_on) for record in records):
        return "failed"
    # With `--side base` there is nothing else to judge.
    base_alone = all(record.side == "base" for record in records)
    if base_alone and any(is_failing(record) and not record.reference_only for record in records):
        return "failed"
    if (
        results.is_over_budget
        or results.problems
        or any("error" in (record.outcome, *record.attempts) for record in records)
    ):
        return "error"
    if any(case.outcome == "error" for check in results.checks for case in check.cases):
        return "error"
    return "error" if any(missing_evidence(results)) else "passed"


def missing_evidence(results: Results) -> Iterator[str]:
    """Yield each reason why a run in which nothing counts as a failure is still no pass."""
    counted = [one for one in results.records if one.side != "base" and not one.reference_only]
    for record in counted if results.fail_on == "regression" else ():
        if why := _why_uncompared(record):
            name, _, cell = str(RecordKey.of(record).unsided).partition(" ")
            yield f"`{name}` on {cell} could not be compared: {why}."
    if results.shard is not None or results.problems or any(map(is_failing, counted)):
        return  # A shard may well be left with nothing to do.
    checks = [check for check in results.checks if not check.reference_only]
    checks = [check for check in checks if not has_fact(check, "ran-no-tests")]
    if checks and all(check.outcome == "skipped" for check in checks):
        yield "Every check was skipped."
    # With `--side base` there is nothing else to judge.
    elif not checks and all(has_fact(build, "compiled-nothing") for build in counted or results.builds):
        yield "Nothing was compiled, and nothing was tested."


def _why_uncompared(record: AnyRecord) -> str | None:
    if standing(record) == "failed":
        return "it fails, and base gave no result to compare that with"
    if any(has_fact(item, "undecided") for item in (record, *record.cases)):
        return "it fails now and then, and too few tries could be made to tell whether base does too"
    if record.outcome != "failed" or standing(record) == "broke":
        return None
    if isinstance(record, BuildResult):
        return "neither side built"
    return "an old failure kept tests from starting" if has_fact(record, "cut-short") else None


def was_tested(results: Results) -> bool:
    """Return whether any check tested the software. A recipe's check stands for the tests of its build."""
    idle = {(one.name, one.target, one.side) for one in results.builds if has_fact(one, "ran-no-tests")}
    return any(
        (check.outcome not in ("skipped", "blocked", "error") or check.skipped_by == "budget")
        and (check.name, check.target, check.side) not in idle
        for check in results.checks
    )
