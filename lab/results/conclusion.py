"""Decide a run's result and exit status from its judged records."""

from typing import Literal

from lab.results.model import AnyRecord, Case, FailOn, Record, Result, Results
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
    if results.problems or any("error" in (record.outcome, *record.attempts) for record in records):
        return "error"
    if any(case.outcome == "error" for check in results.checks for case in check.cases):
        return "error"
    # Nobody can say that a failure is no regression when base gave nothing to compare it with.
    if any(r.side != "base" and not r.reference_only and standing(r) == "failed" for r in records):
        return "error"
    return "error" if nothing_ran(results) else "passed"


def nothing_ran(results: Results) -> bool:
    """Return whether every check was skipped. That is normal for a shard, which gives False."""
    if results.shard is not None:
        return False
    checks = [check for check in results.checks if not check.reference_only]
    return all(check.outcome == "skipped" for check in checks) if checks else not results.builds
