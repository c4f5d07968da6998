"""The grid of checks by targets, with one word for each cell."""

from dataclasses import dataclass
from typing import Literal

from lab.reports.cells import Pair, pairs
from lab.results.conclusion import standing
from lab.results.model import BuildResult, Case, CheckResult, Metrics, Record, Results
from lab.results.patterns import setting
from lab.system.text import figure_over

Tone = Literal["good", "bad", "warn", "lab", "quiet"]

SIGNS: dict[Tone, str] = {"good": "✓", "bad": "✗", "warn": "!", "lab": "?", "quiet": "·"}


@dataclass(frozen=True)
class Mark:
    """The word that a report shows for an outcome or verdict, and its colour."""

    word: str
    tone: Tone


_BY_OUTCOME: dict[str, Mark] = {
    "passed": Mark("ok", "good"),
    "failed": Mark("FAIL", "bad"),
    "xfailed": Mark("xfail", "quiet"),
    "xpassed": Mark("XPASS", "bad"),
    "skipped": Mark("skip", "quiet"),
    "blocked": Mark("blocked", "warn"),
    "error": Mark("lab error", "lab"),
}
_BY_VERDICT: dict[str | None, Mark] = {
    "fixed": Mark("fixed", "good"),
    "regressed": Mark("REGRESSED", "bad"),
    "still-failing": Mark("still-failing", "warn"),
    "failing-differently": Mark("FAILING-DIFFERENTLY", "bad"),
    "flaky": Mark("flaky", "warn"),
    "missing": Mark("MISSING", "bad"),
}


@dataclass(frozen=True)
class Row:
    """One check with one setting of the axes, on every target."""

    name: str
    axes: str
    cells: dict[str, Pair]
    """By target."""

    @property
    def label(self) -> str:
        return f"{self.name} {self.axes}".rstrip()


@dataclass(frozen=True)
class Grid:
    """A table with a row for each check and a column for each target."""

    targets: tuple[str, ...]
    rows: tuple[Row, ...]


def grid(results: Results) -> Grid:
    rows: dict[tuple[str, str], dict[str, Pair]] = {}
    every = pairs(results)
    # A check that is named after its build, as a recipe's is, shows that build where either side's failed.
    failed = {
        (pair.record.name, pair.record.target, *pair.record.axes.items()): pair
        for pair in every
        if isinstance(pair.record, BuildResult)
        and any(side and side.outcome == "failed" for side in (pair.record, pair.base))
    }
    for pair in every:
        if isinstance(check := pair.record, CheckResult):
            if check.outcome in ("passed", "blocked"):
                pair = failed.get((check.name, check.target, *check.axes.items()), pair)
            axes = " ".join(setting(*item) for item in check.axes.items())
            rows.setdefault((check.name, axes), {})[check.target] = pair
    used = dict.fromkeys(target for cells in rows.values() for target in cells)
    return Grid(
        tuple(target for target in dict.fromkeys([*results.targets, *used]) if target in used),
        tuple(Row(name, axes, cells) for (name, axes), cells in rows.items()),
    )


def outcome_mark(item: Record | Case) -> Mark:
    """Return the mark for the outcome of `item`, ignoring its verdict."""
    return Mark(item.signal, "bad") if item.outcome == "failed" and item.signal else _BY_OUTCOME[item.outcome]


def mark(item: Record | Case) -> Mark:
    """Return the mark for the verdict of `item`, or for its outcome if the verdict adds nothing."""
    plain = outcome_mark(item)
    if isinstance(item, CheckResult) and item.reference_only and item.outcome != "error":
        return Mark("reference", "quiet")
    status = standing(item)
    if item.outcome == "blocked" and status == "broke":
        return Mark(plain.word, "bad")
    if item.outcome in ("error", "blocked") or (status is None and item.verdict == "still-failing"):
        return plain
    if item.outcome == "xpassed" and status != "broke" and status != "failed":
        plain = Mark(plain.word, "warn")
    if isinstance(item, CheckResult) and item.verdict == "failing-differently":
        has_regressed = any(case.verdict == "regressed" for case in item.cases)
        return _BY_VERDICT["regressed" if has_regressed else item.verdict]
    if item.verdict in _BY_VERDICT:
        return _BY_VERDICT[item.verdict]
    if item.verdict == "unknown":
        return Mark(f"{plain.word} (not compared)", "bad" if plain.tone == "bad" else "lab")
    if item.verdict == "new":
        return Mark(f"{plain.word} (new)", plain.tone)
    return plain


def cell_mark(pair: Pair | None) -> Mark:
    """Return the mark for a cell of the grid, with the error, the ratio or the evidence of a pass."""
    if pair is None:
        return Mark("-", "quiet")
    record = pair.record
    found = mark(record)
    if not (isinstance(record, CheckResult) and pair.counted):
        return found
    if record.skipped_by == "flags":
        return Mark("not built for it", "quiet")
    if record.skipped_by == "budget":
        passed = sum(case.outcome == "passed" for case in record.cases)
        return Mark(f"{passed:,} ok so far" if passed else "not run", "warn")
    if record.outcome == "passed" and (evidence := _evidence(record, has_sve=pair.has_sve)):
        return Mark(f"{found.word}, {evidence}", found.tone)
    ratio = record.metrics.get("ratio", record.metrics.get("instruction_ratio"))
    if record.kind == "timing" and isinstance(ratio, int | float):
        return Mark(f"{found.word} {ratio:.2f}x", found.tone)
    return Mark(f"{found.word} {_accuracy(record)}".rstrip(), found.tone) if record.kind == "ulp" else found


def _evidence(check: CheckResult, *, has_sve: bool) -> str:
    if check.same_as:
        return f"as {check.same_as.rpartition('/')[2]}"
    if check.executed is None:
        return ""
    if "sme" in check.executed:
        return "ran SME"
    return "ran SVE" if "sve" in check.executed else "no SVE ran" if has_sve else ""


def _accuracy(check: CheckResult) -> str:
    """Describe the worst failing function of a `ulp` check, or give the largest error if none fails."""
    failing = [case for case in check.cases if case.outcome in ("failed", "xfailed")]
    if not failing:
        error = check.metrics.get("max_ulp")
        shown = isinstance(error, int | float) and (error or check.outcome == "passed")
        return f"{error:.3g} ULP" if shown else ""
    blamed = [case for case in failing if standing(case) == "broke"] or failing
    metrics = max((case.metrics or {} for case in blamed), key=_badness)
    if metrics.get("wrong_special"):
        return f"wrong {metrics.get('wrong') or 'NaN, infinity or zero'}"
    error, bound = metrics.get("max_ulp"), metrics.get("bound")
    if metrics.get("over_bound") and isinstance(error, int | float) and isinstance(bound, int | float):
        return f"{figure_over(error, bound, digits=3)} ULP"
    return ""


def _badness(metrics: Metrics) -> tuple[bool, float]:
    error = metrics.get("max_ulp") if metrics.get("over_bound") else 0
    return bool(metrics.get("wrong_special")), error if isinstance(error, int | float) else 0
