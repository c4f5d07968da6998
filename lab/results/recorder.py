"""Gather a run's records as they finish, and keep `results.json` up to date."""

import threading
import time
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

from lab.results import folder
from lab.results.conclusion import conclude, was_tested
from lab.results.coverage import reconciled
from lab.results.folder import Run
from lab.results.key import RecordKey
from lab.results.model import AnyRecord, BuildResult, FileDiff, LineCoverage, Results, Try

# Writing may take this share of the time, however large the results grow.
_WRITING_SHARE = 0.02


class Recorder:
    """Collects a run's records. Until `finish`, the stored result is `interrupted`, in case of a kill."""

    def __init__(self, run: Run) -> None:
        self.folder = run.folder
        self._order: dict[Hashable, int] = {}
        self._lock = threading.Lock()
        self._began = time.monotonic() - run.results.seconds
        self._next_write = 0.0
        self.reset(run.results)

    def reset(self, results: Results) -> None:
        """Replace all that it holds. The run's time goes on."""
        with self._lock:
            self._results, self._changed = results, True
            self._builds = {RecordKey.of(record): record for record in results.builds}
            self._checks = {RecordKey.of(record): record for record in results.checks}
            self._tries = {(RecordKey.of(one.check), one.number): one for one in results.unfinished}

    @property
    def results(self) -> Results:
        def position(record: AnyRecord) -> int:
            return self._order.get((isinstance(record, BuildResult), *RecordKey.of(record)), len(self._order))

        with self._lock:
            builds = tuple(sorted(self._builds.values(), key=position))
            results = replace(
                self._results,
                result="interrupted",
                seconds=round(time.monotonic() - self._began, 3),
                builds=builds,
                substitutions=tuple(dict.fromkeys(one for build in builds for one in build.substitutions)),
                checks=tuple(sorted(self._checks.values(), key=position)),
                unfinished=tuple(self._tries.values()),
            )
        return replace(results, tested=was_tested(results))

    def arrange(self, builds: Iterable[tuple[Hashable, ...]], checks: Iterable[tuple[Hashable, ...]]) -> None:
        """Keep the records in this order, whichever finishes first."""
        keys = [*((True, *id) for id in builds), *((False, *id) for id in checks)]
        self._order = {key: number for number, key in enumerate(keys)}

    def add(self, records: Iterable[AnyRecord]) -> None:
        with self._lock:
            for record in records:
                key = RecordKey.of(record)
                if isinstance(record, BuildResult):
                    self._builds[key] = record
                # A cell that is run again only as another's reference keeps its own record.
                elif not record.reference_only or self._checks.get(key, record).reference_only:
                    self._checks[key] = record
                    self._tries = {at: one for at, one in self._tries.items() if at[0] != key}
            self._changed = True

    def add_tries(self, tries: Iterable[Try]) -> None:
        """Keep how far these tries have come, until their checks have records."""
        with self._lock:
            self._tries |= {(RecordKey.of(one.check), one.number): one for one in tries}
            self._changed = True

    def earlier_try(self, check: RecordKey, number: int) -> Try | None:
        with self._lock:
            return self._tries.get((check, number))

    def set(self, **fields: Any) -> None:
        with self._lock:
            self._results, self._changed = replace(self._results, **fields), True

    def extend(self, field: str, items: Iterable[Any]) -> None:
        """Add the new ones among `items` to the tuple `field` of the results, such as `notes`."""
        with self._lock:
            known = list(getattr(self._results, field))
            known += [item for item in items if item not in known]
            self._results, self._changed = replace(self._results, **{field: tuple(known)}), True  # type: ignore[arg-type]

    def add_coverage(self, lines: Iterable[LineCoverage], diffs: Iterable[FileDiff]) -> None:
        """Add what more checks, or another part of the run, saw of the changed lines."""
        with self._lock:
            lines, diffs = reconciled([*self._results.coverage, *lines], [*self._results.diffs, *diffs])
            self._results, self._changed = replace(self._results, coverage=lines, diffs=diffs), True

    def save(self) -> None:
        """Write `results.json`, if anything has changed and the last write is not too recent."""
        began = time.monotonic()
        if self._changed and began >= self._next_write:
            self._changed = False
            folder.write(Run(self.folder, self.results))
            self._next_write = began + min(time.monotonic() - began, 1) / _WRITING_SHARE

    def finish(self, *, interrupted: bool = False) -> Run:
        results = self.results
        run = Run(self.folder, results if interrupted else replace(results, result=conclude(results)))
        folder.write(run)
        return run
