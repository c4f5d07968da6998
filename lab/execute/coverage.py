"""Measure which changed lines each target compiles and runs, in copies of the patched side's builds."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from lab.checks.instruments import COVERAGE, chosen
from lab.checks.instruments.coverage import records
from lab.checks.instruments.coverage.changes import ChangedFile, changed_files
from lab.checks.instruments.coverage.records import Seen
from lab.checks.instruments.coverage.tally import Tally
from lab.errors import LabError
from lab.execute.build import Builder
from lab.execute.context import RunContext
from lab.execute.instrumented import Copies, slower, wanted
from lab.plan.model import BuildPlan, CheckPlan, Plan
from lab.results.recorder import Recorder
from lab.targets.architectures import ARCHITECTURES
from lab.targets.choose import Cpu

_SLOWDOWN = 3
_Stack = tuple[Cpu, tuple[BuildPlan, ...]]


class Coverage:
    """The coverage of one plan. Its copies give no records, and so no verdicts."""

    def __init__(self, plan: Plan, context: RunContext, builder: Builder, copies: Copies) -> None:
        self._plan, self._context, self._builder, self._copies = plan, context, builder, copies
        self._read: set[tuple[str, str]] = set()
        self._lock = threading.Lock()
        self._saved: object = None
        self._stacks = [] if context.search else list(_stacks(plan))
        self._tally = Tally(self._files if self._stacks else [])
        self._is_on = any(file.takes_probes for file in self._tally.files)
        if self._is_on:
            self._setup = records.with_probes(self._files, context.cache)
            self._stacks = [(cpu, self._copy(builds)) for cpu, builds in self._stacks]

    @cached_property
    def _files(self) -> list[ChangedFile]:
        sides = self._plan.spec.sides
        if len(sides) < 2 or sides[0].sources == sides[1].sources:
            return []
        with suppress(LabError):  # What needs a lost source says so.
            base, patched = (
                {name: self._context.source_layers(side, (name,))[0] / name for name in side.sources}
                for side in sides
            )
            declared = (item for side in sides for item in side.scenario.sources.items())
            return changed_files(base, patched, (name for name, source in declared if source.auxiliary))
        return []

    def _copy(self, builds: tuple[BuildPlan, ...]) -> tuple[BuildPlan, ...]:
        changed = {file.source for file in self._files}

        def change(build: BuildPlan) -> BuildPlan:
            sees_change = any(changed.intersection(one.build.sources) for one in (*build.needs, build))
            return replace(build, setup=self._setup) if sees_change else build

        return self._copies.of(builds, COVERAGE, change)

    def is_wanted(self, cell: CheckPlan) -> bool:
        """Return whether the check of `cell` is measured, on the patched side."""
        return self._is_on and COVERAGE in wanted(self._plan.spec, cell)

    def covers(self, cell: CheckPlan) -> bool:
        return cell.runs and cell.id.side == "patched" and self.is_wanted(cell)

    def copy_of(self, cell: CheckPlan) -> CheckPlan:
        """Return the plan that runs the check of `cell` with probes."""
        reference = None if cell.check.kind.exclusive else cell.reference
        builds = self._copy(cell.builds)
        return replace(slower(cell, _SLOWDOWN), builds=builds, setup=self._setup, reference=reference)

    def is_complete(self, copy: CheckPlan, folder: Path | None = None, *, compiles: bool) -> bool:
        """Return whether the check `copy` has no more to show, after the records in `folder`."""
        with self._lock:
            self._read_builds(copy.cpu, copy.builds)
            if folder:
                self._tally.seen[copy.cpu.name].add(folder, _machine(copy.cpu))
            return self._tally.is_complete(copy.cpu.name, may_compile=compiles)

    def missed(self, cell: CheckPlan, why: str) -> None:
        """Note that the check of `cell` may run lines that were not seen to."""
        with self._lock:
            self._tally.gaps.setdefault(cell.cpu.name, why)

    def _read_builds(self, cpu: Cpu, builds: tuple[BuildPlan, ...]) -> None:
        tally = self._tally
        for build in builds:
            if not build.setup or (build.key, cpu.name) in self._read:
                continue
            self._read.add((build.key, cpu.name))
            if not (built := self._builder[build]).ok:
                log = f"; see {built.record.log}" if built.record.log else ""
                tally.gaps.setdefault(cpu.name, f"the build {build.id.name} failed{log}")
                continue
            (own := Seen()).add(folder := built.folder / "records", None)
            if built.products.architectures and not own.launched:
                tally.gaps.setdefault(cpu.name, f"the build {build.id.name} bypasses the image's compilers")
            elif not own.read_change and self._is_changed(build):
                why = f"the change alters the build {build.id.name}, yet no compiler read a changed file"
                tally.gaps.setdefault(cpu.name, why)
            tally.in_builds.add(folder, None)
            if build.build.arch == "target":
                tally.seen[cpu.name].add(folder, _machine(cpu), with_hits=self._runs_on(build, cpu))

    def _runs_on(self, build: BuildPlan, cpu: Cpu) -> bool:
        """Return whether `build` is for `cpu` alone, and runs its programs on it."""
        return bool(build.cpu) and (not cpu.emulated or cpu.target.arch != self._context.runtime.arch)

    def _is_changed(self, copy: BuildPlan) -> bool:
        """Return whether the sides' programs differ, as when a build compiles an amalgamation."""

        def differs(patched: BuildPlan) -> bool:
            base = self._plan.builds.get(patched.id._replace(side="base"))
            made = [self._builder[one] for one in (base, patched) if one and self._builder[one].ok]
            return len({built.products.contents for built in made}) > 1

        original = self._copies.originals[copy.id]
        return differs(original) and not any(map(differs, original.needs))

    def save(self, recorder: Recorder) -> None:
        """Give `recorder` what is known so far."""
        with self._lock:
            if self._is_on and (state := self._tally.progress()) != self._saved:
                self._saved = state
                recorder.add_coverage((one for one in self._tally.lines() if one.compiled or one.unknown), ())

    def finish(self, recorder: Recorder) -> None:
        """Give `recorder` all that was seen. All builds and checks must have ended."""
        for cpu, builds in self._stacks if self._is_on else ():
            self._read_builds(cpu, builds)
        recorder.add_coverage(self._tally.lines(), self._tally.diffs())
        recorder.extend("notes", self._tally.notes())


def _stacks(plan: Plan) -> Iterator[_Stack]:
    """Yield each CPU with the builds of its checks. Where there are no checks, the builds count alone."""
    spec, cpus = plan.spec, defaultdict[str, list[Cpu]](list)
    for cell in plan.checks.values():
        if cell.runs and cell.id.side == "patched" and COVERAGE in wanted(spec, cell):
            yield cell.cpu, cell.builds
    if not spec.scenario.checks and COVERAGE in chosen(spec.scenario.instrument, spec.selection.instruments):
        for cpu in (cpu for cpu in plan.cpus if not cpu.unavailable):
            for where in {cpu.name, cpu.target.arch}:
                cpus[where].append(cpu)
        for build in (build for build in plan.builds.values() if build.id.side == "patched"):
            for cpu in [build.cpu] if build.cpu else cpus[build.id.where]:
                yield cpu, (*build.needs, build)


def _machine(cpu: Cpu) -> str:
    return ARCHITECTURES[cpu.target.arch].triplet.partition("-")[0]
