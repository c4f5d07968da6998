"""From a run spec to its builds and cells. Nothing here touches a file or starts a program."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import product
from math import prod

from lab.config.fields import Selector
from lab.errors import UsageError
from lab.images.compilers import SECOND_COMPILER, Compiler
from lab.images.image import PYTHON_VERSION, ImageRequest
from lab.plan.instruments import InstrumentPlanner
from lab.plan.model import BuildPlan, CheckPlan, Plan
from lab.plan.needs import ImplicitNeeds
from lab.results.key import RecordKey
from lab.results.model import Axes, Side
from lab.scenario import selectors
from lab.scenario.model import CHOICES, Check, Env, Matrix
from lab.scenario.variables import literally, mentioned
from lab.spec.model import RunSpec, SideSpec
from lab.targets.choose import Cpu
from lab.targets.platform import Platform
from lab.toolchains.languages import chosen_toolchains, toolchain_named

MAX_CELLS = 200_000


Place = Callable[[Iterable[str]], tuple[Cpu, ...]]
"""Gives the CPUs that a machine uses for some target names or globs."""


def make_plan(spec: RunSpec, place: Place, machine_arch: str) -> Plan:
    return _Planner(spec, place, machine_arch).plan()


class _Planner:
    """Expands a spec's sides, targets and axes into builds and cells."""

    def __init__(self, spec: RunSpec, place: Place, machine_arch: str) -> None:
        self._spec, self._selection = spec, spec.selection
        self._place, self._machine_arch = place, machine_arch
        self._cpus = {cpu.name: cpu for cpu in place(spec.selection.targets)}
        self._found: dict[tuple[str, str], Cpu] = {}
        self._builds: dict[RecordKey, BuildPlan] = {}
        self._images: dict[tuple[object, ...], ImageRequest] = {}
        self._references: dict[RecordKey, CheckPlan] = {}

    def plan(self) -> Plan:
        sides = [v for v in self._spec.sides if self._selection.side in (None, v.side)]
        self._refuse_too_many(sides)
        selected = list(self._cpus.values())
        checks: dict[RecordKey, CheckPlan] = {}
        wanted: set[RecordKey] = set()
        for side_spec, cpu in product(sides, selected):
            for axes in self._combinations(side_spec.scenario.matrix, cpu, side_spec.side, {}):
                builds = self._stack(side_spec, cpu, axes)
                wanted.update(() if self._selection.checks else (build.id for build in builds))
                checks |= {cell.id: cell for cell in self._cells(side_spec, cpu, axes, builds)}
        controls = self._controls(sides)
        instruments = InstrumentPlanner(
            self._spec, {id.where: cell.cpu for id, cell in checks.items()}.values()
        )
        checks = {id: instruments.with_instruments(cell) for id, cell in checks.items()}
        for build in () if self._spec.scenario.checks else self._builds.values():
            instruments.add_unchecked(build)
        order = {check.name: n for n, check in enumerate(c for v in sides for c in v.scenario.checks)}
        everything = Plan(
            spec=self._spec,
            cpus=tuple(self._cpus.values()),
            builds=self._builds,
            copies=instruments.copies,
            checks=checks,
            references=self._references,
            controls=controls,
        )
        return everything.part(sorted(checks, key=lambda id: order[id.name]), wanted)

    def _controls(self, sides: list[SideSpec]) -> dict[RecordKey, BuildPlan]:
        """Return the same build on x86_64 for each build that may fail for its stand-ins."""
        controls: dict[RecordKey, BuildPlan] = {}
        by_side = {
            side_spec.side: side_spec for side_spec in sides if side_spec.recipe or side_spec.stand_ins
        }
        for id, build in list(self._builds.items()):
            if side_spec := by_side.get(id.side):
                axes = {axis: values[0] for axis, values in self._values(side_spec.scenario.matrix).items()}
                stack = self._stack(side_spec, self._default("x86_64"), axes | dict(id.axes))
                controls[id] = next((one for one in stack if one.id.name == id.name), build)
        return controls

    def _values(self, matrix: Matrix) -> dict[str, tuple[str | None, ...]]:
        return {axis: self._selection.axes.get(axis, values) for axis, values in matrix.axes.items()}

    def _refuse_too_many(self, sides: list[SideSpec]) -> None:
        def size(matrix: Matrix) -> int:
            return prod(map(len, self._values(matrix).values()))

        count = len(self._cpus) * sum(
            size(v.scenario.matrix) * max(1, sum(size(check.matrix) for check in self._chosen(v)))
            for v in sides
        )
        if count > MAX_CELLS:
            raise UsageError(
                f"{self._spec.scenario.name} has {count:,} cells, and the limit is {MAX_CELLS:,}",
                hint="Shorten an axis, or narrow the run with --set, --target or --check.",
            )

    def _chosen(self, side_spec: SideSpec) -> list[Check]:
        patterns = self._selection.checks or ("*",)
        return [
            check for check in side_spec.scenario.checks if any(fnmatchcase(check.name, p) for p in patterns)
        ]

    def _combinations(self, matrix: Matrix, cpu: Cpu, side: Side | None, outer: Axes) -> Iterator[Axes]:
        values = self._values(matrix)
        for combination in product(*values.values()):
            axes = outer | dict(zip(values, combination, strict=True))
            if not selectors.any_matches(matrix.exclude, cpu, side, axes):
                yield axes

    def _cells(
        self, side_spec: SideSpec, cpu: Cpu, outer: Axes, builds: tuple[BuildPlan, ...]
    ) -> Iterator[CheckPlan]:
        for check in self._chosen(side_spec):
            against = check.kind.reference()
            for axes in self._combinations(check.matrix, cpu, side_spec.side, outer):
                skip = None
                if check.only and not selectors.any_matches(check.only, cpu, side_spec.side, axes):
                    skip = f"only for {selectors.describe(check.only)}"
                elif self._selection.cases and not check.kind.has_cases:
                    skip = "it has no cases for --case to choose"
                yield CheckPlan(
                    id=RecordKey(check.name, cpu.name, tuple(axes.items()), side_spec.side),
                    check=check,
                    side_spec=side_spec,
                    cpu=cpu,
                    image=self._image(side_spec, cpu, axes, more=check.packages),
                    builds=_builds_of(check, builds),
                    skip=skip,
                    reference=self._reference(check, against, side_spec, cpu, axes)
                    if against and not skip
                    else None,
                )

    def _reference(
        self, check: Check, against: Selector, side_spec: SideSpec, cpu: Cpu, axes: Axes
    ) -> RecordKey:
        """The cell that is like this one but for what `against` names."""
        chosen = {key: values[0] for key, values in against.items()}
        if "side" in chosen:
            if len(self._spec.sides) == 1:
                raise UsageError(
                    f"the check `{check.name}` is set against {chosen['side']}, and there is no change",
                    hint="Add --patch or `change:`, or choose other checks with --check.",
                )
            side_spec = next(v for v in self._spec.sides if v.side == chosen["side"])
        if key := next((key for key in ("target", "arch") if key in chosen), None):
            cpu = self._find(key, chosen[key] or "")
        axes = {axis: chosen.get(axis, value) for axis, value in axes.items()}
        id = RecordKey(check.name, cpu.name, tuple(axes.items()), side_spec.side)
        if id not in self._references:
            self._references[id] = CheckPlan(
                id=id,
                check=next(
                    (
                        c
                        for c in side_spec.scenario.checks
                        if c.name == check.name and c.kind.key == check.kind.key
                    ),
                    check,
                ),
                side_spec=side_spec,
                cpu=cpu,
                image=self._image(side_spec, cpu, axes, more=check.packages),
                builds=_builds_of(check, self._stack(side_spec, cpu, axes)),
                reference=id,
                reference_only=True,
            )
        return id

    def _find(self, key: str, name: str) -> Cpu:
        """Return the CPU that `against` names. An architecture means the scenario's first target of it."""
        if (key, name) not in self._found:
            own = self._place(row.name for row in self._spec.scenario.targets) if key == "arch" else ()
            usable = (cpu for cpu in own if cpu.target.arch == name and not cpu.unavailable)
            cpu = replace(next(usable, None) or self._place([name])[0], named=True)
            self._found[key, name] = self._cpus.setdefault(cpu.name, cpu)
        return self._found[key, name]

    def _default(self, arch: str) -> Cpu:
        """Return the CPU that the bare name of an architecture means."""
        if ("default", arch) not in self._found:
            self._found["default", arch] = self._place([arch])[0]
        return self._found["default", arch]

    def _image(
        self, side_spec: SideSpec, cpu: Cpu, axes: Axes, *, for_host: bool = False, more: tuple[str, ...] = ()
    ) -> ImageRequest:
        scenario, arch = side_spec.scenario, cpu.target.arch
        compiler, python = (
            None if for_host else scenario.choice(key, axes | side_spec.env) for key in CHOICES
        )
        emulates_cpu = scenario.build_per == "target" and cpu.emulated
        platform = Platform.of(self._machine_arch, arch, scenario.build_mode, emulates_cpu=emulates_cpu)
        if (key := (side_spec.side, platform, for_host, compiler, python, more)) not in self._images:
            if python and not re.fullmatch(PYTHON_VERSION, python):
                raise UsageError(f"`{python}` is not a version of Python 3", hint="Write it like 3.9.")
            pip = (*scenario.pip, *(name for check in scenario.checks for name in check.kind.pip()))

            added = (one.package for one in self._spec.installed if one.arch == arch)
            second = None if for_host else side_spec.env.get(SECOND_COMPILER)
            needs = ImplicitNeeds.of(side_spec, self._selection)

            def wanted(names: Iterable[str]) -> tuple[str, ...]:
                return tuple(sorted({name for name in names if not (for_host and name.endswith(":target"))}))

            self._images[key] = ImageRequest(
                definition=side_spec.image,
                platform=platform,
                compiler=Compiler.named(compiler) if compiler and not toolchain_named(compiler) else None,
                toolchains=chosen_toolchains(scenario.toolchains, compiler),
                second_compiler=Compiler.named(second) if second else None,
                conda=wanted(_meant_for(scenario.conda, arch, side_spec.side)),
                conda_python=python,
                packages=wanted((*_meant_for((*scenario.packages, *more), arch, side_spec.side), *added)),
                environments=tuple(one for one in scenario.environments if one.arch == arch),
                pip=wanted(pip),
                python=needs.python,
                clang=needs.clang or any(one.package == "clang" for one in self._spec.installed),
                sanitizers=platform.is_foreign and needs.sanitizers,
            )
        return self._images[key]

    def _stack(self, side_spec: SideSpec, cpu: Cpu, axes: Axes) -> tuple[BuildPlan, ...]:
        scenario, planned = side_spec.scenario, dict[str, BuildPlan]()
        for name, build in {} if cpu.unavailable else scenario.stack.items():
            below = {one.id.name for need in build.needs for one in (*planned[need].needs, planned[need])}
            needs = tuple(one for one in planned.values() if one.id.name in below)
            declared = {*build.axes, *(axis for need in needs for axis, _ in need.id.axes)}
            own = {axis: axes[axis] for axis in scenario.matrix.axes if axis in declared}
            # In an emulated build, the build machine is the emulated one.
            for_host = build.arch == "host" and scenario.build_mode == "cross"
            arch = self._machine_arch if for_host else cpu.target.arch
            per_target = scenario.build_per == "target" and build.arch == "target"
            id = RecordKey(name, cpu.name if per_target else arch, tuple(own.items()), side_spec.side)
            if id not in self._builds:
                native = cpu if per_target else self._default(arch)
                image = self._image(side_spec, native, own, for_host=for_host)
                unseen = {axis for axis, _ in scenario.axes} - declared
                shared = [_without(env, unseen) for env in (scenario.env, side_spec.env)]
                self._builds[id] = BuildPlan(
                    id=id,
                    build=build,
                    side_spec=side_spec,
                    cpu=cpu if per_target else None,
                    native=native,
                    image=image,
                    needs=needs,
                    settings=(literally(own), shared[0], build.env, shared[1]),
                )
            planned[name] = self._builds[id]
        return tuple(planned.values())


def _builds_of(check: Check, stack: tuple[BuildPlan, ...]) -> tuple[BuildPlan, ...]:
    """Return the builds that `check` sees: the one that it names with all that this needs, or else all."""
    return next(((*one.needs, one) for one in stack if one.id.name == check.build), stack)


def _meant_for(packages: Iterable[str], arch: str, side: Side | None) -> Iterator[str]:
    """Yield the `packages` for `arch` and `side`. `name [x86_64 patched]` is only for those that it lists."""
    for package in packages:
        name, _, listed = package.partition(" [")
        only = set(listed.removesuffix("]").split())
        sides, arches = only & {"base", "patched"}, only - {"base", "patched"}
        if (not sides or side in sides) and (not arches or arch in arches):
            yield name


def _without(env: Env, axes: set[str]) -> Env:
    """Leave out what mentions `axes`: without OPT, `CFLAGS: -$OPT` would be a bare dash."""
    return {name: value for name, value in env.items() if not mentioned(value or "") & axes}
