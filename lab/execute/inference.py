"""Take a passing result from one CPU for another, where the record shows that it can't differ there."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from lab.checks.machinecode.record import Usage
from lab.errors import LabError
from lab.execute import check_facts
from lab.execute.build import Builder
from lab.execute.check import Collected
from lab.execute.conditions import CommandsSummary
from lab.execute.context import RunContext
from lab.execute.executed import tests_of
from lab.execute.view import is_runners_own, written_files
from lab.plan.model import BuildPlan, CheckPlan, Plan, by_sides
from lab.results.key import RecordKey
from lab.results.model import Case, CheckResult
from lab.targets.likeness import family, is_plain_arm
from lab.targets.model import Target, lengths
from lab.toolchains import environment

_Item = TypeVar("_Item", CheckResult, Case)
_BUILD_TOOLS_FILES = re.compile(
    r"/(\.git|\.cmake|CMakeFiles/[\d.]+)/|/meson-info/(?!intro-tests)|/CMakeConfigureLog\.yaml$|/config\.log$"
)


@dataclass(frozen=True)
class Inferred:
    """A passing record, wholly or partly from another CPU, and what the commands behind it did."""

    record: CheckResult
    facts: CommandsSummary


@dataclass(frozen=True)
class Spared:
    """The cases that need not run, as long as the others leave the files that they left on the first CPU."""

    cases: Mapping[str, Case]
    files: Mapping[str, str]
    inverted: frozenset[object]

    def holds_after(self, record: CheckResult, run: Collected) -> bool:
        """Return whether the `run` of the other cases has left them as they were."""
        if run.files is None or not run.files.items() <= self.files.items():
            return False
        # What a file held before it was removed or written again may have been for a spared case.
        wrote = set(run.facts.wrote)
        paths = [path for path in run.facts.wrote if not is_runners_own(path, wrote)]
        is_all_there = len(paths) == len(run.files.keys() & paths)
        return is_all_there and record.outcome == "passed" and _inverted(record) == self.inverted


class Inference:
    """Of the cells of a check on CPUs of one family, the leader runs first, and the others may follow it."""

    def __init__(self, plan: Plan, context: RunContext, builder: Builder) -> None:
        self._context, self._builder = context, builder
        self._passed: dict[RecordKey, tuple[CheckResult, Collected]] = {}
        self.leaders: dict[RecordKey, RecordKey] = {}
        """By each follower. Neither has a side."""
        groups: dict[object, list[CheckPlan]] = defaultdict(list)
        for sides in by_sides(plan.checks.values()).values() if plan.spec.selection.infers else ():
            if all(map(self._may_infer, sides)):
                first, images = sides[0], tuple((side.id.side, side.image) for side in sides)
                groups[first.id.name, first.id.axes, family(first.cpu.target), images].append(first)
        for cells in groups.values():
            leader, *followers = sorted(cells, key=lambda cell: _rank(cell.cpu.target))
            self.leaders |= {cell.id.unsided: leader.id.unsided for cell in followers}
        self._leading = set(self.leaders.values())

    def _may_infer(self, cell: CheckPlan) -> bool:
        check = cell.check
        # `repeat` asks for more runs, and a user's folder may hold anything.
        is_plain = check.repeat == 1 and not check.expect_isa and not cell.side_spec.scenario.mounts
        is_recorded = cell.runs and cell.cpu.emulated and check.kind.runs_tests
        return is_plain and is_recorded and family(cell.cpu.target) is not None

    def add(self, first_tries: Sequence[tuple[CheckResult, Collected]]) -> None:
        """Take each side's only try at a cell, where both passed."""
        if any(RecordKey.of(record).unsided in self._leading for record, _ in first_tries):
            self._passed |= {RecordKey.of(one[0]): one for one in first_tries}

    def of(self, cell: CheckPlan) -> Inferred | Spared | None:
        """Return what follows for `cell` from its leader, if that has run."""
        leader = self.leaders.get(cell.id.unsided)
        if not leader or not (passed := self._passed.get(leader._replace(side=cell.id.side))):
            return None
        record, run = passed
        if not (run.record and run.record.is_whole and self._exists(cell)) or self._is_told(cell, run):
            return None
        if not all(map(self._are_alike, cell.builds, run.plan.builds)):
            return None
        target = cell.cpu.target
        dependent = {name for name, usage in run.record.cases.items() if _may_differ(usage, target)}
        if not dependent:
            return Inferred(_as_inferred(record, cell), run.facts)
        if None in dependent or run.files is None or any(run.record.cases[name].serves for name in dependent):
            return None
        tests = {test for name in dependent if name for test in name.split("\t")}
        recorded = {test for name in run.record.cases if name for test in name.split("\t")}
        cases = {
            case.name: _from(case, record.target, target) for case in _independent(record, tests, recorded)
        }
        return Spared(cases, run.files, _inverted(record)) if cases else None

    def _is_told(self, cell: CheckPlan, run: Collected) -> bool:
        """Return whether the check could learn its CPU with no emulated program, as from a variable."""
        target, first = cell.cpu.target, run.plan.cpu.target
        if run.facts.used_native or ("cpu" if is_plain_arm(target) else "length") in run.facts.asked:
            return True
        image = self._context.image(cell.image)
        own, other = (environment.variables(image, {}, one, 0).items() for one in (target, first))
        names = "|".join(sorted({name for name, _ in own ^ other}))
        side = cell.side_spec
        if re.search(names, json.dumps([side.document, side.env, cell.id.axes], default=str)):
            return True
        return self._context.sources_mention(side, names)

    def _are_alike(self, one: BuildPlan, other: BuildPlan) -> bool:
        """Return whether two targets have one build, or builds that came out the same."""
        return one is other or (self._builder[one].ok and self._files(one) == self._files(other))

    def _files(self, build: BuildPlan) -> dict[str, str]:
        def sums() -> dict[str, str]:
            found = written_files(
                (f"/{part}", self._builder[build].folder / part) for part in ("build", "src", "prefix")
            )
            return {path: sum for path, sum in found.items() if not _BUILD_TOOLS_FILES.search(path)}

        return self._context.memo.get(("files of", build), sums)

    def _exists(self, cell: CheckPlan) -> bool:
        """Return whether the probe has confirmed the cell's CPU."""
        try:
            return not self._context.probes.get(cell.cpu, self._context.image(cell.image)).problem
        except LabError:
            return False


def _inverted(record: CheckResult) -> frozenset[object]:
    """Return the programs that failed in passing cases. A recipe may choose what to run by them."""
    return frozenset(
        (case.name, fact) for case in record.cases for fact in case.facts if fact.kind == "inverted"
    )


def _rank(target: Target) -> tuple[int, int]:
    """On the richest CPU, code that picks by the CPU shows that by what it runs. Short vectors are quick."""
    return -len(target.features), sum(lengths(target).values())


def _may_differ(usage: Usage, target: Target) -> bool:
    if is_plain_arm(target):
        return "cpu" in usage.asked or not usage.needs.issubset(target.features)
    return usage.depends_on_length or "unknown" in usage.needs


def _as_inferred(record: CheckResult, cell: CheckPlan) -> CheckResult:
    target = cell.cpu.target
    return replace(
        _from(record, record.target, target),
        target=cell.id.where,
        xfail=check_facts.record(cell).xfail,
        cases=tuple(_from(case, record.target, target) for case in record.cases),
        executed_in={file: own for file, names in record.executed_in.items() if (own := _on(names, target))},
        seconds=0.0,
        instruments=(),
        profile=(),
        profile_file=None,
    )


def _from(item: _Item, first: str, target: Target) -> _Item:
    return replace(
        item, same_as=first, instructions=None, executed=item.executed and _on(item.executed, target)
    )


def _on(executed: tuple[str, ...], target: Target) -> tuple[str, ...]:
    """Leave out what the compiler's own atomics use only where the CPU has it."""
    return tuple(name for name in executed if name != "lse" or name in target.features)


def _independent(record: CheckResult, dependent: set[str], recorded: set[str]) -> Iterator[Case]:
    """Yield the cases of the passing tests that were `recorded` and are not `dependent`."""
    outcomes = {case.name: case.outcome for case in record.cases}
    if not dependent <= outcomes.keys():
        return
    for case in record.cases:
        tests = [name for name in tests_of(case.name) if name in recorded]
        if tests and dependent.isdisjoint(tests) and all(outcomes.get(name) == "passed" for name in tests):
            yield case
