"""A plan: the builds and checks of a run, each in its cell."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from lab.checks.machinecode import isa
from lab.errors import UsageError
from lab.images.image import ImageRequest
from lab.results.key import RecordKey
from lab.scenario.model import Build, Check, Env, Step
from lab.spec.model import RunSpec, SideSpec
from lab.system.digests import digest
from lab.targets.architectures import ARCHITECTURES
from lab.targets.choose import Cpu
from lab.targets.platform import Platform


@dataclass(frozen=True, eq=False, kw_only=True)
class BuildPlan:
    """One build to make: for one architecture or CPU, one side and one value of each of its axes."""

    id: RecordKey
    build: Build
    side_spec: SideSpec
    cpu: Cpu | None
    """Set with `build_per: target`."""
    native: Cpu
    """What `-march=native` means in it. A hybrid build also runs on this one."""
    image: ImageRequest
    needs: tuple["BuildPlan", ...]
    """All that it rests on, directly or not, in the scenario's order."""
    settings: tuple[Env, ...]
    original: "BuildPlan | None" = None
    """The ordinary build, if this is an instrument's copy of it. A copy has no record and no verdict."""
    instrument: str | None = None
    """The instrument that alters its jobs. It is no part of `declared`, so ccache serves both builds."""

    @property
    def prerequisites(self) -> tuple["BuildPlan", ...]:
        """The builds that must have been tried before it."""
        return (*self.needs, *self.original.needs, self.original) if self.original else self.needs

    @property
    def platform(self) -> Platform:
        return self.image.platform

    @property
    def arch(self) -> str:
        return self.platform.target

    @property
    def is_last(self) -> bool:
        """Whether checks run in its folder. Of the other builds, they see only what is installed."""
        scenario = self.side_spec.scenario
        return self.id.name in ([*scenario.stack][-1], *(check.build for check in scenario.checks))

    @property
    def native_name(self) -> str:
        if self.cpu:
            return self.cpu.name
        return ARCHITECTURES[self.arch].default_target if self.native.emulated else "this machine's CPU"

    @cached_property
    def checkouts(self) -> dict[str, str]:
        """What `lab-checkout` is told of each source with `checkout: true`, as JSON."""
        found = {}
        for name in (name for name in self.build.sources if self.side_spec.scenario.sources[name].checkout):
            source = self.side_spec.sources[name]
            about = {
                "in_git": bool(source.commit),
                "untracked": source.untracked,
                "folder": source.folder or ".",
            }
            found[name] = json.dumps(about | {"tag": source.tag, "distance": source.commits_since_tag})
        return found

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        first = (Step(name="prepare", run=f"lab-checkout {name}") for name in self.checkouts)
        return (*first, *self.build.steps)

    @cached_property
    def declared(self) -> str:
        """A digest of what it declares, but for its sources' content."""
        scenario = self.side_spec.scenario
        steps = [(scenario.unexporting(step.run), step.env, *["fetch"] * step.fetch) for step in self.steps]
        asked = self.image
        image = (asked.definition.model_dump(), asked.platform.mode, asked.packages, asked.pip)
        environments = [one.model_dump() for one in asked.environments]
        chosen = (asked.conda, asked.conda_python, str(asked.compiler), *environments)
        target = self.cpu and self.cpu.target.model_dump()
        settings = [setting for setting in self.settings if setting]
        needs = [need.declared for need in self.needs]
        return digest(
            self.id[:2], steps, settings, target, image, chosen, needs, scenario.network, scenario.mounts
        )

    @cached_property
    def key(self) -> str:
        """Equal for sides that can share the build."""
        return self.key_if(is_last=self.is_last)

    def key_if(self, *, is_last: bool) -> str:
        sources = [(name, self.side_spec.sources[name]) for name in self.build.sources]
        contents = [(name, source.files, source.filename) for name, source in sources]
        needs = [need.key for need in self.needs]
        more = (*filter(None, [self.instrument]), *self.checkouts.values())
        return digest(self.declared, is_last, contents, needs, *more)


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckPlan:
    """One check to run in one cell."""

    id: RecordKey
    check: Check
    side_spec: SideSpec
    cpu: Cpu
    image: ImageRequest
    builds: tuple[BuildPlan, ...]
    """It runs in the last one's folder."""
    skip: str | None = None
    """Why the scenario leaves it out here."""
    reference: RecordKey | None = None
    reference_only: bool = False
    instrumented: tuple["InstrumentedRun", ...] = ()
    """The runs that follow the ordinary one."""
    is_profiled: bool = False

    @property
    def copies(self) -> Iterator[BuildPlan]:
        """The builds that only its instruments need."""
        cells = (run.cell for run in self.instrumented if run.cell)
        return (build for cell in cells for build in cell.builds if build.original)

    @property
    def runs(self) -> bool:
        return not self.skip and not self.cpu.unavailable

    def within(self, seconds: float) -> "CheckPlan":
        """Return it with a time-out of no more than `seconds`."""
        timeout = min(self.check.timeout, seconds)
        return replace(self, check=self.check.model_copy(update={"timeout": timeout}))

    def wants_record(self, spec: RunSpec) -> bool:
        """Return whether it runs under the QEMU with the plugin. Other kinds are spared the wait for that."""
        by_default = self.check.kind.runs_tests and self.cpu.emulated and spec.uses_backport
        return self.cpu.target.arch in isa.ARCHES and bool(by_default or self.check.expect_isa)


@dataclass(frozen=True)
class InstrumentedRun:
    """One more run of a check, under an instrument."""

    instrument: str
    cell: CheckPlan | None
    obstacle: str = ""
    """Why there is no `cell`."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The builds and checks of a run, or of one shard's or one host's part of it."""

    spec: RunSpec
    cpus: tuple[Cpu, ...]
    builds: Mapping[RecordKey, BuildPlan]
    """Each comes after those that it needs."""
    copies: Mapping[RecordKey, BuildPlan]
    """The instruments' copies of `builds`."""
    checks: Mapping[RecordKey, CheckPlan]
    references: Mapping[RecordKey, CheckPlan]
    """The cells that others are set against, as they run when they are not selected."""
    controls: Mapping[RecordKey, BuildPlan]
    """For a build of a recipe, the same build on x86_64. It is made only if blame depends on it."""

    @property
    def compares(self) -> bool:
        """Whether both sides are selected, so that there are verdicts."""
        return len(self.spec.sides) == 2 and self.spec.selection.side is None

    @property
    def every_build(self) -> dict[RecordKey, BuildPlan]:
        return {**self.builds, **self.copies}

    def running_cells(self) -> list[CheckPlan]:
        """Return the checks that are not left out, and the cells that they are set against."""
        running = [cell for cell in self.checks.values() if cell.runs]
        return running + [self.references[cell.reference] for cell in running if cell.reference]

    def require_work(self) -> None:
        """Raise UsageError if nothing is selected, since that must not look like a pass."""
        if any(not cell.skip for cell in self.checks.values()):
            return
        if (
            self.checks
            or self.spec.scenario.checks
            or not (self.builds or any(c.unavailable for c in self.cpus))
        ):
            why = next(
                (f"`{cell.id}` is left out: {cell.skip}" for cell in self.checks.values()), "all is excluded"
            )
            raise UsageError(f"{self.spec.scenario.name}: nothing is selected to run; {why}")

    def part(self, checks: Iterable[RecordKey], builds: Iterable[RecordKey] = ()) -> "Plan":
        """Return a plan of these checks and builds, with the reference cells and builds that they need."""
        wanted = {id: self.checks[id] for id in checks}
        kept = _with_references(wanted, self.references)
        needed = {build.id for build in _needed(kept.values(), self.references)}
        every = self.every_build
        needed |= {build.id for id in builds for build in (*every[id].prerequisites, every[id])}
        if not self.spec.scenario.checks:
            needed |= {id for id, copy in self.copies.items() if copy.original and copy.original.id in needed}
        return replace(
            self,
            checks=kept,
            builds={id: build for id, build in self.builds.items() if id in needed},
            copies={id: build for id, build in self.copies.items() if id in needed},
        )


Planned = TypeVar("Planned", BuildPlan, CheckPlan)


def by_sides(planned: Iterable[Planned]) -> dict[RecordKey, list[Planned]]:
    """Return the sides of each build or check, base first."""
    groups: dict[RecordKey, list[Planned]] = {}
    for one in planned:
        groups.setdefault(one.id.unsided, []).append(one)
    return {id: sorted(sides, key=lambda one: one.id.side or "") for id, sides in groups.items()}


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
            yield from (*cell.builds, *cell.copies)
            yield from references[cell.reference].builds if cell.reference else ()


def is_for_target(builds: Iterable[BuildPlan]) -> dict[str, bool]:
    """Return each build's name, and whether what it installs is for the target."""
    return {build.id.name: build.build.arch == "target" for build in builds}
