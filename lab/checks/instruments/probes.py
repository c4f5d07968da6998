"""`coverage` as an instrument. `execute/coverage.py` adds up what its runs record."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from lab.cache.store import Cache
from lab.checks.instruments.instrument import Instrument
from lab.checks.observer import Setup

if TYPE_CHECKING:  # `lab validate` imports this file, and should start quickly.
    from lab.checks.instruments.coverage.changes import ChangedFile


class Probes(Instrument[None]):
    """Has the compilers put a probe in each changed line."""

    name = "coverage"
    follows_change = True
    slowdown = 3

    def for_build(self, changes: Callable[[], Sequence["ChangedFile"]], cache: Cache) -> Setup:
        from lab.checks.instruments.coverage.records import with_probes

        return with_probes(changes(), cache)
