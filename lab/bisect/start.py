"""What every search starts from, and the candidates that it makes of that."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lab.bisect.failure import Failure
from lab.bisect.model import Culprit, Question
from lab.checks.instruments import PROFILE
from lab.errors import LabError
from lab.execute.session import Session
from lab.results.model import ChangeInfo, Results, Side
from lab.results.patterns import CellKey
from lab.scenario.model import Check
from lab.sources.fetch import Fetcher
from lab.spec.dependencies import side_with_dependencies
from lab.spec.model import RunSpec, Selection, SideSpec
from lab.system.digests import digest

_OTHER: dict[Side, Side] = {"base": "patched", "patched": "base"}


@dataclass(frozen=True)
class Candidate:
    """One state of the software to try. Those that would run alike are equal."""

    key: str
    label: str = field(compare=False)
    spec: RunSpec | None = field(default=None, compare=False)
    obstacle: str | None = field(default=None, compare=False)
    """Why there is no `spec`, such as a patch that does not apply."""

    @classmethod
    def impossible(cls, label: str, obstacle: str) -> "Candidate":
        return cls(digest(label, obstacle), label, obstacle=obstacle)

    def __str__(self) -> str:
        return self.label


@dataclass(frozen=True, kw_only=True)
class Answer:
    """A search's culprits, and the candidates that proved them."""

    culprits: tuple[Culprit, ...]
    lines: tuple[str, ...]
    """They name the culprits."""
    failing: Candidate
    passing: tuple[Candidate, ...]
    notes: tuple[str, ...] = ()
    patches: Mapping[str, bytes] = field(default_factory=dict)
    """By file name."""


@dataclass(frozen=True, kw_only=True)
class Start:
    """A run's results and spec, the failure to follow, and what the user asks about it."""

    results: Results
    spec: RunSpec
    failure: Failure
    question: Question
    checkouts: Mapping[str, Path]
    """The user's own clones, by source."""
    session: Session
    whole_check: bool = False
    """Whether the other cases run too, since the failing one passes by itself."""

    @property
    def fetcher(self) -> Fetcher:
        return Fetcher(self.session.inputs, self.session.progress)

    @property
    def side(self) -> SideSpec:
        """The side that fails."""
        return next(one for one in self.spec.sides if one.side == self.failure.record.side)

    @property
    def other_side(self) -> SideSpec | None:
        return next((one for one in self.spec.sides if one is not self.side), None)

    @property
    def base(self) -> SideSpec | None:
        """Base, if it is the patched side that fails."""
        return self.other_side if self.side.side == "patched" else None

    def candidate(
        self, label: str, side: SideSpec, cell: CellKey | None = None, *, same_reference: bool = False
    ) -> Candidate:
        """Return the candidate that has `side` in the place of the failing one, in the failure's cell.

        With `same_reference`, a check is set against the run's own reference cell, and not that of `side`.
        """
        failure, cell = self.failure, cell or self.failure.cell
        own, other = self.side.side, self.other_side
        try:
            side = side_with_dependencies(side, self.session.images, self.fetcher)
        except LabError as error:
            return Candidate.impossible(label, error.message)
        check = self._check(side)
        against = check.kind.reference() if check else None
        if same_reference and check and against and against.get("side", (own,)) == (own,):
            own = own or "patched"
            side, other = _against(side, check, _OTHER[own]), edited(self.side, side=_OTHER[own])
        sides = [edited(side, side=own, touched=True), *filter(None, [other])]
        selection = Selection(
            targets=(cell.target,),
            checks=() if failure.is_build else (failure.record.name,),
            cases=(failure.case.name,) if failure.case and not self.whole_check else self._cases_of_run(),
            side=own,
            axes={axis: (value,) for axis, value in cell.axes},
            instruments=(*self.spec.selection.instruments, *[PROFILE] * bool(failure.work)),
        )
        update = {"sides": tuple(sorted(sides, key=lambda one: one.side or "")), "selection": selection}
        spec = self.spec.model_copy(
            update=update | {"fail_on": "failure", "change": None, "incremental": False}
        )
        key = digest(spec.model_dump_json())
        change = ChangeInfo(summary=(label,)) if own else None
        return Candidate(key, label, spec.model_copy(update={"change": change}))

    def _cases_of_run(self) -> tuple[str, ...]:
        return () if self.failure.is_build else self.spec.selection.cases

    def _check(self, side: SideSpec) -> Check | None:
        checks = () if self.failure.is_build else side.scenario.checks
        return next((check for check in checks if check.name == self.failure.record.name), None)


def edited(original: SideSpec, /, **fields: Any) -> SideSpec:
    """Return `original` with other `fields`. `model_copy` would keep the scenario of the old document."""
    return SideSpec(**{name: getattr(original, name) for name in SideSpec.model_fields} | fields)


def _against(side: SideSpec, check: Check, other: Side) -> SideSpec:
    """Return `side`, with `check` set against a cell of the `other` side."""
    document = deepcopy(side.document)
    checks = document["checks"]
    written = checks[side.scenario.checks.index(check)] if isinstance(checks, list) else checks
    written[check.kind.key]["against"]["side"] = other
    return edited(side, document=document)
