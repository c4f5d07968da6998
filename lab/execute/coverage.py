"""Measure which changed lines each target compiles and runs, in copies of the patched side's builds."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from lab.checks.instruments import COVERAGE
from lab.checks.instruments.coverage.records import Seen
from lab.checks.instruments.coverage.tally import Tally
from lab.checks.instruments.instrument import NOTICE_COMPILERS, started_compiler
from lab.checks.instruments.probes import Probes
from lab.checks.kind import Cell
from lab.checks.observer import RECORDS, Observer, Setup
from lab.execute.build import Builder
from lab.execute.changed_code import build_setup, changed_code
from lab.execute.conditions import CommandsSummary
from lab.execute.context import RunContext
from lab.execute.log import discard, file_name
from lab.execute.passes import RunUnder
from lab.plan.instruments import wanted
from lab.plan.model import BuildPlan, CheckPlan, Plan
from lab.results.key import RecordKey
from lab.results.model import CheckResult
from lab.results.recorder import Recorder
from lab.targets.architectures import ARCHITECTURES
from lab.targets.choose import Cpu

_LOOKING_SHARE = 0.02
"""How much of its time a check with probes may spend on reading what they have recorded."""


class _Complete(Exception):
    """Ends a check's run with probes, when every line that it could reach has run."""


@dataclass(frozen=True, eq=False)
class _CompilerStarts(Observer[None]):
    """Calls `on_start` if a check's ordinary run starts a compiler, and so may run code that no build has."""

    records = RECORDS
    on_start: Callable[[], None]

    def prepare(self, cell: Cell) -> Setup:
        return Setup() if cell.env.get("LAB_COMPILER_LAUNCHER") else NOTICE_COMPILERS

    def read(self, cell: Cell, log: Path, records: Path) -> None:
        if cell.env.get("LAB_COMPILER_LAUNCHER") or started_compiler(records):
            self.on_start()


class _ProbedRun(Probes):
    """Hands a run's records to `add_records`, and ends the run once that returns True."""

    def __init__(self, setup: Setup, add_records: Callable[[Path], bool]) -> None:
        self._setup, self._add_records, self._next_look = setup, add_records, 0.0

    def prepare(self, cell: Cell) -> Setup:
        return self._setup

    def on_output(self, records: Path) -> None:
        if (began := time.monotonic()) > self._next_look:
            if self._add_records(records):
                raise _Complete
            self._next_look = began + (time.monotonic() - began) / _LOOKING_SHARE

    def read(self, cell: Cell, log: Path, records: Path) -> None:
        self._add_records(records)


class Coverage:
    """The coverage of one plan. Its runs and builds give no records, and so no verdicts."""

    def __init__(self, plan: Plan, context: RunContext, builder: Builder) -> None:
        self._plan, self._context, self._builder = plan, context, builder
        self._read: set[tuple[str, str]] = set()
        self._compiling: set[RecordKey] = set()
        self._by_cell: dict[RecordKey, Seen] = defaultdict(Seen)
        self._ran_whole: set[RecordKey] = set()
        self._lock = threading.Lock()
        self._saved: object = None
        self._stacks = [] if context.search else list(_stacks(plan))
        self._tally = Tally(changed_code(context) if self._stacks else [])
        self._is_on = any(file.takes_probes for file in self._tally.files)
        # Where probes are in the sources themselves, even the first steps differ.
        if self._is_on and not build_setup(COVERAGE, context).sources:
            builder.share_starts(copy for copy in plan.copies.values() if copy.instrument == COVERAGE)

    def can_do_without(self, copy: BuildPlan) -> bool:
        """Return whether the planned `copy` of a build is for probes, and no changed line can take one."""
        return not self._is_on and any(one.instrument == COVERAGE for one in (*copy.needs, copy))

    def observers(self, cell: CheckPlan) -> list[Observer[Any]]:
        """Return the observers of an ordinary run. Base gets them too, so that the sides stay alike."""
        if not self._is_on or cell.reference_only or COVERAGE not in wanted(self._plan.spec, cell.check.name):
            return []
        return [_CompilerStarts(partial(self._compiling.add, cell.id))]

    def measure(
        self, run: RunUnder, cell: CheckPlan, ordinary: CheckResult, facts: CommandsSummary | None
    ) -> CheckResult:
        """Run the check with probes, for as long as it may reach a line that has not yet run on its CPU.

        There are no `facts` if a stopped run did some of the check.
        """
        if not (self._is_on and (copy := _with_probes(cell)) and cell.check.kind.runs_code):
            return ordinary
        compiles = cell.id._replace(where=ordinary.same_as or cell.id.where) in self._compiling or not facts
        facts = facts or CommandsSummary(
            commands=1, failed_status=1 if ordinary.outcome == "failed" else None
        )
        if facts.stopped and facts.stopped.limit == "hang":
            self._missed(cell, f"the check {cell.id.name} hung")
            return ordinary
        if ordinary.outcome in ("error", "blocked"):
            self._missed(cell, f"the check {cell.id.name} did not run")
            return ordinary
        if not facts.commands or self._builder.broken_copy(copy.builds):
            return ordinary
        if facts.stopped:  # There is no telling how long it would go on.
            copy = copy.within(cell.check.timeout)
        if not self._is_inferred(copy, ordinary) and not self._is_complete(copy, compiles=compiles):
            self._run_with_probes(run, copy, facts, compiles=compiles)
        return replace(ordinary, instruments=(COVERAGE, *ordinary.instruments))

    def _is_inferred(self, copy: CheckPlan, ordinary: CheckResult) -> bool:
        """Credit an inferred check with its first CPU's lines. Return whether those are all that it runs."""
        if not ordinary.same_as:
            return False
        with self._lock:
            first = copy.id._replace(where=ordinary.same_as)
            self._tally.seen[copy.cpu.name].take(self._by_cell[first])
            return first in self._ran_whole

    def _run_with_probes(
        self, run: RunUnder, copy: CheckPlan, facts: CommandsSummary, *, compiles: bool
    ) -> None:
        name, is_whole = f"checks/{file_name(copy.id, '.coverage')}", True
        add_records = partial(self._is_complete, copy, compiles=compiles)
        with suppress(_Complete):
            record, collected = run(
                _ProbedRun(build_setup(COVERAGE, self._context), add_records), copy, name, frozenset()
            )
            seen = collected.facts
            ended_early = seen.stopped or (seen.failed_status is not None and facts.failed_status is None)
            is_whole = record.outcome != "error" and not ended_early and not collected.is_cut
            self._ran_whole.update([copy.id] if is_whole else [])
            if collected.is_cut:
                self._missed(copy, f"the budget left no time to run all of {copy.id.name} with probes")
        if not is_whole:
            self._missed(copy, f"the check {copy.id.name} ended early with probes; see logs/{name}.log")
        discard(self._context.folder, name, log=is_whole)

    def _is_complete(self, copy: CheckPlan, folder: Path | None = None, *, compiles: bool) -> bool:
        """Return whether the check `copy` has no more to show, after the records in `folder`."""
        with self._lock:
            self._read_builds(copy.cpu, copy.builds)
            if folder:
                for seen in (self._tally.seen[copy.cpu.name], self._by_cell[copy.id]):
                    seen.add(folder, _machine(copy.cpu))
            return self._tally.is_complete(copy.cpu.name, may_compile=compiles)

    def _missed(self, cell: CheckPlan, why: str) -> None:
        """Note that the check of `cell` may run lines that were not seen to."""
        with self._lock:
            self._tally.gaps.setdefault(cell.cpu.name, why)

    def _read_builds(self, cpu: Cpu, builds: tuple[BuildPlan, ...]) -> None:
        tally = self._tally
        for build in builds:
            if not build.instrument or (build.key, cpu.name) in self._read:
                continue
            self._read.add((build.key, cpu.name))
            facts = self._builder[build.original or build].record.facts
            tally.leftovers.update(one.text for one in facts if one.kind == "leftover")
            if not (built := self._builder[build]).ok:
                log = f"; see {built.record.log}" if built.record.log else ""
                tally.gaps.setdefault(cpu.name, f"the build {build.id.name} failed{log}")
                continue
            (own := Seen()).add(folder := built.folder / "records", None)
            if built.products.architectures and not own.launched:
                tally.gaps.setdefault(cpu.name, f"`{build.id.name}` gave the image's compilers no file")
            elif not own.read_change and self._is_changed(build):
                why = f"the change alters what `{build.id.name}` makes, yet no compiler read changed code"
                tally.gaps.setdefault(cpu.name, why)
            tally.in_builds.add(folder, None)
            if build.build.arch == "target":
                tally.seen[cpu.name].add(folder, _machine(cpu), with_hits=self._runs_on(build, cpu))

    def _runs_on(self, build: BuildPlan, cpu: Cpu) -> bool:
        """Return whether `build` is for `cpu` alone, and runs its programs on it."""
        return bool(build.cpu) and (not cpu.emulated or build.platform.is_foreign)

    def _is_changed(self, copy: BuildPlan) -> bool:
        """Return whether the sides' programs differ, as when a build compiles an amalgamation."""

        def differs(patched: BuildPlan) -> bool:
            base = self._plan.builds.get(patched.id._replace(side="base"))
            made = [self._builder[one] for one in (base, patched) if one and self._builder[one].ok]
            return len({built.products.contents for built in made}) > 1

        original = copy.original or copy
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


def _with_probes(cell: CheckPlan) -> CheckPlan | None:
    return next((run.cell for run in cell.instrumented if run.instrument == COVERAGE), None)


def _stacks(plan: Plan) -> Iterator[tuple[Cpu, tuple[BuildPlan, ...]]]:
    """Yield each CPU with the builds of its checks. Where there are no checks, the builds count alone."""
    for copy in filter(None, map(_with_probes, plan.checks.values())):
        yield copy.cpu, copy.builds
    usable = [cpu for cpu in plan.cpus if not cpu.unavailable]
    for build in () if plan.spec.scenario.checks else plan.copies.values():
        for cpu in [build.cpu] if build.cpu else (cpu for cpu in usable if cpu.target.arch == build.arch):
            yield cpu, (*build.needs, build)


def _machine(cpu: Cpu) -> str:
    return ARCHITECTURES[cpu.target.arch].triplet.partition("-")[0]
