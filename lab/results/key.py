"""The identity of a build or check, which its plan and its record share."""

from typing import NamedTuple

from lab.results.model import AnyRecord, CheckResult, Side
from lab.results.patterns import CellKey


class RecordKey(NamedTuple):
    """A build or a check in one cell. `where` is a target, or an architecture for most builds."""

    name: str
    where: str
    axes: tuple[tuple[str, str | None], ...]
    side: Side | None

    @classmethod
    def of(cls, record: AnyRecord) -> "RecordKey":
        where = record.target if isinstance(record, CheckResult) else record.target or record.arch
        return cls(record.name, where, tuple(record.axes.items()), record.side)

    @property
    def unsided(self) -> "RecordKey":
        """The key that both sides share."""
        return self._replace(side=None)

    def __str__(self) -> str:
        return " ".join([self.name, str(CellKey(self.where, self.axes)), *filter(None, [self.side])])
