"""Run a check's commands on its target, in its own view of the build."""

import re
import shutil
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory, mkdtemp
from typing import Literal

from lab.checks.expect_isa import emulator_options
from lab.checks.instruments.instrument import RECORDS, Setup
from lab.checks.kind import Follower
from lab.errors import Interrupted, LabError
from lab.execute import faults
from lab.execute.build import Builder
from lab.execute.context import RunContext
from lab.execute.crash import CRASHES, Crash, diagnose, suspected_signal
from lab.execute.log import Log
from lab.execute.options import granted_mounts
from lab.execute.probe import emulation
from lab.execute.strays import stray_watch
from lab.execute.time_limits import TimeLimits
from lab.execute.tools import input_mounts
from lab.execute.view import Files, keep_plain, move_contents, writable
from lab.logs.excerpt import Excerpt, find_excerpt
from lab.plan.model import CheckPlan, is_for_target
from lab.projects import helpers
from lab.results.exit import Exit, Stopped, Stray
from lab.results.model import Case, Fact
from lab.results.progress import Detail
from lab.runtimes.job import Emulation, Job, Mount, Sink
from lab.scenario.variables import assign, expand, literally
from lab.targets.architectures import ARCHITECTURES
from lab.targets.model import Target, length_fields
from lab.toolchains import environment, sanitizers, wrappers

_LONGEST_LINE = 1 << 20
_LONGEST_ANSWER = 1 << 28


@dataclass
class CommandsSummary:
    """What the executor saw of a check's commands, whatever its kind makes of them."""

    commands: int = 0
    used_emulator: bool = False
    stdout_matched: bool = False
    stopped: Stopped | None = None
    signal: str | None = None
    crash: Crash | None = None
    failed_status: int | None = None
    """That of the last command that failed."""
    wanted_network: bool = False
    strays: dict[Stray, None] = field(default_factory=dict)
    requests: set[str] = field(default_factory=set)
    trouble: list[Fact] = field(default_factory=list)
    longest_wait: float = 0.0
    skipped: dict[str, None] = field(default_factory=dict)
    """The cases that `--skip-case` left out."""


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """What sets one try of a check apart from the others."""

    cases: frozenset[str] | None = None
    """The only cases to run, in place of those that `--case` selects."""
    finished_earlier: Mapping[str, Case] = field(default_factory=dict)
    limits: TimeLimits | None = None
    tells_requests: bool = False
    on_progress: Callable[[tuple[Case, ...], tuple[str, ...]], None] | None = None
    """Gets the cases that have finished, and the names of those that are running."""


_ORDINARY = Conditions()


class LiveCell:
    """The `Cell` that a check kind runs its commands in. Its files last until `stack` is closed."""

    def __init__(
        self,
        plan: CheckPlan,
        context: RunContext,
        builder: Builder,
        stack: ExitStack,
        log: Log,
        out: Path,
        detail: Detail = lambda _: None,
        conditions: Conditions = _ORDINARY,
    ) -> None:
        self.plan, self.out, self.seed = plan, out, context.spec.seed
        self.emulated = plan.cpu.emulated
        self.skipped_cases = context.spec.selection.skipped_cases
        self.narrowed = bool(context.spec.selection.cases or conditions.cases or self.skipped_cases)
        self.finished_earlier, self._conditions = conditions.finished_earlier, conditions
        self._finished, self._running = dict(conditions.finished_earlier), dict[object, tuple[str, ...]]()
        self.reference: LiveCell | None = None
        self.facts = CommandsSummary()
        self.trace: Path | None = None
        """Set to have QEMU log, in this folder, the code that runs."""
        self.setup = plan.setup or Setup()
        """What an instrument adds to each command."""
        self.records: Path | None = None
        """Set to give each command a folder below this one, for an instrument's records."""
        self.on_output: Callable[[], None] = lambda: None
        """Called as commands print. It may raise, to end the check."""
        self.wants_backtrace = True
        self.keep_failure_in: Path | None = None
        """Set to have a failed command's inputs copied here, so that it can be run again later."""
        self.kept_failure: Job | None = None
        """That command: the first that crashed, or else the last that failed."""
        self.image = context.image(plan.image)
        self._probed = context.probes.get(plan.cpu, self.image)
        if self._probed.problem:
            raise LabError(self._probed.problem)
        self.runtime = self._probed.runtime
        seen = self._probed.observed
        self.target: Target = plan.cpu.target.model_copy(
            update={"features": seen.features, **length_fields(seen)}
        )
        self._context, self._builder, self._stack = context, builder, stack
        self._log, self._detail = log, detail
        self._cases = context.spec.selection.cases
        self._deadline = time.monotonic() + plan.check.timeout
        self._lock = threading.Lock()
        given = environment.variables(self.image, is_for_target(plan.builds), self.target, self.seed)
        settings = (
            literally(dict(plan.id.axes)),
            plan.side_spec.scenario.env,
            plan.side_spec.env,
            plan.check.env,
        )
        env = assign(given, *settings)
        self.env = sanitizers.under_emulation(env) if self.emulated else env
        out.mkdir(parents=True, exist_ok=True)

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
        return any(name.startswith(f"{test}.") for name in names) and not self.skips(test)

    def skips(self, case: str) -> bool:
        if is_named := bool(self.skipped_cases) and selects(self.skipped_cases, case):
            self.facts.skipped[case] = None
        return is_named

    def time_limit(self, case: str | None) -> float | None:
        return limits.limit(case) if (limits := self._conditions.limits) else None

    def so_far(self, command: object, finished: Iterable[Case], running: Collection[str] = ()) -> None:
        if not (on_progress := self._conditions.on_progress):
            return
        with self._lock:
            self._finished |= {case.name: case for case in finished if self.wants(case.name)}
            self._running[command] = tuple(running)
            names = (name for group in self._running.values() for name in group if name not in self._finished)
            on_progress(tuple(self._finished.values()), tuple(dict.fromkeys(names)))

    def expand(self, text: str) -> str:
        return expand(text, self.env)

    def find(self, pattern: str) -> dict[str, Path]:
        files = Files((Mount("/", self.image.layers), *self._shared_view))
        return files.glob(str(PurePosixPath("/build", self.expand(pattern))))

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
        return Job(
            script=scenario.unexporting(script) if self.plan.check.kind.key == "suite" else script,
            root=Mount("/", self.image.layers),
            mounts=view or self._shared_view,
            files=environment.toolchain_files(self.image, variables, self.plan.cpu, for_check=True)
            | helpers.files_for([self.plan.check.kind.command() or ""]),
            env=variables,
            cwd="/build",
            target=self.plan.cpu.target,
            emulation=emulation(self.plan.cpu),
            cpu_files=self._probed.cpu_files(cpus),
            cpus=cpus,
            network=scenario.network,
            timeout=self._deadline - time.monotonic(),
            max_output=scenario.limits.output - self._log.size,
            max_processes=scenario.limits.processes,
            max_memory=scenario.limits.memory,
            strays=stray_watch(self.image, view or self._shared_view, self._tool_folders),
            tells_requests=self._conditions.tells_requests,
        )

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
        extra = input_mounts({**self.setup.inputs, **(inputs or {})})
        extra += (Mount(RECORDS, changes=Path(mkdtemp(dir=self.records))),) if self.records else ()
        with ExitStack() as stack:
            view = stack.enter_context(self._fresh_view(keep_out=True)) if fresh else self._shared_view
            job = self.job(script, {**self.setup.env, **(env or {})}, (*view, *extra))
            job = replace(job, files={**job.files, **self.setup.files}, sample_memory=sample_memory)
            if native and self.image.own_arch == self._context.runtime.arch:
                job = replace(job, emulation=None, cpu_files=None, strays=None)
            both, only_stdout = self._sinks(stack, output, stdout)
            start, kills = self._log.size, faults.kills_for_memory()
            folders = {mount.where: mount.changes for mount in view if mount.changes}
            try:
                exit = self._followed(self._traced(job), both, only_stdout, follower, folders["/out"])
            finally:
                if not fresh:
                    keep_plain(self.out)
            excerpt = Excerpt(text="") if exit.ok else find_excerpt(self._log.path, start)
            # Now, since what the check wrote is about to be removed.
            if not exit.ok:
                self.facts.trouble += self._context.faults.after_failure(exit, excerpt, kills, self.out)
            if "unknown" in wrappers.native_use(folders["/tmp"]):
                self.facts.trouble.append(Fact("unknown-native", wrappers.UNKNOWN_NATIVE))
        exit = self._note_exit(exit, follower.longest_wait if follower else exit.seconds)
        if not exit.ok and self.keep_failure_in and not self.facts.signal:
            kept = Path(mkdtemp(dir=self.keep_failure_in))
            copies = {name: shutil.copytree(path, kept / name) for name, path in (inputs or {}).items()}
            self.kept_failure = replace(job, mounts=(*self._shared_view, *input_mounts(copies)))
        if not exit.ok and not exit.stopped:
            signal = exit.signal or excerpt.signal
            if suspected := signal or suspected_signal(exit.status, excerpt.text):
                self._look_into(job, extra, suspected, exit.seconds, certain=bool(signal))
        return exit

    def _followed(
        self, job: Job, both: Sink, stdout: Sink | None, follower: Follower | None, out: Path
    ) -> Exit:
        if job.timeout <= 0:
            return Exit(status=137, stopped=Stopped("time"))
        began, limit = time.monotonic(), self.time_limit(None)

        def watchdog() -> Stopped | None:
            if follower:
                return follower.overrun(out)
            return Stopped("hang", limit) if limit and time.monotonic() - began > limit else None

        try:
            return self.runtime.run(replace(job, watchdog=watchdog), both, stdout)
        except Interrupted:
            if follower:
                follower.look(out)
            raise

    def _note_exit(self, exit: Exit, longest_wait: float) -> Exit:
        # The job had only what earlier commands had left of the check's limits.
        whole = {"time": self.plan.check.timeout, "output": self.plan.side_spec.scenario.limits.output}
        if exit.stopped and exit.stopped.limit in whole:
            exit = replace(exit, stopped=Stopped(exit.stopped.limit, whole[exit.stopped.limit]))
        with self._lock:
            seen = self.facts
            seen.commands += 1
            seen.used_emulator |= exit.used_emulator
            seen.stopped = seen.stopped or exit.stopped
            seen.failed_status = seen.failed_status if exit.ok else exit.status
            seen.wanted_network |= exit.wanted_network
            seen.strays |= dict.fromkeys(exit.strays)
            seen.requests |= exit.requests
            seen.longest_wait = max(seen.longest_wait, longest_wait)
        if not exit.ok:
            self.log(exit.reason or "")
        return exit

    def _look_into(
        self, job: Job, extra: tuple[Mount, ...], signal: str, seconds: float, *, certain: bool
    ) -> None:
        """Run the first crashed command again for a backtrace, which also confirms an uncertain `signal`."""
        with self._lock:
            if self.facts.signal:
                return
            self.facts.signal = signal if certain else None
        if signal not in CRASHES or self.trace or not self.wants_backtrace:
            return
        self.progress("getting a backtrace")
        # A missing backtrace must not turn the software's failure into the lab's.
        with self._off_the_clock(), suppress(LabError), self._fresh_view(keep_out=False) as view:
            again = replace(job, mounts=(*view, *extra), timeout=3 * seconds + 120)
            with self._context.cache.scratch() as scratch:
                if crash := diagnose(again, self.runtime, scratch, self._root_with_gdb):
                    self.facts.signal = signal
                    self.facts.crash = replace(crash, features=self.target.features)

    def _root_with_gdb(self) -> Mount:
        usable = self.image.own_arch == self._context.runtime.arch and self.image.has(
            "/usr/bin/gdb-multiarch"
        )
        return Mount("/", (self.image if usable else self._context.images.tools(self.target.arch)).layers)

    def _traced(self, job: Job) -> Job:
        if self.trace is None or (self.emulated and job.emulation is None):
            return job
        cpu = self.target.qemu or ARCHITECTURES[self.target.arch].build_cpu
        traced = Emulation(self.target.arch, cpu, emulator_options("/lab/trace"))
        # Each job numbers its processes from 1, so each needs a folder of its own for their logs.
        logs = Mount("/lab/trace", changes=Path(mkdtemp(dir=self.trace)))
        return replace(job, emulation=traced, mounts=(*job.mounts, logs))

    @contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        """The lab's own work does not count against the check's time-out."""
        began = time.monotonic()
        try:
            yield
        finally:
            self._deadline += time.monotonic() - began

    def _view(self, scratch: Path, out: Path) -> tuple[Mount, ...]:
        side_spec = self.plan.side_spec
        sources = self._context.source_layers(side_spec, side_spec.sources)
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
        return self._view(self._stack.enter_context(self._context.cache.scratch()), self.out)

    @contextmanager
    def _fresh_view(self, *, keep_out: bool) -> Iterator[tuple[Mount, ...]]:
        """Yield new mounts with their own `$OUT`, where no other job can swap a file for a link."""
        with self._context.cache.scratch() as scratch, TemporaryDirectory(dir=self.out.parent) as out:
            yield self._view(scratch, Path(out))
            if keep_out:
                keep_plain(Path(out))
                with self._lock:
                    move_contents(Path(out), self.out)

    def _sinks(self, stack: ExitStack, output: Path | None, stdout: Path | None) -> tuple[Sink, Sink | None]:
        both: list[Sink] = [self._log.write, lambda _: self.on_output()]
        only: list[Sink] = []
        for path, sinks in ((output, both), (stdout, only)):
            if path:
                sinks.append(stack.enter_context(path.open("wb", buffering=0)).write)
        if self.plan.check.stdout is not None:
            only.append(stack.enter_context(self._matching(re.compile(self.plan.check.stdout))))
        return _all_of(both), _all_of(only) if only else None

    @contextmanager
    def _matching(self, pattern: re.Pattern[str]) -> Iterator[Sink]:
        rest = b""

        def look(lines: list[bytes]) -> None:
            if any(pattern.search(line.decode(errors="replace").removesuffix("\r")) for line in lines):
                self.facts.stdout_matched = True

        def sink(chunk: bytes) -> None:
            nonlocal rest
            if not self.facts.stdout_matched:
                *lines, rest = (rest + chunk).split(b"\n")
                rest = rest[:_LONGEST_LINE]
                look(lines)

        yield sink
        look([rest] if rest else [])


def selects(globs: tuple[str, ...], case: str) -> bool:
    """Whether the `--case` options select this case, whose own name may hold brackets."""
    return not globs or any(case == glob or fnmatchcase(case, glob) for glob in globs)


def _all_of(sinks: list[Sink]) -> Sink:
    return sinks[0] if len(sinks) == 1 else lambda chunk: [sink(chunk) for sink in sinks]
