"""The one failure of a run that a search follows, and whether another run has it too."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal

from lab.errors import UsageError
from lab.logs.signature import normalize
from lab.results.conclusion import standing
from lab.results.model import AnyRecord, BuildResult, Case, CheckResult, Results, WorkChange
from lab.results.patterns import CellKey
from lab.results.work import factor
from lab.spec.model import RunSpec, selects
from lab.spec.request import Request
from lab.targets.table import matching

FAILED, PASSED = ("failed", "xfailed"), ("passed", "xpassed")
_NUMBER = re.compile(r"-?\b(?:0x[0-9a-f.]+(?:p[-+]?\d+)?|\d[\d.,]*(?:e[-+]?\d+)?)", re.IGNORECASE)

Item = AnyRecord | Case


@dataclass(frozen=True)
class Observation:
    """What one run says of the build, check or case that is followed."""

    state: Literal["passed", "failed", "untested", "error"]
    reason: str | None = None
    item: Item | None = None


@dataclass(frozen=True)
class Failure:
    """A failed build or check of a run, the case if it has cases, and a target that shows it."""

    record: AnyRecord
    case: Case | None
    target: str
    work: WorkChange | None = None
    """Set if what is followed is no failure, but more work."""

    @property
    def item(self) -> Item:
        item = self.case or self.record
        return _with_more_work(item, self.work, self.work.after) if self.work else item

    @property
    def is_build(self) -> bool:
        return isinstance(self.record, BuildResult)

    @property
    def cell(self) -> CellKey:
        return CellKey(self.target, tuple(self.record.axes.items()))

    def __str__(self) -> str:
        case = f"the case `{self.case.name}` of " if self.case else ""
        case = f"the speed of {case}" if self.work else case
        return f"{case}the {'build' if self.is_build else 'check'} `{self.record.name}` on {self.cell}"

    def counterparts(self, results: Results) -> list[AnyRecord]:
        """Return the records of the same build or check in `results`, in any cell."""
        return [r for r in results.records if (type(r), r.name) == (type(self.record), self.record.name)]

    def observe(self, record: AnyRecord) -> Observation:
        """Return what one of the `counterparts` says."""
        item: Item | None = record
        if self.case and record.outcome not in ("error", "blocked"):
            item = next((case for case in record.cases if case.name == self.case.name), None)
        if item is None:
            return Observation("untested", record.reason or "it has no such case")
        if self.work and item.outcome in PASSED:
            if not (count := None if isinstance(item, BuildResult) else item.instructions):
                return Observation("untested", "its instructions were not counted")
            if count > (self.work.before + self.work.after) / 2:
                item = _with_more_work(item, self.work, count)
        if item.outcome in PASSED:
            return Observation("passed")
        if item.outcome in FAILED:
            return Observation("failed", _headline(item), item)
        return Observation("error" if item.outcome == "error" else "untested", item.reason)


def _with_more_work(item: Item, work: WorkChange, count: int) -> Item:
    reason = f"it executes {count:,} instructions, against {work.before:,} on base"
    return replace(item, outcome="failed", reason=reason, signature="more work", verdict="regressed")


@dataclass(frozen=True)
class Likeness:
    """Tells the followed failure from others: by its signature, as a replay does."""

    signatures: frozenset[str | None]
    shape: str | None = None
    """Its text without numbers, if those vary."""
    status: int | None = None
    """The exit status that goes with `shape`, unless it varies too."""

    @classmethod
    def learn(cls, original: Item, at_bad_end: Iterable[Item], *, figures_vary: bool) -> "Likeness":
        """Return the likeness of `original`, given the failures of the bad end's first tries."""
        alike = [one for one in at_bad_end if _shape(one) == _shape(original)]
        now = {one.signature for one in alike}
        signatures = frozenset([original.signature, *now])
        varies = len(signatures) > 1 and (len(alike) == 1 or len(now) > 1)
        status = (
            original.exit_status if all(one.exit_status == original.exit_status for one in alike) else None
        )
        return cls(signatures, _shape(original) if varies or figures_vary else None, status)

    def holds(self, item: Item) -> bool:
        is_alike = _shape(item) == self.shape and self.status in (None, item.exit_status)
        return is_alike or item.signature in self.signatures


def _shape(item: Item) -> str:
    # A reason's wording may be an earlier release's.
    text = _error_line(item) if item.exit_status or item.signal else ""
    return f"{item.signal} {_NUMBER.sub('', normalize(text or _headline(item)))}"


def _error_line(item: Item) -> str:
    lines = (item.excerpt or "").strip().splitlines()
    return next(
        (line for line in lines if re.search(r"(?i)error|fail", line)), lines[-1] if lines else ""
    ).strip()


def _headline(item: Item) -> str:
    """Return the reason, with the first error line if it lacks that."""
    line, reason = _error_line(item), (item.reason or "it failed").splitlines()[0]
    return reason if line[:100] in reason else f"{reason}: {line}"


def choose(results: Results, spec: RunSpec, request: Request) -> Failure:
    """Return the failure that `request` selects. What the change broke comes first."""

    def rank(failure: Failure) -> tuple[bool, ...]:
        record, item = failure.record, failure.item
        is_excused = "xfailed" in (record.outcome, item.outcome)
        return (
            bool(failure.work),
            standing(item) != "broke",
            is_excused,
            record.side == "base",
            item.verdict == "flaky",
        )

    found = min(_failures(results, spec, request), key=rank, default=None)
    if found is None:
        selected = request.targets or request.checks or request.cases or request.axes or request.side
        raise UsageError(
            f"nothing {'that is selected ' * bool(selected)}failed in the run, so there is nothing to bisect",
            hint="Name a run with a failure, or with more work. `lab report` shows the latest.",
        )
    return found


def _failures(results: Results, spec: RunSpec, request: Request) -> Iterator[Failure]:
    chosen = {row.name for pattern in request.targets for row in matching(pattern, spec.table)}
    usable = [name for name, target in results.targets.items() if not (target.skipped or target.error)]
    targets = [name for name in usable if not request.targets or name in chosen or name in request.targets]

    def is_selected(record: AnyRecord) -> bool:
        wanted = spec.selection.axes
        axes = all(value in wanted[axis] for axis, value in record.axes.items() if axis in request.axes)
        return axes and request.side in (None, record.side) and not record.reference_only

    checks = [
        check
        for check in results.checks
        if is_selected(check)
        and check.target in targets
        and any(fnmatchcase(check.name, pattern) for pattern in request.checks or ("*",))
    ]
    # A check that is asked for leads to the build that blocked it.
    if not (request.checks or request.cases) or any(check.outcome == "blocked" for check in checks):
        for build in results.builds:
            if build.outcome == "failed" and is_selected(build):
                yield from (Failure(build, None, name) for name in _users(build, targets, results, spec))
    for check in (check for check in checks if check.outcome in FAILED):
        yield from _of_check(check, request.cases)
    changes = [
        (change, check)
        for check in checks
        for change in check.work_changes
        if change.is_more and change.after > change.before
    ]
    for change, check in sorted(changes, key=lambda pair: -factor(pair[0])):
        case = next((case for case in check.cases if case.name == change.test), None)
        if selects(request.cases, case.name) if case else not request.cases:
            yield Failure(check, case, check.target, change)


def _users(build: BuildResult, targets: list[str], results: Results, spec: RunSpec) -> list[str]:
    """Return those of `targets` that need `build`."""
    is_for_host = any(
        side.scenario.stack[build.name].arch == "host"
        for side in spec.sides
        if build.name in side.scenario.stack
    )
    if build.target:
        return [name for name in targets if name == build.target]
    return [name for name in targets if is_for_host or results.targets[name].arch == build.arch]


def _of_check(check: CheckResult, globs: tuple[str, ...]) -> Iterator[Failure]:
    cases = [case for case in check.cases if case.outcome in FAILED and case.signature]
    yield from (Failure(check, case, check.target) for case in cases if selects(globs, case.name))
    if not globs:
        yield Failure(check, None, check.target)
