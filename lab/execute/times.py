"""How long each cell and its cases last took, and what failed, by which work is ordered and divided."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from statistics import fmean
from typing import Any

from lab.cache.store import Cache
from lab.results.key import RecordKey
from lab.results.model import OVER_BUDGET, CheckResult, has_fact
from lab.spec.model import RunSpec
from lab.system.digests import digest

_KIND = "times"
_LONG = 2.0
"""The seconds from which a suite's cases are worth remembering."""


def cell_times(checks: Iterable[CheckResult]) -> dict[str, float]:
    """Return the seconds that each cell took on its slower side, by `str` of its unsided key."""
    times: dict[str, float] = {}
    for check in _whole(checks):
        cell = str(RecordKey.of(check).unsided)
        times[cell] = max(times.get(cell, 0), round(check.seconds, 2))
    return times


def estimates(cells: Iterable[RecordKey], known: Mapping[str, float]) -> dict[RecordKey, float]:
    """Return a time for each of the unsided `cells`. An unknown one is like its check's, or like all."""
    times = {cell: known.get(str(cell)) for cell in cells}
    by_check: dict[str, list[float]] = defaultdict(list)
    for cell, seconds in times.items():
        by_check[cell.name] += [] if seconds is None else [seconds]
    usual = fmean([seconds for group in by_check.values() for seconds in group] or [1.0])
    means = {name: fmean(group or [usual]) for name, group in by_check.items()}
    return {cell: means[cell.name] if seconds is None else seconds for cell, seconds in times.items()}


class LastTimes:
    """The times that this machine remembers of a scenario's runs, under those that the run was given."""

    def __init__(self, cache: Cache, spec: RunSpec) -> None:
        self._cache, self._spec, self._key = cache, spec, digest(spec.family, spec.scenario.name)
        self._stored = self._read()
        self.cells: dict[str, float] = self._stored["cells"] | spec.times

    def cases(self, cell: RecordKey) -> Mapping[str, float]:
        return dict(self._stored["cases"].get(str(cell.unsided), {}))

    def failed(self, check: str) -> Mapping[str, str | None] | None:
        """Return the cases of `check` that failed when they last ran, with signatures. None if it passed."""
        cases: dict[str, str | None] | None = self._stored.get("failures", {}).get(check)
        return cases

    def _failed_since(self, checks: list[CheckResult]) -> dict[str, dict[str, str | None]]:
        failed = dict(self._stored.get("failures", {}))
        for name in {check.name for check in checks}:
            own = [check for check in checks if check.name == name and check.side != "base"]
            ran = [case for check in own for case in check.cases if case.outcome != "skipped"]
            names = {case.name for case in ran}
            cases = {case: how for case, how in failed.pop(name, {}).items() if case not in names}
            cases |= {case.name: case.signature for case in ran if case.outcome == "failed"}
            if cases or any(check.outcome == "failed" for check in own):
                failed[name] = cases
        return failed

    def remember(self, checks: Iterable[CheckResult]) -> None:
        if not (checks := list(checks)):
            return
        failed = self._failed_since(checks)
        checks = [] if self._spec.selection.cases or self._spec.selection.skipped_cases else _whole(checks)
        cases = {
            str(RecordKey.of(check).unsided): {
                case.name: case.seconds for case in check.cases if case.seconds
            }
            for check in checks
            if check.seconds >= _LONG
        }
        new = {"cells": self._stored["cells"] | cell_times(checks), "cases": self._stored["cases"] | cases}
        with suppress(OSError), self._cache.locked(f"{_KIND}-{self._key}"), self._cache.scratch() as folder:
            (folder / "times.json").write_text(json.dumps(new | {"failures": failed}))
            self._cache.store(_KIND, self._key, folder)

    def _read(self) -> dict[str, Any]:
        with suppress(OSError, ValueError), self._cache.locked(f"{_KIND}-{self._key}"):
            if entry := self._cache.find(_KIND, self._key):
                return dict(json.loads((entry / "times.json").read_bytes()))
        return {"cells": {}, "cases": {}}


def _whole(checks: Iterable[CheckResult]) -> list[CheckResult]:
    ended = (check for check in checks if not has_fact(check, OVER_BUDGET))
    return [check for check in ended if check.outcome in ("passed", "failed", "xfailed", "xpassed")]
