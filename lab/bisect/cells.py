"""The passing and the failing way to compile, between which flags, files and compilers are searched."""

import re
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from lab.bisect.start import Start, edited
from lab.errors import UsageError
from lab.results.key import RecordKey
from lab.results.model import AnyRecord
from lab.results.patterns import Cell, setting
from lab.scenario.model import Build
from lab.scenario.variables import literally
from lab.spec.model import SideSpec

COMPILER = re.compile(r"(gcc|clang)(?:-(\d+))?")
# What compilers do by default for x86_64, and not for the other architectures.
_AS_ON_X86 = "-ffp-contract=off -fsigned-char"


@dataclass(frozen=True)
class End:
    """One way to build: a side, in a cell."""

    label: str
    side: SideSpec
    cell: Cell

    @property
    def compilers(self) -> tuple[str | None, ...]:
        """What the scenario says of its compilers."""
        given = {**dict(self.cell.axes), **self.side.scenario.env, **self.side.env}
        axes = (value for _, value in self.cell.axes if value and re.search(r"gcc|clang|g\+\+", value))
        return (*(given.get(name) for name in ("COMPILER", "CC", "CXX", "FC")), *axes)


def ends(start: Start) -> tuple[End, End]:
    """Return the good end and the bad one. Raises UsageError if nothing passes."""
    question = start.question
    if not start.side.scenario.stack:
        raise UsageError("the scenario builds nothing, so it has no flags or files to search")
    good = named(start, "--good", question.good) if question.good else passing(start)
    if good is None:
        raise UsageError(
            f"no cell of the run passes that is built otherwise than {start.failure}",
            hint="Name flags or a compiler with which it passes, such as --good=-O0 or --good clang.",
        )
    return good, named(start, "--bad", question.bad) if question.bad else failing(start, good)


def failing(start: Start, good: End | None = None) -> End:
    """Return the failing cell, named by what sets it apart from `good`."""
    end = End("the run's build", start.side, start.failure.cell)
    return replace(end, label=_contrast(end, good) or end.label) if good else end


def passing(start: Start) -> End | None:
    """Return the passing cell that is most like the failing one, or else that one compiled as for x86_64."""
    failure, bad = start.failure, failing(start)
    records = (r for r in failure.counterparts(start.results) if failure.observe(r).state == "passed")
    ranked = [(rank, record) for record in records if (rank := _distance(start, record))]
    if ranked:
        record = min(ranked, key=lambda pair: pair[0])[1]
        side = next(one for one in start.spec.sides if one.side == record.side)
        good = End("", side, Cell(record.target or failure.target, tuple(record.axes.items())))
        return replace(good, label=_contrast(good, bad) or f"the {record.side} side")
    if start.results.targets[failure.target].arch != "x86_64":
        return named(start, "--good", _AS_ON_X86)
    return None


def named(start: Start, option: str, text: str) -> End:
    """Return the failing cell with what `text` names: flags, an axis's value, a variable or a compiler."""
    side, cell = start.side, start.failure.cell
    if text.startswith("-"):
        flags = {"LAB_COMPILER_FLAGS": f"$LAB_COMPILER_FLAGS {literally({'': text})['']}"}
        more = with_builds(
            side, lambda _, build: {"env": build.env | flags} if build.arch == "target" else {}
        )
        return End(text, more, cell)
    name, equals, value = ("COMPILER", "=", text) if COMPILER.fullmatch(text) else text.partition("=")
    if not (equals and name.isidentifier()):
        raise UsageError(
            f"{option} {text}: this names no flags, axis or compiler",
            hint=f"Write it like {option}=-O1, {option} OPT=O1 or {option} gcc-12.",
        )
    if name in dict(cell.axes):
        axes = dict(cell.axes) | {name: None if value == "null" else value}
        return End(text, side, replace(cell, axes=tuple(axes.items())))
    return End(text, edited(side, env=side.env | literally({name: value})), cell)


def with_builds(side: SideSpec, change: Callable[[str, Build], dict[str, Any]]) -> SideSpec:
    """Return `side`, with the keys that `change` gives for each build."""
    document = deepcopy(side.document)
    steps = document.pop("build", None)
    for name, build in side.scenario.stack.items():
        short = {"sources": list(build.sources), "axes": list(build.axes), "steps": steps}
        document.setdefault("builds", {}).setdefault(name, short).update(change(name, build))
    return edited(side, document=document)


def _distance(start: Start, record: AnyRecord) -> tuple[int, ...] | None:
    """Return how unlike the failing cell `record`'s is, or None if they are not two builds for one CPU."""
    own, scenario = start.failure.record, start.side.scenario
    side = next((one for one in start.spec.sides if one.side == record.side), None)
    axes = [axis for axis in own.axes if record.axes.get(axis) != own.axes[axis]]
    built = {axis for build in scenario.stack.values() for axis in build.axes}
    here, there = (RecordKey.of(one).where for one in (own, record))
    arches = {target.arch for name, target in start.results.targets.items() if name in (here, there)}
    if side is None or not built.issuperset(axes):
        return None
    if here != there and not (scenario.build_per == "target" and record.target and len(arches) == 1):
        return None
    apart = 0
    for axis in axes:
        values = [*start.spec.selection.axes.get(axis, ()), *scenario.matrix.axes.get(axis, ())]
        values += [own.axes[axis], record.axes.get(axis)]
        apart += abs(values.index(own.axes[axis]) - values.index(record.axes.get(axis)))
    return side.sources != start.side.sources, here != there, len(axes) + (side is not start.side), apart


def _contrast(end: End, other: End) -> str:
    """Return the target, axes and variables that `end` has and `other` has not."""
    ours, theirs = ({**one.side.scenario.env, **dict(one.cell.axes), **one.side.env} for one in (end, other))
    words = [setting(name, ours.get(name)) for name in ours | theirs if ours.get(name) != theirs.get(name)]
    return " ".join([end.cell.target] * (end.cell.target != other.cell.target) + words)
