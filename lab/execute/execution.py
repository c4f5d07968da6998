"""Carry out a plan on this machine."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from lab.errors import LabError, UsageError
from lab.execute.budget import is_benchmark
from lab.execute.build import Builder
from lab.execute.check import Checker
from lab.execute.context import RunContext
from lab.execute.controls import settle_stand_ins, settle_submodules
from lab.execute.coverage import Coverage
from lab.execute.executed import is_recorded
from lab.execute.inference import Inference
from lab.execute.installs import is_install_certain, suggests_package
from lab.execute.scheduler import Task
from lab.execute.times import estimates
from lab.execute.tries import Tries
from lab.images.image import ImageRequest
from lab.logs.moved_lines import MovedLines
from lab.plan.model import BuildPlan, CheckPlan, Plan, by_sides
from lab.results import symptoms
from lab.results.key import RecordKey
from lab.results.model import OVER_BUDGET, BuildResult, CheckResult, ImageInfo, TargetResult, has_fact
from lab.results.recorder import Recorder
from lab.results.verdict import judge, needs_rerun
from lab.targets.choose import Cpu


class Execution:
    """One pass over a plan: its images, then its probes, then its builds and checks side by side."""

    def __init__(
        self, plan: Plan, context: RunContext, recorder: Recorder, settled: Mapping[RecordKey, BuildResult]
    ) -> None:
        self._plan, self._context, self._recorder, self._settled = plan, context, recorder, settled
        self._builder = Builder(context)
        self._coverage = Coverage(plan, context, self._builder)
        self._checker = Checker(context, plan, self._builder)
        self._inference = Inference(plan, context, self._builder)
        self._targets = dict(recorder.results.targets)
        self._moved = MovedLines(self._source_trees)
        self._waiting = len(by_sides(plan.running_cells()))
        """The checks that have yet to get their share of the budget."""
        self._unfinished: list[Sequence[CheckPlan]] = []
        """The suites that have not failed, and that a further turn would go on with."""
        self._until_need = self._will_repeat = False

    def run(self, *, until_need: bool = False) -> None:
        """With `until_need`, start no further check once a package is to be installed: all will run again."""
        plan, self._until_need = self._plan, until_need
        running = plan.running_cells()
        self._context.progress.expect(len(plan.builds) + len(plan.checks))
        self._get_images(
            dict.fromkeys([*(b.image for b in plan.builds.values()), *(c.image for c in running)])
        )

        with suppress(LabError):
            failing = dict.fromkeys(cell.image for cell in running if cell.check.xfail)
            self._context.faults.expect_failure_in(list(map(self._context.image, failing)))
        for cpu in plan.cpus:
            self._targets.setdefault(cpu.name, unprobed(cpu))
        probed = {cell.cpu.name: cell for cell in running}
        self._context.scheduler.run([Task(partial(self._probe, cell)) for cell in probed.values()])
        self._recorder.set(targets=self._targets)
        if not plan.spec.scenario.checks:
            self._recorder.extend(
                "problems", (f"{n} can't run here: {t.error}" for n, t in self._targets.items() if t.error)
            )

        builds = self._build_tasks()
        self._context.scheduler.run([*builds.values(), *self._check_tasks(builds)], self._recorder.save)
        if self._will_repeat:
            return
        while (budget := self._context.budget) and self._unfinished and budget.left > budget.margin:
            again, self._unfinished, self._waiting = self._unfinished, [], len(self._unfinished)
            self._context.progress.expect(sum(map(len, again)))
            self._context.scheduler.run(
                [Task(partial(self._check, one)) for one in again], self._recorder.save
            )
        self._coverage.finish(self._recorder)

    def _get_images(self, requests: Collection[ImageRequest]) -> None:
        """Make every image before any build, so that a wrong package name costs nothing."""
        mistakes: list[UsageError] = []

        def make(request: ImageRequest, _: int) -> None:
            try:
                with suppress(LabError):  # The context keeps it, for the builds and checks that it spoils.
                    if not mistakes:
                        self._context.image(request)
            except UsageError as error:
                mistakes.append(error)

        makers: list[Callable[[int], None]] = [
            self._get_emulators,
            *(partial(make, request) for request in requests),
        ]
        self._context.scheduler.run(list(map(Task, makers)))
        if mistakes:
            raise mistakes[0]
        for request in requests:
            with suppress(LabError):
                image = self._context.image(request)
                info = ImageInfo(
                    name=image.name, arch=image.arch, digest=image.digest, packages=dict(image.packages)
                )
                self._recorder.extend("images", [info])

    def _get_emulators(self, _: int) -> None:
        """Fetch QEMU, and build it with the plugin, beside the images. That takes minutes once."""
        with suppress(LabError):  # The probes will report it.
            for cell in self._plan.running_cells():
                self._context.probes.qemu(cell.cpu)
        recorded = (cell for cell in self._plan.running_cells() if is_recorded(cell, self._context))
        try:
            for arch in {cell.cpu.target.arch for cell in recorded}:
                self._context.probes.qemu_with_plugin(arch)
        except LabError as error:
            self._context.progress.say(str(error))
            self._recorder.extend(
                "notes", ["What the CPUs executed is not known: the lab could not build its QEMU."]
            )

    def _probe(self, cell: CheckPlan, _: int) -> None:
        cpu = cell.cpu
        try:
            probed = self._context.probes.get(cpu, self._context.image(cell.image))
            began = self._targets[cpu.name]
            if began.observed and (began.observed, began.emulated) != (probed.observed, cpu.emulated):
                self._recorder.extend("problems", [f"{cpu.name} is another CPU than when the run began"])
            self._targets[cpu.name] = replace(
                unprobed(cpu),
                observed=probed.observed,
                runtime=probed.runtime.name,
                emulator=probed.emulator,
                error=probed.problem,
            )
        except LabError as error:
            self._targets[cpu.name] = replace(unprobed(cpu), error=error.message)

    def _build_tasks(self) -> dict[RecordKey, Task]:
        """Return a task for each build. It makes base first, so that patched finds its objects in ccache."""
        tasks: dict[RecordKey, Task] = {}
        for id, sides in by_sides(self._plan.builds.values()).items():
            tasks[id] = Task(partial(self._build, sides), "wide")
        for id, sides in by_sides(self._plan.copies.values()).items():
            tasks[id] = Task(partial(self._build_copies, sides), "wide")
        for id, sides in by_sides(self._plan.every_build.values()).items():
            earlier = (build for side in sides for build in side.prerequisites)
            tasks[id].after = list({tasks[build.id.unsided]: None for build in earlier})
        return tasks

    def _build_copies(self, sides: Sequence[BuildPlan], jobs: int) -> None:
        for copy in (copy for copy in sides if not self._coverage.can_do_without(copy)):
            if (ordinary := self._builder[copy.original or copy]).ok:
                self._builder.obtain(copy, jobs)
            else:
                self._builder.adopt(copy, ordinary.record, jobs)

    def _build(self, sides: Sequence[BuildPlan], jobs: int) -> None:
        if all(side.id in self._settled for side in sides):
            for side in sides:
                self._builder.adopt(side, self._settled[side.id], jobs)
            return
        for side in sides:
            self._builder.obtain(side, jobs)
        settle_stand_ins(sides, self._plan, self._builder, jobs)
        settle_submodules(sides, self._plan, self._builder, self._context, jobs)
        tries = [self._as_tried(side, self._builder[side].record) for side in sides]
        # A build that passed has shown that it can, so only a failure is tried again.
        failed = [side for side, first in zip(sides, tries, strict=True) if first.outcome == "failed"]
        judged = judge(tries, compares=self._plan.compares, moved=self._moved)
        for number in range(2, self._plan.spec.scenario.reruns + 2):
            if not (failed and needs_rerun(judged[-1])):
                break
            tries += [
                self._as_tried(side, self._builder.attempt(side, jobs, number).record) for side in failed
            ]
            judged = judge(tries, moved=self._moved)
        self._finished(judged)

    def _as_tried(self, plan: BuildPlan, record: BuildResult) -> BuildResult:
        """Return a shared build's record for the side of `plan`, with the symptoms of its failure."""
        record = replace(record, side=plan.id.side)
        if self._plan.compares and record.outcome == "failed" and record.log:
            return replace(record, symptoms=(symptoms.of_build(record, self._recorder.folder / record.log),))
        return record

    def _source_trees(self) -> Iterator[tuple[Path, Path]]:
        """Base's and the patched side's folder of each source."""
        base, patched = self._plan.spec.sides
        for name in base.sources.keys() & patched.sources.keys():
            # The check that needs a lost source says so.
            with suppress(LabError):
                old, new = (self._context.source_layers(side, (name,))[0] / name for side in (base, patched))
                yield old, new

    def _check_tasks(self, builds: dict[RecordKey, Task]) -> list[Task]:
        groups = by_sides(self._plan.checks.values())
        tasks = {id: Task(partial(self._check, sides)) for id, sides in groups.items()}
        for id, sides in groups.items():
            earlier: dict[Task, None] = {}
            for cell in (side for side in sides if side.runs):
                reference = self._plan.references[cell.reference] if cell.reference else cell
                earlier |= dict.fromkeys(
                    builds[build.id.unsided] for build in (*cell.builds, *reference.builds, *cell.copies)
                )
                if cell.check.kind.exclusive:
                    tasks[id].width = "one" if cell.cpu.emulated else "all"
                elif reference.id.unsided != id:
                    earlier[tasks[reference.id.unsided]] = None
            if leader := self._inference.leaders.get(id):
                earlier[tasks[leader]] = None
            tasks[id].after = list(earlier)
        if self._context.budget:
            return [tasks[id] for id in sorted(tasks, key=self._urgency)]
        # The longest first, so that no core is left with a long one at the end.
        seconds = estimates(tasks, self._context.times.cells)
        return [tasks[id] for id in sorted(tasks, key=lambda id: -round(seconds[id]))]

    def _urgency(self, id: RecordKey) -> tuple[bool, bool]:
        """Order checks under a budget. The plan has each check on every CPU before the next check."""
        return self._context.times.failed(id.name) is None, is_benchmark(id.name)

    def _deadline(self, sides: Sequence[CheckPlan]) -> float | None:
        """Return when a suite's share of the budget ends. What it leaves goes to those that follow."""
        budget, last = self._context.budget, sides[-1]
        if not budget or not last.runs:
            return None
        waiting, self._waiting = max(self._waiting, 1), self._waiting - 1
        is_alone = not last.reference and last.id not in self._plan.references and last.check.repeat == 1
        if not (is_alone and all(side.check.kind.takes_turns for side in sides)):
            return None
        return budget.deadline(self._context.scheduler.jobs / waiting)

    def _check(self, sides: Sequence[CheckPlan], _: int) -> None:
        if self._will_repeat:
            return
        parts = (self._plan, self._context, self._checker, self._builder, self._coverage, self._inference)
        records = Tries(sides, *parts, self._recorder, self._moved, self._deadline(sides)).run()
        is_clean = all(one.outcome not in ("failed", "xfailed", "error") for one in records)
        if is_clean and any(has_fact(one, OVER_BUDGET) for one in records):
            self._unfinished.append(sides)
        self._coverage.save(self._recorder)  # First, since `--resume` won't run a finished check again.
        self._finished(records)

    def _finished(self, records: Sequence[BuildResult | CheckResult]) -> None:
        self._recorder.add(records)
        if self._until_need and any(map(suggests_package, records)):
            self._will_repeat |= is_install_certain(self._recorder.results)
        for record in records:
            self._context.progress.finished(record)


def unprobed(cpu: Cpu) -> TargetResult:
    return TargetResult(
        arch=cpu.target.arch,
        emulated=cpu.emulated,
        skipped=None if cpu.named else cpu.unavailable,
        error=cpu.unavailable if cpu.named else None,
    )
