"""Which records a report judges, and each one's counterpart on the base side."""

from dataclasses import dataclass

from lab.results.model import BuildResult, CheckResult, Results
from lab.results.patterns import Place
from lab.results.verdict import with_xfail

AnyRecord = BuildResult | CheckResult


@dataclass(frozen=True)
class Pair:
    record: AnyRecord
    """The patched side, or the only side that was run."""
    base: AnyRecord | None

    @property
    def counted(self) -> bool:
        return not (isinstance(self.record, CheckResult) and self.record.reference_only)

    @property
    def left_out(self) -> bool:
        """Whether the scenario's own `only` keeps the check from this cell."""
        record = self.record
        return isinstance(record, CheckResult) and record.skipped_by == "only" and record.verdict != "missing"


def place(record: AnyRecord) -> Place:
    where = record.target if isinstance(record, CheckResult) else record.target or record.arch
    return Place(where, tuple(record.axes.items()))


def base_only(results: Results) -> bool:
    """Whether the run was narrowed to `--side base`, so that it says nothing of the change."""
    selected: list[AnyRecord] = [check for check in results.checks if not check.reference_only]
    return {record.side for record in selected or results.builds} == {"base"}


def pairs(results: Results) -> list[Pair]:
    """Builds, then checks. Cells that a check is not meant for are among them only if it has no others."""
    found = _all_pairs(results)
    placed = {
        pair.record.name for pair in found if isinstance(pair.record, CheckResult) and not pair.left_out
    }
    return [pair for pair in found if not (pair.left_out and pair.record.name in placed)]


def _all_pairs(results: Results) -> list[Pair]:
    def key(record: AnyRecord) -> object:
        return type(record), record.name, place(record).target, frozenset(record.axes.items())

    # The first release left the cases of an expected failure as `failed`.
    checks = (
        with_xfail(one) if one.outcome == "xfailed" and one.xfail is None else one for one in results.checks
    )
    records: list[AnyRecord] = [*results.builds, *checks]
    if base_only(results):
        return [Pair(record, None) for record in records if record.side == "base"]
    bases = {key(record): record for record in records if record.side == "base"}
    return [Pair(record, bases.get(key(record))) for record in records if record.side != "base"]
