"""Run a check's commands on its target, in its own view of the build."""

import re
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any, Literal, Self

from lab.checks.kind import Follower
from lab.checks.machinecode.work import Profile
from lab.checks.observer import FailedCommand, Observer
from lab.checks.recording import Recording
from lab.errors import Interrupted, LabError
from lab.execute import faults, hang, sinks
from lab.execute.budget import OutOfTime
from lab.execute.build import Builder
from lab.execute.cases import LiveCases
from lab.execute.check_view import CheckView
from lab.execute.conditions import CommandsSummary, Conditions
from lab.execute.context import RunContext
from lab.execute.log import Log
from lab.execute.probe import Probed, on_cpu
from lab.execute.strays import foreign_libraries, stray_watch
from lab.execute.tools import input_mounts
from lab.execute.view import Files, keep_plain, written_files
from lab.execute.watchdog import Watchdog
from lab.execute.watches import Watches
from lab.images.image import Image
from lab.logs.excerpt import Excerpt, find_excerpt
from lab.plan.model import CheckPlan, is_for_target
from lab.projects import helpers
from lab.results.exit import Exit, Stopped
from lab.results.model import Fact
from lab.results.progress import Detail
from lab.runtimes.job import Job, Mount, Runtime, Sink
from lab.scenario.variables import assign, expand, literally
from lab.targets.model import Target, length_fields
from lab.toolchains import environment, sanitizers, wrappers

_LONGEST_ANSWER = 1 << 28


@dataclass
class _Clock:
    began: float = field(default_factory=time.monotonic)
    """It moves on by the time of the lab's own work, which the check is not charged for."""


@dataclass(frozen=True, eq=False)
class LiveCell:
    """The `Cell` that a check kind runs its commands in. Its files last until its `ExitStack` is closed."""

    plan: CheckPlan
    _context: RunContext
    _builder: Builder
    _stack: ExitStack
    _log: Log
    out: Path
    _detail: Detail
    _conditions: Conditions
    reference: "LiveCell | None"
    facts: CommandsSummary
    cases: LiveCases
    _watches: Watches = field(default_factory=Watches)
    _clock: _Clock = field(default_factory=_Clock)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def open(
        cls,
        plan: CheckPlan,
        context: RunContext,
        builder: Builder,
        stack: ExitStack,
        log: Log,
        out: Path,
        detail: Detail = lambda _: None,
        conditions: Conditions | None = None,
        reference: "LiveCell | None" = None,
    ) -> Self:
        """Raises LabError if the probe finds that the CPU is not the planned one."""
        conditions, facts = conditions or Conditions(), CommandsSummary()
        cases = LiveCases(plan.id, context, conditions, detail, facts)
        cell = cls(plan, context, builder, stack, log, out, detail, conditions, reference, facts, cases)
        with cell._off_the_clock():
            if cell._probed.problem:
                raise LabError(cell._probed.problem)
        out.mkdir(parents=True, exist_ok=True)
        return cell

    def watched_by(self, observers: Iterable[Observer[Any]]) -> Self:
        """Return this cell with `observers` watching each of its commands."""
        return replace(self, _watches=Watches.of(self, observers, self._view.new_folder()))

    def observations(self) -> dict[Observer[Any], Any]:
        """Return what each observer has seen."""
        return self._watches.read(self, self._log.path)

    @cached_property
    def _view(self) -> CheckView:
        return CheckView(self.plan, self._context, self._builder, self._stack, self.out)

    @property
    def seed(self) -> int:
        return self._context.spec.seed

    @property
    def emulated(self) -> bool:
        return self.plan.cpu.emulated

    @cached_property
    def image(self) -> Image:
        return self._context.image(self.plan.image)

    @cached_property
    def _probed(self) -> Probed:
        return self._context.probes.get(self.plan.cpu, self.image)

    @property
    def runtime(self) -> Runtime:
        return self._probed.runtime

    @cached_property
    def target(self) -> Target:
        seen = self._probed.observed
        return self.plan.cpu.target.model_copy(update={"features": seen.features, **length_fields(seen)})

    @cached_property
    def env(self) -> dict[str, str]:
        plan, side = self.plan, self.plan.side_spec
        given = environment.variables(self.image, is_for_target(plan.builds), self.target, self.seed)
        env = assign(given, literally(dict(plan.id.axes)), side.scenario.env, side.env, plan.check.env)
        return sanitizers.under_emulation(env) if self.emulated else env

    @cached_property
    def folder(self) -> Path:
        folder = self.out.with_name(f"{self.out.name}.lab")
        folder.mkdir(exist_ok=True)
        return folder

    def expand(self, text: str) -> str:
        return expand(text, self.env)

    def find(self, pattern: str) -> dict[str, Path]:
        files = Files((self._view.root, *self._view.shared))
        return files.glob(str(PurePosixPath("/build", self.expand(pattern))))

    @property
    def compiles(self) -> tuple[wrappers.Compile, ...]:
        """Those that its commands have made."""
        (tmp,) = (mount.changes for mount in self._view.shared if mount.where == "/tmp" and mount.changes)
        return wrappers.compiles(tmp)

    def written(self) -> dict[str, str]:
        """Return the sum of each file that its commands have left, but for the test runners' own."""
        folders = ((mount.where, mount.changes) for mount in self._view.shared if mount.changes)
        return written_files(folders)

    def cached(
        self, name: str, script: str, *, inputs: Mapping[str, Path], image: Literal["cell", "tools"]
    ) -> Path:
        with self._off_the_clock():
            place = self.image if image == "cell" else self._context.tools.image()
            return self._context.tools.made_once(name, script, inputs, place)

    def ask(self, script: str, *, fresh: bool = False) -> str:
        output = bytearray()
        with self._off_the_clock(), ExitStack() as stack:
            view = stack.enter_context(self._view.fresh(keep_out=False)) if fresh else None
            job = replace(self.job(script, view=view), timeout=300, max_output=_LONGEST_ANSWER)
            self.runtime.run(job, lambda _: None, output.extend)
        return output.decode(errors="replace")

    def count(self, script: str) -> tuple[Exit, Profile | None]:
        counted = self.watched_by([recording := Recording(self.emulator_with_plugin(), counts_work=True)])
        exit = counted.run(script)
        return exit, counted.observations()[recording].profile

    @property
    def plugin_obstacle(self) -> str | None:
        is_usable = self._context.spec.uses_backport and self._context.probes.is_user_mode(self.plan.cpu)
        return None if is_usable else "it needs the lab's own QEMU, which a VM and LAB_QEMU=stable do not use"

    def emulator_with_plugin(self) -> Path:
        if self.plugin_obstacle:
            raise LabError(self.plugin_obstacle)
        with self._off_the_clock():
            return self._context.probes.recorder(self.plan.cpu, self.image)

    def spare_cores(self, most: int) -> AbstractContextManager[int]:
        return self._context.scheduler.borrow(most)

    def log(self, line: str) -> None:
        self._log.note(line)

    def progress(self, text: str) -> None:
        self._detail(text)

    def job(
        self, script: str, env: Mapping[str, str] | None = None, view: tuple[Mount, ...] | None = None
    ) -> Job:
        scenario, variables = self.plan.side_spec.scenario, {**self.env, **(env or {})}
        cpus = self.plan.check.cpus or self.target.cpus
        job = Job(
            script=scenario.unexporting(script) if self.plan.check.kind.key == "suite" else script,
            root=self._view.root,
            mounts=view or self._view.shared,
            files=environment.toolchain_files(self.image, variables, self.plan.cpu, for_check=True)
            | helpers.files_for([self.plan.check.kind.command() or ""]),
            env=variables,
            cwd="/build",
            target=self.plan.cpu.target,
            cpu_files=self._probed.cpu_files(cpus),
            cpus=cpus,
            network=scenario.network,
            timeout=self._clock.began + self.plan.check.timeout - time.monotonic(),
            max_output=scenario.limits.output - self._log.size,
            max_processes=scenario.limits.processes,
            max_memory=scenario.limits.memory,
            strays=stray_watch(self.image, view or self._view.shared, self._view.tool_folders),
            tells_requests=self._conditions.tells_requests,
            submodules=self._conditions.submodules,
            tells_lookups=self._conditions.tells_lookups,
            tells_writes=self._conditions.tells_writes,
            lifts=self._conditions.lifts,
        )
        return on_cpu(job, self.plan.cpu, self._probed.qemu)

    def run(
        self,
        script: str,
        *,
        env: Mapping[str, str] | None = None,
        inputs: Mapping[str, Path] | None = None,
        stdout: Path | None = None,
        output: Path | None = None,
        native: bool = False,
        fresh: bool = False,
        sample_memory: bool = False,
        follower: Follower | None = None,
    ) -> Exit:
        with ExitStack() as stack:
            view = stack.enter_context(self._view.fresh(keep_out=True)) if fresh else self._view.shared
            mounts = (*view, *input_mounts(inputs or {}), *self._watches.mounts())
            job = self.job(script, {**self._watches.env, **(env or {})}, mounts)
            job = replace(self._watches.added_to(job, self.target), sample_memory=sample_memory)
            if native and not self.image.platform.has_foreign_root:
                qemu = None if self.emulated else job.emulation
                job = replace(job, emulation=qemu, cpu_files=None, strays=None)
            both, only_stdout = self._sinks(stack, output, stdout)
            start, kills = self._log.size, faults.kills_for_memory()
            folders = {mount.where: mount.changes for mount in view if mount.changes}
            try:
                exit = self._followed(job, both, only_stdout, follower, folders)
            finally:
                if not fresh:
                    keep_plain(self.out)
            cores = (
                hang.take_cores(folders["/tmp"], self._view.new_folder() / "cores") if exit.stopped else None
            )
            excerpt = Excerpt(text="") if exit.ok else find_excerpt(self._log.path, start)
            # Now, since what the check wrote is about to be removed.
            if not exit.ok:
                self.facts.trouble += self._context.faults.after_failure(exit, excerpt, kills, self.out)
                self.facts.trouble += foreign_libraries(excerpt.text, self.find, self.target.arch)
            self.facts.used_native |= bool(native_use := wrappers.native_use(folders["/tmp"]))
            if "unknown" in native_use:
                self.facts.trouble.append(Fact("unknown-native", wrappers.UNKNOWN_NATIVE))
        exit = self._note_exit(exit, follower.longest_wait if follower else exit.seconds)
        if exit.ok:
            return exit
        signal = None if exit.stopped else exit.signal or excerpt.signal
        self.facts.signal = self.facts.signal or signal
        command = FailedCommand(
            exit=exit,
            signal=signal,
            error=excerpt.text,
            inputs=inputs or {},
            runtime=self.runtime,
            job=replace(job, mounts=(*self._view.shared, *job.mounts[len(mounts) :])),
            afresh=partial(self._afresh, job, job.mounts[len(view) :]),
            cores=cores,
            running=self.cases.running_in(follower),
        )
        with self._off_the_clock() if cores else nullcontext():
            self._watches.on_failure(self, command)
        return exit

    @contextmanager
    def _afresh(self, job: Job, extra: tuple[Mount, ...]) -> Iterator[Job]:
        with self._off_the_clock(), self._view.fresh(keep_out=False) as view:
            yield replace(job, mounts=(*view, *extra))

    def _followed(
        self,
        job: Job,
        both: Sink,
        stdout: Sink | None,
        follower: Follower | None,
        folders: Mapping[str, Path],
    ) -> Exit:
        if job.timeout <= 0:
            return Exit(status=137, stopped=Stopped("time"))
        out = folders["/out"]

        def on_hang() -> None:
            if self._watches.want_cores:
                with self._off_the_clock():
                    hang.ask_for_cores(folders["/tmp"])

        watchdog = Watchdog(
            timeout=job.timeout,
            hang_limit=self.cases.time_limit(None),
            follower=follower,
            out=out,
            turn=self._conditions.turn,
            failed=self.facts.failed,
            on_hang=on_hang,
        )
        try:
            exit = self.runtime.run(replace(job, watchdog=watchdog, timeout=job.timeout + 5), both, stdout)
        except Interrupted:
            if follower:
                follower.look(out)
            raise
        if not (watchdog.is_over_budget and exit.stopped):
            return exit
        if follower:
            follower.look(out)
        self.log("its share of the budget has run out")
        with self._lock:
            has_failed = any(case.outcome == "failed" for case in self.cases.finished.values())
            self.facts.add(replace(exit, stopped=None, signal=None, status=int(has_failed)), exit.seconds)
        raise OutOfTime

    def _note_exit(self, exit: Exit, longest_wait: float) -> Exit:
        # The job had only what earlier commands had left of the check's limits.
        whole = {"time": self.plan.check.timeout, "output": self.plan.side_spec.scenario.limits.output}
        if exit.stopped and exit.stopped.limit in whole:
            exit = replace(exit, stopped=Stopped(exit.stopped.limit, whole[exit.stopped.limit]))
        with self._lock:
            self.facts.add(exit, longest_wait)
        if not exit.ok:
            self.log(exit.reason or "")
        return exit

    @contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        """Keep the time in this block from counting against the check's time-out."""
        began = time.monotonic()
        try:
            yield
        finally:
            self._clock.began += time.monotonic() - began

    def _sinks(self, stack: ExitStack, output: Path | None, stdout: Path | None) -> tuple[Sink, Sink | None]:
        """Return the sink for both of a command's streams, and the one for its standard output alone."""

        def note_match() -> None:
            self.facts.stdout_matched = True

        both: list[Sink] = [self._log.write, self._watches.on_output]
        only: list[Sink] = []
        for path, chosen in ((output, both), (stdout, only)):
            if path:
                chosen.append(stack.enter_context(path.open("wb", buffering=0)).write)
        if self.plan.check.stdout is not None:
            only.append(stack.enter_context(sinks.matching(re.compile(self.plan.check.stdout), note_match)))
        return sinks.all_of(both), sinks.all_of(only) if only else None
