"""Measure which changed lines each target compiles and runs, in copies of the patched side's builds."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from lab.checks.instruments import COVERAGE, chosen
from lab.checks.instruments.coverage import records
from lab.checks.instruments.coverage.changes import ChangedFile, changed_files
from lab.checks.instruments.coverage.records import Seen
from lab.errors import LabError
from lab.execute.build import Builder
from lab.execute.context import RunContext
from lab.execute.instrumented import Copies, wanted
from lab.plan.model import BuildPlan, CheckPlan, Plan
from lab.results.model import FileDiff, LineCoverage
from lab.results.recorder import Recorder
from lab.targets.architectures import ARCHITECTURES
from lab.targets.choose import Cpu


class Coverage:
    """The coverage of one plan. Its copies give no records, and so no verdicts."""

    def __init__(self, plan: Plan, context: RunContext, builder: Builder, copies: Copies) -> None:
        self._plan, self._context, self._builder, self._copies = plan, context, builder, copies
        self._seen: dict[str, Seen] = defaultdict(Seen)
        self._gaps: dict[str, str] = {}
        """Why a target's lines may have run unseen."""
        self._anywhere = Seen()
        self._read: set[tuple[str, str]] = set()
        self._lock = threading.Lock()
        spec = plan.spec
        cells = [cell for cell in plan.checks.values() if cell.id.side == "patched"]
        self._stacks = [
            (c.cpu, c.builds) for c in cells if COVERAGE in wanted(spec, c) and not c.cpu.unavailable
        ]
        if not spec.scenario.checks and COVERAGE in chosen(
            spec.scenario.instrument, spec.selection.instruments
        ):
            builds = [build for build in plan.builds.values() if build.id.side == "patched"]
            self._stacks = [
                (cpu, (*build.needs, build))
                for cpu in plan.cpus
                for build in builds
                if build.id.where in (cpu.name, cpu.target.arch) and not cpu.unavailable
            ]
        self._is_on = bool(self._stacks and not context.search and any(f.takes_probes for f in self._files))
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

    def covers(self, cell: CheckPlan) -> bool:
        return self._is_on and cell.id.side == "patched" and COVERAGE in wanted(self._plan.spec, cell)

    def copy_of(self, cell: CheckPlan) -> CheckPlan:
        """Return the plan that runs the check of `cell` with probes."""
        check = cell.check.model_copy(update={"timeout": 3 * cell.check.timeout})
        return replace(cell, check=check, builds=self._copy(cell.builds), setup=self._setup)

    def is_complete(self, copy: CheckPlan, folder: Path | None = None, *, compiles: bool) -> bool:
        """Return whether the check `copy` has no more to show, after the records in `folder`."""
        with self._lock:
            self._read_builds(copy.cpu, copy.builds)
            seen = self._seen[copy.cpu.name]
            if folder:
                seen.add(folder, _machine(copy.cpu))
            waiting = seen.probed - seen.ran
            if compiles:
                lines = enumerate(records.lines(self._files))
                waiting |= {id for id, (file, line) in lines if file.code[line] and id not in seen.compiled}
            return not waiting

    def missed(self, cell: CheckPlan, why: str) -> None:
        """Note that the check of `cell` may run lines that were not seen to."""
        self._gaps.setdefault(cell.cpu.name, why)

    def _read_builds(self, cpu: Cpu, builds: Iterable[BuildPlan]) -> None:
        for build in builds:
            if not build.setup or (build.key, cpu.name) in self._read:
                continue
            self._read.add((build.key, cpu.name))
            if not (built := self._builder[build]).ok:
                log = f"; see {built.record.log}" if built.record.log else ""
                self._gaps.setdefault(cpu.name, f"the build {build.id.name} failed{log}")
                continue
            (own := Seen()).add(built.folder / "records", None)
            if built.products.architectures and not own.launched:
                self._gaps.setdefault(cpu.name, f"the build {build.id.name} bypasses the image's compilers")
            self._anywhere.add(built.folder / "records", None)
            if build.build.arch == "target":
                # A build runs its programs on the build machine, or on the emulator's fullest CPU.
                ran = set((seen := self._seen[cpu.name]).ran)
                seen.add(built.folder / "records", _machine(cpu))
                seen.ran = ran

    def record(self, recorder: Recorder) -> None:
        """Give `recorder` what was seen. All builds and checks must have ended."""
        if not self._stacks or self._context.search:
            return
        for cpu, builds in self._stacks if self._is_on else ():
            self._read_builds(cpu, builds)
        every = [self._anywhere, *self._seen.values()]
        for target, seen in self._seen.items():
            if error := seen.error:
                self._gaps.setdefault(target, error)
        entries, unmeasured = [], defaultdict(list)
        for id, (file, line) in enumerate(records.lines(self._files)):
            if any(id in seen.blank for seen in every):
                continue
            is_lost = any(id in seen.compiled for seen in every) or not file.code[line]
            if is_lost and not any(id in seen.probed for seen in every):
                unmeasured[file.source, file.file].append(line)
            else:
                entries.append(self._entry(id, file, line))
        recorder.add_coverage(
            entries, (_diff(file, unmeasured[file.source, file.file]) for file in self._files)
        )
        reasons: dict[str, list[str]] = defaultdict(list)
        for target, why in sorted(self._gaps.items()):
            reasons[why] += [target] if any(target in entry.unknown for entry in entries) else []
        recorder.extend(
            "notes",
            (f"Coverage is incomplete on {', '.join(on)}: {why}." for why, on in reasons.items() if on),
        )
        if any(seen.refused - seen.probed for seen in every):
            recorder.extend("notes", ["A changed file did not compile with the probes of coverage."])

    def _entry(self, id: int, file: ChangedFile, line: int) -> LineCoverage:
        ran = [target for target, seen in self._seen.items() if id in seen.ran and id in seen.probed]
        unprobed = (target for target, seen in self._seen.items() if id in seen.compiled - seen.probed)
        return LineCoverage(
            source=file.source,
            file=file.file,
            line=line,
            compiled=tuple(t for t, seen in self._seen.items() if id in seen.compiled or id in seen.probed),
            ran=tuple(ran),
            ran_in_build=id in self._anywhere.ran,
            unknown=tuple({*self._gaps, *unprobed}.difference(ran)),
        )


def _diff(file: ChangedFile, unmeasured: Sequence[int]) -> FileDiff:
    hunks = "".join(map(str, file.hunks))
    return FileDiff(source=file.source, file=file.file, hunks=hunks, unmeasured=tuple(unmeasured))


def _machine(cpu: Cpu) -> str:
    return ARCHITECTURES[cpu.target.arch].triplet.partition("-")[0]
