"""Run a check's commands on its target, in its own view of the build."""

import re
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self

from lab.checks.kind import Follower
from lab.checks.machinecode.work import Profile
from lab.checks.observer import FailedCommand, Observer
from lab.checks.recording import Recording
from lab.errors import Interrupted, LabError
from lab.execute import faults, hang, sinks
from lab.execute.budget import OutOfTime
from lab.execute.build import Builder
from lab.execute.changed_code import build_setup
from lab.execute.conditions import CommandsSummary, Conditions
from lab.execute.context import RunContext
from lab.execute.log import Log
from lab.execute.options import granted_mounts
from lab.execute.probe import Probed, on_cpu
from lab.execute.strays import foreign_libraries, stray_watch
from lab.execute.tools import input_mounts
from lab.execute.view import Files, keep_plain, move_contents, writable, written_files
from lab.execute.watchdog import Watchdog
from lab.execute.watches import Watches
from lab.images.image import Image
from lab.logs.excerpt import Excerpt, find_excerpt
from lab.plan.model import CheckPlan, is_for_target
from lab.projects import helpers
from lab.results.exit import Exit, Stopped
from lab.results.model import Case, Fact, has_fact
from lab.results.progress import Detail
from lab.runtimes.job import Job, Mount, Runtime, Sink
from lab.scenario.variables import assign, expand, literally
from lab.spec.model import selects
from lab.system.text import shorten
from lab.targets.model import Target, length_fields
from lab.toolchains import environment, sanitizers, wrappers

_LONGEST_ANSWER = 1 << 28


@dataclass
class _Progress:
    """All that changes while a check runs."""

    began: float = field(default_factory=time.monotonic)
    """It moves on by the time of the lab's own work, which the check is not charged for."""
    facts: CommandsSummary = field(default_factory=CommandsSummary)
    finished: dict[str, Case] = field(default_factory=dict)
    running: dict[object, tuple[str, ...]] = field(default_factory=dict)
    listed: Sequence[str] | None = None
    is_out_of_order: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True, eq=False)
class LiveCell:
    """The `Cell` that a check kind runs its commands in. Its files last until its `ExitStack` is closed."""

    plan: CheckPlan
    _context: RunContext
    _builder: Builder
    _stack: ExitStack
    _log: Log
    out: Path
    _detail: Detail = lambda _: None
    _conditions: Conditions = field(default_factory=Conditions)
    reference: "LiveCell | None" = None
    _watches: Watches = field(default_factory=Watches)
    _state: _Progress = field(default_factory=_Progress)

    def __post_init__(self) -> None:
        with self._off_the_clock():
            if self._probed.problem:
                raise LabError(self._probed.problem)
        self.out.mkdir(parents=True, exist_ok=True)

    def watched_by(self, observers: Iterable[Observer[Any]]) -> Self:
        """Return this cell with `observers` watching each of its commands."""
        return replace(self, _watches=Watches.of(self, observers, self._new_folder()))

    def observations(self) -> dict[Observer[Any], Any]:
        """Return what each observer has seen."""
        return self._watches.read(self, self._log.path)

    @property
    def facts(self) -> CommandsSummary:
        return self._state.facts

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

    @property
    def finished_earlier(self) -> Mapping[str, Case]:
        return self._conditions.finished_earlier

    @property
    def skipped_cases(self) -> tuple[str, ...]:
        return self._context.spec.selection.skipped_cases

    @property
    def _cases(self) -> tuple[str, ...]:
        return self._context.spec.selection.cases

    @property
    def narrowed(self) -> bool:
        return bool(self._cases or self._conditions.cases or self.skipped_cases)

    @cached_property
    def folder(self) -> Path:
        folder = self.out.with_name(f"{self.out.name}.lab")
        folder.mkdir(exist_ok=True)
        return folder

    def wants(self, case: str) -> bool:
        only = self._conditions.cases
        return (case in only if only else selects(self._cases, case)) and not self.skips(case)

    def wants_part_of(self, test: str) -> bool:
        names = self._conditions.cases or self._cases
        return any(name.startswith((f"{test}.", f"{test}/")) for name in names) and not self.skips(test)

    def skips(self, case: str) -> bool:
        if is_named := bool(self.skipped_cases) and selects(self.skipped_cases, case):
            self.facts.skipped[case] = None
        return is_named

    def time_limit(self, case: str | None) -> float | None:
        return limits.limit(case) if (limits := self._conditions.limits) else None

    def so_far(self, command: object, finished: Iterable[Case], running: Collection[str] = ()) -> None:
        with (state := self._state).lock:
            state.finished |= {one.name: self._marked(one) for one in finished if self.wants(one.name)}
            state.running[command] = tuple(running)
            done = self.finished
            self._detail(_how_far(done, state.listed, self.running))
            if on_progress := self._conditions.on_progress:
                on_progress(tuple(done.values()), self.running)

    def _marked(self, case: Case) -> Case:
        turn, is_new = self._conditions.turn, case.name not in self.finished_earlier
        may_be_order = turn and self._state.is_out_of_order and case.name not in turn.passed_on_base
        if may_be_order and is_new and case.outcome in ("failed", "xpassed"):
            return replace(case, facts=(*case.facts, Fact("provisional"), Fact("out-of-order")))
        return case

    @contextmanager
    def out_of_order(self) -> Iterator[None]:
        self._state.is_out_of_order = True
        try:
            yield
        finally:
            self._state.is_out_of_order = False
            if self.has_suspects and self._context.budget:
                self._context.budget.keep_order.add(self.plan.id.name)

    @property
    def has_suspects(self) -> bool:
        return any(has_fact(case, "out-of-order") for case in self._state.finished.values())

    @property
    def finished(self) -> dict[str, Case]:
        return {**self.finished_earlier, **self._state.finished}

    @property
    def running(self) -> tuple[str, ...]:
        names = dict.fromkeys(name for group in self._state.running.values() for name in group)
        return tuple(name for name in names if name not in self._state.finished)

    @property
    def listed(self) -> Sequence[str] | None:
        return self._state.listed

    @property
    def has_budget(self) -> bool:
        return self._conditions.turn is not None

    def in_order(self, cases: Sequence[str]) -> list[list[str]]:
        self._state.listed = cases
        return turn.in_order(cases) if (turn := self._conditions.turn) else [list(cases)]

    def expand(self, text: str) -> str:
        return expand(text, self.env)

    def find(self, pattern: str) -> dict[str, Path]:
        files = Files((self._root, *self._shared_view))
        return files.glob(str(PurePosixPath("/build", self.expand(pattern))))

    @property
    def compiles(self) -> tuple[wrappers.Compile, ...]:
        """Those that its commands have made."""
        (tmp,) = (mount.changes for mount in self._shared_view if mount.where == "/tmp" and mount.changes)
        return wrappers.compiles(tmp)

    def written(self) -> dict[str, str]:
        """Return the sum of each file that its commands have left, but for the test runners' own."""
        folders = ((mount.where, mount.changes) for mount in self._shared_view if mount.changes)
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
            view = stack.enter_context(self._fresh_view(keep_out=False)) if fresh else None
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

    def last_times(self) -> Mapping[str, float]:
        return self._context.times.cases(self.plan.id)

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
            root=self._root,
            mounts=view or self._shared_view,
            files=environment.toolchain_files(self.image, variables, self.plan.cpu, for_check=True)
            | helpers.files_for([self.plan.check.kind.command() or ""]),
            env=variables,
            cwd="/build",
            target=self.plan.cpu.target,
            cpu_files=self._probed.cpu_files(cpus),
            cpus=cpus,
            network=scenario.network,
            timeout=self._state.began + self.plan.check.timeout - time.monotonic(),
            max_output=scenario.limits.output - self._log.size,
            max_processes=scenario.limits.processes,
            max_memory=scenario.limits.memory,
            strays=stray_watch(self.image, view or self._shared_view, self._tool_folders),
            tells_requests=self._conditions.tells_requests,
            tells_writes=self._conditions.tells_writes,
        )
        return on_cpu(job, self.plan.cpu, self._probed.qemu)

    @cached_property
    def _root(self) -> Mount:
        installed = self._builder.prefixes(tuple(one for one in self.plan.builds if one.build.over_root))
        return Mount("/", (*(layer for prefix in installed for layer in prefix.layers), *self.image.layers))

    @cached_property
    def _tool_folders(self) -> set[str]:
        """Where the check sees the work of builds for the build machine."""
        tools = [build for build in self.plan.builds if build.arch != self.target.arch]
        runs_there = tools and tools[-1] is self.plan.builds[-1]
        return {*(f"/prefix/{build.id.name}" for build in tools), *(("/build", "/src") if runs_there else ())}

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
            view = stack.enter_context(self._fresh_view(keep_out=True)) if fresh else self._shared_view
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
            cores = hang.take_cores(folders["/tmp"], self._new_folder() / "cores") if exit.stopped else None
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
            job=replace(job, mounts=(*self._shared_view, *job.mounts[len(mounts) :])),
            afresh=partial(self._afresh, job, job.mounts[len(view) :]),
            cores=cores,
            running=self._state.running.get(follower, ()),
        )
        with self._off_the_clock() if cores else nullcontext():
            self._watches.on_failure(self, command)
        return exit

    def _new_folder(self) -> Path:
        return self._stack.enter_context(self._context.cache.scratch())

    @contextmanager
    def _afresh(self, job: Job, extra: tuple[Mount, ...]) -> Iterator[Job]:
        with self._off_the_clock(), self._fresh_view(keep_out=False) as view:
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
            hang_limit=self.time_limit(None),
            follower=follower,
            out=out,
            turn=self._conditions.turn,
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
        with self._state.lock:
            has_failed = any(case.outcome == "failed" for case in self.finished.values())
            self.facts.add(replace(exit, stopped=None, signal=None, status=int(has_failed)), exit.seconds)
        raise OutOfTime

    def _note_exit(self, exit: Exit, longest_wait: float) -> Exit:
        # The job had only what earlier commands had left of the check's limits.
        whole = {"time": self.plan.check.timeout, "output": self.plan.side_spec.scenario.limits.output}
        if exit.stopped and exit.stopped.limit in whole:
            exit = replace(exit, stopped=Stopped(exit.stopped.limit, whole[exit.stopped.limit]))
        with self._state.lock:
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
            self._state.began += time.monotonic() - began

    def _view(self, scratch: Path, out: Path) -> tuple[Mount, ...]:
        side_spec = self.plan.side_spec
        instrument = self.plan.check.env.get("LAB_INSTRUMENT")
        sources = build_setup(instrument, self._context).sources
        sources += self._context.source_layers(side_spec, side_spec.sources)
        last = [self._builder[build].folder for build in self.plan.builds[-1:]]
        layers = {"/build": tuple(f / "build" for f in last), "/src": (*(f / "src" for f in last), *sources)}
        return (
            *writable(layers, scratch),
            Mount("/out", changes=out),
            *self._builder.prefixes(self.plan.builds),
            *granted_mounts(side_spec.scenario, self._context.options),
        )

    @cached_property
    def _shared_view(self) -> tuple[Mount, ...]:
        return self._view(self._new_folder(), self.out)

    @contextmanager
    def _fresh_view(self, *, keep_out: bool) -> Iterator[tuple[Mount, ...]]:
        """Yield new mounts with their own `$OUT`, where no other job can swap a file for a link."""
        with self._context.cache.scratch() as scratch, TemporaryDirectory(dir=self.out.parent) as out:
            yield self._view(scratch, Path(out))
            if keep_out:
                keep_plain(Path(out))
                with self._state.lock:
                    move_contents(Path(out), self.out)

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


def _how_far(done: Mapping[str, Case], listed: Sequence[str] | None, running: Sequence[str]) -> str:
    count = f"{sum(name in done for name in listed):,} of {len(listed):,}" if listed else f"{len(done):,}"
    failed = [name for name, case in done.items() if case.outcome == "failed"]
    parts = [f"{count} cases done"]
    parts += [f"{len(failed):,} failed ({shorten(failed[-1], 40)})"] if failed else []
    return ", ".join([*parts, *(f"running {shorten(name, 60)}" for name in running[:1])])
