"""Which records a report judges, and each one's counterpart on the base side."""

from dataclasses import dataclass
from functools import cached_property

from lab.results.key import RecordKey
from lab.results.model import AnyRecord, Case, CheckResult, Results
from lab.results.patterns import CellKey


@dataclass(frozen=True)
class Pair:
    """A record, and its counterpart on the base side."""

    record: AnyRecord
    """The patched side, or the only side that was run."""
    base: AnyRecord | None
    has_sve: bool = False
    """Whether its CPU has SVE."""

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {case.name: case for case in self.record.cases}

    @cached_property
    def base_cases(self) -> dict[str, Case]:
        return {case.name: case for case in self.base.cases} if self.base else {}

    @property
    def counted(self) -> bool:
        return not self.record.reference_only

    @property
    def left_out(self) -> bool:
        """Return whether the scenario's own `only` excludes the check from this cell."""
        record = self.record
        return isinstance(record, CheckResult) and record.skipped_by == "only" and record.verdict != "missing"


def cell_of(record: AnyRecord) -> CellKey:
    key = RecordKey.of(record)
    return CellKey(key.where, key.axes)


def base_only(results: Results) -> bool:
    """Return whether the run was narrowed to `--side base`, so that it says nothing of the change."""
    selected: list[AnyRecord] = [check for check in results.checks if not check.reference_only]
    return {record.side for record in selected or results.builds} == {"base"}


def pairs(results: Results) -> list[Pair]:
    """Return the builds, then the checks. Cells that `only` excludes are kept if a check has no others."""

    def key(record: AnyRecord) -> object:
        return type(record), record.name, cell_of(record).target, frozenset(record.axes.items())

    def paired(record: AnyRecord, base: AnyRecord | None) -> Pair:
        target = results.targets.get(record.target or "")
        return Pair(record, base, bool(target and target.observed and target.observed.sve_bits))

    records = results.records
    if base_only(results):
        found = [paired(record, None) for record in records if record.side == "base"]
    else:
        bases = {key(record): record for record in records if record.side == "base"}
        found = [paired(record, bases.get(key(record))) for record in records if record.side != "base"]
    placed = {one.record.name for one in found if isinstance(one.record, CheckResult) and not one.left_out}
    return [pair for pair in found if not (pair.left_out and pair.record.name in placed)]
