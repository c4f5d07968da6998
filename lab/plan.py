"""From a recipe to its builds and cells. Nothing here touches a file or starts a program."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import product
from math import prod
from typing import TypeVar

from lab.cache import digest
from lab.errors import UsageError
from lab.fields import Selector
from lab.images.image import ImageRequest
from lab.recipe import Recipe, Variant
from lab.results.key import RecordKey
from lab.results.model import Axes, Side
from lab.scenario import selectors
from lab.scenario.model import Build, Check, Env, Matrix
from lab.scenario.variables import literally, mentioned
from lab.targets.choose import Cpu

MAX_CELLS = 200_000

Place = Callable[[Iterable[str]], tuple[Cpu, ...]]
"""Gives the CPUs that a machine uses for some target names or globs."""


@dataclass(frozen=True, eq=False, kw_only=True)
class BuildPlan:
    id: RecordKey
    build: Build
    variant: Variant
    arch: str
    cpu: Cpu | None
    """Set with `build_per: target`."""
    image: ImageRequest
    needs: tuple["BuildPlan", ...]
    """All that it rests on, directly or not, in the scenario's order."""
    settings: tuple[Env, ...]

    @property
    def is_last(self) -> bool:
        """Checks run in its folder. Of the others, they see only what is installed."""
        return self.id.name == [*self.variant.scenario.stack][-1]

    @cached_property
    def declared(self) -> str:
        """A digest of what it declares, but for its sources' content."""
        scenario = self.variant.scenario
        steps = [(step.run, step.env) for step in self.build.steps]
        image = (self.image.definition.model_dump(), self.image.emulated, self.image.packages, self.image.pip)
        target = self.cpu and self.cpu.target.model_dump()
        settings = [setting for setting in self.settings if setting]
        needs = [need.declared for need in self.needs]
        return digest(self.id[:2], steps, settings, target, image, needs, scenario.network, scenario.mounts)

    @cached_property
    def key(self) -> str:
        """Equal for sides that can share the build."""
        sources = [(name, self.variant.sources[name]) for name in self.build.sources]
        contents = [(name, source.files, source.filename) for name, source in sources]
        return digest(self.declared, self.is_last, contents, [need.key for need in self.needs])


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckPlan:
    id: RecordKey
    check: Check
    variant: Variant
    cpu: Cpu
    image: ImageRequest
    builds: tuple[BuildPlan, ...]
    """It runs in the last one's folder."""
    skip: str | None = None
    """Why the scenario leaves it out here."""
    reference: RecordKey | None = None
    reference_only: bool = False

    @property
    def runs(self) -> bool:
        return not self.skip and not self.cpu.unavailable


@dataclass(frozen=True, kw_only=True)
class Plan:
    recipe: Recipe
    cpus: tuple[Cpu, ...]
    builds: Mapping[RecordKey, BuildPlan]
    """Each comes after those that it needs."""
    checks: Mapping[RecordKey, CheckPlan]
    references: Mapping[RecordKey, CheckPlan]
    """The cells that others are set against, as they run when they are not selected."""

    @property
    def compares(self) -> bool:
        """Whether both sides are selected, so that there are verdicts."""
        return len(self.recipe.variants) == 2 and self.recipe.selection.side is None

    def running_cells(self) -> list[CheckPlan]:
        """Return the checks that are not left out, and the cells that they are set against."""
        running = [cell for cell in self.checks.values() if cell.runs]
        return running + [self.references[cell.reference] for cell in running if cell.reference]

    def require_work(self) -> None:
        """A run that checks nothing must not look like a pass."""
        if any(not cell.skip for cell in self.checks.values()):
            return
        if (
            self.checks
            or self.recipe.scenario.checks
            or not (self.builds or any(c.unavailable for c in self.cpus))
        ):
            why = next(
                (f"`{cell.id}` is left out: {cell.skip}" for cell in self.checks.values()), "all is excluded"
            )
            raise UsageError(f"{self.recipe.scenario.name}: nothing is selected to run; {why}")

    def part(self, checks: Iterable[RecordKey], builds: Iterable[RecordKey] = ()) -> "Plan":
        """These checks and builds, with the reference cells and builds that they need."""
        wanted = {id: self.checks[id] for id in checks}
        kept = _with_references(wanted, self.references)
        needed = {build.id for build in _needed(kept.values(), self.references)}
        needed |= {build.id for id in builds for build in (*self.builds[id].needs, self.builds[id])}
        return replace(self, checks=kept, builds={id: b for id, b in self.builds.items() if id in needed})


Planned = TypeVar("Planned", BuildPlan, CheckPlan)


def by_sides(planned: Iterable[Planned]) -> dict[RecordKey, list[Planned]]:
    """Return the sides of each build or check, base first."""
    groups: dict[RecordKey, list[Planned]] = {}
    for one in planned:
        groups.setdefault(one.id.unsided, []).append(one)
    return {id: sorted(sides, key=lambda one: one.id.side or "") for id, sides in groups.items()}


def make_plan(recipe: Recipe, place: Place, machine_arch: str) -> Plan:
    return _Planner(recipe, place, machine_arch).plan()


def _with_references(
    checks: Mapping[RecordKey, CheckPlan], references: Mapping[RecordKey, CheckPlan]
) -> dict[RecordKey, CheckPlan]:
    result = dict(checks)
    for cell in checks.values():
        # An exclusive kind runs the reference's command itself, and needs only its builds.
        wanted = cell.reference if cell.runs and not cell.check.kind.exclusive else None
        if wanted and (wanted not in result or result[wanted].skip):
            result[wanted] = references[wanted]
    return result


def _needed(checks: Iterable[CheckPlan], references: Mapping[RecordKey, CheckPlan]) -> Iterator[BuildPlan]:
    for cell in checks:
        if cell.runs:
            yield from cell.builds
            yield from references[cell.reference].builds if cell.reference else ()


class _Planner:
    def __init__(self, recipe: Recipe, place: Place, machine_arch: str) -> None:
        self._recipe, self._selection = recipe, recipe.selection
        self._place, self._machine_arch = place, machine_arch
        self._cpus = {cpu.name: cpu for cpu in place(recipe.selection.targets)}
        self._found: dict[tuple[str, str], Cpu] = {}
        self._builds: dict[RecordKey, BuildPlan] = {}
        self._images: dict[tuple[Side | None, str, bool], ImageRequest] = {}
        self._references: dict[RecordKey, CheckPlan] = {}

    def plan(self) -> Plan:
        variants = [v for v in self._recipe.variants if self._selection.side in (None, v.side)]
        self._refuse_too_many(variants)
        selected = list(self._cpus.values())
        checks: dict[RecordKey, CheckPlan] = {}
        wanted: set[RecordKey] = set()
        for variant, cpu in product(variants, selected):
            for axes in self._combinations(variant.scenario.matrix, cpu, variant.side, {}):
                builds = self._stack(variant, cpu, axes)
                wanted.update(() if self._selection.checks else (build.id for build in builds))
                checks |= {cell.id: cell for cell in self._cells(variant, cpu, axes, builds)}
        order = {check.name: n for n, check in enumerate(c for v in variants for c in v.scenario.checks)}
        everything = Plan(
            recipe=self._recipe,
            cpus=tuple(self._cpus.values()),
            builds=self._builds,
            checks=checks,
            references=self._references,
        )
        return everything.part(sorted(checks, key=lambda id: order[id.name]), wanted)

    def _values(self, matrix: Matrix) -> dict[str, tuple[str | None, ...]]:
        return {axis: self._selection.axes.get(axis, values) for axis, values in matrix.axes.items()}

    def _refuse_too_many(self, variants: list[Variant]) -> None:
        def size(matrix: Matrix) -> int:
            return prod(map(len, self._values(matrix).values()))

        count = len(self._cpus) * sum(
            size(v.scenario.matrix) * max(1, sum(size(check.matrix) for check in self._chosen(v)))
            for v in variants
        )
        if count > MAX_CELLS:
            raise UsageError(
                f"{self._recipe.scenario.name} has {count:,} cells, and the limit is {MAX_CELLS:,}",
                hint="Shorten an axis, or narrow the run with --set, --target or --check.",
            )

    def _chosen(self, variant: Variant) -> list[Check]:
        patterns = self._selection.checks or ("*",)
        return [
            check for check in variant.scenario.checks if any(fnmatchcase(check.name, p) for p in patterns)
        ]

    def _combinations(self, matrix: Matrix, cpu: Cpu, side: Side | None, outer: Axes) -> Iterator[Axes]:
        values = self._values(matrix)
        for combination in product(*values.values()):
            axes = outer | dict(zip(values, combination, strict=True))
            if not selectors.any_matches(matrix.exclude, cpu, side, axes):
                yield axes

    def _cells(
        self, variant: Variant, cpu: Cpu, outer: Axes, builds: tuple[BuildPlan, ...]
    ) -> Iterator[CheckPlan]:
        for check in self._chosen(variant):
            against = check.kind.reference()
            for axes in self._combinations(check.matrix, cpu, variant.side, outer):
                skip = None
                if check.only and not selectors.any_matches(check.only, cpu, variant.side, axes):
                    skip = f"only for {selectors.describe(check.only)}"
                elif self._selection.cases and not check.kind.has_cases:
                    skip = "it has no cases for --case to choose"
                yield CheckPlan(
                    id=RecordKey(check.name, cpu.name, tuple(axes.items()), variant.side),
                    check=check,
                    variant=variant,
                    cpu=cpu,
                    image=self._image(variant, cpu.target.arch),
                    builds=builds,
                    skip=skip,
                    reference=self._reference(check, against, variant, cpu, axes)
                    if against and not skip
                    else None,
                )

    def _reference(
        self, check: Check, against: Selector, variant: Variant, cpu: Cpu, axes: Axes
    ) -> RecordKey:
        """The cell that is like this one but for what `against` names."""
        wish = {key: values[0] for key, values in against.items()}
        if "side" in wish:
            if len(self._recipe.variants) == 1:
                raise UsageError(
                    f"the check `{check.name}` is set against {wish['side']}, and there is no change",
                    hint="Add --patch or `change:`, or choose other checks with --check.",
                )
            variant = next(v for v in self._recipe.variants if v.side == wish["side"])
        if key := next((key for key in ("target", "arch") if key in wish), None):
            cpu = self._find(key, wish[key] or "")
        axes = {axis: wish.get(axis, value) for axis, value in axes.items()}
        id = RecordKey(check.name, cpu.name, tuple(axes.items()), variant.side)
        if id not in self._references:
            self._references[id] = CheckPlan(
                id=id,
                check=next(
                    (
                        c
                        for c in variant.scenario.checks
                        if c.name == check.name and c.kind.key == check.kind.key
                    ),
                    check,
                ),
                variant=variant,
                cpu=cpu,
                image=self._image(variant, cpu.target.arch),
                builds=self._stack(variant, cpu, axes),
                reference=id,
                reference_only=True,
            )
        return id

    def _find(self, key: str, name: str) -> Cpu:
        """An architecture stands for the scenario's first target of it, whatever was selected."""
        if (key, name) not in self._found:
            own = self._place(row.name for row in self._recipe.scenario.targets) if key == "arch" else ()
            usable = (cpu for cpu in own if cpu.target.arch == name and not cpu.unavailable)
            cpu = replace(next(usable, None) or self._place([name])[0], named=True)
            self._found[key, name] = self._cpus.setdefault(cpu.name, cpu)
        return self._found[key, name]

    def _image(self, variant: Variant, arch: str, *, for_host: bool = False) -> ImageRequest:
        if (key := (variant.side, arch, for_host)) not in self._images:
            scenario = variant.scenario
            pip = (*scenario.pip, *(name for check in scenario.checks for name in check.kind.pip()))

            written = json.dumps([variant.document, variant.env, self._selection.axes])

            def wanted(names: Iterable[str]) -> tuple[str, ...]:
                return tuple(sorted({name for name in names if not (for_host and name.endswith(":target"))}))

            self._images[key] = ImageRequest(
                definition=variant.image,
                arch=arch,
                emulated=scenario.build_mode == "emulated" and arch != self._machine_arch,
                packages=wanted(scenario.packages),
                pip=wanted(pip),
                python="PYTHON" in mentioned(written),
                clang=bool(re.search(r"\bclang", written)),
                sanitizers=arch != self._machine_arch
                and bool(re.search(r"(?i)sanitiz|(?<![a-z])(a|ub|t)san", written)),
            )
        return self._images[key]

    def _stack(self, variant: Variant, cpu: Cpu, axes: Axes) -> tuple[BuildPlan, ...]:
        scenario, planned = variant.scenario, dict[str, BuildPlan]()
        for name, build in {} if cpu.unavailable else scenario.stack.items():
            below = {one.id.name for need in build.needs for one in (*planned[need].needs, planned[need])}
            needs = tuple(one for one in planned.values() if one.id.name in below)
            declared = {*build.axes, *(axis for need in needs for axis, _ in need.id.axes)}
            own = {axis: axes[axis] for axis in scenario.matrix.axes if axis in declared}
            # In an emulated build, the build machine is the emulated one.
            for_host = build.arch == "host" and scenario.build_mode == "cross"
            arch = self._machine_arch if for_host else cpu.target.arch
            per_target = scenario.build_per == "target" and build.arch == "target"
            id = RecordKey(name, cpu.name if per_target else arch, tuple(own.items()), variant.side)
            if id not in self._builds:
                unseen = {axis for axis, _ in scenario.axes} - declared
                shared = [_without(env, unseen) for env in (scenario.env, variant.env)]
                self._builds[id] = BuildPlan(
                    id=id,
                    build=build,
                    variant=variant,
                    arch=arch,
                    cpu=cpu if per_target else None,
                    image=self._image(variant, arch, for_host=for_host),
                    needs=needs,
                    settings=(literally(own), shared[0], build.env, shared[1]),
                )
            planned[name] = self._builds[id]
        return tuple(planned.values())


def _without(env: Env, axes: set[str]) -> Env:
    """`CFLAGS: -$OPT` is not for a build that does not declare OPT: it would be a bare dash."""
    return {name: value for name, value in env.items() if not mentioned(value or "") & axes}
