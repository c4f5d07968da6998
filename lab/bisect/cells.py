"""The passing and the failing way to compile, between which flags, files and compilers are searched."""

import re
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from lab.bisect.start import Start, edited
from lab.errors import UsageError
from lab.images.compilers import PATTERN
from lab.results.key import RecordKey
from lab.results.model import AnyRecord
from lab.results.patterns import CellKey, setting
from lab.scenario.model import Build
from lab.scenario.variables import literally
from lab.spec.model import SideSpec

COMPILER = re.compile(PATTERN)
# What compilers do by default for x86_64, and not for the other architectures.
_AS_ON_X86 = "-ffp-contract=off -fsigned-char"
NAME_A_GOOD_END = "Name flags or a compiler with which it passes, such as --good=-O0 or --good clang."


@dataclass(frozen=True)
class End:
    """One way to build: a side, in a cell."""

    label: str
    side: SideSpec
    cell: CellKey

    @property
    def variables(self) -> dict[str, str | None]:
        return {**dict(self.cell.axes), **self.side.scenario.env, **self.side.env}

    def choice(self, key: str) -> str | None:
        """Return what `compiler` or `python` is here, if the scenario has that key."""
        return self.side.scenario.choice(key, dict(self.cell.axes) | self.side.env)

    @property
    def compiler(self) -> str | None:
        """The C compiler that the scenario chooses, by its key or by a variable of its own."""
        named = (value for value in self.variables.values() if value and COMPILER.fullmatch(value))
        chosen = self.choice("compiler")
        return chosen if chosen and COMPILER.fullmatch(chosen) else next(named, None)

    @property
    def compilers(self) -> tuple[str | None, ...]:
        """All that the scenario says of its compilers."""
        axes = (value for _, value in self.cell.axes if value and re.search(r"gcc|clang|g\+\+", value))
        return (self.compiler, *(self.variables.get(name) for name in ("CC", "CXX", "FC")), *axes)


def ends(start: Start, *, x86_first: bool = False) -> list[tuple[End, End]]:
    """Return the good and bad ends to try, in order. Raises UsageError if nothing passes.

    With `x86_first`, a failure that x86_64 does not have is first set against that compiler's defaults.
    """
    question, failure = start.question, start.failure
    if not start.side.scenario.stack:
        raise UsageError(
            "the scenario builds nothing, so it has no flags or files to search",
            hint="If a check compiles the program, move that command to `build`.",
        )
    goods = [named(start, "--good", question.good)] if question.good else [*filter(None, [passing(start)])]
    if not question.good and start.results.targets[failure.target].arch != "x86_64":
        is_first = x86_first and _passes_on_x86(start)
        as_on_x86 = replace(named(start, "--good", _AS_ON_X86), label=f"x86_64's defaults ({_AS_ON_X86})")
        goods.insert(0 if is_first else len(goods), as_on_x86)
    if not goods:
        raise UsageError(
            f"no cell of the run passes that is built otherwise than {failure}", hint=NAME_A_GOOD_END
        )
    return [
        (one, named(start, "--bad", question.bad) if question.bad else failing(start, one)) for one in goods
    ]


def failing(start: Start, good: End | None = None) -> End:
    """Return the failing cell, named by what sets it apart from `good`."""
    end = End("the run's build", start.side, start.failure.cell)
    return replace(end, label=_contrast(end, good) or end.label) if good else end


def passing(start: Start) -> End | None:
    """Return the passing cell that is most like the failing one, and is another build for its CPU."""
    ranked = [(rank, record) for record in _passed(start) if (rank := _distance(start, record))]
    if not ranked:
        return None
    record = min(ranked, key=lambda pair: pair[0])[1]
    side = next(one for one in start.spec.sides if one.side == record.side)
    good = End("", side, CellKey(record.target or start.failure.target, tuple(record.axes.items())))
    return replace(good, label=_contrast(good, failing(start)) or f"the {record.side} side")


def _passed(start: Start) -> list[AnyRecord]:
    failure = start.failure
    return [one for one in failure.counterparts(start.results) if failure.observe(one).state == "passed"]


def _passes_on_x86(start: Start) -> bool:
    own = start.failure.record
    alike = (one for one in _passed(start) if (one.side, one.axes) == (own.side, own.axes))
    return any(RecordKey.of(one).where.startswith("x86_64") for one in alike)


def named(start: Start, option: str, text: str) -> End:
    """Return the failing cell with what `text` names: flags, a compiler, an axis's value or a variable."""
    end = replace(failing(start), label=text)
    if text.startswith("-"):
        flags = literally({"": text})[""]

        def with_flags(_: str, build: Build) -> dict[str, Any]:
            earlier = build.env.get("LAB_COMPILER_FLAGS", "$LAB_COMPILER_FLAGS") or ""
            more = {"LAB_COMPILER_FLAGS": f"{earlier} {flags}"} if build.arch == "target" else {}
            return {"env": build.env | more}

        return replace(end, side=with_builds(end.side, with_flags))
    if COMPILER.fullmatch(text.removeprefix("COMPILER=")):
        return _with_compiler(end, text.removeprefix("COMPILER="))
    name, equals, value = text.partition("=")
    if not (equals and name.isidentifier()):
        raise UsageError(
            f"{option} {text}: this names no flags, axis or compiler",
            hint=f"Write it like {option}=-O1, {option} OPT=O1 or {option} gcc-12.",
        )
    return _with_variable(end, name, None if value == "null" else value)


def _with_variable(end: End, name: str, value: str | None) -> End:
    axes = dict(end.cell.axes)
    if name in axes:
        end = replace(end, cell=replace(end.cell, axes=tuple((axes | {name: value}).items())))
    if name not in axes or name in end.side.env:
        written = literally({name: value}) if value is not None else {name: None}
        end = replace(end, side=edited(end.side, env={**end.side.env, **written}))
    return end


def _with_compiler(end: End, compiler: str) -> End:
    """Return `end` with another compiler, in the key `compiler` and in variables that named the old one."""
    old = end.compiler
    for name in [name for name, value in end.variables.items() if old and value == old]:
        end = _with_variable(end, name, compiler)
    if isinstance(end.side.document.get("compiler"), list):
        return end
    return replace(end, side=edited(end.side, document=end.side.document | {"compiler": compiler}))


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
    ours, theirs = ({"COMPILER": one.compiler} | one.variables for one in (end, other))
    words = [setting(name, ours.get(name)) for name in ours | theirs if ours.get(name) != theirs.get(name)]
    return " ".join([end.cell.target] * (end.cell.target != other.cell.target) + words)
